"""Maps a function over chunks of a list in forked worker processes."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader

WORKER_COUNT = max(1, (os.cpu_count() or 1) // 3)


def map_chunks(function: Callable[[Any], Any], items: Sequence[Any], size: int) -> Iterator[Any]:
    """Yield `function(chunk)` for consecutive chunks of `size` items, in order."""
    yield from DataLoader(
        range(0, len(items), size),
        batch_size=None,
        collate_fn=lambda start: function(items[start : start + size]),
        num_workers=WORKER_COUNT,
        multiprocessing_context="fork",
    )
