"""Dependency parsing: a labelled tree for each sentence, and a tag for each word."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import ClassVar

from transformers import PreTrainedTokenizerBase

from ..collators.structures import TreeCollator
from ..configuration_fofe import FOFEConfig
from ..core.document import Document
from ..core.errors import Diagnostics, InputError
from ..core.tokenization import Aligner
from ..core.trees import Tree
from ..metrics.spans import Scores
from ..metrics.structures import attachment_scores
from ..models.parsing import FOFEForDependencyParsing
from .hooks import Collator, Settings, TrainingHooks, collate_ignoring_epoch
from .passages import Passage, shuffle_into_passages
from .predictor import TaskPredictor
from .specification import Task

SENTENCES_PER_PASSAGE = 20


def _list_trees(documents: Sequence[Document]) -> list[Tree]:
    return [tree for document in documents for tree in document.trees or ()]


def _list_arcs(documents: Sequence[Document]) -> list[tuple[int, str]]:
    """Return each word's head and label."""
    trees = _list_trees(documents)
    return [arc for tree in trees for arc in zip(tree.heads, tree.labels, strict=True)]


def _list_tags(documents: Sequence[Document]) -> list[str | None]:
    return [tag for tree in _list_trees(documents) for tag in tree.tags]


def get_arc_labels(document: Document) -> Iterable[str]:
    return (label for tree in document.trees or () for label in tree.labels)


def check_trees(documents: Sequence[Document], diagnostics: Diagnostics) -> None:
    for document in documents:
        if not (document.trees and all(tree.heads for tree in document.trees)):
            raise InputError(f"{document.location}: found no trees here; expected CoNLL-U")


class ParseTaskPredictor(TaskPredictor):
    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        scores = attachment_scores(_list_arcs(predicted), _list_arcs(gold))
        tag_pairs = zip(_list_tags(predicted), _list_tags(gold), strict=True)
        if matches := [tag == gold_tag for tag, gold_tag in tag_pairs if gold_tag]:
            scores["tag_accuracy"] = sum(matches) / len(matches)
        return scores


class ParseHooks(TrainingHooks):
    main_metric = "las"
    annotation_unit = "arcs"
    needs_vectors = True
    presets: ClassVar[Mapping[str, str]] = {"default": "parse"}

    def split_documents(self, documents: Sequence[Document], aligner: Aligner) -> list[Document]:
        return [
            Document(
                document.id,
                tree.get_text(document.text),
                trees=[tree.shift_by(-tree.words[0][0])],
                source=document.source,
            )
            for document in documents
            for tree in document.trees or ()
        ]

    def infer_config(
        self, documents: Sequence[Document], aligner: Aligner, initial_config: FOFEConfig | None
    ) -> Settings:
        labels = self.infer_labels(documents, initial_config)
        tags = sorted({tag for tag in _list_tags(documents) if tag})
        if initial_config:
            tags = list(dict.fromkeys([*initial_config.tag_labels, *tags]))
        else:  # The parser gives the root the label with id 0.
            root_labels = Counter(label for head, label in _list_arcs(documents) if not head)
            [(root_label, _)] = root_labels.most_common(1)
            labels = list(dict.fromkeys([root_label, *labels]))
        return {"id2label": dict(enumerate(labels)), "tag_labels": tags}

    def build_passages(self, documents: Sequence[Document], aligner: Aligner) -> list[Passage]:
        sentences = self.split_documents(documents, aligner)
        return shuffle_into_passages(sentences, SENTENCES_PER_PASSAGE)

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        return partial(collate_ignoring_epoch, TreeCollator(tokenizer, config))


TASK = Task(
    name="parse",
    model_class=FOFEForDependencyParsing,
    pipeline="dependency-parsing",
    hooks_class=ParseHooks,
    predictor_class=ParseTaskPredictor,
    annotation="trees",
    check_documents=check_trees,
    get_labels=get_arc_labels,
    formats=("text", "jsonl", "conllu"),
)
