"""The layers that add context to word vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from ..core.scan_plan import find_repeats
from ..core.spelling import hash_buckets
from ..ops.packing import PackedWords
from .dense import Dropout, Linear, compute_linear

# Bounds learned factors, so that a code decays within the overlap of a long text's blocks.
MAX_ALPHA = 0.95
# A causal model carries its state between blocks, and needs no overlap.
MAX_CAUSAL_ALPHA = 0.999


class BigramEmbedding(nn.Module):
    """Hashed embeddings of each word paired with the previous word and with the next word."""

    WIDTH = 32

    def __init__(self, bucket_count: int, hidden_width: int) -> None:
        super().__init__()
        self.bucket_count = bucket_count
        self.table = nn.Embedding(bucket_count, self.WIDTH)
        self.output = Linear(2 * self.WIDTH, hidden_width, bias=False)

    def forward(self, keys: Tensor, words: PackedWords, dropout: float) -> Tensor:
        """Return (words, hidden_width) from the (words,) keys."""
        buckets = hash_buckets(keys * 0x632BE59BD9B4E019 + keys.roll(-1, 0), self.bucket_count)
        keep_mask = words.remaining > 0
        if self.training:
            keep_mask = keep_mask & (torch.rand(len(keys), device=keys.device) >= dropout)
        with_next = self.table(buckets * keep_mask)
        # Bucket 0 means no pair, so rolling gives a row's first word nothing from another row.
        return self.output(torch.cat([with_next.roll(1, 0), with_next], 1))


class Repeats(NamedTuple):
    """The groups of equal words in each row of a batch; see `find_repeats`.

    Attributes:
        groups: (words,) each word's group.
        weights: (words, 1) one over the number of other words in the group, or 0.
        sums: (groups, width) the sums of the groups' states, if the words are one block of a text.
    """

    groups: Tensor
    weights: Tensor
    sums: Tensor | None = None

    @classmethod
    def from_keys(cls, keys: Tensor, rows: Tensor) -> "Repeats":
        groups, weights = find_repeats(keys.cpu().numpy(), rows.cpu().numpy())
        return cls(*(torch.from_numpy(array).to(keys.device) for array in (groups, weights)))

    def average_other_occurrences(self, states: Tensor) -> Tensor:
        """Return the mean of (words, width) states over each word's other occurrences, or zero."""
        float_states = states.float()
        sums = self.sums
        if sums is None:
            sums = torch.zeros_like(float_states).index_add(0, self.groups, float_states)
        return ((sums.index_select(0, self.groups) - float_states) * self.weights).to(states.dtype)


class ForgettingFactors(nn.Module):
    """A base for modules with forgetting factors, fixed or learned, which stay in float32."""

    alpha_logits: Tensor

    def __init__(self, alphas: Sequence[float], is_trainable: bool, is_causal: bool) -> None:
        super().__init__()
        self.initial_alphas = list(alphas)
        self.max_alpha = MAX_CAUSAL_ALPHA if is_causal else MAX_ALPHA
        logits = torch.empty(len(alphas))
        if is_trainable:
            self.alpha_logits = nn.Parameter(logits)
        else:  # Not a frozen parameter, which `from_pretrained` would make trainable.
            self.register_buffer("alpha_logits", logits)

    def compute_initial_logits(self) -> Tensor:
        """Return the value of `alpha_logits` that gives the initial factors."""
        return (torch.tensor(self.initial_alphas) / self.max_alpha).logit(1e-6)

    @property
    def alpha(self) -> Tensor:
        """(groups,) the forgetting factors."""
        return self.max_alpha * self.alpha_logits.float().sigmoid()


class MixingLayer(GradientCheckpointingLayer, ForgettingFactors):
    """A gated residual layer over a word, the codes of its two contexts, and its repeats.

    x + W_out glu(W_in [u, left code of W_l u, right code of W_r u, mean of u over repeats]),
    with u = norm(x). The codes' channels are split evenly among the forgetting factors, those of
    the left context first. With one direction, there is no right code.
    """

    def __init__(
        self,
        hidden_width: int,
        code_width: int,
        inner_width: int,
        alphas: Sequence[float],
        learn_alphas: bool,
        direction_count: int,
        use_repeats: bool,
        dropout: float,
    ) -> None:
        super().__init__(direction_count * list(alphas), learn_alphas, direction_count == 1)
        self.direction_count = direction_count
        self.use_repeats = use_repeats
        self.code_width = code_width
        self.inner_width = inner_width
        context_width = direction_count * code_width
        self.norm = nn.LayerNorm(hidden_width)
        self.values = Linear(hidden_width, context_width, bias=False)
        self.gates = Linear((1 + use_repeats) * hidden_width + context_width, 2 * inner_width)
        self.output = Linear(inner_width, hidden_width)
        self.dropout = Dropout(dropout)

    def forward(self, states: Tensor, words: PackedWords, repeats: Repeats | None) -> Tensor:
        """Return (words, hidden_width) from the same shape."""
        normalized = self.norm(states)
        alpha = self.alpha
        values = self._compute_values(normalized, alpha)
        values = values.view(-1, self.direction_count, self.code_width)
        normalized = normalized.to(values.dtype)
        codes = words.compute_context_codes(values, alpha)
        features = [normalized, codes.view(-1, self.direction_count * self.code_width)]
        if self.use_repeats and repeats is None:
            features.append(torch.zeros_like(normalized))
        elif self.use_repeats and repeats is not None:
            features.append(repeats.average_other_occurrences(normalized))
        gate, value = self.gates(torch.cat(features, 1)).split([self.inner_width] * 2, 1)
        return states + self.output(self.dropout(nn.functional.silu(gate) * value))

    def _compute_values(self, normalized: Tensor, alpha: Tensor) -> Tensor:
        """Project the states, scaled so that the codes of all factors have similar norms."""
        weight = self.values.weight
        scales = (1 - alpha).sqrt().to(weight.dtype)[:, None]
        # Scaling the weight is cheaper for many words, but would bypass an adapter such as LoRA.
        if len(normalized) == 1 or not isinstance(self.values, Linear):
            return self.values(normalized).unflatten(1, (len(alpha), -1)) * scales
        return compute_linear(normalized, (weight.view(len(alpha), -1) * scales).view(weight.shape))
