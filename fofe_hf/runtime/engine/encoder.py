"""The encoder: from rows of token ids to the final state of each word."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .arrays import Floats, Integers
from .checkpoint import EngineConfig, Weights
from .compiler import Compiler
from .disk_cache import compute_cache_key, load_vectors
from .kernels import words
from .mixing import Bigrams, LayerNorm, MixingLayer, find_repeats
from .word_cache import CachedWords, WordCache
from .word_network import WordNetwork

# Words per batch, so that activations stay in the CPU cache. A longer row is a batch of its own.
BATCH_WORD_COUNT = 1024
# A smaller vocabulary takes too little time to compute to be worth a file.
MIN_PRECOMPUTED_VOCAB_SIZE = 10_000


class WordLayout(NamedTuple):
    """How concatenated rows of tokens divide into words.

    Attributes:
        word_offsets: (words + 1,) the words' boundaries among the tokens.
        row_offsets: (rows + 1,) the rows' boundaries among the words.
    """

    word_offsets: Integers
    row_offsets: Integers


class EncodedBatch(NamedTuple):
    """The (words, hidden_size) states of the rows from `first_row` on, and their boundaries."""

    first_row: int
    row_offsets: Integers
    states: Floats


class Encoder:
    """Computes what `FOFEModel.encode_tokens` does."""

    def __init__(
        self, config: EngineConfig, weights: Weights, use_int8: bool, compiler: Compiler
    ) -> None:
        self._config = config
        self._use_int8 = use_int8
        self._compiler = compiler
        self._embedding_weights = weights.select("embedding")
        self._network = WordNetwork(config, self._embedding_weights, use_int8, compiler)
        if self._network.width != config.hidden_size:
            raise ValueError(f"hidden_size is {config.hidden_size}; expected {self._network.width}")
        self._bigrams = None
        if config.num_bigram_buckets:
            self._bigrams = Bigrams(config, weights.select("bigrams"), use_int8, compiler)
        self._layers = [
            MixingLayer(
                config,
                weights.select(f"layers.{depth}"),
                config.document_context and depth > 0,
                use_int8,
                compiler,
            )
            for depth in range(config.num_hidden_layers)
        ]
        self._norm = LayerNorm(weights, config.hidden_size, compiler) if self._layers else None
        first_layer = self._layers[0] if self._layers and self._bigrams is None else None
        self._cache = WordCache(self._network, first_layer, compiler)

    def load_token_vectors(self) -> None:
        """Read the vectors of a large vocabulary from the disk cache, which is filled on a miss."""
        vocab_size = self._config.vocab_size
        if vocab_size < MIN_PRECOMPUTED_VOCAB_SIZE:
            return

        def compute_vectors() -> Floats:
            offsets = np.arange(vocab_size + 1)
            return self._network.compute_vectors(
                self._network.spell_words(offsets[:-1], offsets)[0]
            )

        cache_key = compute_cache_key(self._config, self._embedding_weights, self._use_int8)
        self._cache.token_vectors = load_vectors(cache_key, compute_vectors)

    def group_words(self, token_ids: Integers, token_offsets: Integers) -> WordLayout:
        """Group the tokens of the rows between `token_offsets` into words."""
        word_offsets = np.empty(len(token_ids) + 1, np.int64)
        row_offsets = np.empty(len(token_offsets), np.int64)
        count = self._compiler(words.group_words)(
            token_ids, token_offsets, self._network.continues, word_offsets, row_offsets
        )
        if count < 0:
            raise ValueError(
                f"token ids range from {token_ids.min()} to {token_ids.max()}; expected 0 to "
                f"{self._config.vocab_size - 1}, the model's vocabulary"
            )
        return WordLayout(word_offsets[: count + 1], row_offsets)

    def encode_batches(self, token_ids: Integers, layout: WordLayout) -> Iterator[EncodedBatch]:
        """Yield the states of consecutive rows, a batch at a time."""
        cached = self._cache.look_up(token_ids, layout.word_offsets)
        offsets = layout.row_offsets
        if len(cached.rows) <= BATCH_WORD_COUNT:
            yield EncodedBatch(0, offsets, self._mix(cached, offsets))
            return
        first_row = 0
        while first_row < len(offsets) - 1:
            start = offsets[first_row]
            end_row = int(offsets.searchsorted(start + BATCH_WORD_COUNT, "right")) - 1
            end_row = max(end_row, first_row + 1)
            selection = slice(start, offsets[end_row])
            batch = cached._replace(rows=cached.rows[selection], keys=cached.keys[selection])
            batch_offsets = offsets[first_row : end_row + 1] - start
            yield EncodedBatch(first_row, batch_offsets, self._mix(batch, batch_offsets))
            first_row = end_row

    def _mix(self, cached: CachedWords, row_offsets: Integers) -> Floats:
        rows, keys, states, projections = cached
        all_rows = np.arange(len(rows))
        if self._bigrams is not None:
            states = self._bigrams(states, rows, keys, row_offsets)
            rows = all_rows
        if self._norm is None:
            return states[rows]
        repeats = None
        if self._config.document_context:
            repeats = find_repeats(keys, row_offsets, self._compiler)
        for layer in self._layers:
            states = layer(states, rows, row_offsets, repeats, projections)
            rows = all_rows
            projections = None
        return self._norm(states)
