"""Converts candidate sets to the input arrays of the ranker."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.constants import IGNORE_INDEX
from ..core.name_keys import hash_text
from ..core.spelling import hash_words
from .candidate_set import FEATURES, CandidateSet
from .knowledge_base import Entity

# An entity's id and its first types are added to its bag of words, with this weight.
MAX_TYPES = 4
METADATA_WEIGHT = 0.5


class RankerInputs(NamedTuple):
    """The candidates of a batch of mentions.

    Attributes:
        candidates: (mentions, width) indices of entities, negative at padding.
        candidate_features: (valid candidates, features).
        entity_words, entity_weights: the keys and weights of the entities' bags, concatenated.
        entity_sizes: (entities,) the size of each bag.
    """

    candidates: np.ndarray
    candidate_features: np.ndarray
    entity_words: np.ndarray
    entity_weights: np.ndarray
    entity_sizes: np.ndarray


def _cache_bags(entities: Iterable[Entity]) -> None:
    """Set `bag`, the keys and weights of an entity's words, where it is missing."""
    uncached = [entity for entity in entities if entity.bag is None]
    words = list({word for entity in uncached for word in entity.words})
    word_keys = dict(zip(words, hash_words(words).tolist(), strict=True)) if words else {}
    for entity in uncached:
        metadata_keys = list(map(hash_text, [entity.id, *entity.types[:MAX_TYPES]]))
        keys = [*metadata_keys, *(word_keys[word] for word in entity.words)]
        weights = [*[METADATA_WEIGHT] * len(metadata_keys), *entity.words.values()]
        entity.bag = np.array(keys), np.array(weights, np.float32)


def build_ranker_inputs(candidate_sets: Sequence[CandidateSet], min_width: int = 1) -> RankerInputs:
    """Return the ranker's inputs, with at least `min_width` columns of candidates."""
    all_entities = [entity for entry in candidate_sets for entity in entry.entities]
    entities = {entity.id: entity for entity in all_entities}
    entity_indices = {entity_id: index for index, entity_id in enumerate(entities)}
    sizes = np.array([len(entry.entities) for entry in candidate_sets], int)
    valid_mask = np.arange(sizes.max(initial=min_width)) < sizes[:, None]
    candidates = np.full(valid_mask.shape, IGNORE_INDEX)
    candidates[valid_mask] = [entity_indices[entity.id] for entity in all_entities]
    # The empty arrays set the shapes and dtypes of a batch without candidates.
    no_features = np.zeros((0, len(FEATURES)), np.float32)
    empty_bag = np.zeros(0, int), np.zeros(0, np.float32)
    _cache_bags(entities.values())
    keys, weights = zip(empty_bag, *(entity.bag for entity in entities.values()), strict=True)
    return RankerInputs(
        candidates,
        np.concatenate([no_features, *(entry.features for entry in candidate_sets)]),
        np.concatenate(keys),
        np.concatenate(weights),
        np.array(list(map(len, keys[1:])), int),
    )
