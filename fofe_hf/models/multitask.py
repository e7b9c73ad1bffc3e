"""One shared encoder with several heads, each with its own layers and labels."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..heads.next_token import NextTokenHead
from ..modeling_fofe import (
    FOFEForTokenSpanClassification,
    FOFEHeadModel,
    FOFEModel,
    FOFEPreTrainedModel,
)
from ..ops.packing import normalize_loss
from .causal_lm import FOFEForCausalLM
from .classification import FOFEForSequenceClassification, FOFEForTokenClassification
from .linking import FOFEForEntityLinking
from .parsing import FOFEForDependencyParsing
from .pretraining import FOFEForPreTraining
from .pronouns import FOFEForPronounResolution
from .relations import FOFEForRelationExtraction

HEAD_MODELS: dict[str, type[FOFEHeadModel]] = {
    model.__name__: model
    for model in (
        FOFEForTokenSpanClassification,
        FOFEForTokenClassification,
        FOFEForSequenceClassification,
        FOFEForEntityLinking,
        FOFEForPreTraining,
        FOFEForCausalLM,
        FOFEForRelationExtraction,
        FOFEForPronounResolution,
        FOFEForDependencyParsing,
    )
}


@dataclass
class MultiTaskOutput(ModelOutput):
    """The joint loss, and `task_losses` (tasks, 2): each task's summed loss and label count."""

    loss: Tensor | None = None
    task_losses: Tensor | None = None


class FOFEForMultiTask(FOFEPreTrainedModel):
    """Trains the tasks of `config.tasks` together; `export_task` returns each as a separate model.

    Each entry of `config.tasks` names its model class under "architectures", and overrides the
    config's head settings, such as "id2label".
    """

    auto_class_name = "AutoModelForPreTraining"

    def __init__(self, config: FOFEConfig) -> None:
        super().__init__(config)
        if not config.tasks:
            raise ValueError("a multi-task model needs config.tasks")
        self.fofe = FOFEModel(config)
        self.task_names = sorted(config.tasks)
        self.task_heads = nn.ModuleList(
            self._get_model_class(name).head_class(config.get_task_config(name))
            for name in self.task_names
        )
        self.post_init()

    def _get_model_class(self, name: str) -> type[FOFEHeadModel]:
        return HEAD_MODELS[self.config.get_task_config(name).architectures[0]]

    def export_task(self, name: str) -> FOFEHeadModel:
        """Return one task as an ordinary single-head model, which shares this one's weights."""
        model_class = self._get_model_class(name)
        head = self.task_heads[self.task_names.index(name)]
        with torch.device("meta"):
            model = model_class(cast(FOFEConfig, head.config))
        model.fofe = self.fofe
        setattr(model, model.head_name, head)
        model.training = self.training
        return model

    @torch.compiler.disable
    def forward(
        self,
        tasks: dict[str, dict[str, Tensor]],
        labels: Tensor,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: object,
    ) -> MultiTaskOutput:
        """Return the loss of a batch that mixes tasks.

        Args:
            tasks: for each task in the batch, the inputs of its single-head model, and a
                `loss_scale` for its summed loss.
            labels: (examples,) anything but -100; Trainer counts the examples by it.
        """
        if self.prepare_hidden_states(kwargs) is not None:
            raise ValueError("`output_hidden_states` needs a single task; use export_task")
        total = torch.zeros((), device=labels.device)
        task_losses = torch.zeros(len(self.task_names), 2, device=labels.device)
        for name, batch in tasks.items():
            index = self.task_names.index(name)
            inputs = dict(batch)
            head = self.task_heads[index]
            encoded = self.fofe.encode_tokens(
                inputs.pop("input_ids"),
                inputs.pop("attention_mask", None),
                causal=isinstance(head, NextTokenHead),
            )
            scale = inputs.pop("loss_scale", 1.0)
            loss = head(*encoded, **inputs, num_items_in_batch=1).loss
            total = total + scale * loss
            task_losses[index] = torch.stack(
                [loss.detach(), (inputs["labels"] != IGNORE_INDEX).sum()]
            )
        loss = normalize_loss(total, labels, num_items_in_batch)
        return MultiTaskOutput(loss=loss, task_losses=task_losses)
