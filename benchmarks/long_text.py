"""Measures time and added memory on single texts of 100,000 and 1,000,000 words (Linux only).

python benchmarks/long_text.py MODEL CORPUS
"""

import re
import sys
from itertools import islice
from pathlib import Path

from timing import time_call
from transformers import pipeline

from fofe_hf.data import read_documents


def read_memory_megabytes(field: str) -> int:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def main(model: str, corpus: str) -> None:
    full_text = "\n".join(document.text for document in read_documents(corpus, annotation=None))
    last_words = islice(re.finditer(r"\S+", full_text), 99_999, 1_100_000, 1_000_000)
    first_end, second_end = (match.end() for match in last_words)
    ner = pipeline("token-classification", model=model, device="cpu")
    ner("Ada Lovelace was born in London.")
    initial_megabytes = read_memory_megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak RSS.
    for text in (full_text[:first_end], full_text[first_end:second_end]):
        entities, seconds = time_call(ner, text)
        megabytes = read_memory_megabytes("VmHWM") - initial_megabytes
        print(
            f"{len(text.split()):9,} words: {seconds:.2f} s, {megabytes} MB added, "
            f"{len(entities):,} entities, the last at {entities[-1]['end'] / len(text):.2%}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
