"""Tagging: one label for each word, on the token head."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..core.document import Document, join_documents
from ..core.errors import Diagnostics, InputError
from ..core.tokenization import Aligner
from ..metrics.labels import label_scores
from ..metrics.spans import Scores
from ..models.classification import FOFEForTokenClassification
from ..ops.batching import build_token_inputs, pad_rows
from .hooks import Collator, Sampler, TrainingHooks, keep_passage
from .passages import Passage
from .predictor import TaskPredictor
from .specification import Task, check_annotated

# The probability of each of the layouts "a row for each sentence" and "a line for each sentence".
SENTENCE_LAYOUT_RATE = 0.4


def get_tags(document: Document) -> Iterable[str]:
    return filter(None, document.tags or ())


def check_tags(documents: Sequence[Document], diagnostics: Diagnostics) -> None:
    check_annotated(documents, diagnostics, "tags")
    for document in documents:
        if document.tags is None and document.text.strip():
            raise InputError(f"{document.location}: expected words with a tag for each")


class TagTaskPredictor(TaskPredictor):
    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        pairs = [
            (tag, gold_tag)
            for prediction, document in zip(predicted, gold, strict=True)
            for tag, gold_tag in zip(prediction.tags or (), document.tags or (), strict=True)
            if gold_tag is not None
        ]
        return label_scores([tag for tag, _ in pairs], [gold_tag for _, gold_tag in pairs])


class TagHooks(TrainingHooks):
    main_metric = "accuracy"

    def build_sampler(self, documents: Sequence[Document], config: FOFEConfig) -> Sampler:
        return _sample_layout if config.augment else keep_passage

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        return partial(_collate_tags, Aligner(tokenizer), config.label2id)


def _sample_layout(passage: Passage, random: Random) -> list[Document]:
    """Return the passage as separate sentences, as lines, or as running text."""
    sample = random.random()
    if sample < SENTENCE_LAYOUT_RATE:
        lines = [line for document in passage for line in document.split_lines()]
        return [replace(line, text=line.text.removesuffix("\n")) for line in lines]
    joined = join_documents(passage)
    if sample < 2 * SENTENCE_LAYOUT_RATE:
        return [joined]
    return [replace(joined, text=joined.text.replace("\n", " "))]


def _collate_tags(
    aligner: Aligner, label_ids: dict[str, int], rows: Sequence[Document], epoch: int
) -> dict[str, Tensor]:
    tokenized = [aligner(row.text) for row in rows]
    labels = [[IGNORE_INDEX] * len(tokens.ids) for tokens in tokenized]
    for row, tokens, targets in zip(rows, tokenized, labels, strict=True):
        for word, tag in zip(row.words or (), row.tags or (), strict=True):
            # Every part of a word such as "U.S." learns its tag, as raw text has only the parts.
            for index in tokens.find_overlapping(*word):
                if tokens.begins_word[index]:
                    targets[index] = label_ids.get(tag or "", IGNORE_INDEX)
    return build_token_inputs(tokenized) | {"labels": pad_rows(labels, IGNORE_INDEX)}


TASK = Task(
    name="tag",
    model_class=FOFEForTokenClassification,
    pipeline="token-classification",
    hooks_class=TagHooks,
    predictor_class=TagTaskPredictor,
    annotation="tags",
    check_documents=check_tags,
    get_labels=get_tags,
    formats=("text", "jsonl", "conll"),
    supports_ensembles=True,
)
