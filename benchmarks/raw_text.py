"""Scores a model on a pre-tokenized column file, and on detokenized and recased variants of it.

python benchmarks/raw_text.py MODEL DATA
"""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, compress

from fofe_hf.data import Document, Mention, read_documents
from fofe_hf.tasks import Runner

TOKENIZATION_SPACE = re.compile(
    r""" (?=[,.;:!?%)\]](?:\s|$)|'s\b|n't\b|'(?:re|ve|ll|d|m)\b)|(?<=[($\[]) """
)


def detokenize_document(document: Document) -> Document:
    """Return the document without the spaces that tokenization inserted."""
    text = document.text
    removed = {match.start() for match in TOKENIZATION_SPACE.finditer(text)}
    for quotation in re.finditer(r'"( )[^"\n]+( )"', text):
        removed |= {quotation.start(1), quotation.start(2)}
    keep_mask = [index not in removed for index in range(len(text))]
    new_offsets = [0, *accumulate(keep_mask)]
    mentions = [
        Mention(new_offsets[mention.start], new_offsets[mention.end], mention.label)
        for mention in document.mentions
    ]
    return Document(document.id, "".join(compress(text, keep_mask)), mentions)


def map_characters(documents: list[Document], convert: Callable[[str], str]) -> list[Document]:
    """Apply `convert` to each character, keeping one character so that offsets stay valid."""
    return [
        replace(document, text="".join(convert(character)[0] for character in document.text))
        for document in documents
    ]


def main(model: str, data: str) -> None:
    tokenized = read_documents(data)
    raw = list(map(detokenize_document, tokenized))
    lines = [line for document in raw for line in document.split_lines()]
    names = {
        (document.text[mention.start : mention.end], mention.label)
        for document in raw
        for mention in document.mentions
    }
    variants = {
        "split words": tokenized,
        "raw text": raw,
        "raw text, no line breaks": map_characters(raw, lambda text: text.replace("\n", " ")),
        "each sentence alone": [replace(line, text=line.text.rstrip()) for line in lines],
        "capitals": map_characters(raw, str.upper),
        "lower case": map_characters(raw, str.lower),
        "each distinct name alone": [
            Document("", name, [Mention(0, len(name), label)]) for name, label in sorted(names)
        ],
    }
    runner = Runner(model)
    for description, documents in variants.items():
        scores, _, _ = runner.evaluate(documents)
        print(f"{description:28}{100 * scores['f1']:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
