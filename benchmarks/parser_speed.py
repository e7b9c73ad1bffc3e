"""Times the FOFE parser and spaCy's on the pre-split sentences of a treebank.

python benchmarks/parser_speed.py MODEL TREEBANK [SPACY_MODEL]
"""

import sys

import spacy
from spacy.tokens import Doc
from timing import measure_seconds, split_warm_up
from transformers import pipeline

from fofe_hf.data import read_documents


def main(model: str, treebank: str, spacy_model: str = "en_core_web_sm") -> None:
    sentences = [
        [document.text[start:end] for start, end in tree.words]
        for document in read_documents(treebank, annotation="trees")
        for tree in document.trees
    ]
    warm_up, timed = split_warm_up(sentences)
    parse = pipeline("dependency-parsing", model)
    nlp = spacy.load(spacy_model, enable=["tok2vec", "parser"])

    def run_spacy(sentences: list, batch_size: int) -> list:
        docs = nlp.pipe((Doc(nlp.vocab, words) for words in sentences), batch_size=batch_size)
        return [[(token.head.i, token.dep_) for token in doc] for doc in docs]

    run_spacy(warm_up, batch_size=64)
    parse(warm_up, is_split_into_words=True)
    batch_size = min(
        (16, 64, 256, 1024), key=lambda size: measure_seconds(run_spacy, warm_up, size)
    )
    word_count = sum(map(len, timed))
    fofe_rate = word_count / measure_seconds(parse, timed, is_split_into_words=True)
    spacy_rate = word_count / measure_seconds(run_spacy, timed, batch_size)
    print(f"fofe  {fofe_rate:10,.0f} words/s")
    print(f"spaCy {spacy_rate:10,.0f} words/s, batch size {batch_size}")


if __name__ == "__main__":
    main(*sys.argv[1:])
