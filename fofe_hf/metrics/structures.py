"""Scores for relations, pronouns and dependency trees."""

from collections.abc import Iterable

import numpy as np
from transformers import EvalPrediction

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from .spans import DocumentSpans, Scores, span_scores

# The z-score of a two-sided 95% confidence interval.
_Z_SCORE = 1.96

# For each word, a tuple that starts with its head and its dependency label.
type Arcs = Iterable[tuple[int, str, *tuple[object, ...]]]


def relation_scores(predictions: DocumentSpans, references: DocumentSpans) -> Scores:
    """Return the scores of `span_scores`, and SemEval-2010 Task 8's official `macro_f1`.

    `macro_f1` is the mean F1 of the labels in `references`. The direction must match.

    Args:
        predictions, references: for each document, tuples that start with (head, tail, label).
    """
    scores = span_scores(predictions, references)
    f1_scores = [label["f1"] for label in scores["labels"].values() if label["support"]]
    return scores | {"macro_f1": sum(f1_scores) / max(len(f1_scores), 1)}


def compute_accuracy_interval(correct_count: float, total_count: int) -> dict[str, float]:
    """Return `accuracy`, and its 95% Wilson interval as `accuracy_low` and `accuracy_high`."""
    total_count = max(total_count, 1)
    z_squared = _Z_SCORE**2
    variance = correct_count * (total_count - correct_count) / total_count
    centre = (correct_count + z_squared / 2) / (total_count + z_squared)
    half_width = _Z_SCORE * (variance + z_squared / 4) ** 0.5 / (total_count + z_squared)
    return {
        "accuracy": correct_count / total_count,
        "accuracy_low": centre - half_width,
        "accuracy_high": centre + half_width,
    }


def attachment_scores(predictions: Arcs, references: Arcs) -> dict[str, float]:
    """Return `uas`, `las` and `las_with_subtypes` over all words, as in the CoNLL 2018 task.

    Args:
        predictions, references: each word's (head, label). `las` ignores the subtype after ":".
    """
    counts = {"uas": 0, "las": 0, "las_with_subtypes": 0}
    word_count = 0
    for predicted, gold in zip(predictions, references, strict=True):
        head, label, *_ = predicted
        gold_head, gold_label, *_ = gold
        word_count += 1
        if head == gold_head:
            counts["uas"] += 1
            counts["las"] += label.partition(":")[0] == gold_label.partition(":")[0]
            counts["las_with_subtypes"] += label == gold_label
    return {name: count / max(word_count, 1) for name, count in counts.items()}


def _decode_relation_classes(classes: np.ndarray) -> DocumentSpans:
    """Convert (batch, pairs) class ids to (pair index, direction, label); 0 is no relation."""
    return [
        [(index, value % 2, (value - 1) // 2) for index, value in enumerate(row) if value > 0]
        for row in classes.tolist()
    ]


def relation_metrics(evaluation: EvalPrediction) -> dict[str, float]:
    """`compute_metrics` for the relation model, on the gold mentions."""
    gold = evaluation.label_ids[2]
    predicted = np.where(gold == IGNORE_INDEX, 0, evaluation.predictions[2].argmax(-1))
    scores = relation_scores(_decode_relation_classes(predicted), _decode_relation_classes(gold))
    return {name: scores[name] for name in ("precision", "recall", "f1", "macro_f1")}


def pronoun_metrics(evaluation: EvalPrediction) -> dict[str, float]:
    """`compute_metrics` for the pronoun model, on the questions that have a correct candidate."""
    answer_mask = evaluation.label_ids != IGNORE_INDEX
    correct = answer_mask[np.arange(len(answer_mask)), evaluation.predictions[0].argmax(1)]
    return compute_accuracy_interval(int(correct.sum()), int(answer_mask.any(1).sum()))


class TreeMetrics:
    """`compute_metrics` for the dependency parser."""

    def __init__(self, config: FOFEConfig) -> None:
        self.id2label = config.id2label

    def __call__(self, evaluation: EvalPrediction) -> dict[str, float]:
        logits, heads, _ = evaluation.predictions
        gold_labels, gold_heads, _ = evaluation.label_ids
        word_mask = gold_heads != IGNORE_INDEX
        return attachment_scores(
            predictions=self._build_arcs(heads[word_mask], logits.argmax(-1)[word_mask]),
            references=self._build_arcs(gold_heads[word_mask], gold_labels[word_mask]),
        )

    def _build_arcs(self, heads: np.ndarray, label_ids: np.ndarray) -> Arcs:
        labels = [self.id2label.get(label_id, "") for label_id in label_ids.tolist()]
        return zip(heads.tolist(), labels, strict=True)
