"""Writes the vectors of a spaCy model as GloVe text, most frequent words first.

python examples/recipes/export_spacy_vectors.py MODEL OUTPUT
"""

import sys

import spacy

model, output = sys.argv[1:]
vocab = spacy.load(model).vocab
table = vocab.vectors.data
entries = list(vocab.vectors.key2row.items())
# Rows are in order of frequency, except in a pruned table, where many words share a row.
if len(entries) < 4 * len(table):
    entries.sort(key=lambda entry: entry[1])
with open(output, "w", encoding="utf-8") as file:
    for key, row in entries:
        word = vocab.strings[key]
        if word.split() == [word]:
            file.write(" ".join([word, *(f"{value:.4f}" for value in table[row].tolist())]) + "\n")
