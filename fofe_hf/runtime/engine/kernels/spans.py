"""Kernels of the span head. A row of `spans` holds a text index, start, end and label."""

import numpy as np

from ..arrays import Booleans, Floats, Integers
from ..compiler import register_helper
from .products import compute_dot

_STARTS, _ENDS, _CONTINUES = range(3)
_ZERO, _ONE = np.float32(0), np.float32(1)


def score_boundaries(
    states: Floats, weight: Floats, bias: Floats, min_logit: np.float32, boundaries: Booleans
) -> int:
    """Write whether each word may start, end and continue a mention; return the start count."""
    count = 0
    for word in range(len(states)):
        for kind in range(3):
            logit = compute_dot(states[word], weight[kind]) + bias[kind]
            boundaries[word, kind] = logit > min_logit
        count += 1 if boundaries[word, _STARTS] else 0
    return count


def propose_spans(
    boundaries: Booleans, row_offsets: Integers, max_width: int, spans: Integers
) -> int:
    """Write the row, start and end of each span that `boundaries` allows; return their count."""
    count = 0
    for row in range(len(row_offsets) - 1):
        for start in range(row_offsets[row], row_offsets[row + 1]):
            if not boundaries[start, _STARTS]:
                continue
            for last in range(start, min(start + max_width, row_offsets[row + 1])):
                if boundaries[last, _ENDS]:
                    spans[count, 0] = row
                    spans[count, 1] = start
                    spans[count, 2] = last + 1
                    count += 1
                if not boundaries[last, _CONTINUES]:
                    break
    return count


@register_helper()
def _add_state(output: Floats, state: Floats, weight: np.float32) -> None:
    for column in range(len(state)):
        output[column] += state[column] * weight


def write_span_features(
    states: Floats,
    row_offsets: Integers,
    spans: Integers,
    use_edges: bool,
    use_neighbors: bool,
    use_mean: bool,
    features: Floats,
) -> None:
    """Add each span's last, first, preceding, following and mean state to zeroed `features`."""
    width = states.shape[1]
    for index in range(len(spans)):
        row = spans[index, 0]
        start = spans[index, 1]
        end = spans[index, 2]
        output = features[index]
        if use_edges:
            _add_state(output, states[end - 1], _ONE)
            _add_state(output[width:], states[start], _ONE)
            output = output[2 * width :]
        if use_neighbors:
            if start > row_offsets[row]:
                _add_state(output, states[start - 1], _ONE)
            if end < row_offsets[row + 1]:
                _add_state(output[width:], states[end], _ONE)
            output = output[2 * width :]
        if use_mean:
            for word in range(start, end):
                _add_state(output, states[word], _ONE / np.float32(end - start))


def label_spans(
    hidden: Floats, weight: Floats, bias: Floats, logits: Floats, spans: Integers, scores: Floats
) -> None:
    """Write each span's best label other than 0, and its probability.

    Args:
        logits: (labels,) scratch space.
    """
    for index in range(len(spans)):
        best = 1
        for label in range(len(bias)):
            logits[label] = compute_dot(hidden[index], weight[label]) + bias[label]
            if label > 1 and logits[label] > logits[best]:
                best = label
        max_logit = max(logits[0], logits[best])
        total = _ZERO
        for label in range(len(bias)):
            total += np.exp(logits[label] - max_logit)
        spans[index, 3] = best
        scores[index] = np.exp(logits[best] - max_logit) / total
