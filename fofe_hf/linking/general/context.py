"""The features of a candidate that depend on its document and on the first pass's probabilities."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.document import Mention
from ...core.name_keys import extract_terms, strip_plural
from .entity_types import TypeClass, classify_type
from .names import parse_name
from .retrieval import Candidates, EntityProfile, NameQuery
from .word_lists import PERSON_TITLES

# Characters on each side of a mention, and of the block of text in which it starts.
NEARBY_WINDOW = 80
DOCUMENT_WINDOW = 1500
CONTEXT_FEATURES = (
    *("follows_title", "follows_capital", "precedes_capital", "precedes_number", "follows_article"),
    *("has_antecedent", "antecedent_has_label", "antecedent_is_person", "ends_antecedent"),
    *("starts_antecedent", "nearest_antecedent", "best_antecedent", "antecedent_rejects"),
    *("lists_abbreviation", "title_conflicts"),
    *("labels_agree", "unmatched_in_document", "unmatched_nearby"),
    *("has_description", "description_in_document", "description_nearby"),
    *("other_names", "has_links", "linked_support"),
)
_PRECEDING_WORD = re.compile(r"(\S )?\b(\w+)(\.? | & |-)\Z")
_FOLLOWING_CHARACTER = re.compile(r"(?: | & |-)(\w)")


class MentionQuery(NamedTuple):
    """A mention with the query for its name, and those for the longer mentions that contain it.

    Attributes:
        abbreviation_ids: the entities that list the abbreviation that the text defines for it.
    """

    mention: Mention
    query: NameQuery
    antecedents: list[NameQuery]
    abbreviation_ids: frozenset[str]


class FirstPass(NamedTuple):
    """A query's candidates, with the probability of each id given the name and label alone."""

    candidates: Candidates
    probabilities: dict[str, float]


def _compute_neighbor_features(text: str, mention: Mention) -> list[float]:
    preceding = _PRECEDING_WORD.search(text[max(mention.start - 30, 0) : mention.start])
    following = _FOLLOWING_CHARACTER.match(text, mention.end)
    before_word, word, separator = preceding.groups() if preceding else (None, "", "")
    starts_sentence = before_word is None or before_word[0] in ".!?:"
    character = following[1] if following else ""
    return [
        word.lower() in PERSON_TITLES,
        word[:1].isupper() and not starts_sentence and separator != ". ",
        character.isupper(),
        character.isdigit(),
        word.lower() == "the",
    ]


def _compute_antecedent_features(item: MentionQuery) -> list[float]:
    if not item.antecedents:
        return [0.0] * 5
    antecedent = item.antecedents[0]
    words = parse_name(item.query.name).core_words
    antecedent_words = parse_name(antecedent.name).core_words
    return [
        1,
        classify_type(antecedent.label) == classify_type(item.query.label),
        classify_type(antecedent.label) == TypeClass.PERSON,
        words[-1].stem == antecedent_words[-1].stem,
        words[0].stem == antecedent_words[0].stem,
    ]


def _compute_share(stems: Sequence[str], terms: set[str]) -> float:
    return sum(stem in terms for stem in stems) / (len(stems) or 1)


def _compute_overlap(profile: EntityProfile, terms: set[str], excluded: set[str]) -> float:
    shared = sorted(terms.intersection(profile.terms) - excluded)
    return 2 * math.hypot(*[profile.terms[term] for term in shared])


