"""Splits text into the tokenizer's words, and converts between mentions and word tags.

Tag 0 is outside any mention, `2 * k + 1` begins a mention of label k, and `2 * k + 2` continues it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import regex
from storage import Span

from fofe_hf.core.tokenization import PATTERNS

WORD_PATTERN = regex.compile(PATTERNS["words"], regex.VERSION1)


def split_words(text: str) -> tuple[list[str], list[int]]:
    """Return the words of `text` and their start offsets."""
    words, starts, offset = WORD_PATTERN.findall(text), [], 0
    for word in words:
        offset = text.index(word, offset)
        starts.append(offset)
        offset += len(word)
    return words, starts


def encode_tags(starts: list[int], mentions: Iterable[Span], labels: Sequence[str]) -> list[int]:
    """Return each word's tag. A mention that covers part of a word is extended to all of it."""
    tags = [0] * len(starts)
    for start, end, label in mentions:
        first, stop = bisect_right(starts, start) - 1, bisect_left(starts, end)
        if 0 <= first < stop:
            begin_tag = 2 * labels.index(label) + 1
            tags[first:stop] = [begin_tag] + [begin_tag + 1] * (stop - first - 1)
    return tags
