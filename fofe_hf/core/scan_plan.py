"""Index arrays for the chunked FOFE scan and for repeated words, computed in numpy."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

CHUNK_LENGTH = 32

# A numpy array, or a tensor once the indices are on a device.
Array = TypeVar("Array")


class ScanLevel(NamedTuple, Generic[Array]):
    """The gather indices that split rows into chunks, laid out as (groups, length, chunks) slots.

    The first level's items are (words, groups); each further level's are the (groups, chunks) of
    the previous one.

    Attributes:
        sources: (groups, length, chunks) the item to read into each slot. Padding follows a row's
            items, so its content never affects them.
        slots: (items,) each item's slot.
    """

    sources: Array
    slots: Array


def compute_row_positions(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each item's row, and the numbers of items that precede and follow it in that row."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    remaining = lengths.cumsum()[rows] - np.arange(1, len(rows) + 1)
    return rows, lengths[rows] - 1 - remaining, remaining


def plan_scan(
    lengths: np.ndarray, group_count: int, is_bidirectional: bool, level_count: int = 0
) -> list[ScanLevel[np.ndarray]]:
    """Return the levels of a scan over rows of these lengths. The last has one chunk per row.

    Args:
        is_bidirectional: a second set of `group_count` groups reads each row backwards.
        level_count: a fixed number of levels; by default as many as keep the cost linear.
    """
    levels: list[ScanLevel[np.ndarray]] = []
    direction_count = 2 if is_bidirectional else 1
    groups = np.arange(group_count * direction_count).reshape(direction_count, group_count, 1)
    while True:
        max_length = int(lengths.max(initial=1))
        is_last = len(levels) + 1 == level_count if level_count else max_length <= CHUNK_LENGTH
        chunk_length = max_length if is_last else CHUNK_LENGTH
        chunk_counts = -(-lengths // chunk_length)
        chunk_count = int(chunk_counts.sum())
        rows, *directions = compute_row_positions(lengths)
        # The chunks of a backward group are already in reverse order after the first level.
        positions = np.stack(directions[: 1 if levels else direction_count])
        chunks = positions // chunk_length + (chunk_counts.cumsum() - chunk_counts)[rows]
        group_slots = positions % chunk_length * chunk_count + chunks
        slots = groups * (chunk_length * chunk_count) + group_slots[:, None]
        slots = slots.reshape(groups.size, len(rows))
        slots = (slots if levels else slots.T).ravel()
        sources = np.zeros(groups.size * chunk_length * chunk_count, np.int64)
        sources[slots] = np.arange(len(slots))
        levels.append(ScanLevel(sources.reshape(groups.size, chunk_length, chunk_count), slots))
        if is_last:
            return levels
        lengths = chunk_counts


def find_repeats(keys: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the words of each row by key.

    Returns:
        (words,) the index of one word that represents each word's group, and (words, 1) one over
        the number of other words in that group, or 0.
    """
    row_keys = keys + rows * 0x632BE59BD9B4E019
    order = row_keys.argsort()
    groups = order[row_keys[order].searchsorted(row_keys)]
    other_counts = np.bincount(groups)[groups, None].astype(np.float32) - 1
    return groups, (other_counts > 0) / np.maximum(other_counts, 1)
