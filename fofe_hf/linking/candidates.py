"""Generates each mention's candidate entities and their features."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ..core.document import Mention
from ..core.name_keys import extract_terms, fold_name, strip_qualifier
from .candidate_set import (
    COHERENCE_COLUMNS,
    FEATURES,
    MATCH_COLUMNS,
    RULE_SCORE_COLUMN,
    CandidateSet,
    compute_rule_scores,
)
from .coherence import compute_coherence
from .knowledge_base import COUNTED, NAME, Alias, Entity, KnowledgeBase
from .mention_forms import ABBREVIATION, NOMINAL, PART, MentionForms, find_mention_forms
from .name_index import NameSimilarity
from .name_matches import (
    MATCH_FEATURES,
    NIL_ID,
    NO_MATCH,
    AliasCounts,
    LinkCounts,
    SearchHit,
    compute_match_features,
    count_links,
    hash_links,
)

MAX_CANDIDATES = 32
# The limit on candidates that have no exactly matching alias.
MAX_FUZZY_CANDIDATES = 12
# Coherence is computed within batches of this many mentions.
MENTION_BATCH_SIZE = 128
# Characters of context on each side of a mention, and of a batch of mentions.
MENTION_WINDOW = 80
DOCUMENT_WINDOW = 2000
NAME_CACHE_SIZE = 20_000
_EXACT = MATCH_FEATURES.index("exact")
_DOCUMENT_COLUMN = FEATURES.index("words_in_document")
_NEARBY_COLUMN = FEATURES.index("words_nearby")


class _Query(NamedTuple):
    forms: MentionForms
    allowed_ids: tuple[str, ...] | None


class _WithheldCounts(NamedTuple):
    """A document's own links, to subtract from the counts that include them."""

    kb: LinkCounts
    training: LinkCounts
    entity_uses: Counter[str]


_NO_COUNTS = _WithheldCounts({}, {}, Counter())


