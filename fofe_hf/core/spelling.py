"""How the model spells words, and the 64-bit keys under which it looks them up.

A character is one integer: its lower-case code point times 8, plus its kind. 0 is padding. Saved
tables depend on all of this: changing it changes the checkpoint format.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

UPPER, LOWER, UNCASED_LETTER, DIGIT, PUNCTUATION, SPACE, OTHER = range(1, 8)
KIND_COUNT = 8
WORD_SEPARATOR = ord(" ") * KIND_COUNT + SPACE
# In characters. A longer word is represented by its start and its end.
MAX_WORD_LENGTH = 24
POSITION_MULTIPLIERS = [
    pow(0x9E3779B97F4A7C15, index + 1, 2**63) for index in range(MAX_WORD_LENGTH)
]
BUCKET_MULTIPLIER = 0x2545F4914F6CDD1D

_KIND_BY_CATEGORY = {"Lu": UPPER, "Lt": UPPER, "Ll": LOWER, "L": UNCASED_LETTER, "N": DIGIT}
_KIND_BY_CATEGORY |= {"P": PUNCTUATION, "Z": SPACE, "Cc": SPACE}
_ASCII_PUNCTUATION = dict(
    zip("\u2018\u2019\u201c\u201d\u2010\u2011\u2013", "''\"\"---", strict=True)
)

Keys = TypeVar("Keys", np.ndarray, "Tensor")


@cache
def encode_character(character: str) -> int:
    """Return the integer that stands for a character."""
    normalized = _ASCII_PUNCTUATION.get(character) or unicodedata.normalize("NFKC", character)
    normalized = normalized if len(normalized) == 1 else character
    category = unicodedata.category(normalized)
    kind = _KIND_BY_CATEGORY.get(category) or _KIND_BY_CATEGORY.get(category[0], OTHER)
    return ord(normalized.lower()[0]) * KIND_COUNT + kind


def hash_words(words: Sequence[str]) -> np.ndarray:
    """Return the (words,) keys under which the model looks up the words."""
    half = MAX_WORD_LENGTH // 2
    words = [word if len(word) <= MAX_WORD_LENGTH else word[:half] + word[-half:] for word in words]
    spellings = np.zeros((len(words), MAX_WORD_LENGTH), np.int64)
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    valid_mask = np.arange(MAX_WORD_LENGTH) < lengths[:, None]
    spellings[valid_mask] = np.fromiter(map(encode_character, "".join(words)), np.int64)
    return spellings @ np.array(POSITION_MULTIPLIERS)


def hash_buckets(keys: Keys, count: int) -> Keys:
    """Map keys to rows 1 to count - 1 by their high bits, which are the well mixed ones."""
    return (keys * BUCKET_MULTIPLIER >> 32) % (count - 1) + 1
