"""Chooses the words that get a vector, and computes the vectors that training starts from."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from parallel import map_chunks
from torch import Tensor
from torch.nn import functional
from words import WORD_PATTERN

TEACHER_VECTOR_SIZE, MIN_VARIANT_COUNT = 64, 10


def read_vectors(path: Path) -> tuple[list[str], Tensor]:
    with np.load(path) as arrays:
        return json.loads(arrays["words"].item()), torch.from_numpy(arrays["values"]).float()


def write_vectors(path: Path, words: Sequence[str], values: Tensor) -> None:
    np.savez(path, words=json.dumps(words).encode(), values=values.half().cpu().numpy())


def reduce_dimensions(values: Tensor, size: int) -> Tensor:
    """Return `size` principal components of the normalised rows, half whitened, with variance 1."""
    centred = functional.normalize(values)
    centred = centred - centred.mean(0)
    variances, directions = torch.linalg.eigh((centred.T @ centred).double().cpu())
    projection = (directions[:, -size:] / variances[-size:] ** 0.25).flip(1)
    reduced = centred @ projection.to(centred)
    return reduced / reduced.std()


def count_words(texts: Sequence[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for part in map_chunks(
        lambda chunk: Counter(WORD_PATTERN.findall("\n".join(chunk))), texts, 8000
    ):
        counts.update(part)
    return counts


def select_words(counts: Counter[str], word_count: int) -> dict[str, str]:
    """Return the table's words, each with the spelling that its vector is computed from.

    The model also looks every word up in lower case, so one entry serves all casings. A
    capitalised spelling gets its own entry if the lower-case one is common too, as "Bush" does.
    """
    priorities: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for word, count in counts.most_common():
        lower = word.lower()
        # Names gain more from a vector than common words and numbers do.
        priorities[lower] += count / (10 if not word.isalpha() else 4 if word.islower() else 1)
        spellings.setdefault(lower, word)
        if word != lower and min(count, counts[lower]) >= max(MIN_VARIANT_COUNT, count / 20):
            priorities[word], spellings[word], spellings[lower] = count / 4, word, lower
    return {word: spellings[word] for word, _ in priorities.most_common(word_count)}


def build_vectors(
    counts: Counter[str],
    word_count: int,
    embed_words: Callable[[Sequence[str]], Tensor],
    pretrained_paths: Sequence[Path],
) -> tuple[list[str], Tensor]:
    """Return words with their pretrained vectors, if any, followed by the teacher's states."""
    sources, frequencies = list(map(read_vectors, pretrained_paths)), counts.copy()
    for source_words, _ in sources:
        # Zipf's law turns a rank in the source's much larger corpus into an expected count.
        for rank, word in enumerate(source_words, 1):
            frequencies[word] += 3 * 100_000 / rank
    spellings = select_words(frequencies, word_count)
    parts = []
    for source_words, values in sources:
        rows = {word: row for row, word in enumerate(source_words, 1)}
        lower_rows = {word.lower(): row for word, row in reversed(rows.items())}
        chosen = [rows.get(word) or lower_rows.get(word.lower(), 0) for word in spellings.values()]
        parts.append(functional.pad(values, (0, 0, 1, 0))[chosen])
    states = embed_words(list(spellings.values()))
    parts.append(reduce_dimensions((states - states.mean(0)) / states.std(0), TEACHER_VECTOR_SIZE))
    return list(spellings), torch.cat([part.cpu() for part in parts], 1)
