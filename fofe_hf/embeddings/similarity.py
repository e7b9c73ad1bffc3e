"""Inspects word vectors: nearest neighbours, and correlation with human similarity ratings."""

import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import torch
from scipy import stats

from ..core.errors import InputError
from ..data.rows import read_rows
from .vectors import WordVectors

type RatedPair = tuple[str, str, float]

_RATING = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def read_pairs(path: Path, encoding: str = "utf-8") -> Iterator[RatedPair]:
    """Yield (word, word, rating) from a three-column table with an optional header."""
    _, rows = read_rows(path, encoding, _is_header)
    for line_number, cells in rows:
        if len(cells) != 3 or not all(cells) or not _RATING.fullmatch(cells[2]):
            raise InputError(f"{path}:{line_number}: expected two words and a rating")
        first, second, rating = cells
        yield first, second, float(rating.replace(",", "."))


def _is_header(cells: list[str]) -> bool:
    return len(cells) == 3 and cells[0][:4].lower() in ("word", "w1") and cells[2][:1].isalpha()


class WordSpace:
    """Compares vectors by cosine. A word is looked up as written, then in lower and title case."""

    def __init__(self, vectors: WordVectors) -> None:
        self.words = vectors.words
        self.word_to_row = vectors.build_word_index()
        self.unit_vectors = torch.nn.functional.normalize(vectors.values)

    def _find_row(self, word: str) -> int | None:
        word = unicodedata.normalize("NFC", word)
        forms = (word, word.lower(), word.capitalize())
        return next((self.word_to_row[form] for form in forms if form in self.word_to_row), None)

    def neighbours(self, word: str, count: int = 10) -> list[tuple[str, float]]:
        """Return the `count` most similar words with their cosines, or [] for an unknown word."""
        if (row := self._find_row(word)) is None:
            return []
        cosines = self.unit_vectors @ self.unit_vectors[row]
        cosines[row] = -math.inf
        nearest_rows = cosines.topk(min(count, len(cosines) - 1)).indices.tolist()
        return [(self.words[index], cosines[index].item()) for index in nearest_rows]

    def score(self, pairs: list[RatedPair]) -> dict[str, float]:
        """Return `spearman` over the pairs that have vectors, and their fraction as `coverage`."""
        indexed = [
            (self._find_row(first), self._find_row(second), rating)
            for first, second, rating in pairs
        ]
        covered = [pair for pair in indexed if None not in pair]
        spearman = math.nan
        if len(covered) > 1:
            first_rows, second_rows, ratings = map(list, zip(*covered, strict=True))
            cosines = (self.unit_vectors[first_rows] * self.unit_vectors[second_rows]).sum(1)
            spearman = float(stats.spearmanr(cosines.numpy(), ratings).statistic)
        return {"spearman": spearman, "coverage": len(covered) / max(len(pairs), 1)}
