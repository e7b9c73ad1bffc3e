"""Text classification: one label, several labels or a number for each text."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..core.document import Document
from ..core.errors import Diagnostics, InputError
from ..core.tokenization import Aligner
from ..metrics.labels import label_scores, regression_scores
from ..metrics.spans import Scores
from ..models.classification import FOFEForSequenceClassification
from ..ops.batching import build_token_inputs
from .hooks import Collator, HookOptions, Settings, TrainingHooks
from .passages import Passage, shuffle_into_passages
from .predictor import TaskPredictor
from .specification import Task, check_annotated

SINGLE_LABEL = "single_label_classification"
MULTI_LABEL = "multi_label_classification"
REGRESSION = "regression"
TEXTS_PER_PASSAGE = 8
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _list_raw_labels(document: Document) -> Sequence[object]:
    return document.label if isinstance(document.label, list) else [document.label]


def get_label_names(document: Document) -> Sequence[str]:
    """Return the document's labels as strings, in which 1.0 equals 1."""
    return [re.sub(r"^(-?\d+)\.0$", r"\1", str(label)) for label in _list_raw_labels(document)]


def _parse_target(document: Document) -> float:
    text = str(document.label)
    if not (_NUMBER.fullmatch(text) and math.isfinite(float(text))):
        raise InputError(f"{document.location}: the label {document.label!r} is no number")
    return float(text)


def _infer_problem_type(documents: Sequence[Document]) -> str:
    """Lists of several labels, or of none, mean multi-label; fractions mean regression."""
    labels = list(map(get_label_names, documents))
    if any(len(names) != 1 for names in labels):
        return MULTI_LABEL
    numbers = [float(name) for (name,) in labels if _NUMBER.fullmatch(name)]
    if 2 * len(numbers) > len(labels) and any(number % 1 for number in numbers):
        return REGRESSION
    return SINGLE_LABEL


def check_labels(documents: Sequence[Document], diagnostics: Diagnostics) -> None:
    check_annotated(documents, diagnostics, "label")
    for document in documents:
        if not all(isinstance(label, str | int | float) for label in _list_raw_labels(document)):
            raise InputError(f"{document.location}: expected a label, not {document.label!r:.60}")


class ClassifyPredictor(TaskPredictor):
    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        if self.config.problem_type == REGRESSION:
            values = [float(str(document.label)) for document in predicted]
            return regression_scores(values, list(map(_parse_target, gold)))
        return label_scores(list(map(get_label_names, predicted)), list(map(get_label_names, gold)))


class ClassifyHooks(TrainingHooks):
    def __init__(self, task: Task, options: HookOptions) -> None:
        super().__init__(task, options)
        self.problem_type = options.problem_type

    def get_labels(self, document: Document) -> Iterable[str]:
        return [] if self.problem_type == REGRESSION else get_label_names(document)

    def split_documents(self, documents: Sequence[Document], aligner: Aligner) -> list[Document]:
        return list(documents)

    def infer_config(
        self, documents: Sequence[Document], aligner: Aligner, initial_config: FOFEConfig | None
    ) -> Settings:
        initial_type = initial_config.problem_type if initial_config else None
        problem_type = self.problem_type or initial_type or _infer_problem_type(documents)
        self.problem_type = problem_type
        self.main_metric = {MULTI_LABEL: "f1", REGRESSION: "pearson"}.get(problem_type, "accuracy")
        labels = ["value"]
        if problem_type != REGRESSION:
            labels = self.infer_labels(documents, initial_config)
        for document in documents:
            if problem_type == REGRESSION:
                _parse_target(document)
            elif problem_type == SINGLE_LABEL and len(get_label_names(document)) != 1:
                raise InputError(f"{document.location}: the model takes one label for each text")
        if problem_type == SINGLE_LABEL and len(labels) < 2:
            first = documents[0]
            raise InputError(f"{first.location}: every text has the label {first.label!r}")
        return {"id2label": dict(enumerate(labels)), "problem_type": problem_type}

    def build_passages(self, documents: Sequence[Document], aligner: Aligner) -> list[Passage]:
        return shuffle_into_passages(documents, TEXTS_PER_PASSAGE)

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        return partial(_collate_texts, Aligner(tokenizer), config)


def _encode_target(document: Document, config: FOFEConfig) -> int | float | list[float]:
    if config.problem_type == REGRESSION:
        return _parse_target(document)
    names = get_label_names(document)
    if config.problem_type == MULTI_LABEL:
        return [float(label in names) for label in config.id2label.values()]
    return config.label2id.get(names[0], IGNORE_INDEX)


def _collate_texts(
    aligner: Aligner, config: FOFEConfig, rows: Sequence[Document], epoch: int
) -> dict[str, Tensor]:
    labels = torch.tensor([_encode_target(row, config) for row in rows])
    return build_token_inputs([aligner(row.text) for row in rows]) | {"labels": labels}


TASK = Task(
    name="classify",
    model_class=FOFEForSequenceClassification,
    pipeline="text-classification",
    hooks_class=ClassifyHooks,
    predictor_class=ClassifyPredictor,
    annotation="label",
    check_documents=check_labels,
    get_labels=get_label_names,
    supports_ensembles=True,
)
