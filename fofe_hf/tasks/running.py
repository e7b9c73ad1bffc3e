"""Prediction and evaluation with a saved model of any task."""

import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers import PreTrainedModel

from ..core.batching import GROUP_SIZE, TEXT_OVERHEAD, group_by_size
from ..core.document import Document
from ..core.errors import Diagnostics, InputError
from ..data.cleaning import clean_document, rename_relations
from ..data.files import ReadOptions
from ..data.reading import Source, stream_documents
from ..devices import select_device
from ..kb import KnowledgeBase, open_kb
from ..kb.sources import KbSource
from ..metrics.spans import Scores
from ..runtime.predictors.general_links import GeneralLinkPredictor
from ..runtime.predictors.links import BaseLinkPredictor, LinkPredictor
from ..runtime.predictors.pairs import RelationPredictor
from .classify import REGRESSION
from .registry import load_task_model
from .sharding import PredictFunction, predict_sharded

if TYPE_CHECKING:
    from datasets import Dataset


def group_documents(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Yield `documents` in groups of the size that one call of a model takes."""
    return group_by_size(documents, lambda document: len(document.text) + TEXT_OVERHEAD, GROUP_SIZE)


def compute_fingerprint(model: PreTrainedModel, *extra_values: object) -> int:
    """Return a checksum of all that determines a model's predictions, and of `extra_values`."""
    settings = model.config.to_dict() | {"transformers_version": None, "_name_or_path": None}
    checksum = zlib.crc32(json.dumps([settings, extra_values], default=str).encode())
    if kb := getattr(model, "kb", None):
        checksum = zlib.crc32(kb.get_cache_key().encode(), checksum)
    for parameter in model.parameters():
        checksum = zlib.crc32(parameter.detach().float().cpu().numpy(), checksum)
    return checksum


class Runner:
    """Runs a saved model. Under a launcher, the processes share the work.

    Args:
        model: a directory, a bundled name or a Hub id.
        kb: a base or its source, to link to. It replaces a linker's own.
        given_mentions: link or relate the mentions that documents have, and find no others.
        device: see `select_device`.

    Attributes:
        annotation: what readers must extract from the input of `predict`.
        predict_here: predicts a group of documents in this process alone.
    """

    def __init__(
        self,
        model: str | Path,
        kb: KnowledgeBase | KbSource | None = None,
        given_mentions: bool = False,
        device: str | None = None,
    ) -> None:
        self.task, self.model, self.tokenizer = load_task_model(model, kb)
        self.model.to(select_device(device))
        self.predictor = self.task.build_predictor(self.model, self.tokenizer)
        if kb is not None and not isinstance(self.predictor.annotator, LinkPredictor):
            self.predictor.annotator = GeneralLinkPredictor(
                self.predictor.annotator.backend, open_kb(kb)
            )
        self.annotation = "mentions" if given_mentions else self.task.input_annotation
        annotator = self.predictor.annotator
        self.predict_local: PredictFunction = annotator
        if given_mentions:
            if not isinstance(annotator, BaseLinkPredictor | RelationPredictor):
                raise InputError(f"a {self.task.name} model takes no mentions")
            self.predict_local = annotator.predict_from_mentions

    def predict(self, documents: Iterable[Document]) -> Iterator[Document]:
        """Yield `documents` with the model's annotations, reading at most one group ahead."""
        for group in group_documents(documents):
            yield from predict_sharded(self.predict_local, group)

    def evaluate(
        self, data: Source, **read_options: Any
    ) -> tuple[Scores, list[Document], list[Document]]:
        """Return the scores on labelled data, the predictions, and the gold documents."""
        task = self.task
        options = ReadOptions(**{**task.read_options, **read_options}, annotation=task.annotation)
        gold = list(stream_documents(data, options, "test"))
        if not gold:
            raise InputError("the data holds no documents")
        task.check_documents(gold, options.diagnostics)
        predicted = [
            _apply_label_options(document, options)
            for group in group_documents(gold)
            for document in predict_sharded(self.predictor.predict_for_scoring, group)
        ]
        config = self.model.config
        model_labels = {options.rename_labels.get(label, label) for label in config.label2id}
        for document in gold if config.problem_type != REGRESSION else ():
            for label in task.get_labels(document):
                if label not in model_labels:
                    kind = f'uses of "{label}", which the model lacks'
                    options.diagnostics.add(kind, document.location)
        options.diagnostics.log()
        return self.predictor.compute_scores(predicted, gold), predicted, gold


def _apply_label_options(prediction: Document, options: ReadOptions) -> Document:
    """Rename and drop predicted labels, as reading has done to the gold labels."""
    options = replace(options, diagnostics=Diagnostics())
    if prediction.relations is not None:
        gold_predictions = rename_relations(prediction.gold_predictions, options)
        prediction = replace(prediction, gold_predictions=gold_predictions)
    return clean_document(prediction, options)


def predict_dataset(
    model: str | Path,
    dataset: Dataset,
    kb: KnowledgeBase | KbSource | None = None,
    device: str | None = None,
    **read_options: Any,
) -> Dataset:
    """Return a `Dataset` with a row of predictions for each row of `dataset`, in order.

    Under `torchrun` or `accelerate launch`, each process predicts a shard, and all get the whole.
    """
    from ..data.schemas import build_output_dataset  # Imports `datasets`, which is slow.

    runner = Runner(model, kb, device=device)
    options = ReadOptions(**read_options, annotation=runner.annotation)
    predictions = list(runner.predict(stream_documents(dataset, options)))
    options.diagnostics.log()
    return build_output_dataset(predictions, runner.task.name, runner.model.config.problem_type)
