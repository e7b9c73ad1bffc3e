"""The features of a mention against one name, which depend on no base and no document."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .alignment import Alignment, Match
from .names import ParsedName, Role, Word, parse_name
from .resources import get_acronym_expansions

# A pair needs this `similarity` for the name's entity to be a candidate.
MIN_SIMILARITY = 0.3
_MATCHES = tuple(Match)[1:]
_WEIGHTED_ROLES = tuple(Role)[: Role.FUNCTION]
# Each of these is computed for the mention, and then for the name.
_SIDE_FEATURES = (
    *(f"{match.name.lower()}_share" for match in _MATCHES),
    *(f"unmatched_{role.name.lower()}_count" for role in _WEIGHTED_ROLES),
    *("is_covered", "has_unmatched_content", "unmatched_weight", "max_unmatched_rarity"),
    *(
        "min_unmatched_lowercase",
        "min_unmatched_omission",
        "unmatched_person",
        "unmatched_location",
    ),
    *("first_is_unmatched", "last_is_unmatched", "only_unmatched_after_comma"),
    *("word_count", "has_legal_form", "has_comma", "has_qualifier"),
)
NAME_FEATURES = (
    *(f"{side}_{feature}" for side in ("mention", "name") for feature in _SIDE_FEATURES),
    *("same_key", "same_core", "same_case", "is_reordered", "trigram_dice", "is_substitution"),
    *("other_legal_form", "qualifier_is_matched", "matched_weight", "max_matched_rarity"),
    *("min_matched_lowercase", "min_matched_ambiguity", "has_extra_article"),
    *("min_inexact_rarity", "is_lowercase", "case_differs"),
    *("is_acronym", "acronym_length", "is_loose_acronym", "expansion_share", "expansion_count"),
)


class NameComparison(NamedTuple):
    """The `NAME_FEATURES` of a pair, a rough similarity from 0 to 1, and the name's other words."""

    features: list[float]
    similarity: float
    unmatched_stems: tuple[str, ...]


def _compute_side_features(name: ParsedName, matches: Sequence[Match]) -> list[float]:
    shares = [0.0] * len(Match)
    role_counts = [0.0] * len(_WEIGHTED_ROLES)
    unmatched: list[Word] = []
    for word, match in zip(name.words, matches, strict=True):
        if word.weight:
            shares[match] += word.weight / name.weight
            if not match:
                role_counts[word.role] = min(role_counts[word.role] + 0.5, 1.5)
                unmatched.append(word)
    content = [word.statistics for word in unmatched if word.role == Role.CONTENT]
    content_features = [0.0] * 5
    if content:
        rarity, lowercase, person, _, location, omission, _ = zip(*content, strict=True)
        content_features = [max(rarity), min(lowercase), min(omission), max(person), max(location)]
    core_matches = [match for word, match in zip(name.words, matches, strict=True) if word.weight]
    return [
        *shares[1:],
        *role_counts,
        not unmatched,
        bool(content),
        min(shares[Match.NONE] * name.weight, 3) / 2,
        *content_features,
        not core_matches[0],
        not core_matches[-1],
        bool(unmatched) and unmatched[0].follows_comma,
        math.log(min(len(core_matches), 8)),
        bool(name.legal_form),
        name.core_words[-1].follows_comma,
        name.words[-1].role == Role.QUALIFIER,
    ]


def _is_loose_acronym(acronym: str, name: ParsedName) -> bool:
    """Return whether `acronym` is a subsequence of the name that has its words' initials."""
    letters = iter(name.key.removeprefix("the "))
    initials = iter(acronym)
    return (
        acronym[0] == name.core_words[0].key[0]
        and all(letter in letters for letter in acronym)
        and all(word.key[0] in initials for word in name.core_words if word.role < Role.GENERIC)
    )


def _get_identifying_stems(name: ParsedName) -> str:
    return "".join(word.stem for word in name.core_words if word.role != Role.GENERIC)


def _compute_acronym_features(mention: ParsedName, name: ParsedName) -> list[float]:
    """Return the features for whichever of the two is one word in capitals."""
    for short, long in ((mention, name), (name, mention)):
        word = short.core_words[0]
        if len(short.core_words) == 1 and word.is_acronym and word.key != long.core_words[0].key:
            expansions = get_acronym_expansions(word.key)
            stems = _get_identifying_stems(long)
            total = sum(expansions.values())
            count = sum(
                expansion_count
                for expansion, expansion_count in expansions.items()
                if _get_identifying_stems(parse_name(expansion)) == stems
            )
            is_loose = _is_loose_acronym(word.key, long)
            if is_loose or count or short is mention:
                length = min(len(word.key), 5) / 4
                return [1, length, is_loose, count / (total + 0.5), math.log1p(total) / 4]
    return [0.0] * 5


def compare_names(mention: ParsedName, name: ParsedName) -> NameComparison:
    """Return the comparison of a mention with one name of an entity."""
    if not (mention.core_words and name.core_words):
        features = [float(feature == "same_key") for feature in NAME_FEATURES]
        is_same = mention.key == name.key
        return NameComparison(features if is_same else [0.0] * len(features), float(is_same), ())
    alignment = Alignment(mention, name)
    mention_pairs = list(zip(mention.words, alignment.mention_matches, strict=True))
    name_pairs = list(zip(name.words, alignment.name_matches, strict=True))
    matched = [word for word, match in mention_pairs if match and word.weight]
    matched_weight = sum(word.weight for word in matched)
    name_share = sum(word.weight for word, match in name_pairs if match) / name.weight
    inexact_rarities = [
        word.statistics.rarity for word, match in mention_pairs if match >= Match.TYPO
    ]
    shared_trigrams = len(mention.trigrams & name.trigrams)
    dice = 2 * shared_trigrams / (len(mention.trigrams) + len(name.trigrams))
    acronym_features = _compute_acronym_features(mention, name)
    _, _, is_loose_acronym, expansion_share, _ = acronym_features
    features = [
        *_compute_side_features(mention, alignment.mention_matches),
        *_compute_side_features(name, alignment.name_matches),
        mention.key == name.key,
        mention.core_key == name.core_key,
        mention.text in name.text,
        alignment.is_reordered,
        dice,
        matched_weight < mention.weight - 1e-6 and name_share < 1 - 1e-6,
        bool(mention.legal_form and name.legal_form) and mention.legal_form != name.legal_form,
        any(match and word.role == Role.QUALIFIER for word, match in name_pairs),
        min(matched_weight, 3) / 2,
        max((word.statistics.rarity for word in matched), default=0),
        min((word.statistics.lowercase for word in matched), default=0),
        min((word.statistics.ambiguity for word in matched), default=0),
        mention.words[0].key == "the" != name.words[0].key,
        min(inexact_rarities, default=0),
        mention.text.islower(),
        mention.text.isupper() != name.text.isupper(),
        *acronym_features,
    ]
    word_similarity = (matched_weight / mention.weight) * (0.5 + 0.5 * name_share)
    acronym_similarity = max(0.4 * is_loose_acronym, expansion_share)
    similarity = max(0.8 * word_similarity + 0.2 * dice, 0.7 * dice, acronym_similarity)
    unmatched_stems = tuple(
        word.stem
        for word, match in name_pairs
        if not match and word.role in (Role.CONTENT, Role.INDUSTRY, Role.QUALIFIER)
    )
    return NameComparison(features, similarity, unmatched_stems)
