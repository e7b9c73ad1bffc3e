"""Word vectors from plain text: FOFE codes, positive PMI and a truncated SVD."""

from collections.abc import Callable, Iterable

from ..core.errors import InputError
from .cooccurrence import select_frequent_words, sum_context_codes
from .factorization import compute_positive_pmi, compute_truncated_svd
from .stems import smooth_by_stems
from .vectors import WordVectors


def embed_corpus(
    read_lines: Callable[[], Iterable[str]],
    *,
    dimensions: int = 256,
    alpha: float = 0.7,
    stem_weight: float = 3.0,
    max_words: int = 200_000,
    context_words: int = 20_000,
    min_count: int = 3,
    seed: int = 0,
) -> WordVectors:
    """Return a vector for each frequent word of a corpus.

    Args:
        read_lines: returns the lines of the corpus. It is called twice; the text is streamed.
        alpha: the forgetting factor. Low values group words by syntax, high values by topic.
        stem_weight: the weight of the vectors of words with the same prefix; 0 disables it.
        context_words: the number of most frequent words that are used as contexts.
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha={alpha} is out of range; expected 0 < alpha < 1")
    if not 0 <= stem_weight < 1000:
        raise InputError(f"stem_weight={stem_weight} is out of range; expected 0 to 1000")
    if min(dimensions, max_words, context_words) < 1:
        raise InputError(f"{dimensions=}, {max_words=} and {context_words=} must be at least 1")
    words = select_frequent_words(read_lines(), max_words, min_count)
    if len(words) < 2:
        raise InputError(f"the corpus is too small: fewer than two words occur {min_count=} times")
    codes = sum_context_codes(read_lines(), words, alpha, min(context_words, len(words)))
    if not codes.nnz:
        raise InputError("no line of the corpus contains two words; expected running text")
    values = compute_truncated_svd(compute_positive_pmi(codes), dimensions, seed)
    if stem_weight:
        values = smooth_by_stems(words, values, stem_weight)
    return WordVectors(words, values)
