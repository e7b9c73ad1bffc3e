"""Counts the word statistics and acronyms that the general linker ships with.

python examples/recipes/linker_words.py DATA SILVER

SILVER has wikinews.ontonotes-lg.jsonl and oanc.ontonotes-lg.jsonl: the corpora of DATA/raw, in
order, with model-labelled mentions. The Wikinews articles of benchmarks/name_lists are skipped.
"""

import json
import lzma
import math
import re
import sys
import textwrap
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from wikipedia_links import read_anchor_counts, read_leads

import fofe_hf
from fofe_hf.core.name_keys import fold_name, strip_qualifier
from fofe_hf.linking.general.entity_types import TypeClass, classify_type
from fofe_hf.linking.general.resources import QUANTIZATION_LEVELS, encode_resource
from fofe_hf.linking.mention_forms import find_abbreviations

RESOURCE_DIRECTORY = Path(fofe_hf.__file__).parent / "linking/general"
VOCABULARY_SIZE = 24_000
MAX_EXPANSIONS = 3
# A word that is part of this many names has the highest ambiguity.
MAX_NAME_COUNT = 300
_WORD = re.compile(r"(?:[A-Za-z]\.){2,}|[^\W\d_]+")
fold_word = cache(fold_name)


def is_benchmark_article(article_id: str) -> bool:
    """Return whether a Wikinews article is in the third that the benchmark samples from."""
    return zlib.crc32(article_id.encode()) % 6 < 2


def write_resource(module: str, description: str, value: object) -> None:
    """Write a module of the general linker that holds `value` in one constant."""
    lines = "\n".join(textwrap.wrap(encode_resource(value), 100))
    source = f'"""{description}"""\n\n{module.upper()} = """\n{lines}\n"""\n'
    (RESOURCE_DIRECTORY / f"{module}.py").write_text(source, "utf-8")


def iter_silver_records(data: Path, silver: Path) -> Iterator[dict]:
    with (
        lzma.open(data / "raw/wikinews-0.jsonl.xz") as articles,
        open(silver / "wikinews.ontonotes-lg.jsonl", "rb") as records,
    ):
        for article, record in zip(articles, records, strict=True):
            if not is_benchmark_article(json.loads(article)["id"]):
                yield json.loads(record)
    with open(silver / "oanc.ontonotes-lg.jsonl", "rb") as records:
        yield from map(json.loads, records)


def count_omissions(anchor_counts: dict[str, Counter[str]]) -> dict[str, float]:
    """Return how often each word of a title is missing from link text that shortens the title."""
    totals = Counter()
    omissions = Counter()
    for title, anchors in anchor_counts.items():
        title_words = set(fold_name(strip_qualifier(title)).split())
        for anchor in anchors if len(title_words) > 1 else ():
            if (anchor_words := set(fold_name(anchor).split())) <= title_words:
                totals.update(title_words)
                omissions.update(title_words - anchor_words)
    return {word: count / (totals[word] + 3) for word, count in omissions.items()}


def count_acronyms(
    texts: list[str], anchor_counts: dict[str, Counter[str]]
) -> dict[str, dict[str, int]]:
    """Return the most common expansions of each acronym, from definitions and link text."""
    pairs = [pair for text in texts for pair in find_abbreviations(text, []).items()]
    for title, anchors in anchor_counts.items():
        for anchor, count in anchors.items():
            if anchor.isupper() and anchor[0] == title[0] and not title.startswith(anchor):
                pairs += [(anchor, strip_qualifier(title))] * count
    counts = defaultdict(Counter)
    for acronym, expansion in pairs:
        key = fold_name(acronym)
        if acronym.isupper() and re.fullmatch("[a-z]{2,7}", key) and expansion[0].isupper():
            counts[key][fold_name(expansion)] += 1
    return {key: dict(counts[key].most_common(MAX_EXPANSIONS)) for key in sorted(counts)}


def main(data: Path, silver: Path) -> None:
    texts = list(read_leads(data / "el/enwiki-leads/leads.tsv.gz").values())
    written_counts = Counter()
    capitalized_counts = Counter()
    class_counts = {type_class: Counter() for type_class in TypeClass}
    longer_names = set()
    for record in iter_silver_records(data, silver):
        text = record["text"]
        texts.append(text)
        written_counts.update(_WORD.findall(text))
        for entity in record["entities"]:
            if (type_class := classify_type(entity["label"])) is not None:
                words = _WORD.findall(text, entity["start"], entity["end"])
                longer_names.add(tuple(fold_word(word) for word in words if not word.islower()))
                class_counts[type_class].update(
                    fold_word(word) for word in words if not word.islower()
                )
    lowercase_counts = Counter()
    for word, count in written_counts.items():
        (lowercase_counts if word.islower() else capitalized_counts)[fold_word(word)] += count
    counts = lowercase_counts + capitalized_counts
    anchor_counts = read_anchor_counts(data / "el/enwiki-links/derived-anchors.tsv.gz")
    omissions = count_omissions(anchor_counts)
    name_counts = Counter(word for name in longer_names if len(name) > 1 for word in name)
    frequent = dict(counts.most_common(VOCABULARY_SIZE))
    max_log_count = math.log(max(frequent.values()))
    log_range = max_log_count - math.log(min(frequent.values()) / 2)

    def format_statistics(word: str) -> str:
        values = [
            (max_log_count - math.log(counts[word])) / log_range,
            lowercase_counts[word] / counts[word],
            *(class_counts[index][word] / (capitalized_counts[word] + 2) for index in range(3)),
            omissions.get(word, 0),
            math.log1p(name_counts[word]) / math.log(MAX_NAME_COUNT),
        ]
        return "".join(f"{round(min(value, 1) * QUANTIZATION_LEVELS):x}" for value in values)

    words = sorted(word for word in frequent if " " not in word)
    acronyms = count_acronyms(texts, anchor_counts)
    write_resource(
        "word_data",
        "Generated by examples/recipes/linker_words.py from Wikipedia, Wikinews and the OANC.",
        {
            "words": " ".join(words),
            "statistics": " ".join(map(format_statistics, words)),
            "acronyms": acronyms,
        },
    )
    print(f"{len(words):,} words and {len(acronyms):,} acronyms")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
