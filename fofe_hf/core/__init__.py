"""Record types, errors, tokenization, chunking and decoding. Imports no torch or transformers."""
