"""The relation scorer as an `evaluate` module."""

from typing import TypedDict

import datasets
import evaluate

from fofe_hf.metrics.spans import DocumentSpans, Scores
from fofe_hf.metrics.structures import relation_scores


class Relation(TypedDict):
    head: list[int]
    tail: list[int]
    label: str


def _to_tuples(documents: list[list[Relation]]) -> DocumentSpans:
    return [
        [(tuple(item["head"]), tuple(item["tail"]), item["label"]) for item in relations]
        for relations in documents
    ]


class RelationF1(evaluate.Metric):
    """Takes, for each document, relations with a `label`, and a `head` and `tail` (start, end)."""

    def _info(self) -> evaluate.MetricInfo:
        span = datasets.List(datasets.Value("int64"))
        relations = datasets.List({"head": span, "tail": span, "label": datasets.Value("string")})
        return evaluate.MetricInfo(
            description="Micro and macro F1 over directed, labelled relations.",
            citation="",
            features=datasets.Features({"predictions": relations, "references": relations}),
        )

    def _compute(
        self, predictions: list[list[Relation]], references: list[list[Relation]]
    ) -> Scores:
        return relation_scores(_to_tuples(predictions), _to_tuples(references))
