"""Tokenizes all labelled passages once, into arrays of word ids and tags."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count

import numpy as np
from parallel import map_chunks
from settings import ModelSettings
from storage import Span, Workspace, read_rows
from words import encode_tags, split_words


class Vocabulary:
    """Gives each distinct word the next id."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = defaultdict(count().__next__)

    def encode(self, words: Iterable[str]) -> list[int]:
        return list(map(self.ids.__getitem__, words))

    def get_words(self) -> list[str]:
        return list(self.ids)

    def build_mapping(self, convert: Callable[[str], str], word_count: int) -> np.ndarray:
        """Return the id of `convert(word)` for the first `word_count` words, adding new words."""
        return np.array(self.encode(map(convert, self.get_words()[:word_count])))


class IndexedCorpus:
    """A model's training passages.

    Attributes:
        word_ids, tags: (words,) all passages, concatenated.
        offsets: (passages + 1,) where each passage starts.
        weights: (passages,) sampling weights that give each corpus its share of the words.
    """

    def __init__(self, workspace: Workspace, model_name: str, settings: ModelSettings) -> None:
        self.vocabulary, self.labels = Vocabulary(), settings.labels
        parts, weights = [], []
        for corpus, share in settings.corpus_shares.items():
            texts = read_rows(workspace.get_text_path(corpus))
            label_lines = workspace.get_label_path(model_name, corpus).read_text().splitlines()
            rows, lengths = list(zip(texts, label_lines, strict=True)), []
            for words, local_ids, tags, sizes in map_chunks(self._index_chunk, rows, 4000):
                word_ids = np.array(self.vocabulary.encode(words), np.int32)[local_ids]
                parts.append((word_ids, tags, sizes))
                lengths += sizes
            weights += [share / sum(lengths)] * len(lengths)
        self.word_ids, self.tags, all_lengths = map(np.concatenate, zip(*parts, strict=True))
        self.offsets, self.weights = np.append(0, all_lengths.cumsum()), np.array(weights)

    def _index_chunk(self, rows: Sequence[tuple[str, str]]) -> tuple:
        vocabulary, word_ids, tags, lengths = Vocabulary(), [], [], []
        for text, label_line in rows:
            words, starts = split_words(text)
            mentions: list[Span] = json.loads(label_line)
            if words:
                word_ids += vocabulary.encode(words)
                tags += encode_tags(starts, mentions, self.labels)
                lengths.append(len(words))
        return (
            vocabulary.get_words(),
            np.array(word_ids, np.int32),
            np.array(tags, np.int8),
            lengths,
        )

    def compute_frequencies(self) -> np.ndarray:
        """Return each word id's relative frequency under the sampling weights."""
        return np.bincount(self.word_ids, np.repeat(self.weights, np.diff(self.offsets)))


def find_mentions(tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and exclusive end indices of the mentions in `tags`."""
    continues = np.append((tags > 0) & (tags % 2 == 0), False)
    (starts,), (breaks,) = (tags % 2).nonzero(), (~continues).nonzero()
    return starts, breaks[breaks.searchsorted(starts, "right")]
