"""Merges sources of vectors once, so that training runs can reuse the result.

python examples/recipes/vectors.py TRAINING_FILE OUTPUT SOURCE...
"""

import sys

from fofe_hf.core.tokenization import WordSplitter
from fofe_hf.data import read_documents
from fofe_hf.embeddings import load_vectors

train, output, *sources = sys.argv[1:]
counts = WordSplitter().count(document.text for document in read_documents(train))
repeated_words = {word: count for word, count in counts.items() if count > 1}
load_vectors(sources, repeated_words).save_pretrained(output)
