"""Finds the entities that a name may denote, with the features that depend on no document."""

import json
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import mul
from typing import NamedTuple

import numpy as np

from ...core.name_keys import extract_terms
from ..knowledge_base import COUNTED, LISTED, NAME, Alias, Entity, KnowledgeBase
from ..name_index import IN_JSON_LIST
from .entity_types import TypeClass, classify_type, classify_types
from .name_features import MIN_SIMILARITY, NAME_FEATURES, NameComparison, compare_names
from .names import MAX_ACRONYM_LENGTH, ParsedName, Role, parse_name
from .resources import get_acronym_expansions, get_word_statistics
from .word_lists import (
    COUNTRY_SYNONYMS,
    FUNCTION_WORDS,
    GENERIC_WORDS,
    INDUSTRY_WORDS,
    LEGAL_SUFFIXES,
)

MAX_CANDIDATES = 24
MAX_INEXACT_CANDIDATES = 10
# A scan of a key range reads this many keys, and the best `MAX_SCAN_RESULTS` are looked up.
MAX_SCANNED_KEYS = 300
MAX_SCAN_RESULTS = 8
# Up to this many names, an acronym's letters may lie inside words, as in "GlaxoSmithKline".
MAX_SMALL_BASE_NAMES = 5_000
# Above this many names, initials match too many to be evidence, and a listed name is not also
# searched for by n-grams.
MAX_MEDIUM_BASE_NAMES = 200_000
# A name is retrieved by n-grams if it has this share of the weight of the mention's.
MIN_QUERY_SHARE = 0.25
# A base is a terminology if this share of its names start with a common noun or adjective.
MIN_TERM_SHARE = 0.6
PROFILE_SAMPLE_SIZE = 256
CACHE_SIZE = 10_000
_OMISSIBLE_WORDS = FUNCTION_WORDS | LEGAL_SUFFIXES | GENERIC_WORDS | INDUSTRY_WORDS
_SHARE_NAMES = ("person", "organization", "location")
_ENTITY_FEATURES = (
    *("is_verbatim", "verbatim_prior"),
    *("is_name", "is_counted", "uses", "prior", "has_uses", "has_popularity"),
    *("popularity_rank", "popularity_share", "similarity_margin", "rival_count", "has_exact_rival"),
    *(f"stated_{type_class.name.lower()}" for type_class in TypeClass),
    *(f"{source}_{name}" for source in ("entity", "base", "words") for name in _SHARE_NAMES),
    "words_agree",
)
_LABEL_FEATURES = (
    *(f"label_{type_class.name.lower()}" for type_class in TypeClass),
    *("type_agrees", "type_conflicts", "entity_agrees", "entity_conflicts", "base_agrees"),
)
CANDIDATE_FEATURES = (*NAME_FEATURES, *_ENTITY_FEATURES, *_LABEL_FEATURES)


class EntityProfile(NamedTuple):
    """An entity with its stated classes, its class evidence, and its description's term weights."""

    entity: Entity
    classes: set[TypeClass]
    type_shares: Sequence[float]
    terms: dict[str, float]


class NameQuery(NamedTuple):
    """A mention's name and label.

    Attributes:
        extra_ids: entities that are candidates whatever their names.
        is_restricted: whether `extra_ids` are the only candidates.
    """

    name: str
    label: str
    extra_ids: tuple[str, ...] = ()
    is_restricted: bool = False


class Candidates(NamedTuple):
    """The entities for a `NameQuery`, sorted by id, with a (entities, CANDIDATE_FEATURES) array."""

    profiles: list[EntityProfile]
    features: np.ndarray
    unmatched_stems: list[tuple[str, ...]]
    aliases: list[str]


class _AliasMatch(NamedTuple):
    comparison: NameComparison
    alias: Alias
    uses: float
    total_uses: float
    is_exact: bool
    # The entity's share of the uses of the name with the mention's case and punctuation.
    verbatim_prior: float = 0

    @property
    def rank(self) -> tuple[bool, float, int]:
        return self.is_exact, self.comparison.similarity, self.alias.kind


def _estimate_type_shares(name: str, classes: set[TypeClass]) -> Sequence[float]:
    if classes:
        return [(index in classes) / len(classes) for index in range(len(_SHARE_NAMES))]
    return parse_name(name).type_shares


def _create_profile(entity: Entity) -> EntityProfile:
    classes = classify_types(entity.types)
    name_terms = set(extract_terms(" ".join([entity.name, *entity.types])))
    # The idf of a short list is uninformative, so general rarity weights the terms too.
    terms = {
        term: weight * rarity
        for term, weight in entity.words.items()
        if term not in name_terms and (rarity := get_word_statistics(term).rarity) > 0.35
    }
    return EntityProfile(entity, classes, _estimate_type_shares(entity.name, classes), terms)


def _count_identifying_words(key: str) -> int:
    return sum(word not in _OMISSIBLE_WORDS for word in key.split())


