"""Splits and packs documents into passages of similar size, which are the training examples."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from random import Random

from ..core.constants import Span
from ..core.document import Document
from ..core.tokenization import Aligner

PASSAGE_WORDS = 320
# How many words a split point may lie from the even split.
SPLIT_TOLERANCE = PASSAGE_WORDS // 5
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f]")

type Passage = list[Document]


def _mark_span_interiors(text: str, spans: Iterable[Span]) -> bytearray:
    """Return 1 at each offset where a split would divide one of `spans`."""
    mask = bytearray(len(text))
    for start, end in spans:
        mask[start + 1 : end] = b"\1" * (end - start - 1)
    return mask


def _split_document(document: Document, aligner: Aligner) -> Iterator[tuple[Document, int]]:
    """Yield even parts of at most about `PASSAGE_WORDS` words, with their word counts."""
    text = document.text
    tokens = aligner(text)
    word_count = tokens.words_before[-1]
    if word_count <= PASSAGE_WORDS:
        yield document, word_count
        return
    mention_spans = [mention.span for mention in document.mentions]
    is_forbidden = _mark_span_interiors(text, [*mention_spans, *(document.words or ())])
    is_in_relation = _mark_span_interiors(
        text, [relation.extent for relation in document.relations or ()]
    )

    def score_boundary(index: int) -> int:
        """Prefer not to divide a relation; then prefer a line's start, then a sentence's."""
        previous_token = text[tokens.starts[index - 1] : tokens.ends[index - 1]]
        score = 2 if "\n" in previous_token else 1 if _SENTENCE_END.fullmatch(previous_token) else 0
        return score - 4 if is_in_relation[tokens.starts[index]] else score

    part_count = -(-word_count // PASSAGE_WORDS)
    boundary_set = {0, len(tokens.ids)}
    for part_index in range(1, part_count):
        target = part_index * word_count // part_count
        first = bisect_left(tokens.words_before, target - SPLIT_TOLERANCE)
        last = bisect_left(tokens.words_before, target + SPLIT_TOLERANCE)
        candidates = {
            index: (score_boundary(index), -abs(tokens.words_before[index] - target))
            for index in range(first, last)
            if tokens.begins_word[index] and not is_forbidden[tokens.starts[index]]
        }
        if candidates:
            boundary_set.add(max(candidates, key=candidates.__getitem__))
    boundaries = sorted(boundary_set)
    offsets = [0, *(tokens.starts[index] for index in boundaries[1:-1]), len(text)]
    for part, (start, end) in zip(document.split(offsets), pairwise(boundaries), strict=True):
        yield part, tokens.count_words(range(start, end))


def cut_documents(documents: Iterable[Document], aligner: Aligner) -> list[Document]:
    """Return `documents` with the long ones split, never inside a mention or a word."""
    return [part for document in documents for part, _ in _split_document(document, aligner)]


def pack_passages(documents: Iterable[Document], aligner: Aligner) -> list[Passage]:
    """Return runs of consecutive documents, or parts of one, of up to `PASSAGE_WORDS` words."""
    passages: list[Passage] = []
    capacity = -1
    for document in documents:
        for part, word_count in _split_document(document, aligner):
            if word_count > capacity:
                passages.append([])
                capacity = PASSAGE_WORDS
            passages[-1].append(part)
            capacity -= word_count
    return passages


def shuffle_into_passages(documents: Sequence[Document], size: int) -> list[Passage]:
    """Return passages of `size` whole documents, shuffled because files are often sorted."""
    shuffled = Random(0).sample(documents, len(documents))
    return [shuffled[start : start + size] for start in range(0, len(shuffled), size)]
