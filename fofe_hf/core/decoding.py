"""Selects the mentions to report from scored spans that may overlap."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

STRATEGIES = ("highest-first", "longest-first")


class ScoredSpan(NamedTuple):
    """A span with its label id and probability. The end is exclusive."""

    start: int
    end: int
    label: int
    score: float


def compute_softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    """Return the probabilities along `axis`."""
    odds = np.exp(logits - logits.max(axis, keepdims=True))
    return odds / odds.sum(axis, keepdims=True)


def select_best_labels(
    logits: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a mask of the spans whose best label reaches `threshold`, and their labels and scores.

    Args:
        logits: (spans, labels); label 0 means no mention, and is never selected.
    """
    probabilities = compute_softmax(logits)[:, 1:]
    scores = probabilities.max(1)
    mask = scores >= threshold
    return mask, probabilities[mask].argmax(1) + 1, scores[mask]


def iter_scored_spans(
    logits: np.ndarray, spans: np.ndarray, threshold: float
) -> Iterable[tuple[int, int, int, int, float]]:
    """Return (row, start, end, label, score) of each span whose best label reaches `threshold`.

    Args:
        logits: (batch, spans, labels); label 0 means no mention.
        spans: (batch, spans, 2), negative at padding.
    """
    rows, columns = np.nonzero(spans[..., 0] >= 0)
    mask, labels, scores = select_best_labels(logits[rows, columns], threshold)
    fields = (rows[mask], *spans[rows[mask], columns[mask]].T, labels, scores)
    return zip(*(field.tolist() for field in fields), strict=True)


def validate_strategy(strategy: str) -> None:
    """Raise `ValueError` unless `strategy` is one of `STRATEGIES`."""
    if strategy not in STRATEGIES:
        raise ValueError(f"decoding is {strategy!r}; expected one of {', '.join(STRATEGIES)}")


def decode_spans(spans: Iterable[ScoredSpan], strategy: str, nested: bool) -> list[ScoredSpan]:
    """Select spans greedily, dropping each that conflicts with one that is already selected.

    Two spans conflict if they overlap; with `nested`, only if they cross. The result is ordered by
    start, outer spans first.
    """
    validate_strategy(strategy)
    ordered = sorted(spans)
    selected = []
    # A cluster is a maximal run of overlapping spans; most are a single span.
    first = 0
    cluster_end = 0
    for next_index, span in enumerate(ordered, 1):
        if span.end > cluster_end:
            cluster_end = span.end
        if next_index == len(ordered) or ordered[next_index].start >= cluster_end:
            if next_index == first + 1:
                selected.append(span)
            else:
                selected += _decode_cluster(ordered[first:next_index], strategy, nested)
            first = next_index
    return selected


def _decode_cluster(cluster: list[ScoredSpan], strategy: str, nested: bool) -> list[ScoredSpan]:
    if strategy == "highest-first":
        cluster.sort(key=lambda span: -span.score)
    else:
        cluster.sort(key=lambda span: (span.start - span.end, -span.score))
    # Offsets are replaced by their ranks, so that a conflict check is linear in one span's width.
    offsets = sorted({offset for span in cluster for offset in (span.start, span.end)})
    ranks = {offset: rank for rank, offset in enumerate(offsets)}
    is_covered = [False] * len(offsets)
    max_ends = list(range(len(offsets)))
    min_starts = list(range(len(offsets)))
    selected: dict[tuple[int, int], ScoredSpan] = {}
    for span in cluster:
        start = ranks[span.start]
        end = ranks[span.end]
        if nested:
            interior = range(start + 1, end)
            if any(max_ends[rank] > end or min_starts[rank] < start for rank in interior):
                continue
            max_ends[start] = max(max_ends[start], end)
            min_starts[end] = min(min_starts[end], start)
        else:
            if any(is_covered[start:end]):
                continue
            is_covered[start:end] = [True] * (end - start)
        selected.setdefault((start, -end), span)
    return [selected[key] for key in sorted(selected)]
