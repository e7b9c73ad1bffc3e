"""Converts context codes to dense vectors: positive PMI, then a truncated SVD."""

import warnings

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

CONTEXT_SMOOTHING = 0.75
OVERSAMPLING = 32
POWER_ITERATIONS = 3


def compute_positive_pmi(counts: sparse.csr_array) -> sparse.csr_array:
    """Return max(0, log(P(context | word) / P(context))), with P(context) smoothed."""
    context_totals = counts.sum(0, dtype=np.float64) ** CONTEXT_SMOOTHING
    context_probabilities = (context_totals / context_totals.sum()).astype(np.float32)
    word_totals = np.repeat(counts.sum(1), np.diff(counts.indptr))
    pmi = counts.copy()
    pmi.data = np.log(counts.data / word_totals / context_probabilities[counts.indices]).clip(0)
    pmi.eliminate_zeros()
    return pmi


def _to_torch(matrix: sparse.csr_array) -> Tensor:
    starts, columns, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return torch.sparse_csr_tensor(
            starts, columns, values, matrix.shape, check_invariants=False
        )


def compute_truncated_svd(matrix: sparse.csr_array, width: int, seed: int) -> Tensor:
    """Return U * sqrt(S) of a randomized SVD, with at most `width` columns."""
    tensor = _to_torch(matrix)
    transposed = _to_torch(matrix.T.tocsr())
    generator = torch.Generator().manual_seed(seed)
    rank = min(width + OVERSAMPLING, *matrix.shape)
    basis = torch.randn(matrix.shape[1], rank, generator=generator)
    for _ in range(POWER_ITERATIONS + 1):
        basis = torch.linalg.qr(transposed @ (tensor @ basis)).Q.contiguous()
    projected = tensor @ basis
    eigenvalues, eigenvectors = compute_principal_axes(projected, width)
    return projected @ (eigenvectors / eigenvalues.clamp(min=1e-6) ** 0.25).float()


def compute_principal_axes(values: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Return the `width` largest eigenvalues of `values.T @ values`, and their eigenvectors."""
    eigenvalues, eigenvectors = torch.linalg.eigh((values.T @ values).double())
    return eigenvalues.flip(0)[:width], eigenvectors.flip(1)[:, :width]


def standardize_rows(values: Tensor) -> Tensor:
    """Subtract the mean row, and scale each row to unit norm."""
    values = values - values.mean(0)
    return values.div_(values.norm(dim=1, keepdim=True).clamp(min=1e-9))
