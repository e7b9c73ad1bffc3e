"""Smooths vectors over words with a common prefix (stem), which mostly improves rare words."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

MIN_STEM_LENGTH = 4
# A stem shared by n words has the weight n ** -SPECIFICITY_EXPONENT in a word's average of stems.
SPECIFICITY_EXPONENT = 0.2
# The weight of the zero vector in that average.
PRIOR_WEIGHT = 0.5


def smooth_by_stems(words: Sequence[str], vectors: Tensor, weight: float) -> Tensor:
    """Centre the vectors, add `weight` times each word's mean stem vector, and normalize."""
    unit_vectors = normalize(vectors)
    unit_vectors = normalize(unit_vectors - unit_vectors.mean(0))
    stem_to_rows = defaultdict(list)
    for row, word in enumerate(words):
        for length in range(MIN_STEM_LENGTH, len(word) + 1):
            stem_to_rows[word[:length]].append(row)
    groups = [rows for rows in stem_to_rows.values() if len(rows) > 1]
    if not groups:
        return unit_vectors
    sizes = np.array(list(map(len, groups)))
    membership = sparse.csr_array(
        (np.ones(sizes.sum(), np.float32), np.concatenate(groups), np.r_[0, sizes.cumsum()]),
        shape=(len(groups), len(words)),
    )
    stem_weights = (sizes**-SPECIFICITY_EXPONENT).astype(np.float32)[:, None]
    stem_vectors = membership @ unit_vectors.numpy() / sizes.astype(np.float32)[:, None]
    total_weights = membership.T @ stem_weights + PRIOR_WEIGHT
    averages = membership.T @ (stem_weights * stem_vectors) / total_weights
    return normalize(unit_vectors + weight * torch.from_numpy(averages))
