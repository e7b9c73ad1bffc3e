"""Helpers that the benchmarks share."""

import time
from collections.abc import Callable

WARM_UP_FRACTION = 1 / 8


def time_call[Result](function: Callable[..., Result], *args, **kwargs) -> tuple[Result, float]:
    """Return the result of a call, and its wall-clock seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def measure_seconds(function: Callable, *args, **kwargs) -> float:
    """Return the wall-clock seconds of a call."""
    _, seconds = time_call(function, *args, **kwargs)
    return seconds


def count_words(texts: list[str]) -> int:
    """Return the number of whitespace-delimited words."""
    return sum(len(text.split()) for text in texts)


def split_warm_up[Item](items: list[Item]) -> tuple[list[Item], list[Item]]:
    """Return the inputs for warm-up and tuning, and the disjoint inputs for the timed run."""
    count = int(len(items) * WARM_UP_FRACTION)
    return items[:count], items[count:]
