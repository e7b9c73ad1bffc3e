"""Packs augmented passages into batches whose arrays always have the same shapes."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np
from augmentation import Augmenter, Segment
from indexing import IndexedCorpus, find_mentions
from torch.utils.data import IterableDataset, get_worker_info

from fofe_hf.core.scan_plan import find_repeats

ROW_LENGTH = 512


@dataclass
class BatchStream(IterableDataset):
    """An endless stream of batches of `row_count` rows, each filled with several segments.

    Attributes:
        caseless_keys: (vocabulary,) equal for words that differ only in case.
        is_padded: whether `distinct_ids` has a constant length too, as a CUDA graph requires.
    """

    corpus: IndexedCorpus
    augmenter: Augmenter
    caseless_keys: np.ndarray
    row_count: int
    seed: int
    is_padded: bool

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        random = Random(f"{self.seed}/{get_worker_info().id}")
        segments = self._generate_segments(random)
        while True:
            rows = [self._fill_row(segments) for _ in range(self.row_count)]
            if batch := self.build_batch([segment for row in rows for segment in row]):
                yield batch

    def _generate_segments(self, random: Random) -> Iterator[Segment]:
        corpus, generator = self.corpus, np.random.default_rng(random.getrandbits(32))
        probabilities = corpus.weights / corpus.weights.sum()
        while True:
            for index in generator.choice(len(probabilities), 10_000, p=probabilities).tolist():
                passage = slice(corpus.offsets[index], corpus.offsets[index + 1])
                segments = self.augmenter((corpus.word_ids[passage], corpus.tags[passage]), random)
                yield from (segment for segment in segments if len(segment[0]))

    def _fill_row(self, segments: Iterator[Segment]) -> list[Segment]:
        """Take segments until the row is full. The last is truncated, never inside a mention."""
        row, free_count = [], ROW_LENGTH
        while free_count:
            word_ids, tags = next(segments)
            length = min(len(tags), free_count)
            while 0 < length < len(tags) and tags[length] and tags[length] % 2 == 0:
                length -= 1
            if length:
                row.append((word_ids[:length], tags[:length]))
                free_count -= length
        return row

    def build_batch(self, segments: list[Segment]) -> dict[str, np.ndarray] | None:
        """Return the flattened batch, or None if it has more distinct words than fit."""
        word_ids, tags = (np.concatenate(part) for part in zip(*segments, strict=True))
        distinct_ids, word_indices = np.unique(word_ids, return_inverse=True)
        # By Heaps' law, nearly every batch has fewer distinct words than this.
        capacity = int(20 * len(word_ids) ** 0.61) if self.is_padded else len(distinct_ids)
        if len(distinct_ids) > capacity:
            return None
        lengths = np.array([len(segment[0]) for segment in segments])
        segment_indices = np.repeat(np.arange(len(lengths)), lengths)
        remaining = lengths.cumsum()[segment_indices] - np.arange(len(word_ids)) - 1
        repeat_groups, repeat_weights = find_repeats(self.caseless_keys[word_ids], segment_indices)
        mention_widths, (starts, ends) = np.zeros_like(remaining), find_mentions(tags)
        mention_widths[starts] = ends - starts
        arrays = {
            "distinct_ids": np.resize(distinct_ids, capacity),
            "word_indices": word_indices,
            "tags": tags,
            "mention_widths": mention_widths,
            "positions": lengths[segment_indices] - remaining - 1,
            "remaining": remaining,
            "repeat_groups": repeat_groups,
        }
        arrays = {name: array.astype(np.int32) for name, array in arrays.items()}
        return arrays | {"repeat_weights": repeat_weights}
