"""Links a document's mentions in two passes: by name and label, and then in context."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.document import Mention
from ...core.name_keys import fold_name
from ..candidate_set import RankedCandidates
from ..knowledge_base import Entity
from ..mention_forms import ABBREVIATION, MentionForms, find_mention_forms
from .antecedents import find_antecedents
from .context import CONTEXT_FEATURES, DocumentContext, FirstPass, MentionQuery
from .entity_types import is_value_label
from .ranker import Ranker, compute_probabilities, load_ranker
from .retrieval import CACHE_SIZE, CANDIDATE_FEATURES, CandidateRetriever, NameQuery

# Coherence is computed within batches of this many mentions.
MENTION_BATCH_SIZE = 128
# An antecedent's entity becomes a candidate of the shorter mention above this probability.
MIN_INHERITED_PROBABILITY = 0.3
# The odds of an entity for a surname are at most this multiple of its odds for a full name with
# that surname in the document, but may always reach the minimum.
MAX_SURNAME_ODDS_RATIO = 4
MIN_SURNAME_ODDS = 0.12
_COLUMNS = {name: index for index, name in enumerate((*CANDIDATE_FEATURES, *CONTEXT_FEATURES))}
_SURNAME_COLUMNS = [
    _COLUMNS[name] for name in ("antecedent_is_person", "antecedent_has_label", "ends_antecedent")
]


def _compute_max_logits(features: np.ndarray) -> np.ndarray:
    """Return each candidate's upper bound, which is finite only for a surname."""
    support = features[:, _COLUMNS["best_antecedent"]].clip(max=0.999)
    odds = np.maximum(MAX_SURNAME_ODDS_RATIO * support / (1 - support), MIN_SURNAME_ODDS)
    return np.where(features[:, _SURNAME_COLUMNS].all(1), np.log(odds), np.inf)


class RankerInput(NamedTuple):
    """A mention's candidates, with the inputs of the second pass.

    Attributes:
        features: (candidates, CANDIDATE_FEATURES + CONTEXT_FEATURES + 1); the last column is the
            first pass's probability.
    """

    forms: MentionForms
    entities: list[Entity]
    features: np.ndarray


class GeneralLinker:
    """Links mentions to a knowledge base with a ranker that was not trained on that base.

    Args:
        ranker: by default the one that the package ships with.
    """

    def __init__(self, retriever: CandidateRetriever, ranker: Ranker | None = None) -> None:
        self.retriever = retriever
        self.kb = retriever.kb
        self.ranker = ranker or load_ranker()
        self.get_first_pass = lru_cache(CACHE_SIZE)(self._run_first_pass)

    def rank_candidates(self, text: str, mentions: Sequence[Mention]) -> Iterator[RankedCandidates]:
        """Yield the result for each of `mentions`, which are sorted by start."""
        for forms, entities, features in self.iter_inputs(text, mentions):
            if entities:
                probabilities = compute_probabilities(self.compute_logits(features))
                yield RankedCandidates(forms, entities, probabilities.tolist())
            else:
                yield RankedCandidates(forms, entities, [1.0])

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """Return the final logits for the `features` of a `RankerInput`."""
        name_network = self.ranker.name_network
        name_logits = name_network.compute_logits(features[:, : len(name_network.linear_weights)])
        logits = name_logits + self.ranker.context_network.compute_logits(features)
        return np.minimum(logits, _compute_max_logits(features))

    def iter_inputs(self, text: str, mentions: Sequence[Mention]) -> Iterator[RankerInput]:
        """Run the first pass, and yield the second's input for each of `mentions`."""
        forms = find_mention_forms(text, mentions)
        abbreviations = {item.first: item.second for item in forms if item.kind == ABBREVIATION}
        antecedents = find_antecedents([item.first for item in forms])
        queries = [
            self._create_query(item.first, mention)
            for item, mention in zip(forms, mentions, strict=True)
        ]
        for start in range(0, len(mentions), MENTION_BATCH_SIZE):
            indices = range(start, min(start + MENTION_BATCH_SIZE, len(mentions)))
            with self.kb.lock_connection():
                items = [
                    self._add_related_candidates(
                        mentions[index],
                        queries[index],
                        [queries[other] for other in antecedents[index]],
                        abbreviations.get(forms[index].first),
                    )
                    for index in indices
                ]
                first_passes = {
                    query: self.get_first_pass(query)
                    for item in items
                    for query in (item.query, *item.antecedents)
                }
            context = DocumentContext(text, first_passes, self.retriever.base_shares)
            for index, item in zip(indices, items, strict=True):
                candidates, probabilities = first_passes[item.query]
                features = candidates.features
                if probabilities:
                    last_column = np.array(list(probabilities.values()))[:, None]
                    features = np.hstack([features, context.compute_features(item), last_column])
                entities = [profile.entity for profile in candidates.profiles]
                yield RankerInput(forms[index], entities, features)

    def _create_query(self, name: str, mention: Mention) -> NameQuery:
        if mention.candidates is None:
            return NameQuery(name, mention.label, is_restricted=is_value_label(mention.label))
        entity_ids: set[str] = set()
        for identifier in mention.candidates:
            if not (resolved := self.kb.resolve(identifier)):
                raise ValueError(f"the candidate {identifier!r} is not in the knowledge base")
            entity_ids.update(resolved)
        return NameQuery(name, mention.label, tuple(sorted(entity_ids)), is_restricted=True)

    def _add_related_candidates(
        self,
        mention: Mention,
        query: NameQuery,
        antecedents: list[NameQuery],
        abbreviation: str | None,
    ) -> MentionQuery:
        """Extend `query` by the entities of its antecedents and of its abbreviation."""
        aliases = self.retriever.get_aliases(fold_name(abbreviation)) if abbreviation else []
        abbreviation_ids = frozenset(alias.id for alias in aliases)
        if (antecedents or aliases) and not query.is_restricted:
            extra_ids = abbreviation_ids.union(
                entity_id
                for antecedent in antecedents
                for entity_id, value in self.get_first_pass(antecedent).probabilities.items()
                if value > MIN_INHERITED_PROBABILITY
            ).difference(self.get_first_pass(query).probabilities)
            query = query._replace(extra_ids=tuple(sorted(extra_ids)))
        return MentionQuery(mention, query, antecedents, abbreviation_ids)

    def _run_first_pass(self, query: NameQuery) -> FirstPass:
        candidates = self.retriever.find_candidates(query)
        if not candidates.profiles:
            return FirstPass(candidates, {})
        logits = self.ranker.name_network.compute_logits(candidates.features)
        ids = [profile.entity.id for profile in candidates.profiles]
        probabilities = compute_probabilities(logits)[1:].tolist()
        return FirstPass(candidates, dict(zip(ids, probabilities, strict=True)))
