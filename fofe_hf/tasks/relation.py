"""Relation extraction: discovery, and a label and direction for each pair of nearby mentions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import ClassVar

from transformers import PreTrainedTokenizerBase

from ..collators.structures import RelationCollator
from ..configuration_fofe import FOFEConfig
from ..core.document import Document, join_documents
from ..core.errors import Diagnostics, InputError
from ..core.relations import Relation
from ..core.tokenization import Aligner
from ..metrics.spans import Scores
from ..metrics.structures import relation_scores
from ..models.relations import FOFEForRelationExtraction
from ..runtime.predictors.pairs import RelationPredictor
from . import ner
from .hooks import Collator, Sampler, Settings, keep_passage
from .passages import Passage
from .specification import check_annotated

# Bounds on `pair_reach`, in characters, which otherwise follows the training data.
MIN_PAIR_REACH = 100
MAX_PAIR_REACH = 1500
# The probability of joining consecutive texts, which teaches that their mentions are unrelated.
JOIN_RATE = 0.1


def _compute_gap(relation: Relation) -> int:
    (_, first_end), (second_start, _) = sorted([relation.head, relation.tail])
    return second_start - first_end


def _list_relations(documents: Sequence[Document]) -> list[Relation]:
    return [relation for document in documents for relation in document.relations or ()]


def check_relations(documents: Sequence[Document], diagnostics: Diagnostics) -> None:
    check_annotated(documents, diagnostics, "relations")
    if not _list_relations(documents):
        raise InputError(f"{documents[0].location}: this data has no relations at all")


class RelationTaskPredictor(ner.NerPredictor):
    annotator: RelationPredictor

    def predict_for_scoring(self, gold: Sequence[Document]) -> list[Document]:
        """Also predict the relations between the gold mentions."""
        pairs = zip(self.annotator(gold), self.annotator.predict_from_mentions(gold), strict=True)
        return [
            replace(end_to_end, gold_predictions=on_gold.relations or ())
            for end_to_end, on_gold in pairs
        ]

    def compute_scores(self, predicted: Sequence[Document], gold: Sequence[Document]) -> Scores:
        references = [document.relations or () for document in gold]
        end_to_end = [document.relations or () for document in predicted]
        on_gold = [document.gold_predictions for document in predicted]
        return relation_scores(on_gold, references) | {
            "end_to_end_f1": relation_scores(end_to_end, references)["f1"],
            "mention_f1": self.compute_discovery_f1(predicted, gold),
        }


class RelationHooks(ner.NerHooks):
    presets: ClassVar[Mapping[str, str]] = {"default": "relation"}
    max_epochs = 18
    needs_vectors = True

    def infer_config(
        self, documents: Sequence[Document], aligner: Aligner, initial_config: FOFEConfig | None
    ) -> Settings:
        relations = _list_relations(documents)
        labels = sorted({relation.label for relation in relations})
        pair_reach = min(max(MIN_PAIR_REACH, *map(_compute_gap, relations)), MAX_PAIR_REACH)
        if initial_config and initial_config.relation_labels:
            labels = list(dict.fromkeys([*initial_config.relation_labels, *labels]))
            pair_reach = max(pair_reach, initial_config.pair_reach)
        settings = super().infer_config(documents, aligner, initial_config)
        return settings | {"relation_labels": labels, "pair_reach": pair_reach}

    def describe_documents(
        self,
        documents: Sequence[Document],
        aligner: Aligner,
        config: FOFEConfig,
        diagnostics: Diagnostics,
    ) -> list[str]:
        max_gap = config.pair_reach
        for document in documents:
            relations = document.relations or []
            pairs = [frozenset([relation.head, relation.tail]) for relation in relations]
            pair_counts = Counter(pairs)
            for relation, pair in zip(relations, pairs, strict=True):
                if relation.label not in config.relation_labels:
                    problem = f'have the label "{relation.label}", which training lacks'
                elif _compute_gap(relation) > max_gap or relation.head == relation.tail:
                    problem = f"join a mention to itself or span over {max_gap} characters"
                elif pair_counts[pair] > 1:
                    problem = "share their two mentions, of which one is learned"
                else:
                    continue
                diagnostics.add(f"relations that {problem}", document.location)
        counts = super().describe_documents(documents, aligner, config, diagnostics)
        return [*counts, f"{len(_list_relations(documents)):,} relations"]

    def build_sampler(self, documents: Sequence[Document], config: FOFEConfig) -> Sampler:
        return _join_some_documents if config.augment else keep_passage

    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        return partial(ner.collate_spans, RelationCollator(tokenizer, config, seed=seed))

    def get_default_arguments(self, passage_count: int, config: FOFEConfig) -> Settings:
        return {"weight_decay": 0.3}


def _join_some_documents(passage: Passage, random: Random) -> list[Document]:
    rows = passage[:1]
    for document in passage[1:]:
        if random.random() < JOIN_RATE:
            rows[-1] = join_documents([rows[-1], document], random.choice(" \n"))
        else:
            rows.append(document)
    return rows


TASK = replace(
    ner.TASK,
    name="relation",
    model_class=FOFEForRelationExtraction,
    pipeline="relation-extraction",
    hooks_class=RelationHooks,
    predictor_class=RelationTaskPredictor,
    annotation="relations",
    check_documents=check_relations,
    formats=("text", "jsonl"),
    supports_ensembles=False,
)
