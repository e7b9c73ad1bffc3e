"""A `Trainer` that scores whole dev documents for each task, as `fofe evaluate` does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from accelerate.utils import gather_object, send_to_device
from torch import Tensor, nn
from transformers import Trainer, TrainerControl

from ..core.constants import IGNORE_INDEX
from ..core.document import Document
from ..metrics.spans import Scores
from ..modeling_fofe import FOFEHeadModel, FOFEPreTrainedModel
from ..models.multitask import FOFEForMultiTask
from ..tasks.sharding import predict_sharded
from ..tasks.specification import LOSS
from .corpus import Corpus
from .mixture import Mixture
from .resuming import RunFingerprint

DEV_BATCH_SIZE = 16
# Added to each metric for each step, so that the later of two tied checkpoints is the best.
TIE_BREAK_PER_STEP = 1e-13


class TaskTrainer(Trainer):
    """Trains on a `Mixture`. With several tasks, every logged metric has its task's name as prefix.

    Args:
        dev_rows: the rows for each task's dev loss, by corpus name.
        fingerprint: saved in every checkpoint, for validation on resuming.
    """

    control: TrainerControl

    def __init__(
        self,
        corpora: Sequence[Corpus],
        mixture: Mixture,
        dev_rows: Mapping[str, list[Document]],
        fingerprint: RunFingerprint,
        **kwargs: object,
    ) -> None:
        super().__init__(
            train_dataset=mixture,
            eval_dataset={corpus.name: corpus.dev for corpus in corpora},
            data_collator=mixture.collate_examples,
            callbacks=[mixture],
            **kwargs,
        )
        self.corpora = corpora
        self.mixture = mixture
        self.dev_rows = dev_rows
        self.fingerprint = fingerprint
        self.task_models = {
            corpus.name: get_task_model(self.model, corpus.name) for corpus in corpora
        }
        self.task_losses = torch.zeros(len(corpora), 2, device=self.args.device)

    def save_model(self, output_dir: str, *args: object, **kwargs: object) -> None:
        super().save_model(output_dir, *args, **kwargs)
        if self.args.should_save:
            self.fingerprint.save_to(Path(output_dir))

    def compute_loss(
        self,
        model: nn.Module,
        inputs: Mapping[str, object],
        return_outputs: bool = False,
        **kwargs: object,
    ) -> Tensor | tuple[Tensor, Mapping[str, Tensor]]:
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **kwargs)
        if "task_losses" in outputs:
            self.task_losses += outputs["task_losses"]
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and isinstance(self.model, FOFEForMultiTask):
            totals = self.accelerator.reduce(self.task_losses).tolist()
            for name, (total, count) in zip(self.model.task_names, totals, strict=True):
                if count:
                    logs[f"{name}_loss"] = total / count
            self.task_losses.zero_()
        super().log(logs, start_time)

    def evaluate(self, *args: object, **kwargs: object) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for corpus in self.corpora:
            prefix = f"eval_{corpus.name}_" if len(self.corpora) > 1 else "eval_"
            scores = self.compute_dev_scores(corpus, backend="torch")
            if LOSS not in scores:
                scores[LOSS] = self._compute_dev_loss(corpus)
            for name, value in scores.items():
                if isinstance(value, float):
                    metrics[prefix + name] = value
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        sign = 1 if self.args.greater_is_better else -1
        tie_break = sign * self.state.global_step * TIE_BREAK_PER_STEP
        return {name: value + tie_break for name, value in metrics.items()}

    def compute_dev_scores(self, corpus: Corpus, backend: str | None = None) -> Scores:
        """Score one task on its dev documents, over the labels that its data uses.

        Args:
            backend: "torch" during training, when the weights change too often to compile them.
        """
        self.model.eval()
        if corpus.task.predictor_class is None:
            return {LOSS: self._compute_dev_loss(corpus)}
        model = self.task_models[corpus.name]
        predictor = corpus.task.build_predictor(model, self.processing_class, backend)
        data_labels = corpus.hooks.count_labels([*corpus.train, *corpus.dev])
        predictions = [
            replace(
                document,
                mentions=[mention for mention in document.mentions if mention.label in data_labels],
            )
            for document in predict_sharded(predictor.predict_for_scoring, corpus.dev)
        ]
        return predictor.compute_scores(predictions, corpus.dev)

    @torch.no_grad()
    def _compute_dev_loss(self, corpus: Corpus) -> float:
        model = self.task_models[corpus.name]
        collator = self.mixture.streams[corpus.name].collator
        rows = self.dev_rows[corpus.name][self.args.process_index :: self.args.world_size]
        loss_sum = 0.0
        label_count = 0
        for start in range(0, len(rows), DEV_BATCH_SIZE):
            batch = collator(rows[start : start + DEV_BATCH_SIZE], 0)
            batch = send_to_device(batch, self.args.device)
            loss_sum += model(**batch, num_items_in_batch=1).loss.item()
            label_count += int((batch["labels"] != IGNORE_INDEX).sum())
        loss_sums, label_counts = zip(*gather_object([(loss_sum, label_count)]), strict=True)
        return sum(loss_sums) / max(sum(label_counts), 1)


def get_task_model(model: FOFEPreTrainedModel, name: str) -> FOFEHeadModel:
    """Return the single-head model of the task `name`, which shares the weights of `model`."""
    if isinstance(model, FOFEForMultiTask):
        return model.export_task(name)
    assert isinstance(model, FOFEHeadModel)
    return model