class CandidateRetriever:
    """Searches a knowledge base. Callers hold its `lock_connection`.

    Attributes:
        base_shares: the mean `type_shares` of a sample of its entities.
        is_terminology: whether it mostly lists terms such as diseases, and not proper names.
    """

    def __init__(self, kb: KnowledgeBase, cache_size: int | None = CACHE_SIZE) -> None:
        self.kb = kb
        cache = lru_cache(cache_size)
        self.find_candidates = cache(self._find_candidates)
        self._get_matches = cache(self._match_aliases)
        self.get_aliases = cache(kb.get_aliases)
        self._get_profile = cache(_create_profile)
        numbers = np.linspace(1, len(kb), PROFILE_SAMPLE_SIZE).round().astype(int).tolist()
        query = f"SELECT name, types, popularity FROM entities WHERE number {IN_JSON_LIST}"
        with kb.lock_connection():
            rows = kb.database.execute(query, [json.dumps(numbers)]).fetchall()
        self._popularities = sorted(popularity for _, _, popularity in rows)
        shares = [
            _estimate_type_shares(name, classify_types(json.loads(types)))
            for name, types, _ in rows
        ]
        self.base_shares: list[float] = np.mean(shares, axis=0).tolist()
        first_words = [word for name, _, _ in rows for word in parse_name(name).core_words[:1]]
        ordinary_flags = [
            word.statistics.lowercase > 0.5 for word in first_words if word.statistics.rarity < 1
        ]
        self.is_terminology = sum(ordinary_flags) > MIN_TERM_SHARE * len(ordinary_flags)

    def _scan_keys(self, pattern: str) -> list[str]:
        """Return the keys that match a GLOB pattern and have the fewest identifying words."""
        prefix = pattern.partition("*")[0]
        query = "SELECT DISTINCT key FROM aliases WHERE key >= ? AND key < ? AND key GLOB ? LIMIT ?"
        parameters = prefix, f"{prefix}\U0010ffff", pattern, MAX_SCANNED_KEYS
        keys = [key for (key,) in self.kb.database.execute(query, parameters)]
        return sorted(keys, key=_count_identifying_words)

    def _iter_acronym_keys(self, acronym: str) -> Iterator[str]:
        for expansion in get_acronym_expansions(acronym):
            core_key = parse_name(expansion).core_key
            yield core_key
            for article in ("", "the "):
                yield from self._scan_keys(f"{article}{core_key} *")[:MAX_SCAN_RESULTS]
        name_count = self.kb.name_index.name_count
        if name_count <= MAX_MEDIUM_BASE_NAMES and acronym.isalpha():
            for separator in ("* ", "*") if name_count <= MAX_SMALL_BASE_NAMES else ("* ",):
                for article in ("", "the "):
                    keys = self._scan_keys(f"{article}{separator.join(acronym)}*")
                    # An acronym has a letter for each identifying word.
                    keys = [key for key in keys if _count_identifying_words(key) <= len(acronym)]
                    yield from keys[: 3 * MAX_SCAN_RESULTS]

    def _iter_keys(self, mention: ParsedName) -> Iterator[str]:
        """Yield the keys of names that may match: equal, extended, abbreviated or similar."""
        yield mention.key
        core_key = mention.core_key
        if not core_key:
            return
        yield core_key
        separator = " " if core_key[-1] < "\u2e80" else ""
        for article in ("", "the "):
            yield from self._scan_keys(f"{article}{core_key}{separator}*")[:MAX_SCAN_RESULTS]
        if len(mention.core_words) == 1 and mention.core_words[0].is_acronym:
            yield from self._iter_acronym_keys(mention.core_words[0].key)
        if 1 < len(mention.core_words) <= MAX_ACRONYM_LENGTH and not mention.text.islower():
            for words in (mention.core_words, mention.words):
                initials = "".join(word.key[0] for word in words if word.role != Role.FUNCTION)
                yield initials
                keys = self._scan_keys(f"{initials} *")
                yield from (key for key in keys if _count_identifying_words(key) <= 1)
        is_large = self.kb.name_index.name_count > MAX_MEDIUM_BASE_NAMES
        if not (is_large and any(alias.kind != COUNTED for alias in self.get_aliases(mention.key))):
            yield from (match.key for match in self.kb.name_index.search(core_key, MIN_QUERY_SHARE))

    def _match_aliases(self, name: str) -> dict[str, _AliasMatch]:
        """Return the best alias of each of the entities that match `name` best."""
        mention = parse_name(name)
        matches: dict[str, _AliasMatch] = {}
        for key in dict.fromkeys(self._iter_keys(mention)):
            aliases = self.get_aliases(key)
            uses: dict[str, float] = {}
            for alias in aliases:
                uses[alias.id] = uses.get(alias.id, 0) + alias.uses
            total_uses = sum(uses.values())
            verbatim_uses = {alias.id: alias.uses for alias in aliases if alias.text == name}
            verbatim_total = sum(verbatim_uses.values()) + 0.5
            comparisons: dict[str, NameComparison] = {}
            for alias in aliases:
                if alias.text not in comparisons:
                    comparisons[alias.text] = compare_names(mention, parse_name(alias.text))
                comparison = comparisons[alias.text]
                is_exact = key == mention.key
                prior = verbatim_uses.get(alias.id, 0) / verbatim_total
                match = _AliasMatch(comparison, alias, uses[alias.id], total_uses, is_exact, prior)
                is_better = alias.id not in matches or match.rank > matches[alias.id].rank
                if is_better and (is_exact or comparison.similarity >= MIN_SIMILARITY):
                    matches[alias.id] = match
        for key in COUNTRY_SYNONYMS.get(mention.key, ()):
            for alias in self.get_aliases(key):
                if alias.kind == NAME and not (alias.id in matches and matches[alias.id].is_exact):
                    synonym = Alias(alias.id, name, LISTED, uses=0)
                    comparison = compare_names(mention, mention)
                    matches[alias.id] = _AliasMatch(comparison, synonym, 0, 0, is_exact=True)
        ranked = sorted(matches.values(), key=lambda match: match.rank[:2], reverse=True)
        exact_count = sum(match.is_exact for match in ranked)
        selected = ranked[: min(exact_count + MAX_INEXACT_CANDIDATES, MAX_CANDIDATES)]
        return {match.alias.id: match for match in selected}

    def _find_candidates(self, query: NameQuery) -> Candidates:
        mention = parse_name(query.name)
        is_empty = query.is_restricted and not query.extra_ids
        matches = {} if is_empty else dict(self._get_matches(query.name))
        ids = sorted({*query.extra_ids, *(() if query.is_restricted else matches)})
        entity_by_id = self.kb.get_entities(ids)
        profiles = [self._get_profile(entity_by_id[entity_id]) for entity_id in ids]
        for entity in (profile.entity for profile in profiles if profile.entity.id not in matches):
            comparison = compare_names(mention, parse_name(entity.name))
            alias = Alias(entity.id, entity.name, NAME, uses=0)
            matches[entity.id] = _AliasMatch(comparison, alias, 0, 0, is_exact=False)
        selected = [matches[entity_id] for entity_id in ids]
        entity_rows = self._iter_entity_features(mention, profiles, selected)
        rows = [
            [*match.comparison.features, *row, *self._compute_label_features(query.label, profile)]
            for match, row, profile in zip(selected, entity_rows, profiles, strict=True)
        ]
        features = np.array(rows, np.float32).reshape(len(ids), len(CANDIDATE_FEATURES))
        return Candidates(
            profiles,
            features,
            unmatched_stems=[match.comparison.unmatched_stems for match in selected],
            aliases=[match.alias.text for match in selected],
        )

    def _iter_entity_features(
        self, mention: ParsedName, profiles: list[EntityProfile], matches: list[_AliasMatch]
    ) -> Iterator[Iterable[float]]:
        similarities = [match.comparison.similarity for match in matches]
        for profile, match, similarity in zip(profiles, matches, similarities, strict=True):
            others = [
                (other.entity.popularity, other_similarity)
                for other, other_similarity in zip(profiles, similarities, strict=True)
                if other is not profile
            ]
            rivals = [popularity for popularity, other in others if other > similarity - 0.1]
            popularity = profile.entity.popularity
            total_popularity = popularity + sum(rivals)
            has_popularity = self._popularities[0] < self._popularities[-1]
            rank = bisect_left(self._popularities, popularity) / len(self._popularities)
            yield (
                profile.entity.name == mention.text[:1].upper() + mention.text[1:],
                match.verbatim_prior,
                match.alias.kind == NAME,
                match.alias.kind == COUNTED,
                min(math.log1p(match.uses), 6) / 4,
                match.uses / (match.total_uses + 0.5),
                match.total_uses > 0,
                has_popularity,
                rank * has_popularity,
                popularity / total_popularity if total_popularity else 1 / (1 + len(rivals)),
                min(similarity - max((other for _, other in others), default=0), 0.3),
                math.log1p(min(len(rivals), 6)) / 2,
                not match.is_exact and any(other.is_exact for other in matches),
                *(type_class in profile.classes for type_class in TypeClass),
                *profile.type_shares,
                *self.base_shares,
                *mention.type_shares,
                sum(map(mul, mention.type_shares, profile.type_shares)),
            )

    def _compute_label_features(self, label: str, profile: EntityProfile) -> Iterable[float]:
        label_class = classify_type(label)
        agrees = label_class in profile.classes or any(
            label.casefold() == type_name.casefold() for type_name in profile.entity.types
        )
        entity_share = 0.0
        base_share = 0.0
        if label_class is not None and label_class != TypeClass.OTHER:
            entity_share = profile.type_shares[label_class]
            base_share = self.base_shares[label_class]
        return (
            *(label_class == type_class for type_class in TypeClass),
            agrees,
            label_class is not None and bool(profile.classes) and not agrees,
            entity_share,
            0 if label_class is None else sum(profile.type_shares) - entity_share,
            base_share,
        )
