"""Tensor functions: the FOFE scan, packing and batching."""
