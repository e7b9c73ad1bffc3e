"""Converts Chinese word segmentation, and SNIPS's slots and intents, to data for the span head.

python examples/recipes/prepare_spans.py DATA OUTPUT
"""

import sys
from itertools import accumulate, pairwise
from pathlib import Path

from recipe_files import read_gzip_lines, write_jsonl

from fofe_hf.data import Document, read_documents


def build_segmentation_record(sentence: Document) -> dict:
    """Return the sentence without spaces, with each word as a mention."""
    words = [sentence.text[start:end] for start, end in sentence.words]
    spans = pairwise([0, *accumulate(map(len, words))])
    return {"text": "".join(words), "entities": [[start, end, "WORD"] for start, end in spans]}


data, output = map(Path, sys.argv[1:])
output.mkdir(parents=True, exist_ok=True)

for split in ("train", "dev", "test"):
    documents = read_documents(data / f"ner/uner-zh-gsdsimp/zh_gsdsimp-ud-{split}.iob2.gz")
    sentences = (line for document in documents for line in document.split_lines())
    write_jsonl(output / f"words-{split}.jsonl", map(build_segmentation_record, sentences))

    columns = [
        read_gzip_lines(data / f"semparse/snips/{split}.{suffix}.gz")
        for suffix in ("seq.in", "seq.out", "label")
    ]
    records = [
        {"tokens": tokens.split(), "ner_tags": tags.split(), "label": intent.strip()}
        for tokens, tags, intent in zip(*columns, strict=True)
    ]
    write_jsonl(output / f"snips-{split}.jsonl", records)
