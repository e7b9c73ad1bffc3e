"""Encodes very long rows in overlapping blocks, so that activations take constant memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..ops.packing import PackedWords
from .mixing import Repeats

if TYPE_CHECKING:
    from ..modeling_fofe import FOFEModel

# A batch with a row of more words is encoded in blocks.
MAX_UNBLOCKED_WORDS = 8192
BLOCK_WORDS = 4096
# Context on each side of a block. MAX_ALPHA ** MARGIN_WORDS is far below float32 precision.
MARGIN_WORDS = 384


class StateBlock(NamedTuple):
    """The states of a range of words. Those in `core` are exact; the others are its margins."""

    states: Tensor
    words: PackedWords
    core: slice


class BlockEncoder:
    """Iterates over the states that `FOFEModel.mix` would give for all `words` at once.

    A layer that averages over a word's repeats needs all of them. One pass over the blocks for
    each such layer therefore sums that layer's inputs by word first.
    """

    def __init__(self, encoder: "FOFEModel", words: PackedWords) -> None:
        self.encoder = encoder
        self.words = words
        self.cores = [
            slice(start, min(start + BLOCK_WORDS, len(words)))
            for start in range(0, len(words), BLOCK_WORDS)
        ]
        keys = torch.empty_like(words.rows)
        for core in self.cores:
            keys[core] = encoder.embedding.compute_keys(words.select_range(core))
        repeats = Repeats.from_keys(keys, words.rows)
        self.weights = repeats.weights
        # Words without repeats have weight 0, and share one row of the sums.
        groups = repeats.groups.masked_fill(repeats.weights[:, 0] == 0, -1)
        distinct_groups, self.groups = groups.unique(return_inverse=True)
        self.sums_by_layer: list[Tensor] = []
        for depth, layer in enumerate(encoder.get_layers()):
            sums = self.weights.new_zeros(len(distinct_groups), encoder.config.hidden_size)
            for core in self.cores if layer.use_repeats else ():
                block = self._encode_block(core, depth)
                sums.index_add_(0, self.groups[core], layer.norm(block.states[block.core]).float())
            self.sums_by_layer.append(sums)

    def __iter__(self) -> Iterator[StateBlock]:
        for core in self.cores:
            block = self._encode_block(core, len(self.sums_by_layer))
            yield block._replace(states=self.encoder.norm(block.states))

    def gather_states(self) -> Tensor:
        """Return the (words, hidden_size) states of all words."""
        return torch.cat([block.states[block.core] for block in self])

    def _encode_block(self, core: slice, layer_count: int) -> StateBlock:
        word_range = slice(max(core.start - MARGIN_WORDS, 0), core.stop + MARGIN_WORDS)
        if torch.is_grad_enabled():  # The backward pass, if there is one, recomputes the block.
            states = checkpoint(self._run_layers, word_range, layer_count, use_reentrant=False)
        else:
            states = self._run_layers(word_range, layer_count)
        local_core = slice(core.start - word_range.start, core.stop - word_range.start)
        return StateBlock(states, self.words.select_range(word_range), local_core)

    def _run_layers(self, word_range: slice, layer_count: int) -> Tensor:
        words = self.words.select_range(word_range)
        states, keys = self.encoder.embedding(words)
        if self.encoder.bigrams is not None:
            states = states + self.encoder.bigrams(keys, words, 0.0)
        for depth, layer in enumerate(self.encoder.get_layers()[:layer_count]):
            sums = self.sums_by_layer[depth]
            repeats = Repeats(self.groups[word_range], self.weights[word_range], sums)
            states = layer(states, words, repeats)
        return states
