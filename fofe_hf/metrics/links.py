"""Entity-linking scores: the TAC EDL measures as neleval defines them, and ranking accuracy."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from transformers import EvalPrediction

from ..core.constants import IGNORE_INDEX
from .spans import DocumentSpans, Scores, SpanMetrics, span_scores


class _LinkedSpan(NamedTuple):
    start: int
    end: int
    label: str
    link: str | None

    @property
    def kb_id(self) -> str | None:
        """The link, or None if it is a NIL cluster id such as NIL12."""
        link = self.link
        return (
            None if link and link.startswith("NIL") and not link[3:].strip("0123456789") else link
        )


def _to_linked_spans(documents: DocumentSpans) -> list[list[_LinkedSpan]]:
    return [[_LinkedSpan._make(span[:4]) for span in spans] for spans in documents]


def _assign_clusters(documents: Iterable[Sequence[_LinkedSpan]]) -> dict[Hashable, Hashable]:
    """Map each typed mention to its cluster id. A mention with no link is a singleton cluster."""
    clusters: dict[Hashable, Hashable] = {}
    for document_index, spans in enumerate(documents):
        for span in spans:
            key = document_index, span.start, span.end, span.label
            clusters[key] = span.link or key
    return clusters


def _count_aligned_mentions(overlaps: Counter[tuple[Hashable, Hashable]]) -> int:
    """Return the total overlap under the best one-to-one alignment of clusters.

    Args:
        overlaps: the number of shared mentions for each (predicted cluster, gold cluster).
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not overlaps:
        return 0
    rows: dict[Hashable, int] = {}
    columns: dict[Hashable, int] = {}
    edges = [
        (rows.setdefault(predicted, len(rows)), columns.setdefault(gold, len(columns)), count + 1)
        for (predicted, gold), count in overlaps.items()
    ]
    # A dummy column for each row lets a predicted cluster stay unaligned.
    edges += [(row, len(columns) + row, 1) for row in range(len(rows))]
    row_indices, column_indices, weights = np.array(edges, np.int32).T
    matrix = csr_array((weights, (row_indices, column_indices)))
    return int(matrix[min_weight_full_bipartite_matching(matrix, maximize=True)].sum()) - len(rows)


def link_scores(predictions: DocumentSpans, references: DocumentSpans) -> Scores:
    """Return `precision`, `recall` and `f1` over span and link, and `nerc`, `nerlc` and `ceafmc`.

    Only the last three require the label to match. All NIL links are equal, except in `ceafmc`.

    Args:
        predictions, references: for each document, (start, end, label, link) tuples. A link is a
            knowledge-base id, a NIL cluster id such as "NIL12", or None for a singleton NIL.
    """
    predicted = _to_linked_spans(predictions)
    gold = _to_linked_spans(references)

    def compute_scores(match_label: bool, match_link: bool) -> Scores:
        def build_key(span: _LinkedSpan) -> tuple[Hashable, ...]:
            attributes = span.label if match_label else None, span.kb_id if match_link else None
            return (span.start, span.end), attributes, ""

        scores = span_scores(
            predictions=[set(map(build_key, spans)) for spans in predicted],
            references=[set(map(build_key, spans)) for spans in gold],
        )
        del scores["labels"]
        return scores

    predicted_clusters = _assign_clusters(predicted)
    gold_clusters = _assign_clusters(gold)
    overlaps = Counter(
        (cluster, gold_clusters[mention])
        for mention, cluster in predicted_clusters.items()
        if mention in gold_clusters
    )
    mention_count = len(predicted_clusters) + len(gold_clusters)
    return compute_scores(match_label=False, match_link=True) | {
        "nerc": compute_scores(match_label=True, match_link=False)["f1"],
        "nerlc": compute_scores(match_label=True, match_link=True)["f1"],
        "ceafmc": 2 * _count_aligned_mentions(overlaps) / max(mention_count, 1),
    }


class LinkMetrics(SpanMetrics):
    """`compute_metrics` for the linker: mention-detection scores, and the ranker's `accuracy`."""

    def __call__(self, evaluation: EvalPrediction) -> dict[str, float]:
        logits = evaluation.predictions[2]
        labels = evaluation.label_ids[2]
        label_mask = labels[..., 0] != IGNORE_INDEX
        correct = np.take_along_axis(labels[label_mask], logits[label_mask].argmax(1)[:, None], 1)
        accuracy = float(correct.sum() / max(len(correct), 1))
        return super().__call__(evaluation) | {"accuracy": accuracy}