class CandidateFinder:
    """Looks mentions up in a knowledge base, and among the aliases of the training text."""

    def __init__(self, kb: KnowledgeBase, alias_counts: AliasCounts) -> None:
        self.kb = kb
        self.alias_counts = alias_counts
        self.entity_uses: Counter[str] = Counter()
        for uses in alias_counts.names.values():
            self.entity_uses.update(uses)
        self._counted_hashes = set(alias_counts.documents)
        with kb.lock_connection():
            self._training_index = alias_counts.build_index(kb.name_index.frequencies)
        cache = lru_cache(NAME_CACHE_SIZE)
        self.resolve = cache(kb.resolve)
        self._search_cached = cache(self._search_aliases)
        self._find_cached = cache(partial(self._find_by_name, withheld=_NO_COUNTS))

    def __reduce__(self) -> tuple[type, tuple[KnowledgeBase, AliasCounts]]:
        return type(self), (self.kb, self.alias_counts)

    def __call__(
        self, text: str, mentions: Sequence[Mention], gold: bool = False
    ) -> Iterator[CandidateSet]:
        """Yield the candidate set of each mention.

        Args:
            mentions: sorted by start.
            gold: mark the correct candidates by each `kb_id`. If this document has been counted,
                its own links are subtracted from the counts, which would leak the labels.
        """
        forms = find_mention_forms(text, mentions)
        document_hash = hash_links(text, mentions) if gold else 0
        for start in range(0, len(mentions), MENTION_BATCH_SIZE):
            indices = slice(start, start + MENTION_BATCH_SIZE)
            batch = mentions[indices]
            with self.kb.lock_connection():
                queries = list(map(_Query, forms[indices], map(self._resolve_allowed_ids, batch)))
                withheld = self._count_withheld(text, batch, document_hash) if gold else _NO_COUNTS
                candidate_sets = self._find_in_context(text, batch, queries, withheld)
            for mention, candidates in zip(batch, candidate_sets, strict=True):
                if gold:
                    gold_ids = self.resolve(mention.kb_id) if mention.kb_id else ()
                    correct_mask = [entity.id in gold_ids for entity in candidates.entities]
                    candidates.correct_mask = [not gold_ids, *correct_mask]
                yield candidates

    def _resolve_allowed_ids(self, mention: Mention) -> tuple[str, ...] | None:
        if mention.candidates is None:
            return None
        for identifier in mention.candidates:
            if not self.resolve(identifier):
                raise ValueError(f"the candidate {identifier!r} is not in the knowledge base")
        return tuple(sorted(set().union(*map(self.resolve, mention.candidates))))

    def _count_withheld(
        self, text: str, mentions: Sequence[Mention], document_hash: int
    ) -> _WithheldCounts:
        link_counts = count_links(text, mentions, self.resolve)
        withheld = _WithheldCounts(
            kb=link_counts if self.kb.has_counted(document_hash) else {},
            training=link_counts if document_hash in self._counted_hashes else {},
            entity_uses=Counter(),
        )
        for (_, entity_id), count in withheld.training.items():
            withheld.entity_uses[entity_id] += count
        return withheld

    def _search_aliases(self, key: str) -> tuple[list[SearchHit], list[SearchHit]]:
        """Return the knowledge-base hits and the training hits; fuzzy too, if `key` is unlisted."""
        exact_match = NameSimilarity(key, query_share=1, name_share=1)
        exact_aliases = self.kb.get_aliases(key)
        kb_hits: list[SearchHit] = [(exact_match, exact_aliases)]
        training_hits: list[SearchHit] = [(exact_match, self.alias_counts.get_aliases(key))]
        if key and all(alias.kind == COUNTED for alias in exact_aliases):
            for match in self.kb.name_index.search(key):
                kb_hits.append((match, self.kb.get_aliases(match.key)))
            for match in self._training_index.search(key):
                training_hits.append((match, self.alias_counts.get_aliases(match.key)))
        return kb_hits, training_hits

    def _match_name(
        self, name: str, allowed_ids: Sequence[str], withheld: _WithheldCounts
    ) -> list[dict[str, tuple[float, ...]]]:
        """Return the match features by entity id, for the knowledge base and the training text."""
        if not name:
            return [{}, {}]
        key = fold_name(name)
        kb_hits, training_hits = self._search_cached(key)
        for entity in map(self.kb.get_entities(allowed_ids).__getitem__, allowed_ids):
            entity_key = fold_name(strip_qualifier(entity.name))
            if entity_key != key:
                similarity = self.kb.name_index.compute_similarity(key, entity_key)
                kb_hits = [*kb_hits, (similarity, [Alias(entity.id, entity.name, NAME, uses=0)])]
        return [
            compute_match_features(name, key, kb_hits, withheld.kb),
            compute_match_features(name, key, training_hits, withheld.training),
        ]

    def _find_by_name(self, query: _Query, withheld: _WithheldCounts) -> CandidateSet:
        """Return the candidates, with the features that do not depend on the document."""
        sources = [
            *self._match_name(query.forms.first, query.allowed_ids or (), withheld),
            *self._match_name(query.forms.second, query.allowed_ids or (), withheld),
        ]
        is_restricted = query.allowed_ids is not None
        ids = sorted(
            (query.allowed_ids or ()) if is_restricted else set().union(*sources) - {NIL_ID}
        )
        rows = [[source.get(entity_id, NO_MATCH) for source in sources] for entity_id in ids]
        matches = np.array(rows, np.float32).reshape(len(ids), len(sources), len(MATCH_FEATURES))
        scores = compute_rule_scores(matches)
        if is_restricted:
            indices = list(range(len(ids)))
            scores = scores.clip(min=1)
        else:
            order = np.argsort(-scores, kind="stable")
            is_fuzzy = ~matches[order, :, _EXACT].any(1)
            order = order[~is_fuzzy | (is_fuzzy.cumsum() <= MAX_FUZZY_CANDIDATES)]
            indices = sorted(order[:MAX_CANDIDATES].tolist())
        entity_by_id = self.kb.get_entities([ids[index] for index in indices])
        indices = [index for index in indices if ids[index] in entity_by_id]
        entities = [entity_by_id[ids[index]] for index in indices]
        total_popularity = sum(entity.popularity for entity in entities) + 1
        features = np.zeros((len(entities), len(FEATURES)), np.float32)
        for row, entity, index in zip(features, entities, indices, strict=True):
            popularity_share = entity.popularity / total_popularity
            uses = max(self.entity_uses[entity.id] - withheld.entity_uses[entity.id], 0)
            row[: MATCH_COLUMNS.start] = (
                scores[index] + popularity_share,
                math.log1p(entity.popularity) / 8,
                popularity_share,
                math.log1p(uses) / 4,
                *(query.forms.kind == kind for kind in (ABBREVIATION, PART, NOMINAL)),
            )
            row[MATCH_COLUMNS] = matches[index].ravel()
        return CandidateSet(query.forms, entities, features)

    def _find_in_context(
        self,
        text: str,
        mentions: Sequence[Mention],
        queries: list[_Query],
        withheld: _WithheldCounts,
    ) -> list[CandidateSet]:
        """Return the candidate sets, with the coherence and context features added."""
        entities = {}
        features = {}
        for query in dict.fromkeys(queries):
            if withheld.kb or withheld.training:
                candidates = self._find_by_name(query, withheld)
            else:
                candidates = self._find_cached(query)
            entities[query] = candidates.entities
            features[query] = candidates.features.copy()
        if len(features) > 1:
            all_odds = [np.exp(table[:, RULE_SCORE_COLUMN]) for table in features.values()]
            coherence = compute_coherence(
                names=[fold_name(query.forms.first) for query in features],
                candidates=list(entities.values()),
                priors=[odds / (1 + odds.sum()) for odds in all_odds],
            )
            for table, columns in zip(features.values(), coherence, strict=True):
                table[:, COHERENCE_COLUMNS] = columns

        terms = _extract_context_terms(text, mentions[0].start, mentions[-1].end, DOCUMENT_WINDOW)
        name_terms = {}
        for query, table in features.items():
            name_terms[query] = set(extract_terms(f"{query.forms.first} {query.forms.second}"))
            table[:, _DOCUMENT_COLUMN] = _compute_overlap(entities[query], terms, name_terms[query])
        candidate_sets = []
        for mention, query in zip(mentions, queries, strict=True):
            terms = _extract_context_terms(text, mention.start, mention.end, MENTION_WINDOW)
            table = features[query].copy()
            table[:, _NEARBY_COLUMN] = _compute_overlap(entities[query], terms, name_terms[query])
            candidate_sets.append(CandidateSet(query.forms, entities[query], table))
        return candidate_sets


def _extract_context_terms(text: str, start: int, end: int, window: int) -> set[str]:
    return set(extract_terms(text[max(start - window, 0) : end + window]))


def _compute_overlap(entities: list[Entity], terms: set[str], excluded: set[str]) -> list[float]:
    """Return the norm of each entity's tf-idf weights over `terms` minus `excluded`."""
    shared_terms = (sorted(terms.intersection(entity.words) - excluded) for entity in entities)
    return [
        math.hypot(*[entity.words[term] for term in shared])
        for entity, shared in zip(entities, shared_terms, strict=True)
    ]
