"""Word vectors: computed from plain text with FOFE, or read from other sources."""

from .corpus import embed_corpus
from .enhancement import enhance_vectors
from .knowledge import read_knowledge
from .similarity import WordSpace, read_pairs
from .sources import load_vectors, read_vectors
from .vectors import WordVectors

__all__ = [
    "WordSpace",
    "WordVectors",
    "embed_corpus",
    "enhance_vectors",
    "load_vectors",
    "read_knowledge",
    "read_pairs",
    "read_vectors",
]
