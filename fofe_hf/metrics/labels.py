"""Scores for token classification, sequence classification and regression."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from transformers import EvalPrediction

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from .spans import Scores, span_scores

type Labels = Sequence[Hashable | Sequence[Hashable]]


def _to_span_sets(items: Labels) -> list[set[tuple[int, int, Hashable]]]:
    """Represent each item's labels as empty spans, for `span_scores`."""
    return [
        {(0, 0, label) for label in (item if isinstance(item, list) else [item])} for item in items
    ]


def label_scores(predictions: Labels, references: Labels) -> Scores:
    """Return `accuracy`, micro `precision`, `recall` and `f1`, and per-label scores as `labels`.

    Each item is a label or a list of labels. For `accuracy`, lists are compared as sets.
    """
    predicted = _to_span_sets(predictions)
    gold = _to_span_sets(references)
    correct_count = sum(
        actual == expected for actual, expected in zip(predicted, gold, strict=True)
    )
    return {"accuracy": correct_count / max(len(gold), 1)} | span_scores(predicted, gold)


def regression_scores(predictions: ArrayLike, references: ArrayLike) -> dict[str, float]:
    """Return the mean squared error, `mse`, and the correlation, `pearson` (0 if undefined)."""
    predicted = np.asarray(predictions, dtype=float).ravel()
    gold = np.asarray(references, dtype=float).ravel()
    std_product = predicted.std() * gold.std()
    covariance = ((predicted - predicted.mean()) * (gold - gold.mean())).mean()
    pearson = float(covariance / std_product) if std_product else 0.0
    return {"mse": float(((predicted - gold) ** 2).mean()), "pearson": pearson}


class LabelMetrics:
    """`compute_metrics` for the token classifier and the sequence classifier."""

    def __init__(self, config: FOFEConfig) -> None:
        self.config = config

    def __call__(self, evaluation: EvalPrediction) -> dict[str, float]:
        logits = evaluation.predictions
        labels = evaluation.label_ids
        if self.config.problem_type == "regression":
            return regression_scores(logits, labels)
        if self.config.problem_type == "multi_label_classification":
            predictions = [np.flatnonzero(row > 0).tolist() for row in logits]
            references = [np.flatnonzero(row > 0).tolist() for row in labels]
        else:
            label_mask = labels != IGNORE_INDEX
            predictions = logits.argmax(-1)[label_mask].tolist()
            references = labels[label_mask].tolist()
        scores = label_scores(predictions, references)
        return {name: scores[name] for name in ("accuracy", "precision", "recall", "f1")}
