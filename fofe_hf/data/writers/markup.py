"""Shared by the terminal and HTML writers: nesting of mentions, colours and escaping."""

import re
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...core.document import Mention

# Control characters other than tabs and line breaks, and bidirectional formatting characters.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_COLOUR_INDICES = {"PER": 0, "ORG": 1, "LOC": 2, "MISC": 3, "GPE": 4, "FAC": 5}


class Boundary(NamedTuple):
    """The start or the end of the markup for a mention."""

    mention: Mention
    is_start: bool


def escape_control_characters(value: object) -> str:
    """Return `value` as text, with each control character replaced by its escape sequence."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))


def select_colour(label: str, palette: Sequence[int]) -> int:
    """Return the entry of `palette` for `label`, which is the same in every run."""
    index = _COLOUR_INDICES.get(label.partition(".")[0], zlib.crc32(ascii(label).encode()))
    return palette[index % len(palette)]


def get_mention_boundaries(mentions: Sequence[Mention]) -> set[int]:
    """Return every offset at which a mention starts or ends."""
    return {offset for mention in mentions for offset in mention.span}


def iter_segments(text: str, mentions: Sequence[Mention]) -> Iterator[str | Boundary]:
    """Yield substrings of `text`, and properly nested boundaries between them.

    A mention that crosses the end of another is closed there and reopened.
    """
    pending = sorted(mentions, key=lambda mention: (-mention.start, mention.end))
    stack: list[Mention] = []
    previous_offset = 0
    for offset in sorted(get_mention_boundaries(mentions) | {len(text)}):
        yield text[previous_offset:offset]
        previous_offset = offset
        crossing = []
        while any(mention.end == offset for mention in stack):
            closed = stack.pop()
            yield Boundary(closed, is_start=False)
            if closed.end > offset:
                crossing.append(closed)
        while crossing or (pending and pending[-1].start == offset):
            stack.append((crossing or pending).pop())
            yield Boundary(stack[-1], is_start=True)
