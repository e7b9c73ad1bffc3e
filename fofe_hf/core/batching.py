"""Groups items into batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

# The number of characters that are tokenized at a time, which bounds memory.
GROUP_SIZE = 500_000
# Added to each text's length, so that a run of empty texts also fills a group.
TEXT_OVERHEAD = 20

Item = TypeVar("Item")


def group_by_size(
    items: Iterable[Item], get_size: Callable[[Item], int], limit: int
) -> Iterator[list[Item]]:
    """Yield consecutive items in lists, closing each list when its sizes sum to `limit`."""
    group = []
    total_size = 0
    for item in items:
        group.append(item)
        total_size += get_size(item)
        if total_size >= limit:
            yield group
            group = []
            total_size = 0
    if group:
        yield group


def batch_indices_by_length(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield row indices in batches of ascending length.

    A batch that is padded to its last row holds at most `max_tokens` tokens, or else one row.
    """
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * max(lengths[index], 1) > max_tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
