"""Accumulates the FOFE codes of each word's left and right contexts from a stream of lines."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np
from scipy import sparse
from tokenizers import Tokenizer, models

from ..core.batching import group_by_size
from ..core.tokenization import WordSplitter

BATCH_CHARACTERS = 10_000_000
# The context window ends where alpha ** distance falls below MIN_CONTEXT_WEIGHT.
MIN_CONTEXT_WEIGHT = 0.03
MAX_WINDOW_SIZE = 64
# Memory limits per vocabulary word. When one is exceeded, the rarest entries are pruned.
MAX_COUNTERS_PER_WORD = 20
MAX_PAIRS_PER_WORD = 400
# A smaller vocabulary gets the memory limits of this size.
MIN_BUDGET_WORDS = 50_000


def select_frequent_words(lines: Iterable[str], max_words: int, min_count: int) -> list[str]:
    """Return up to `max_words` words with at least `min_count` occurrences, by frequency."""
    splitter = WordSplitter()
    counts: Counter[str] = Counter()
    max_counters = MAX_COUNTERS_PER_WORD * max(max_words, MIN_BUDGET_WORDS)
    for batch in group_by_size(lines, len, BATCH_CHARACTERS):
        # Splitting each distinct whitespace-delimited chunk is much faster than splitting the text.
        for chunk, count in Counter(" ".join(batch).split()).items():
            for word in [chunk] if chunk.isascii() and chunk.isalnum() else splitter(chunk):
                counts[word] += count
        if len(counts) > max_counters:
            counts = Counter(dict(counts.most_common(max_counters // 2)))
    return [word for word, count in counts.most_common(max_words) if count >= min_count]


def sum_context_codes(
    lines: Iterable[str], words: list[str], alpha: float, context_words: int
) -> sparse.csr_array:
    """Return (words, 2 * context_words) left and right codes, summed over each word's occurrences.

    Codes are reset at each line. Their columns are the first `context_words` of `words`.
    """
    vocab_size = len(words)
    splitter = WordSplitter()
    # Unknown words and the padding between lines both have the id `vocab_size`.
    vocabulary = {word: index for index, word in enumerate([*words, " "])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=" "))
    tokenizer.normalizer = splitter.normalizer
    tokenizer.pre_tokenizer = splitter.pre_tokenizer
    window_size = min(1 + int(math.log(MIN_CONTEXT_WEIGHT, alpha)), MAX_WINDOW_SIZE)
    weights = alpha ** np.arange(window_size, dtype=np.float32)
    padding = [vocab_size] * window_size
    max_pairs = MAX_PAIRS_PER_WORD * max(vocab_size, MIN_BUDGET_WORDS)

    # sums[a, b] is the weight of a in the left codes of b, and of b in the right codes of a.
    sums = sparse.csr_array((vocab_size, vocab_size), dtype=np.float32)
    for batch in group_by_size(lines, len, BATCH_CHARACTERS):
        rows = (encoding.ids + padding for encoding in tokenizer.encode_batch_fast(batch))
        ids = np.fromiter(chain.from_iterable(rows), np.int64)
        sums += _sum_pair_weights(ids, vocab_size, weights, context_words)
        if sums.nnz > max_pairs:
            prune_count = sums.nnz - max_pairs * 3 // 4
            sums.data[sums.data <= np.partition(sums.data, prune_count)[prune_count]] = 0
            sums.eliminate_zeros()
    return sparse.hstack([sums[:context_words].T.tocsr(), sums[:, :context_words]], "csr")


def _sum_pair_weights(
    ids: np.ndarray, vocab_size: int, weights: np.ndarray, context_words: int
) -> sparse.csr_array:
    """Return (vocab_size, vocab_size) sums of `weights[distance]` over ordered pairs of ids."""
    keys = []
    for distance in range(len(weights)):
        left = ids[: -distance - 1]
        right = ids[distance + 1 :]
        mask = (np.maximum(left, right) < vocab_size) & (np.minimum(left, right) < context_words)
        keys.append(((left * vocab_size + right) * MAX_WINDOW_SIZE + distance)[mask])
    # One sort of packed integers is several times faster than scipy's `sum_duplicates`.
    pairs, distances = np.divmod(np.sort(np.concatenate(keys)), MAX_WINDOW_SIZE)
    run_starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    sums = np.add.reduceat(weights[distances], run_starts)
    pairs = pairs[run_starts]
    row_starts = np.searchsorted(pairs, np.arange(vocab_size + 1) * vocab_size).astype(np.int32)
    columns = (pairs % vocab_size).astype(np.int32)
    return sparse.csr_array((sums, columns, row_starts), (vocab_size, vocab_size))
