"""Loops over arrays, in the subset of Python that Numba compiles. See `compiler`.

Kernels write into arrays that the caller allocates, and do not check bounds.
"""

from . import hashing, mixing, products, spans, text, words

__all__ = ["hashing", "mixing", "products", "spans", "text", "words"]
