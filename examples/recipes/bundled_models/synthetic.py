"""Generates the kinds of text that the open corpora lack, with names from their labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

from corpora import SENTENCE_BOUNDARY
from grammar import Grammar
from storage import Span

GRAMMAR_DIRECTORY = Path(__file__).with_name("grammars")
CHARACTER_COUNTS = {"en": 24_000_000, "es": 9_000_000, "zh": 1_800_000}
# An organisation also joins a topic's pool if its passage matches the pattern three times.
TOPIC_PATTERNS = {
    "TEAM": re.compile(
        r"\b(?:[Ll]eague|goals?|club|scored|coach|match|Cup|gol|goles|Liga|Copa)\b|联赛|球"
    ),
    "FIRM": re.compile(
        r"\b(?:compan(?:y|ies)|shares|market|sales|empresas?|compañía|mercado)\b|公司"
    ),
}
NAME_PATTERN = re.compile(r"[^\W\d_a-z][\w&.'· -]{0,38}\w")


def collect_pools(rows: Iterable[tuple[str, list[Span]]]) -> dict[str, list[str]]:
    """Return the strings that a grammar can refer to, repeated by a power of their counts.

    The pools are each label, its one-word names (such as `PER1`) and longer names (`PER2`), `FIRST`
    and `LAST` names, `TEAM`, `FIRM`, lower-case `WORD`s and `SENTENCE`s.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for index, (text, mentions) in enumerate(rows):
        topics = [
            name for name, pattern in TOPIC_PATTERNS.items() if len(pattern.findall(text)) > 2
        ]
        for start, end, label in mentions:
            if NAME_PATTERN.fullmatch(name := text[start:end]):
                words = name.split()
                for pool in (label, f"{label}{min(len(words), 2)}", *topics * (label == "ORG")):
                    counts[pool][name] += 1
                if label == "PER" and len(words) == 2 and all(map(str.isalpha, words)):
                    counts["FIRST"][words[0]] += 1
                    counts["LAST"][words[1]] += 1
        if index % 4 == 0:
            counts["WORD"].update(re.findall(r"(?<= )[a-z]{4,12}(?=[ ,.])", text)[:20])
            sentences = SENTENCE_BOUNDARY.split(text.rpartition("\n")[2])
            counts["SENTENCE"].update(s for s in sentences[:3] if 10 < len(s) < 160)
    return {
        pool: [string for string, count in counter.items() for _ in range(int(count**0.6))]
        for pool, counter in counts.items()
    }


def generate_passages(
    language: str, pools: dict[str, list[str]], character_count: int
) -> list[tuple[str, list[Span]]]:
    """Return passages with their overrides."""
    source = (GRAMMAR_DIRECTORY / f"{language}.txt").read_text(encoding="utf-8")
    grammar, passages = Grammar(source, pools, Random(0)), []
    while character_count > 0:
        passages.append(grammar.generate_passage())
        character_count -= len(passages[-1][0])
    return passages


def apply_overrides(mentions: Sequence[Span], overrides: Sequence[Span]) -> list[Span]:
    """Return the overrides, and the teacher's mentions that overlap none of them."""
    selected = [
        m for m in mentions if not any(m[0] < end and start < m[1] for start, end, _ in overrides)
    ]
    return sorted(map(tuple, [*selected, *(span for span in overrides if span[2] != "O")]))
