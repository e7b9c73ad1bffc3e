"""Aligns the words of a mention with those of a name."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import takewhile
from operator import eq

from .names import ParsedName, Role, Word
from .word_lists import NICKNAME_PAIRS

MAX_JOINED_WORDS = 3
MIN_TYPO_LENGTH = 5
MIN_SHARED_PREFIX = 4


class Match(IntEnum):
    """How a word corresponds to words of the other name."""

    NONE = 0
    EXACT = 1
    PLURAL = 2
    JOINED = 3  # "Wal-Mart" and "Walmart"
    ACRONYM = 4
    INITIAL = 5
    NICKNAME = 6
    TYPO = 7
    PREFIX = 8  # "Russia" and "Russian"


def _count_shared_prefix(first: str, second: str) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def is_one_edit_apart(first: str, second: str) -> bool:
    """Return whether one insertion, deletion, substitution or transposition equates the strings."""
    offset = _count_shared_prefix(first, second)
    first = first[offset:]
    second = second[offset:]
    return (
        first[1:] in (second, second[1:])
        or first == second[1:]
        or (first[:2] == second[1::-1] and first[2:] == second[2:])
    )


def _compare_words(first: Word, second: Word) -> Match:
    """Return how two words with different stems correspond."""
    if Role.NUMBER in (first.role, second.role):
        return Match.NONE
    if (first.key, second.key) in NICKNAME_PAIRS:
        return Match.NICKNAME
    if Role.INITIAL in (first.role, second.role):
        return Match.INITIAL if first.key[0] == second.key[0] else Match.NONE
    shorter, longer = sorted((first.key, second.key), key=len)
    if len(shorter) < MIN_SHARED_PREFIX or (shorter[0] != longer[0] and shorter[-1] != longer[-1]):
        return Match.NONE
    prefix_length = _count_shared_prefix(shorter, longer)
    is_extension = prefix_length == len(shorter)
    if not is_extension and len(longer) >= MIN_TYPO_LENGTH and is_one_edit_apart(shorter, longer):
        return Match.TYPO
    is_related = is_extension or prefix_length >= max(MIN_SHARED_PREFIX, 0.6 * len(longer))
    return Match.PREFIX if is_related else Match.NONE


def _consume_initials(letters: str, words: Sequence[Word]) -> int:
    """Return how many of the leading `words` have the initials `letters`, or 0 if none do."""
    if not words:
        return 0
    word = words[0]
    options = [word.initials, word.initials[0]]
    if word.role == Role.FUNCTION:
        options.append("")
    elif word.role == Role.LEGAL:
        options.append(word.key[:2])  # The "CO" of "TEPCO".
    for prefix in dict.fromkeys(options):
        if letters == prefix:
            return 1
        if letters.startswith(prefix) and (
            count := _consume_initials(letters[len(prefix) :], words[1:])
        ):
            return count + 1
    return 0


def _count_joined_words(word: Word, others: Sequence[Word]) -> int:
    """Return how many of the leading `others` concatenate to `word`, or 0 if none do."""
    joined = others[0].key
    for count, other in enumerate(others[1:MAX_JOINED_WORDS], 2):
        if word.stem == joined + other.stem or word.key == joined + other.key[:2]:
            return count
        joined += other.key
    return 0


class Alignment:
    """The `Match` of each word of a mention and of a name.

    Attributes:
        name_indices: for each matched word of the mention, by index, its first word in the name.
    """

    def __init__(self, mention: ParsedName, name: ParsedName) -> None:
        self.mention = mention
        self.name = name
        self.mention_matches = [Match.NONE] * len(mention.words)
        self.name_matches = [Match.NONE] * len(name.words)
        self.name_indices: dict[int, int] = {}
        self._match_stems()
        if not (all(self.mention_matches) or all(self.name_matches)):
            self._match_sequences(is_reversed=False)
            self._match_sequences(is_reversed=True)
            self._match_similar_words()

    @property
    def is_reordered(self) -> bool:
        indices = [
            name_index
            for index, name_index in sorted(self.name_indices.items())
            if self.mention.words[index].weight
        ]
        return indices != sorted(indices)

    def _record_match(self, mention_index: int, name_index: int, match: Match) -> None:
        self.mention_matches[mention_index] = match
        self.name_matches[name_index] = match
        self.name_indices.setdefault(mention_index, name_index)

    def _match_stems(self) -> None:
        for mention_index, word in enumerate(self.mention.words):
            for name_index, other in enumerate(self.name.words):
                if word.stem == other.stem and not self.name_matches[name_index]:
                    match = Match.EXACT if word.key == other.key else Match.PLURAL
                    self._record_match(mention_index, name_index, match)
                    break

    def _match_sequences(self, is_reversed: bool) -> None:
        """Match a word of the mention to several of the name, or the reverse."""
        sides = [(self.mention.words, self.mention_matches), (self.name.words, self.name_matches)]
        (words, matches), (others, other_matches) = sides[::-1] if is_reversed else sides
        for index, word in enumerate(words):
            for start, other in enumerate(others):
                if matches[index] or not word.weight:
                    break
                if other_matches[start] or other.key[0] != word.key[0] or not other.weight:
                    continue
                match = Match.JOINED
                count = _count_joined_words(word, others[start:])
                if not count and word.is_acronym:
                    match = Match.ACRONYM
                    count = _consume_initials(word.key, others[start:])
                indices = range(start, start + count)
                if not any(other_matches[item] and others[item].weight for item in indices):
                    for other_index in indices:
                        pair = (other_index, index) if is_reversed else (index, other_index)
                        self._record_match(*pair, match)

    def _match_similar_words(self) -> None:
        for mention_index, word in enumerate(self.mention.words):
            for name_index, other in enumerate(self.name.words):
                if self.mention_matches[mention_index] or not word.weight:
                    break
                is_available = other.weight and not self.name_matches[name_index]
                if is_available and (match := _compare_words(word, other)):
                    self._record_match(mention_index, name_index, match)
