"""Splits texts of any length into overlapping blocks, at content-defined boundaries.

All sizes count the characters of words, and no whitespace. A boundary lies where a hash of the
preceding characters is the minimum within `MIN_BLOCK_SIZE` on both sides. Boundaries therefore
depend on nearby words alone: whitespace moves none, and an edit moves only those near it.
"""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .constants import Span

# Blocks average twice the minimum. Only repetitive text has no boundary within the maximum.
MIN_BLOCK_SIZE = 2500
MAX_BLOCK_SIZE = 6 * MIN_BLOCK_SIZE
# The context on each side of a block's core.
BLOCK_MARGIN = 300
# The number of characters, whitespace included, that are hashed at a time.
SEGMENT_LENGTH = 250_000

_IS_WORD_CHARACTER = np.array([not chr(code).isspace() for code in range(0x3002)])
_WORD_CHARACTER = re.compile(r"\S")
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)


class Window(NamedTuple):
    """A range of a sequence. Its results are used from `core_start` up to `core_end`."""

    start: int
    end: int
    core_start: int
    core_end: int


class Block(NamedTuple):
    """A `Window` of the text at `text_index`. All offsets count characters of that text."""

    text_index: int
    start: int
    end: int
    core_start: int
    core_end: int

    def select_core_spans(self, spans: Iterable[Span]) -> list[Span]:
        """Return the block's `spans` that start in its core, as offsets into the whole text."""
        if self.start == self.core_start == 0 and self.core_end == self.end:
            return list(spans)
        return [
            (self.start + start, self.start + end)
            for start, end in spans
            if self.core_start <= self.start + start < self.core_end
        ]


def iter_windows(
    boundaries: Iterable[int], length: int, left_margin: int, right_margin: int
) -> Iterator[Window]:
    """Yield the range between each two `boundaries`, with margins, clipped to [0, `length`]."""
    for start, end in pairwise(boundaries):
        yield Window(max(start - left_margin, 0), min(end + right_margin, length), start, end)


def _hash_characters(codes: np.ndarray) -> np.ndarray:
    """Return, for each position, a hash of the 16 code points that end there."""
    hashes = codes * _HASH_MULTIPLIER
    for distance in (1, 2, 4, 8):
        hashes[distance:] += (hashes ^ hashes >> 15)[:-distance]
        hashes *= _HASH_MULTIPLIER
    return hashes


def _find_next_boundary(hashes: np.ndarray, previous: int) -> int:
    """Return the first boundary after `previous`, or `len(hashes)` if the rest is one block."""
    radius = MIN_BLOCK_SIZE
    limit = min(previous + MAX_BLOCK_SIZE, len(hashes) - radius)
    # Of `radius` consecutive positions, only the minimum can be a boundary.
    for start in range(previous + radius, limit, radius):
        index = start + int(hashes[start : min(start + radius, limit)].argmin())
        if hashes[index - radius : index + radius].argmin() == radius:
            return index
    return previous + 2 * radius if limit == previous + MAX_BLOCK_SIZE else len(hashes)


def _split_text(text: str, right_margin: int, max_unsplit_size: int) -> Iterator[Window]:
    """Yield the windows of one text in character offsets, hashing a segment at a time."""
    first_character = _WORD_CHARACTER.search(text)
    if first_character is None:
        return
    segment_start = first_character.start()
    if len(text) - segment_start <= max_unsplit_size:
        yield Window(segment_start, len(text), 0, len(text))
        return
    segment_length = max(SEGMENT_LENGTH, 2 * max_unsplit_size)
    previous = 0
    while True:
        segment = text[segment_start : segment_start + segment_length]
        codes = np.frombuffer(segment.encode("utf-32-le", "surrogatepass"), np.uint32)
        positions = np.flatnonzero(_IS_WORD_CHARACTER.take(codes, mode="clip"))
        hashes = _hash_characters(codes[positions])
        is_last = segment_start + len(segment) == len(text)
        if is_last and not previous and len(hashes) <= max_unsplit_size:
            yield Window(segment_start, len(text), 0, len(text))
            return
        # Before the end of the text, a boundary needs all the hashes that could decide it.
        lookahead = max(MAX_BLOCK_SIZE + MIN_BLOCK_SIZE + right_margin, max_unsplit_size)
        boundaries = [previous]
        while boundaries[-1] < len(hashes) - (0 if is_last else lookahead):
            boundaries.append(_find_next_boundary(hashes, boundaries[-1]))
        offsets = np.append(segment_start + positions, len(text))
        for window in iter_windows(boundaries, len(hashes), BLOCK_MARGIN, right_margin):
            start, end, core_start, core_end = offsets[list(window)].tolist()
            yield Window(start, end, core_start if window.core_start else 0, core_end)
        if is_last:
            return
        if len(boundaries) == 1:  # The segment is mostly whitespace.
            segment_length *= 2
        else:
            segment_start = int(offsets[boundaries[-1] - BLOCK_MARGIN])
            previous = BLOCK_MARGIN


def iter_blocks(
    texts: Iterable[str],
    *,
    by_line: bool = False,
    right_margin: int = BLOCK_MARGIN,
    max_unsplit_size: int = 2 * MIN_BLOCK_SIZE,
) -> Iterator[Block]:
    """Yield the blocks of all texts in order. No block starts with whitespace or is blank.

    Args:
        by_line: no block crosses a line break.
        right_margin: the context after each core, which must hold any span that starts in the core.
        max_unsplit_size: a text up to this size is one block.
    """
    for text_index, text in enumerate(texts):
        if not by_line and len(text) <= max_unsplit_size and text[:1].strip():
            yield Block(text_index, 0, len(text), 0, len(text))  # The common case, done cheaply.
            continue
        offset = 0
        for part in io.StringIO(text, newline="\n") if by_line else (text,):
            for start, end, core_start, core_end in _split_text(
                part, right_margin, max_unsplit_size
            ):
                yield Block(
                    text_index, offset + start, offset + end, offset + core_start, offset + core_end
                )
            offset += len(part)


def assign_spans_to_blocks(
    blocks: Iterable[Block], spans: Sequence[Sequence[Span]]
) -> Iterator[tuple[Block, list[int]]]:
    """Yield each block in whose core spans start, extended to hold them, with their indices.

    Args:
        spans: the (start, end) offsets of each text, in any order.
    """
    text_index = -1
    pending: list[int] = []
    for block in blocks:
        text_spans = spans[block.text_index]
        if block.text_index != text_index:
            text_index = block.text_index
            pending = sorted(range(len(text_spans)), key=text_spans.__getitem__, reverse=True)
        indices = []
        while pending and text_spans[pending[-1]][0] < block.core_end:
            indices.append(pending.pop())
        if indices:
            end = max(text_spans[index][1] for index in indices)
            yield block._replace(end=end + BLOCK_MARGIN) if end > block.end else block, indices
