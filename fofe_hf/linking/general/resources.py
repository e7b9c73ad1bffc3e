"""Decodes the word statistics, acronyms and weights that `examples/recipes` generates.

They are stored in Python modules because transformers copies no other files with remote code.
"""

import base64
import json
import lzma
from functools import cache
from typing import NamedTuple

from .word_data import WORD_DATA

# Each statistic is stored as an integer from 0 to this value.
QUANTIZATION_LEVELS = 15


class WordStatistics(NamedTuple):
    """How general English text uses a word. All values are from 0 to 1.

    Attributes:
        rarity: the negative log frequency, scaled so that an unlisted word has 1.
        lowercase: the share of its occurrences that are in lower case.
        person, organization, location: the share of its capitalized occurrences in such a mention.
        omission: how often link text omits it from the title of the link's target.
        ambiguity: the log number of distinct longer names that contain it.
    """

    rarity: float
    lowercase: float
    person: float
    organization: float
    location: float
    omission: float
    ambiguity: float


UNLISTED_WORD = WordStatistics(1, 0, 0, 0, 0, 0, 0)


def encode_resource(value: object) -> str:
    """Return a JSON-serializable value as compressed ASCII text."""
    data = json.dumps(value, separators=(",", ":")).encode()
    return base64.b64encode(lzma.compress(data)).decode()


def decode_resource(text: str) -> dict:
    """Invert `encode_resource`, ignoring line breaks."""
    return json.loads(lzma.decompress(base64.b64decode(text)))


@cache
def _load_word_data() -> tuple[dict[str, str], dict[str, dict[str, int]]]:
    data = decode_resource(WORD_DATA)
    return dict(zip(data["words"].split(), data["statistics"].split(), strict=True)), data[
        "acronyms"
    ]


def get_word_statistics(word: str) -> WordStatistics:
    """Return the statistics of a folded word."""
    digits = _load_word_data()[0].get(word)
    if digits is None:
        return UNLISTED_WORD
    return WordStatistics._make(int(digit, 16) / QUANTIZATION_LEVELS for digit in digits)


def get_acronym_expansions(acronym: str) -> dict[str, int]:
    """Return the folded names that general text abbreviates to `acronym`, with their counts."""
    return _load_word_data()[1].get(acronym, {})
