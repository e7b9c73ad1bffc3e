"""Remembers, in bounded memory, all that depends on a word alone."""

import os
from threading import Lock
from typing import NamedTuple

import numpy as np

from .arrays import Floats, Integers
from .compiler import Compiler
from .kernels import hashing, words
from .linear import Product
from .mixing import MixingLayer
from .word_network import WordNetwork

# A full cache is replaced by an empty one.
MAX_CACHE_BYTES = 128 << 20

# Guards the hash tables, and is never held while vectors are computed. A fork waits for it.
_LOCK = Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


class CachedWords(NamedTuple):
    """Words as `rows` of the cache's `vectors` and `projections`, and their lower-case keys."""

    rows: Integers
    keys: Integers
    vectors: Floats
    projections: Product | None


class _Storage(NamedTuple):
    """See `assign_cache_rows` for the first two fields."""

    table: Integers
    row_states: Integers
    vectors: Floats
    projections: Product | None


class WordCache:
    """Maps the key of a word's spelling to its vector and to the first layer's projection of it.

    Threads that miss the same word each compute it, and write identical values.

    Args:
        first_layer: None if the first layer's input depends on the context.

    Attributes:
        token_vectors: (vocab_size, width) precomputed vectors of words of one token, if any.
    """

    def __init__(
        self, network: WordNetwork, first_layer: MixingLayer | None, compiler: Compiler
    ) -> None:
        self._network = network
        self._first_layer = first_layer
        self._assign_rows = compiler(words.assign_cache_rows)
        projection_width = len(first_layer.projection.column_scales) if first_layer else 0
        self._capacity = MAX_CACHE_BYTES // (4 * (network.width + projection_width))
        self._storage = self._allocate_storage(0)
        self.token_vectors: Floats | None = None

    def _allocate_storage(self, min_capacity: int) -> _Storage:
        """Return new arrays, since other threads may be reading the old ones."""
        row_count = max(self._capacity, min_capacity) + 2
        layer = self._first_layer
        return _Storage(
            hashing.create_table(row_count),
            np.zeros(row_count, np.int64),
            np.empty((row_count, self._network.width), np.float32),
            layer.projection.allocate_product(row_count) if layer else None,
        )

    def look_up(self, token_ids: Integers, word_offsets: Integers) -> CachedWords:
        """Return the words between `word_offsets` in `token_ids`, computing the missing ones."""
        spellings, keys = self._network.spell_words(token_ids, word_offsets)
        rows = np.empty(len(spellings), np.int64)
        missing = np.empty(len(spellings), np.int64)
        with _LOCK:
            storage = self._storage
            if storage.row_states[0] + len(rows) + 2 > len(storage.row_states):
                storage = self._allocate_storage(len(rows))
                if len(rows) <= self._capacity:
                    self._storage = storage
            count = self._assign_rows(keys[0], storage.table, storage.row_states, rows, missing)
        if count:
            missing = missing[:count]
            if self.token_vectors is None:
                vectors = self._network.compute_vectors(spellings.take(missing, 0))
            else:
                first_tokens = word_offsets[missing]
                vectors = self.token_vectors.take(token_ids[first_tokens], 0)
                spelled = (word_offsets[1:][missing] - first_tokens > 1).nonzero()[0]
                if len(spelled):
                    new_spellings = spellings.take(missing[spelled], 0)
                    vectors[spelled] = self._network.compute_vectors(new_spellings)
            self._store(storage, rows[missing], vectors)
        return CachedWords(rows, keys[1], storage.vectors, storage.projections)

    def _store(self, storage: _Storage, rows: Integers, vectors: Floats) -> None:
        storage.vectors[rows] = vectors
        if self._first_layer is not None and storage.projections is not None:
            product = self._first_layer.projection(self._first_layer.norm(vectors))
            storage.projections.accumulators[rows] = product.accumulators
            storage.projections.row_scales[rows] = product.row_scales
        with _LOCK:
            storage.row_states[rows] = words.READY
