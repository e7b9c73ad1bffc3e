"""The prediction half of `LinkHead` in numpy, for the CPU engine and for exports."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..core.constants import Span
from ..core.spelling import hash_buckets
from ..core.tokenization import Tokens
from ..linking.candidate_set import COHERENCE_COLUMNS, CONTEXT_COLUMNS, CandidateSet
from ..linking.candidates import CandidateFinder
from ..linking.knowledge_base import KnowledgeBase
from ..linking.name_matches import AliasCounts
from ..linking.ranker_inputs import RankerInputs, build_ranker_inputs
from .array_layers import apply_feed_forward, apply_linear

if TYPE_CHECKING:
    from ..configuration_fofe import FOFEConfig

PADDING_LOGIT = -1e4
# Mentions whose context codes are computed together, which bounds a (mentions, words) matrix.
MENTION_BATCH_SIZE = 64
# Smaller weights in a code count as zero: they are below rounding, and denormals are slow.
MIN_CODE_WEIGHT = 1e-12
_HEAD_PREFIX = "span_head."
_VECTORS_PREFIX = "fofe.embedding.vectors."


def select_link_weights(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the part of a linker's state dict that `ArrayLinkHead` reads."""
    prefixes = _HEAD_PREFIX, _VECTORS_PREFIX
    return {name: weights[name] for name in weights if name.startswith(prefixes)}


class ArrayLinkHead:
    """Computes, from the encoder's states, what `Backend` requires of a linker's head."""

    def __init__(self, config: "FOFEConfig", weights: Mapping[str, np.ndarray]) -> None:
        self.config = config
        self.weights = {
            name.removeprefix(_HEAD_PREFIX).removeprefix(_VECTORS_PREFIX): (
                array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
            )
            for name, array in select_link_weights(weights).items()
        }

    def create_candidate_finder(self, kb: KnowledgeBase) -> CandidateFinder:
        """Return the candidate generator over `kb`, with the alias counts from training."""
        return CandidateFinder(kb, AliasCounts.from_bytes(self.weights["usage"].tobytes()))

    def encode_mentions(
        self, states: np.ndarray, tokens: Tokens, mentions: Sequence[Span]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (mentions, link_size) contexts and (mentions, labels) logits.

        Args:
            states: (words, hidden_size) the states of one row.
            mentions: token spans in `tokens`.
        """
        spans = np.array([tokens.get_word_range(*mention) for mention in mentions])
        batches = [
            self._pool_states(states, spans[first : first + MENTION_BATCH_SIZE])
            for first in range(0, len(spans), MENTION_BATCH_SIZE)
        ]
        pooled = np.concatenate(batches)
        contexts = apply_feed_forward(
            self.weights, "ranker.context", pooled.reshape(len(spans), -1)
        )

        config = self.config
        starts, ends = spans.T
        features = []
        if config.use_context_with_span:
            features += [states[ends - 1], states[starts]]
        if config.use_context_without_span:
            features.append(states[starts - 1] * (starts > 0)[:, None])
            features.append(states[ends % len(states)] * (ends < len(states))[:, None])
        if config.use_bag_of_words:
            features.append(pooled[:, 0])
        logits = apply_feed_forward(self.weights, "classifier", np.concatenate(features, 1))
        return contexts * config.use_link_context, logits

    def _pool_states(self, states: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Return (mentions, 1 + 2 * factors, width): the mean, then each left and right code."""
        positions = np.arange(len(states))
        # Words between a position and the mention, negative unless it lies on that side.
        left_gaps = spans[:, :1] - 1 - positions
        right_gaps = positions - spans[:, 1:]
        inside_mask = (left_gaps < 0) & (right_gaps < 0)
        weights = [inside_mask / (spans[:, 1:] - spans[:, :1])]
        for alpha in self.config.link_alphas:
            powers = (1 - alpha) ** 0.5 * float(alpha) ** positions
            powers = np.append(powers * (powers >= MIN_CODE_WEIGHT), 0)
            weights += [powers[np.maximum(gaps, -1)] for gaps in (left_gaps, right_gaps)]
        matrix = np.stack(weights, 1, dtype=np.float32).reshape(-1, len(states))
        return (matrix @ states).reshape(len(spans), len(weights), -1)

    def rank_candidates(
        self, contexts: np.ndarray, candidate_sets: Sequence[CandidateSet]
    ) -> np.ndarray:
        """Return (mentions, 1 + candidates) logits, NIL first."""
        inputs = build_ranker_inputs(candidate_sets)
        valid_mask = inputs.candidates >= 0
        rows = valid_mask.nonzero()[0]
        features = inputs.candidate_features.astype(np.float32)
        features[:, 0] /= 4
        features[:, COHERENCE_COLUMNS] *= self.config.use_coherence
        features[:, CONTEXT_COLUMNS] *= self.config.use_link_context

        def pool_by_mention(values: np.ndarray) -> np.ndarray:
            padded = np.zeros((*valid_mask.shape, values.shape[1]), np.float32)
            padded[valid_mask] = values
            return padded.max(1, initial=0)

        margins = features - pool_by_mention(features)[rows]
        hidden = apply_linear(
            self.weights, "ranker.candidate.0", np.concatenate([features, margins], 1)
        )
        hidden = np.maximum(hidden, 0)
        logits = np.full((len(contexts), 1 + valid_mask.shape[1]), PADDING_LOGIT, np.float32)
        logits[:, :1] = apply_linear(self.weights, "ranker.nil", pool_by_mention(hidden))
        if len(rows):
            entities = self._embed_entities(inputs)[inputs.candidates[valid_mask]]
            scores = apply_linear(self.weights, "ranker.score", hidden)[:, 0]
            scores += inputs.candidate_features[:, 0] + (contexts[rows] * entities).sum(1)
            logits[:, 1:][valid_mask] = scores
        return logits

    def _embed_entities(self, inputs: RankerInputs) -> np.ndarray:
        """Return (entities, link_size). No bag is empty, since it holds the entity's id."""
        offsets = inputs.entity_sizes.cumsum() - inputs.entity_sizes
        word_weights = inputs.entity_weights[:, None]
        table = self.weights["ranker.words.weight"]
        embeddings = table[hash_buckets(inputs.entity_words, len(table))]
        entities = np.add.reduceat(embeddings * word_weights, offsets)
        if "ranker.description.weight" not in self.weights:
            return entities
        keys = self.weights["keys"]
        vector_rows = np.zeros(len(word_weights), np.int64)
        if len(keys):
            indices = keys.searchsorted(inputs.entity_words).clip(max=len(keys) - 1)
            vector_rows = (indices + 1) * (keys[indices] == inputs.entity_words)
        scales = self.weights["scales"][vector_rows] * word_weights
        bags = np.add.reduceat(self.weights["values"][vector_rows] * scales, offsets)
        bags /= np.linalg.norm(bags, axis=1, keepdims=True).clip(min=1e-12)
        return entities + apply_linear(self.weights, "ranker.description", bags)
