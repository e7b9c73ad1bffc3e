"""Proposes and classifies spans of words, as `SpanHead` does in torch."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .arrays import Floats, Integers
from .checkpoint import EngineConfig, Weights
from .compiler import Compiler
from .kernels import spans
from .linear import Dense

# Spans per batch, which bounds the memory of a text in which nearly every span is a candidate.
SPAN_BATCH_SIZE = 256


class SpanHead:
    """Scores the candidate spans of encoded words. The last layer stays in float32."""

    def __init__(
        self, config: EngineConfig, weights: Weights, use_int8: bool, compiler: Compiler
    ) -> None:
        self._compiler = compiler
        self._max_width = config.max_span_width
        self._proposer = weights.get_linear("proposer", 3, config.hidden_size)
        threshold = config.proposal_threshold
        self._min_logit = np.float32(math.log(threshold / (1 - threshold)))
        self._feature_flags = (
            config.use_context_with_span,
            config.use_context_without_span,
            config.use_bag_of_words,
        )
        self._feature_width = int(np.dot(self._feature_flags, (2, 2, 1))) * config.hidden_size

        # Each hidden layer is three modules of the torch `Sequential`: linear, ReLU and dropout.
        widths = [self._feature_width, *config.head_hidden_sizes]
        self._hidden_layers = []
        for depth, (inputs, outputs) in enumerate(pairwise(widths)):
            weight, bias = weights.get_linear(f"classifier.{3 * depth}", outputs, inputs)
            self._hidden_layers.append(Dense(weight, bias, use_int8, compiler, use_relu=True))
        scorer = f"classifier.{3 * len(self._hidden_layers)}"
        label_count = len(weights.arrays.get(f"{weights.prefix}{scorer}.bias", ()))
        self._scorer = weights.get_linear(scorer, max(label_count, 2), widths[-1])

    def score_spans(
        self, states: Floats, row_offsets: Integers
    ) -> Iterator[tuple[Integers, Floats]]:
        """Yield (spans, 4) row, start word, end word and best label, and that label's score."""
        compiler = self._compiler
        boundaries = np.empty((len(states), 3), np.bool_)
        start_count = compiler(spans.score_boundaries)(
            states, *self._proposer, self._min_logit, boundaries
        )
        proposals = np.empty((start_count * min(self._max_width, len(states)), 4), np.int64)
        count = compiler(spans.propose_spans)(boundaries, row_offsets, self._max_width, proposals)
        for start in range(0, count, SPAN_BATCH_SIZE):
            batch = proposals[start : min(start + SPAN_BATCH_SIZE, count)]
            yield batch, self.classify_spans(states, row_offsets, batch)

    def classify_spans(self, states: Floats, row_offsets: Integers, batch: Integers) -> Floats:
        """Write the best label into the last column of (spans, 4) `batch`; return its scores."""
        compiler = self._compiler
        hidden = np.zeros((len(batch), self._feature_width), np.float32)
        compiler(spans.write_span_features)(
            states, row_offsets, batch, *self._feature_flags, hidden
        )
        for layer in self._hidden_layers:
            hidden = layer(hidden)
        scores = np.empty(len(batch), np.float32)
        logits = np.empty(len(self._scorer[1]), np.float32)
        compiler(spans.label_spans)(hidden, *self._scorer, logits, batch, scores)
        return scores
