"""The knowledge-base reader, name index, candidate generation and coherence features."""
