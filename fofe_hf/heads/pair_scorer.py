"""Scores pairs of spans from the codes of the words before, between and after them."""

import torch
from torch import Tensor, nn

from ..configuration_fofe import FOFEConfig
from ..layers.dense import Dropout, Scorer, build_feed_forward
from ..ops.packing import PackedWords

PAIR_BATCH_SIZE = 4096
# The buckets of the distance in words, in each direction: two for each doubling.
DISTANCE_BUCKETS = 18
DISTANCE_WIDTH = 32


def to_word_pairs(words: PackedWords, pairs: Tensor) -> Tensor:
    """Return (pairs, 4) word offsets from (batch, pairs, 4) token offsets padded with -100."""
    return torch.stack(
        [*words.to_word_spans(pairs[..., :2]), *words.to_word_spans(pairs[..., 2:])], 1
    )


class PairScorer(nn.Module):
    """A feed-forward network over two spans, their three contexts and their distance."""

    def __init__(self, config: FOFEConfig, prior: list[float]) -> None:
        super().__init__()
        self.alphas = config.pair_alphas
        self.distances = nn.Embedding(2 * DISTANCE_BUCKETS, DISTANCE_WIDTH)
        self.dropout = Dropout(config.dropout)
        input_size = (4 + 4 * len(self.alphas)) * config.hidden_size + DISTANCE_WIDTH
        sizes = [input_size, *config.head_hidden_sizes]
        self.classifier = build_feed_forward(sizes, config.dropout, Scorer(sizes[-1], prior))

    def forward(self, states: Tensor, words: PackedWords, pairs: Tensor) -> Tensor:
        """Return (pairs, outputs) logits of (pairs, 4) word offsets; either span may come first."""
        states = self.dropout(states)
        codes = [words.compute_fixed_codes(states, alpha) for alpha in self.alphas]
        logits = [
            self.classifier(self.dropout(self._build_features(states, words, codes, batch)))
            for batch in pairs.split(PAIR_BATCH_SIZE)
        ]
        return torch.cat(logits).float()

    def _build_features(
        self, states: Tensor, words: PackedWords, codes: list[tuple[Tensor, ...]], pairs: Tensor
    ) -> Tensor:
        first_starts, first_ends, second_starts, second_ends = pairs.unbind(1)
        first_means = words.pool_spans(states, first_starts, first_ends)
        second_means = words.pool_spans(states, second_starts, second_ends)
        outer_starts = first_starts.minimum(second_starts)
        outer_ends = first_ends.maximum(second_ends)
        # The words between the spans; an empty range if they touch or overlap.
        gap_ends = first_starts.maximum(second_starts)
        gap_starts = first_ends.minimum(second_ends).minimum(gap_ends)
        distances = gap_ends - gap_starts
        buckets = (2 * (distances + 1).log2()).long().clamp(max=DISTANCE_BUCKETS - 1)
        features = [
            first_means,
            second_means,
            first_means * second_means,
            words.pool_spans(states, gap_starts, gap_ends, "max"),
            self.distances(buckets + DISTANCE_BUCKETS * (first_starts > second_starts)),
        ]
        for alpha, (left, right) in zip(self.alphas, codes, strict=True):
            decay = (alpha ** distances[:, None]).to(states.dtype)
            gap_forward = left[gap_ends] - decay * left[gap_starts]
            gap_backward = right[gap_starts - 1] - decay * right[gap_ends - 1]
            contexts = [left[outer_starts], gap_forward, gap_backward, right[outer_ends - 1]]
            features += [code * (1 - alpha**2) ** 0.5 for code in contexts]
        return torch.cat(features, 1)
