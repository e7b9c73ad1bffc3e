"""The attachment scores of dependency trees as an `evaluate` module."""

from typing import TypedDict

import datasets
import evaluate

from fofe_hf.metrics.structures import Arcs, attachment_scores


class Word(TypedDict):
    head: int
    deprel: str


def _to_arcs(sentences: list[list[Word]]) -> Arcs:
    return [(word["head"], word["deprel"]) for sentence in sentences for word in sentence]


class Attachment(evaluate.Metric):
    """Takes, for each sentence, words with a `head` and a `deprel`."""

    def _info(self) -> evaluate.MetricInfo:
        words = datasets.List({"head": datasets.Value("int64"), "deprel": datasets.Value("string")})
        return evaluate.MetricInfo(
            description="Unlabelled and labelled attachment scores.",
            citation="",
            features=datasets.Features({"predictions": words, "references": words}),
        )

    def _compute(
        self, predictions: list[list[Word]], references: list[list[Word]]
    ) -> dict[str, float]:
        return attachment_scores(_to_arcs(predictions), _to_arcs(references))
