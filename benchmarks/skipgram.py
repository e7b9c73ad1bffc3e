"""Compares `fofe embed` with gensim's skip-gram, on the same corpus and vocabulary.

python benchmarks/skipgram.py CORPUS RATINGS WORK [--systems fofe gensim]
"""

import argparse
import time
from pathlib import Path

import torch

from fofe_hf.core.tokenization import WordSplitter
from fofe_hf.data.files import ReadOptions
from fofe_hf.data.reading import stream_documents
from fofe_hf.embeddings import WordSpace, WordVectors, embed_corpus, read_pairs
from fofe_hf.embeddings.cooccurrence import select_frequent_words

VOCAB_SIZE = 80_000
DIMENSIONS = 300


def iter_lines(corpus: str):
    read_options = ReadOptions(annotation=None, by_line=True)
    return (document.text for document in stream_documents(corpus, read_options))


def train_fofe(options: argparse.Namespace) -> tuple[WordVectors, float]:
    start = time.process_time()
    vectors = embed_corpus(
        lambda: iter_lines(options.corpus), dimensions=DIMENSIONS, max_words=VOCAB_SIZE
    )
    return vectors, time.process_time() - start


def train_gensim(options: argparse.Namespace) -> tuple[WordVectors, float]:
    """Train with gensim's defaults. Tokenizing and filtering to the vocabulary are not timed."""
    from gensim.models import Word2Vec

    vocabulary = set(select_frequent_words(iter_lines(options.corpus), VOCAB_SIZE, min_count=1))
    path = options.work / "words.txt"
    with open(path, "w", encoding="utf-8") as file:
        for words in map(WordSplitter(), iter_lines(options.corpus)):
            file.write(" ".join(word for word in words if word in vocabulary) + "\n")
    start = time.process_time()
    table = Word2Vec(corpus_file=str(path), vector_size=DIMENSIONS, sg=1, min_count=1, workers=1).wv
    seconds = time.process_time() - start
    return WordVectors(table.index_to_key, torch.from_numpy(table.vectors)), seconds


SYSTEMS = {"fofe": train_fofe, "gensim": train_gensim}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("ratings", type=Path, help="a directory of word-similarity files")
    parser.add_argument("work", type=Path, help="a directory for gensim's copy of the text")
    parser.add_argument("--systems", nargs="+", default=list(SYSTEMS), choices=SYSTEMS)
    options = parser.parse_args()
    for name in options.systems:
        vectors, seconds = SYSTEMS[name](options)
        print(f"{name}: {seconds:.0f} CPU seconds")
        space = WordSpace(vectors)
        for path in sorted(options.ratings.iterdir()):
            pairs = list(read_pairs(path))
            scores = space.score(pairs)
            held_out_scores = space.score(pairs[1::2])
            print(
                f"  {path.name:24} {scores['spearman']:.3f}, "
                f"every other pair {held_out_scores['spearman']:.3f}, "
                f"coverage {scores['coverage']:.0%}"
            )


if __name__ == "__main__":
    main()
