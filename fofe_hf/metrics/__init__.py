"""Scorers: plain functions, `compute_metrics` for Trainer, and `evaluate` modules."""

from pathlib import Path

from .labels import LabelMetrics, label_scores, regression_scores
from .links import LinkMetrics, link_scores
from .spans import SpanMetrics, span_scores
from .structures import (
    TreeMetrics,
    attachment_scores,
    pronoun_metrics,
    relation_metrics,
    relation_scores,
)

# Paths for `evaluate.load`.
SPAN_F1 = str(Path(__file__).parent / "modules" / "span_f1.py")
LINK_F1 = str(Path(__file__).parent / "modules" / "link_f1.py")
LABEL_ACCURACY = str(Path(__file__).parent / "modules" / "label_accuracy.py")
RELATION_F1 = str(Path(__file__).parent / "modules" / "relation_f1.py")
ATTACHMENT = str(Path(__file__).parent / "modules" / "attachment.py")

__all__ = [
    "ATTACHMENT",
    "LABEL_ACCURACY",
    "LINK_F1",
    "RELATION_F1",
    "SPAN_F1",
    "LabelMetrics",
    "LinkMetrics",
    "SpanMetrics",
    "TreeMetrics",
    "attachment_scores",
    "label_scores",
    "link_scores",
    "pronoun_metrics",
    "regression_scores",
    "relation_metrics",
    "relation_scores",
    "span_scores",
]