class DocumentContext:
    """Computes `CONTEXT_FEATURES` for a run of a document's mentions."""

    def __init__(
        self, text: str, first_passes: Mapping[NameQuery, FirstPass], base_shares: Sequence[float]
    ) -> None:
        self.base_shares = base_shares
        self.text = text
        self.first_passes = first_passes
        self._block_terms: dict[int, set[str]] = {}
        self._label_counts: dict[str, Counter[TypeClass | None]] = defaultdict(Counter)
        # The probability that each name gives to an entity, and to the entities that link to it.
        self._entity_support: dict[str, dict[str, float]] = defaultdict(dict)
        self._link_support: dict[str, dict[str, float]] = defaultdict(dict)
        candidate_ids = {key for item in first_passes.values() for key in item.probabilities}
        for query, (candidates, probabilities) in first_passes.items():
            key = parse_name(query.name).key
            self._label_counts[key][classify_type(query.label)] += 1
            for entity in (profile.entity for profile in candidates.profiles):
                if (probability := probabilities[entity.id]) > 0.05:
                    self._entity_support[entity.id][key] = probability
                    for linked_id in entity.links & candidate_ids:
                        support = self._link_support[linked_id]
                        support[key] = max(support.get(key, 0), probability)

    def _extract_terms(self, start: int, end: int) -> set[str]:
        terms = set(extract_terms(self.text[max(start, 0) : end]))
        return terms | set(strip_plural(" ".join(terms)).split())

    def _get_block_terms(self, offset: int) -> set[str]:
        start = offset - offset % DOCUMENT_WINDOW
        if start not in self._block_terms:
            end = start + 2 * DOCUMENT_WINDOW
            self._block_terms[start] = self._extract_terms(start - DOCUMENT_WINDOW, end)
        return self._block_terms[start]

    def _get_person_share(self, profile: EntityProfile) -> float:
        """Return the evidence for a person; a company's name may look like a person's."""
        shares = profile.type_shares if profile.classes else self.base_shares
        return shares[TypeClass.PERSON]

    def _compute_coherence(self, profile: EntityProfile, key: str) -> list[float]:
        entity = profile.entity
        link_support = dict(self._link_support.get(entity.id, {}))
        for linked_id in self._entity_support.keys() & entity.links:
            for other_key, probability in self._entity_support[linked_id].items():
                link_support[other_key] = max(link_support.get(other_key, 0), probability)
        link_support.pop(key, None)
        entity_support = self._entity_support.get(entity.id, {})
        return [
            max((value for other, value in entity_support.items() if other != key), default=0),
            bool(entity.links),
            math.log1p(min(math.fsum(link_support.values()), 10)),
        ]

    def compute_features(self, item: MentionQuery) -> list[list[float]]:
        """Return a row for each of the mention's candidates."""
        mention = item.mention
        candidates = self.first_passes[item.query].candidates
        key = parse_name(item.query.name).key
        shared = _compute_neighbor_features(self.text, mention) + _compute_antecedent_features(item)
        follows_title = shared[CONTEXT_FEATURES.index("follows_title")]
        antecedents = [self.first_passes[query].probabilities for query in item.antecedents]
        document_terms = self._get_block_terms(mention.start)
        nearby_terms = self._extract_terms(
            mention.start - NEARBY_WINDOW, mention.end + NEARBY_WINDOW
        )
        name_terms = set(key.split())
        label_counts = self._label_counts[key]
        rows = []
        for profile, stems in zip(candidates.profiles, candidates.unmatched_stems, strict=True):
            supports = [probabilities.get(profile.entity.id, 0) for probabilities in antecedents]
            agreement = sum(
                share * label_counts[TypeClass(index)]
                for index, share in enumerate(profile.type_shares)
            )
            best_support = max(supports, default=0)
            rows.append(
                [
                    *shared,
                    supports[0] if supports else 0,
                    best_support,
                    bool(supports) and best_support < 0.1,
                    profile.entity.id in item.abbreviation_ids,
                    follows_title * (1 - self._get_person_share(profile)),
                    agreement / label_counts.total(),
                    _compute_share(stems, document_terms),
                    _compute_share(stems, nearby_terms),
                    bool(profile.terms),
                    _compute_overlap(profile, document_terms, name_terms),
                    _compute_overlap(profile, nearby_terms, name_terms),
                    *self._compute_coherence(profile, key),
                ]
            )
        return rows
