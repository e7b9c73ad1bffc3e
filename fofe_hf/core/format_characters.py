"""Removes invisible format characters, such as soft hyphens, so that they do not split words."""

import re

import numpy as np
from numpy.typing import ArrayLike

# The invisible characters of Unicode category Cf, except U+200B, which separates words.
_FORMAT_CHARACTER = re.compile(
    "[\u00ad\u061c\u180e\u200c-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff]"
)


def strip_format_characters(text: str) -> tuple[str, list[int]]:
    """Return the text without format characters, and the offset of each removal in the result."""
    if text.isascii():
        return text, []
    removals = [
        match.start() - count for count, match in enumerate(_FORMAT_CHARACTER.finditer(text))
    ]
    return (_FORMAT_CHARACTER.sub("", text) if removals else text), removals


def restore_offsets(
    starts: ArrayLike, ends: ArrayLike, removals: list[int]
) -> tuple[list[int], list[int]]:
    """Map spans of a stripped text to the original text, with no format character at an edge."""
    return (
        np.add(starts, np.searchsorted(removals, starts, "right")).tolist(),
        np.add(ends, np.searchsorted(removals, ends, "left")).tolist(),
    )
