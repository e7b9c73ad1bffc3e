"""Splits a name into words, and gives each its role: content, legal form, initial and so on."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ...core.name_keys import fold_name, strip_plural, strip_qualifier
from .resources import UNLISTED_WORD, WordStatistics, get_word_statistics
from .word_lists import (
    CANONICAL_WORDS,
    FUNCTION_WORDS,
    GENERIC_WORDS,
    INDUSTRY_WORDS,
    LEGAL_PREFIXES,
    LEGAL_SUFFIXES,
    PERSON_SUFFIXES,
    PERSON_TITLES,
    POLITY_SUFFIXES,
    POLITY_WORDS,
)

MAX_NAME_CHARACTERS = 250
MAX_NAME_WORDS = 24
MAX_ACRONYM_LENGTH = 7
PARSE_CACHE_SIZE = 20_000
WIDE_CHARACTERS = "\u2e80-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_WIDE_WORDS = sorted(
    (word for word in LEGAL_SUFFIXES | GENERIC_WORDS | INDUSTRY_WORDS if not word.isascii()),
    key=lambda word: (-len(word), word),
)
_TOKEN = re.compile(
    # Single letters ("S.p.A.", "P&G"), a listed or single CJK word, a comma, or any other word.
    rf"\b[A-Za-z](?:[./&][A-Za-z])+\b|{'|'.join(_WIDE_WORDS)}|[{WIDE_CHARACTERS}]|,"
    rf"|[^\s,.\-/&()\u2010-\u2015_{WIDE_CHARACTERS}]+"
)
_CAMEL_CASE_INITIAL = re.compile(r"(?<=[a-z])[A-Z]")
# One character of a script without spaces carries about half the information of a rare word.
_WIDE_CHARACTER = UNLISTED_WORD._replace(rarity=0.6)


class Role(IntEnum):
    """The function of a word in a name. Those from `FUNCTION` on carry no weight."""

    CONTENT = 0
    NUMBER = 1
    INITIAL = 2
    INDUSTRY = 3
    GENERIC = 4
    POLITY = 5
    TITLE = 6
    FUNCTION = 7
    LEGAL = 8
    QUALIFIER = 9


_ROLE_WEIGHTS = (1, 1, 0.3, 0.5, 0.2, 0.2, 0.2, 0, 0, 0)


class Word(NamedTuple):
    """A word of a name.

    Attributes:
        key: the folded word, with abbreviations such as "Intl" written out.
        stem: `key` without a plural ending.
        initials: its first letter and any interior capitals, as "gsk" of "GlaxoSmithKline".
        weight: its rarity in general text, reduced by its `role`.
    """

    key: str
    stem: str
    initials: str
    role: Role
    weight: float
    is_acronym: bool
    follows_comma: bool
    statistics: WordStatistics


@dataclass(frozen=True, eq=False)
class ParsedName:
    """A name and its words.

    Attributes:
        core_words: the words that carry weight; never empty unless `words` is.
        core_key: the folded name without its legal form, qualifier, title or leading article.
        trigrams: those of the core words, concatenated.
        type_shares: the evidence in its words for a person, an organization and a location.
    """

    text: str
    key: str
    words: tuple[Word, ...]
    core_words: tuple[Word, ...]
    core_key: str
    trigrams: frozenset[str]
    legal_form: str
    weight: float
    type_shares: tuple[float, float, float]


class _Token(NamedTuple):
    text: str
    key: str
    follows_comma: bool


@lru_cache(PARSE_CACHE_SIZE)
def _fold_token(text: str) -> str:
    return "".join(fold_name(text).split()) if any(map(str.isalnum, text)) else ""


def _tokenize(text: str) -> list[_Token]:
    tokens = []
    follows_comma = False
    for token in _TOKEN.findall(text):
        follows_comma = follows_comma or token == ","
        if key := _fold_token(token):
            tokens.append(_Token(token, key, follows_comma))
    return tokens[:MAX_NAME_WORDS]


def _get_default_role(token: _Token, has_lowercase: bool) -> Role:
    key = CANONICAL_WORDS.get(token.key, token.key)
    if any(map(str.isdigit, key)):
        return Role.NUMBER
    if key in FUNCTION_WORDS and not (has_lowercase and token.text.isupper()):
        return Role.FUNCTION
    if len(key) == 1 and key < "\u2e80":
        return Role.INITIAL
    if key in GENERIC_WORDS:
        return Role.GENERIC
    return Role.INDUSTRY if key in INDUSTRY_WORDS else Role.CONTENT


def _assign_roles(tokens: list[_Token], has_lowercase: bool) -> list[Role]:
    keys = [token.key for token in tokens]
    roles = [_get_default_role(token, has_lowercase) for token in tokens]
    start = int(len(keys) > 1 and keys[0] == "the")
    end = len(keys)
    while end - start > 1 and (
        keys[end - 1] in LEGAL_SUFFIXES or (end < len(keys) and roles[end - 1] == Role.FUNCTION)
    ):
        end -= 1
        roles[end] = Role.FUNCTION if roles[end] == Role.FUNCTION else Role.LEGAL
    if end - start > 1:
        if keys[start] in LEGAL_PREFIXES:
            roles[start] = Role.LEGAL
        elif keys[end - 1] in PERSON_SUFFIXES:
            roles[end - 1] = Role.TITLE
        elif keys[end - 1] in POLITY_SUFFIXES:
            roles[end - 1] = Role.POLITY
    for index in range(start, end - 1):
        if keys[index] not in PERSON_TITLES:
            break
        roles[index] = Role.TITLE
    if keys[-1:] == ["of"]:  # An inverted prefix, as in "Iran, Islamic Republic of".
        for index, token in enumerate(tokens):
            if token.follows_comma and token.key in POLITY_WORDS:
                roles[index] = Role.POLITY
    elif "of" in keys[start : end - 1]:
        prefix = slice(start, keys.index("of", start))
        if POLITY_WORDS.issuperset(keys[prefix]):
            roles[prefix] = [Role.POLITY] * len(keys[prefix])
    # A name such as "The Who" or "AT" has only these words to be identified by.
    return roles if any(role < Role.FUNCTION for role in roles) else [Role.CONTENT] * len(roles)


@lru_cache(PARSE_CACHE_SIZE)
def _create_word(token: _Token, role: Role) -> Word:
    key = CANONICAL_WORDS.get(token.key, token.key)
    statistics = _WIDE_CHARACTER if key >= "\u2e80" else get_word_statistics(key)
    is_acronym = token.text.isupper() and 1 < len(token.key) <= MAX_ACRONYM_LENGTH
    capitals = "".join(_CAMEL_CASE_INITIAL.findall(token.text)).lower()
    return Word(
        key=key,
        stem=re.sub("(?<=...)ie$", "y", strip_plural(key)),
        initials=token.key if is_acronym and len(token.key) <= 3 else token.key[0] + capitals,
        role=role,
        weight=max(statistics.rarity, 0.1) * _ROLE_WEIGHTS[role],
        is_acronym=is_acronym and role == Role.CONTENT,
        follows_comma=token.follows_comma,
        statistics=statistics,
    )


def _estimate_type_shares(
    text: str, words: list[Word], core: list[Word]
) -> tuple[float, float, float]:
    roles = {word.role for word in words}
    has_descriptor = len(core) > 1 and core[-1].role in (Role.GENERIC, Role.INDUSTRY)
    if Role.LEGAL in roles or has_descriptor or "&" in text:
        return 0, 1, 0
    if Role.POLITY in roles:
        return 0, 0, 1
    # The last word is usually the head, so it counts twice.
    listed = [word.statistics for word in core + core[-1:] if word.statistics.rarity < 1]
    count = len(listed) or 1
    return (
        sum(statistics.person for statistics in listed) / count,
        sum(statistics.organization for statistics in listed) / count,
        sum(statistics.location for statistics in listed) / count,
    )


@lru_cache(PARSE_CACHE_SIZE)
def parse_name(text: str) -> ParsedName:
    """Return the words of a mention or of an entity's name."""
    unqualified = strip_qualifier(text[:MAX_NAME_CHARACTERS])
    tokens = _tokenize(unqualified)
    roles = _assign_roles(tokens, has_lowercase=not text.isupper())
    words = list(map(_create_word, tokens, roles))
    core = [word for word in words if word.role < Role.FUNCTION]
    indices = [index for index, role in enumerate(roles) if role < Role.TITLE]
    core_tokens = tokens[indices[0] : indices[-1] + 1] if indices else tokens
    qualifier_tokens = _tokenize(text[len(unqualified) : MAX_NAME_CHARACTERS])
    padded = f" {''.join(word.stem for word in core)} "
    return ParsedName(
        text=text,
        key=fold_name(text),
        words=(*words, *(_create_word(token, Role.QUALIFIER) for token in qualifier_tokens)),
        core_words=tuple(core),
        core_key=fold_name(" ".join(token.text for token in core_tokens)),
        trigrams=frozenset(padded[start : start + 3] for start in range(len(padded) - 2)),
        legal_form=" ".join(word.key for word in words if word.role == Role.LEGAL),
        weight=sum(word.weight for word in core),
        type_shares=_estimate_type_shares(text, words, core),
    )
