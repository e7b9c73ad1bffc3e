"""A mention's candidate entities, with the features that the ranker reads."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .coherence import COHERENCE_FEATURE_COUNT
from .knowledge_base import Entity
from .mention_forms import MentionForms
from .name_matches import MATCH_FEATURES

# Each of a mention's two forms is matched against the knowledge base and the training aliases.
MATCH_SOURCES = ("first_base", "first_usage", "second_base", "second_usage")
# The order of the features is part of the checkpoint format.
FEATURES = (
    *("rule_score", "popularity", "popularity_share", "entity_uses"),
    *("abbreviation", "part", "nominal"),
    *(f"{source}_{name}" for source in MATCH_SOURCES for name in MATCH_FEATURES),
    *(f"coherence_{index}" for index in range(COHERENCE_FEATURE_COUNT)),
    *("words_in_document", "words_nearby"),
)
RULE_SCORE_COLUMN = FEATURES.index("rule_score")
MATCH_COLUMNS = slice(FEATURES.index("first_base_cosine"), FEATURES.index("coherence_0"))
COHERENCE_COLUMNS = slice(MATCH_COLUMNS.stop, FEATURES.index("words_in_document"))
CONTEXT_COLUMNS = slice(COHERENCE_COLUMNS.stop, None)
_COSINE, _EXACT, _USES, _PRIOR = map(MATCH_FEATURES.index, ("cosine", "exact", "uses", "prior"))


class RankedCandidates(NamedTuple):
    """A mention's candidates, with the probability of NIL and then of each of them."""

    forms: MentionForms
    entities: list[Entity]
    probabilities: list[float]


@dataclass(eq=False)
class CandidateSet:
    """A mention's candidates, sorted by id, with a (candidates, FEATURES) array.

    Attributes:
        correct_mask: in training, whether NIL and then each candidate is correct. All are False
            if the gold entity is in the knowledge base but is not a candidate.
    """

    forms: MentionForms
    entities: list[Entity]
    features: np.ndarray
    correct_mask: list[bool] | None = None

    def select_candidates(self, indices: list[int], nil: bool) -> "CandidateSet":
        """Return a training set of the candidates at `indices`, with NIL correct if `nil`."""
        correct_mask = [nil, *((self.correct_mask or [])[1 + index] for index in indices)]
        entities = [self.entities[index] for index in indices]
        return CandidateSet(self.forms, entities, self.features[indices], correct_mask)

    def simulate_new_entities(self) -> "CandidateSet":
        """Return a training set with the features of newly added entities: no counts or links.

        The set is returned unchanged if no correct candidate would match by its name alone.
        """
        is_nil, *correct_mask = self.correct_mask or [False]
        shape = (len(self.entities), len(MATCH_SOURCES), len(MATCH_FEATURES))
        matches = self.features[:, MATCH_COLUMNS].reshape(shape).copy()
        matches[:, 1::2] = 0  # The matches against training aliases.
        matches[..., [_USES, _PRIOR]] = 0
        similarity = matches[..., _COSINE].max(1)
        if not (is_nil or (similarity[correct_mask] > 0.8).any()):
            return self
        features = self.features.copy()
        features[:, : FEATURES.index("abbreviation")] = 0
        features[:, COHERENCE_COLUMNS] = 0
        features[:, RULE_SCORE_COLUMN] = compute_rule_scores(matches)
        features[:, MATCH_COLUMNS] = matches.reshape(features[:, MATCH_COLUMNS].shape)
        return replace(self, features=features).select_candidates(
            similarity.nonzero()[0].tolist(), is_nil
        )


def compute_rule_scores(matches: np.ndarray) -> np.ndarray:
    """Return the logits of an untrained ranker, where a cosine above 0.5 outranks NIL.

    Args:
        matches: (candidates, MATCH_SOURCES, MATCH_FEATURES).
    """
    similarity = (matches[..., _COSINE] * (1, 1, 0.9, 0.9)).max(1)
    return 8 * (similarity - 0.5) + 2 * (matches[..., _EXACT] * matches[..., _PRIOR]).max(1)
