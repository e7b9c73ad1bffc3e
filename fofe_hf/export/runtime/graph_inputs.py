"""Builds the inputs of the exported context graph."""

from functools import lru_cache

import numpy as np

from ...core.scan_plan import compute_row_positions, find_repeats, plan_scan

# The graph's scan has two levels; the chunks of the second grow with the longest row.
SCAN_LEVEL_COUNT = 2
# Up to this length, the indices of a row that is alone in its batch are cached.
MAX_CACHED_ROW_LENGTH = 128


def _build_indices(row_lengths: tuple[int, ...], group_count: int) -> dict[str, np.ndarray]:
    lengths = np.array(row_lengths, np.int64)
    rows, positions, remaining = compute_row_positions(lengths)
    indices = {"rows": rows, "positions": positions, "remaining": remaining}
    for index, level in enumerate(plan_scan(lengths, group_count, True, SCAN_LEVEL_COUNT)):
        indices[f"sources_{index}"] = level.sources
        indices[f"slots_{index}"] = level.slots
    return indices


_get_cached_indices = lru_cache(4 * MAX_CACHED_ROW_LENGTH)(_build_indices)


def build_graph_inputs(
    vectors: np.ndarray, keys: np.ndarray, row_lengths: tuple[int, ...], group_count: int
) -> dict[str, np.ndarray]:
    """Return every input that the graph may have, for the words of concatenated rows."""
    is_short = len(row_lengths) == 1 and row_lengths[0] <= MAX_CACHED_ROW_LENGTH
    indices = (_get_cached_indices if is_short else _build_indices)(row_lengths, group_count)
    repeats, weights = find_repeats(keys, indices["rows"])
    return indices | {"vectors": vectors, "keys": keys, "repeats": repeats, "weights": weights}
