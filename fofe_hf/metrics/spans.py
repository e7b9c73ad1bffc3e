"""Precision, recall and F1 over exactly matching labelled spans."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from transformers import EvalPrediction

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..core.decoding import ScoredSpan, decode_spans, iter_scored_spans

# Metric names mapped to numbers, or to nested scores.
type Scores = dict[str, Any]
# One list per document, of tuples whose first three fields are (start, end, label).
type DocumentSpans = Iterable[Iterable[Sequence[Hashable]]]


def _compute_f1_scores(correct_count: int, predicted_count: int, gold_count: int) -> Scores:
    return {
        "precision": correct_count / max(predicted_count, 1),
        "recall": correct_count / max(gold_count, 1),
        "f1": 2 * correct_count / max(predicted_count + gold_count, 1),
        "support": gold_count,
    }


def span_scores(predictions: DocumentSpans, references: DocumentSpans) -> Scores:
    """Return micro `precision`, `recall`, `f1` and `support`, and per-label scores as `labels`.

    Args:
        predictions, references: for each document, tuples that start with (start, end, label).
    """
    correct: Counter[Hashable] = Counter()
    predicted: Counter[Any] = Counter()
    gold: Counter[Any] = Counter()
    for predicted_spans, gold_spans in zip(predictions, references, strict=True):
        predicted_keys = Counter((start, end, label) for start, end, label, *_ in predicted_spans)
        gold_keys = Counter((start, end, label) for start, end, label, *_ in gold_spans)
        predicted.update(label for _, _, label in predicted_keys.elements())
        gold.update(label for _, _, label in gold_keys.elements())
        correct.update(label for _, _, label in (predicted_keys & gold_keys).elements())
    label_scores = {
        label: _compute_f1_scores(correct[label], predicted[label], gold[label])
        for label in sorted(predicted | gold)
    }
    micro_scores = _compute_f1_scores(correct.total(), predicted.total(), gold.total())
    return micro_scores | {"labels": label_scores}


class SpanMetrics:
    """`compute_metrics` for the span model, with the decoding options of `config`."""

    def __init__(self, config: FOFEConfig) -> None:
        self.config = config

    def __call__(self, evaluation: EvalPrediction) -> dict[str, float]:
        logits, spans, *_ = evaluation.predictions
        token_labels, gold_spans, *_ = evaluation.label_ids
        references = [row[row[:, 2] != IGNORE_INDEX].tolist() for row in gold_spans]
        candidates: list[list[ScoredSpan]] = [[] for _ in gold_spans]
        for row, *fields in iter_scored_spans(logits, spans, self.config.threshold):
            candidates[row].append(ScoredSpan._make(fields))
        # Predictions that lie entirely in unlabelled text are not scored.
        predictions = [
            [
                span
                for span in decode_spans(row_candidates, self.config.decoding, self.config.nested)
                if np.any(row_labels[span.start : span.end] != IGNORE_INDEX)
            ]
            for row_candidates, row_labels in zip(candidates, token_labels, strict=True)
        ]
        scores = span_scores(predictions, references)
        return {name: scores[name] for name in ("precision", "recall", "f1")}
