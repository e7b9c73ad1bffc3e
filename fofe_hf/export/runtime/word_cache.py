"""Caches the vector of each word that an export has seen, in bounded memory."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np

# The cache is emptied when it exceeds either limit on words of several tokens.
MAX_SPELLED_WORDS = 100_000
MAX_SPELLED_TOKENS = 2_000_000
WORD_BATCH_SIZE = 1024
# Maps the concatenated tokens of words to their (words, width) vectors and (words,) keys.
EmbedFunction = Callable[[np.ndarray], Sequence[np.ndarray]]


class LookupResult(NamedTuple):
    """Each word's row in `vectors` and `keys`."""

    rows: np.ndarray
    vectors: np.ndarray
    keys: np.ndarray


class WordCache:
    """The row of a one-token word is its id. Words of several tokens get the rows after those."""

    def __init__(self, embed_words: EmbedFunction, vocab_size: int, width: int) -> None:
        self._embed_words = embed_words
        self._vocab_size = vocab_size
        self._width = width
        self._lock = Lock()
        self._reset(0)

    def _reset(self, min_capacity: int) -> None:
        """Allocate new arrays, since another thread may be reading the old ones."""
        row_count = self._vocab_size + max(MAX_SPELLED_WORDS, min_capacity)
        self._vectors = np.empty((row_count, self._width), np.float32)
        self._keys = np.empty(row_count, np.int64)
        self._filled_mask = np.zeros(row_count, bool)
        self._spelled_rows: dict[bytes, int] = {}
        self._token_count = 0

    def look_up(self, token_ids: np.ndarray, word_offsets: np.ndarray) -> LookupResult:
        """Return the words between (words + 1,) `word_offsets` in `token_ids`."""
        starts = word_offsets[:-1]
        sizes = word_offsets[1:] - starts
        rows = token_ids[starts]
        spelled = (sizes > 1).nonzero()[0]
        with self._lock:
            if len(spelled):
                ends = word_offsets[spelled + 1]
                rows[spelled] = self._assign_rows(token_ids, starts[spelled], ends)
            missing = (~self._filled_mask[rows]).nonzero()[0]
            if len(missing):
                missing = missing[np.unique(rows[missing], return_index=True)[1]]
            for first in range(0, len(missing), WORD_BATCH_SIZE):
                batch = missing[first : first + WORD_BATCH_SIZE]
                self._fill_rows(rows[batch], token_ids, starts[batch], sizes[batch])
            return LookupResult(rows, self._vectors, self._keys)

    def _assign_rows(
        self, token_ids: np.ndarray, starts: np.ndarray, ends: np.ndarray
    ) -> list[int]:
        data = token_ids.tobytes()
        item_size = token_ids.itemsize
        ranges = zip((item_size * starts).tolist(), (item_size * ends).tolist(), strict=True)
        words = [data[start:end] for start, end in ranges]
        word_count = len(self._spelled_rows) + len(set(words).difference(self._spelled_rows))
        is_full = self._vocab_size + word_count > len(self._keys)
        if is_full or self._token_count > MAX_SPELLED_TOKENS:
            self._reset(len(words))
        rows = self._spelled_rows
        return [rows.setdefault(word, self._vocab_size + len(rows)) for word in words]

    def _fill_rows(
        self, rows: np.ndarray, token_ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray
    ) -> None:
        indices = np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        self._vectors[rows], self._keys[rows] = self._embed_words(token_ids[indices])
        self._filled_mask[rows] = True
        self._token_count += len(indices)
