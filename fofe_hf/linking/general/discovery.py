"""Finds the names of a knowledge base in text, where a span model missed or truncated them."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

from ...core.constants import Span
from ...core.document import Mention
from ...core.name_keys import fold_name
from ..mention_forms import find_abbreviations
from .entity_types import TypeClass, classify_type, is_common_noun_type
from .linker import GeneralLinker
from .names import WIDE_CHARACTERS, ParsedName, parse_name
from .retrieval import MAX_MEDIUM_BASE_NAMES, EntityProfile, NameQuery
from .word_lists import FUNCTION_WORDS, LEGAL_SUFFIXES

# A span that the model scores this high is evidence that an ordinary word is used as a name.
MIN_SPAN_SCORE = 0.15
MIN_LINK_PROBABILITY = 0.5
# A word is ordinary if this share of its occurrences in general text are in lower case.
MIN_ORDINARY_SHARE = 0.25
# A common noun that is more frequent than this weight implies is not reported.
MIN_TERM_WEIGHT = 0.3
MIN_UNTYPED_TERM_WEIGHT = 0.65
MAX_CASE_SENSITIVE_LENGTH = 5
CASE_WINDOW = 40
FALLBACK_LABEL = "MISC"
_PREFERRED_LABELS = ("GPE", "LOC")
_WORD = re.compile(
    rf"\b[A-Za-z](?:\.[A-Za-z])+\b|[{WIDE_CHARACTERS}]"
    rf"|(?:[^\W_{WIDE_CHARACTERS}]|[\u0300-\u036f\u00ad])+[+#]*"
)
_SEPARATOR = re.compile(r"(?:['\u2019]s)?[^\w\n;:?()\"]{0,3}")
_SENTENCE_END = re.compile(r"(?:\A|[\n.!?:\"\u201c\u2022*(-])\s*\Z")
_LOWERCASE_WORD = re.compile(r"\b[a-z]{3,}")
_ADJACENT_CAPITAL = re.compile(r"\b[A-Z\d]\w* \Z")
_fold_word = lru_cache(100_000)(fold_name)


def _iter_short_keys(key: str) -> Iterator[str]:
    """Yield a key without its article, and then without each word of its legal form."""
    words = key.removeprefix("the ").split()
    yield " ".join(words)
    while len(words) > 1 and (words[-1] in LEGAL_SUFFIXES or words[-1] == "and"):
        words.pop()
        if words[-1] != "and":
            yield " ".join(words)
    if key[-1:] >= "\u2e80":
        yield parse_name(key).core_key


def _is_capitalized_as_name(text: str, start: int, end: int, word_count: int) -> bool:
    """Return whether neither a headline, a sentence start nor a longer name explains a capital."""
    before = text[max(start - CASE_WINDOW, 0) : start].rpartition("\n")[2]
    after = text[end : end + CASE_WINDOW].partition("\n")[0]
    if FUNCTION_WORDS.issuperset(_LOWERCASE_WORD.findall(f"{before} {after}")):
        return False
    if word_count > 1:
        return not text[start:end].split()[-1].islower()
    is_adjacent = _ADJACENT_CAPITAL.search(before) or re.match(" [A-Z]", after)
    return not (is_adjacent or _SENTENCE_END.search(before))


def _has_plausible_spelling(name: ParsedName, alias: str) -> bool:
    """Reject "Morgan. Stanley" for Morgan Stanley, and "aids" for AIDS."""
    if alias.isupper() and len(alias) <= MAX_CASE_SENSITIVE_LENGTH and not name.text.isupper():
        return False
    # A comma before a legal form, and the full stop of an abbreviation, are optional.
    has_comma = name.core_words[-1].follows_comma
    has_full_stop = re.search(r"\w{5}\. ", name.text) is not None
    return not ((has_comma and "," not in alias) or (has_full_stop and ". " not in alias))


class NameFinder:
    """Adds the listed names that a span model missed, and extends those that it truncated.

    A base of more than `MAX_MEDIUM_BASE_NAMES` names is not searched, since it lists most phrases.

    Args:
        labels: the span model's labels, from which a new mention takes that of its entity's type.
    """

    def __init__(self, linker: GeneralLinker, labels: Collection[str]) -> None:
        self.linker = linker
        self.labels = sorted(labels, key=lambda label: (label not in _PREFERRED_LABELS, label))
        kb = linker.kb
        keys: set[str] = set()
        if kb.name_index.name_count <= MAX_MEDIUM_BASE_NAMES:
            with kb.lock_connection():
                for (key,) in kb.database.execute("SELECT key FROM names"):
                    keys.update(_iter_short_keys(key))
        self._keys = sorted(keys)
        self._first_words = {
            match[0] for match in map(_WORD.match, self._keys) if match is not None
        }

    def _find_longest_key(self, text: str, first_word: re.Match[str]) -> int | None:
        """Return the end offset of the longest key that starts with `first_word`."""
        key = _fold_word(first_word[0])
        word: re.Match[str] | None = first_word
        longest_key = ""
        longest_end = None
        while word:
            index = bisect_left(self._keys, key)
            if index == len(self._keys) or not self._keys[index].startswith(key):
                break
            # A possessive leaves the key unchanged, and is no part of the name.
            if self._keys[index] == key != longest_key:
                longest_key = key
                longest_end = word.end()
            separator = _SEPARATOR.match(text, word.end())
            if word := _WORD.match(text, separator.end() if separator else word.end()):
                key = fold_name(text[first_word.start() : word.end()])
        return longest_end

    def _iter_listed_spans(self, text: str) -> Iterator[Span]:
        for word in _WORD.finditer(text) if self._keys else ():
            if _fold_word(word[0]) in self._first_words and (
                end := self._find_longest_key(text, word)
            ):
                yield word.start(), end

    def select_label(self, profile: EntityProfile) -> str | None:
        """Return the model's label for an entity's type, if the type is known."""
        types = {type_name.casefold() for type_name in profile.entity.types}
        shares = list(profile.type_shares)
        if not profile.classes and max(shares) < 0.9:
            retriever = self.linker.retriever
            shares = [0] if retriever.is_terminology else retriever.base_shares
        type_class = TypeClass(shares.index(max(shares))) if max(shares) > 0.5 else None
        matching = [label for label in self.labels if label.casefold() in types]
        if type_class is not None:
            matching += [label for label in self.labels if classify_type(label) == type_class]
        return matching[0] if matching else None

    def _is_used_as_name(
        self, text: str, span: Span, alias: str, profile: EntityProfile, has_support: bool
    ) -> bool:
        name = parse_name(text[span[0] : span[1]])
        if not name.core_words or not _has_plausible_spelling(name, alias):
            return False
        if has_support or name.legal_form:
            return True
        if name.key[0] >= "\u2e80":
            return len(name.key) > 2
        if len(name.key) < 3:
            return False
        if any(map(is_common_noun_type, profile.entity.types)) or alias.islower():
            return name.weight > MIN_TERM_WEIGHT
        lowercase_share = min(word.statistics.lowercase for word in name.core_words)
        if name.text.islower():
            retriever = self.linker.retriever
            if retriever.is_terminology and not (profile.classes or parse_name(alias).legal_form):
                return name.weight >= MIN_UNTYPED_TERM_WEIGHT
            if profile.classes or sum(retriever.base_shares) > 0.5:
                # A proper name is in lower case only where the text around it is too.
                window = text[max(span[0] - CASE_WINDOW, 0) : span[1] + CASE_WINDOW]
                return lowercase_share == 0 and window.islower()
            return name.weight >= 1 or lowercase_share == 0
        if lowercase_share < MIN_ORDINARY_SHARE:
            return True
        return _is_capitalized_as_name(text, *span, len(name.core_words))

    def _create_mention(self, text: str, span: Span, support: Mention | None) -> Mention | None:
        """Return the mention for a listed name, unless the context or the ranker rejects it."""
        name = " ".join(text[span[0] : span[1]].split())
        with self.linker.kb.lock_connection():
            candidates, probabilities = self.linker.get_first_pass(NameQuery(name, ""))
        if not probabilities:
            return None
        scores = list(probabilities.values())
        index = scores.index(max(scores))
        profile = candidates.profiles[index]
        has_support = support is not None and support.span == span
        if not self._is_used_as_name(text, span, candidates.aliases[index], profile, has_support):
            return None
        label = self.select_label(profile) or (support.label if support else FALLBACK_LABEL)
        with self.linker.kb.lock_connection():
            score = sum(self.linker.get_first_pass(NameQuery(name, label)).probabilities.values())
        return Mention(*span, label, score) if score >= MIN_LINK_PROBABILITY else None

    def add_mentions(
        self,
        text: str,
        mentions: list[Mention],
        weak_mentions: Mapping[Span, Mention],
        nested: bool,
    ) -> list[Mention]:
        """Return `mentions`, which are sorted by start, with the listed names in `text`.

        Args:
            weak_mentions: the spans that the model scores at least `MIN_SPAN_SCORE`.
            nested: keep the mentions inside a new one, which otherwise replaces them.
        """
        added: list[Mention] = []
        replaced: set[Span] = set()
        first_index = 0
        for start, end in self._iter_listed_spans(text):
            if added and start < added[-1].end:
                continue
            while first_index < len(mentions) and mentions[first_index].end <= start:
                first_index += 1
            overlapping = _find_overlapping(mentions, first_index, start, end)
            if all(
                start <= item.start and item.end <= end and item.span != (start, end)
                for item in overlapping
            ):
                support = weak_mentions.get((start, end)) or next(iter(overlapping), None)
                if mention := self._create_mention(text, (start, end), support):
                    added.append(mention)
                    replaced.update(() if nested else (item.span for item in overlapping))
        if not added:
            return mentions
        combined = _sort_mentions([item for item in mentions if item.span not in replaced] + added)
        return _sort_mentions([*combined, *_iter_abbreviations(text, combined, added)])


def _sort_mentions(mentions: list[Mention]) -> list[Mention]:
    return sorted(mentions, key=lambda mention: (mention.start, -mention.end))


def _iter_abbreviations(
    text: str, mentions: list[Mention], added: list[Mention]
) -> Iterator[Mention]:
    """Yield the uses, outside `mentions`, of abbreviations that `text` defines for `added` ones."""
    by_name = {text[mention.start : mention.end]: mention for mention in added}
    sources = {
        abbreviation: by_name[expansion]
        for abbreviation, expansion in find_abbreviations(text, mentions).items()
        if expansion in by_name
    }
    if sources:
        alternatives = "|".join(map(re.escape, sorted(sources, key=len, reverse=True)))
        max_ends = [0, *accumulate((mention.end for mention in mentions), max)]
        for match in re.finditer(rf"\b(?:{alternatives})\b", text):
            count = bisect_left(mentions, match.end(), key=lambda mention: mention.start)
            if max_ends[count] <= match.start():
                yield sources[match[0]]._replace(start=match.start(), end=match.end())


def _find_overlapping(
    mentions: Sequence[Mention], first_index: int, start: int, end: int
) -> list[Mention]:
    stop = bisect_left(mentions, end, first_index, key=lambda mention: mention.start)
    return [mention for mention in mentions[first_index:stop] if mention.end > start]
