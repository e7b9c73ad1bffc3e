"""Finds similar names by tf-idf cosine over character n-grams, with an inverted index in SQLite.

Ranking in FTS5 visits every name that shares any n-gram with the query. Here the postings of an
n-gram are one array, and a search reads only those of the query's rarest n-grams.
"""

import json
import math
import sqlite3
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ..core.name_keys import extract_ngrams, strip_plural

INDEX_SCHEMA = """
CREATE TABLE names (number INTEGER PRIMARY KEY, key TEXT NOT NULL);
CREATE TABLE grams (term TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE postings (gram TEXT NOT NULL, names BLOB NOT NULL);
CREATE INDEX postings_by_gram ON postings (gram);
"""
# SQL that tests membership in a list bound as one JSON parameter.
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"
_POSTING_DTYPE = np.dtype([("name", "<u4"), ("norm", "<f2")])
NAME_BATCH_SIZE = 500_000
TERM_CACHE_SIZE = 500_000
# The number of postings that a search reads; its rarest n-gram has a higher limit.
MAX_POSTINGS = 12_000
MAX_RAREST_POSTINGS = 150_000
# The names that are rescored over all n-grams: the best by cosine, and the near ties by overlap.
RESCORED_COUNT = 24
MAX_TIES = 200
MAX_KEY_LENGTH = 250
# A result needs this cosine, and this fraction of the best inexact result's cosine.
MIN_COSINE = 0.2
MIN_RELATIVE_COSINE = 0.6
MAX_RESULTS = 14


class NameSimilarity(NamedTuple):
    """A folded name, with the shared n-gram weight as a fraction of the query's and of its own."""

    key: str
    query_share: float
    name_share: float

    @property
    def cosine(self) -> float:
        return math.sqrt(self.query_share * self.name_share)


class TermStatistics(NamedTuple):
    """The number of items that contain a term, and its inverse document frequency."""

    frequency: int
    idf: float


class TermFrequencies:
    """A cached SQLite table of how many of `item_count` items contain each term."""

    def __init__(self, database: sqlite3.Connection, table: str, item_count: int) -> None:
        self.database = database
        self.table = table
        self.item_count = item_count
        self._cache: dict[str, TermStatistics] = {}

    def get_statistics(self, terms: Collection[str]) -> dict[str, TermStatistics]:
        """Return a mapping that contains at least `terms`."""
        if len(self._cache) > TERM_CACHE_SIZE:
            self._cache = {}
        if missing_terms := [term for term in terms if term not in self._cache]:
            query = f"SELECT term, count FROM {self.table} WHERE term {IN_JSON_LIST}"
            counts = dict(self.database.execute(query, [json.dumps(missing_terms)]))
            for term in missing_terms:
                count = counts.get(term, 0)
                idf = 1 + math.log((1 + self.item_count) / (1 + count))
                self._cache[term] = TermStatistics(count, idf)
        return self._cache

    def add_counts(self, counts: Counter[str]) -> None:
        self.database.executemany(
            f"INSERT INTO {self.table} VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET count = count + excluded.count",
            sorted(counts.items()),
        )
        self._cache = {}


class NameIndex:
    """An inverted index in the tables of `INDEX_SCHEMA`.

    Args:
        idf_source: another index's frequencies, which makes the cosines of the two comparable.
    """

    def __init__(
        self, database: sqlite3.Connection, idf_source: TermFrequencies | None = None
    ) -> None:
        self.database = database
        count_query = "SELECT ifnull(max(number), 0) FROM names"
        (self.name_count,) = database.execute(count_query).fetchone()
        self.frequencies = TermFrequencies(database, "grams", self.name_count)
        self.idf_source = idf_source or self.frequencies

    def _iter_name_batches(self, last_number: int) -> Iterator[dict[int, str]]:
        query = "SELECT number, key FROM names WHERE number > ? ORDER BY number LIMIT ?"
        while batch := dict(self.database.execute(query, [last_number, NAME_BATCH_SIZE])):
            yield batch
            last_number = max(batch)

    def build_postings(self, indexed_count: int = 0) -> None:
        """Index the rows of `names` after the first `indexed_count`."""
        for batch in self._iter_name_batches(indexed_count):
            ngram_counts = Counter(chain.from_iterable(map(extract_ngrams, batch.values())))
            self.frequencies.add_counts(ngram_counts)
        for batch in self._iter_name_batches(indexed_count):
            numbers_by_ngram: dict[str, array] = defaultdict(lambda: array("I"))
            for number, key in batch.items():
                for ngram in extract_ngrams(key):
                    numbers_by_ngram[ngram].append(number)
            ngrams = sorted(numbers_by_ngram)
            statistics = self.idf_source.get_statistics(ngrams)
            sizes = np.array([len(numbers_by_ngram[ngram]) for ngram in ngrams])
            numbers = np.frombuffer(b"".join(map(numbers_by_ngram.__getitem__, ngrams)), np.uint32)
            weights = np.repeat([statistics[ngram].idf ** 2 for ngram in ngrams], sizes)
            indices = numbers - min(batch)
            postings = np.empty(len(numbers), _POSTING_DTYPE)
            postings["name"] = numbers
            postings["norm"] = np.sqrt(np.bincount(indices, weights))[indices]
            data = postings.tobytes()
            offsets = [0, *(sizes.cumsum() * _POSTING_DTYPE.itemsize).tolist()]
            blobs = (data[start:end] for start, end in pairwise(offsets))
            self.database.executemany(
                "INSERT INTO postings VALUES (?, ?)", zip(ngrams, blobs, strict=True)
            )

    def _compute_weights(self, key: str) -> dict[str, float]:
        """Return the squared idf of each n-gram of `key`."""
        ngrams = sorted(extract_ngrams(key[:MAX_KEY_LENGTH]))
        statistics = self.idf_source.get_statistics(ngrams)
        return {ngram: statistics[ngram].idf ** 2 for ngram in ngrams}

    def compute_similarity(self, query_key: str, name_key: str) -> NameSimilarity:
        """Return the similarity of two folded names, which need not be indexed."""
        query_weights = self._compute_weights(query_key)
        name_weights = self._compute_weights(name_key)
        shared = sum(weight for ngram, weight in query_weights.items() if ngram in name_weights)
        return NameSimilarity(
            name_key,
            query_share=shared / (sum(query_weights.values()) or 1),
            name_share=shared / (sum(name_weights.values()) or 1),
        )

    def search(self, key: str, min_query_share: float = 0) -> list[NameSimilarity]:
        """Return the indexed names that are most similar to `key`, best first.

        Args:
            min_query_share: names that cannot reach this `query_share` are not rescored.
        """
        weights = self._compute_weights(key)
        statistics = self.frequencies.get_statistics(weights)
        rare_ngrams: list[str] = []
        posting_count = 0
        for frequency, ngram in sorted((statistics[ngram].frequency, ngram) for ngram in weights):
            posting_count += frequency
            if posting_count > (MAX_POSTINGS if rare_ngrams else MAX_RAREST_POSTINGS):
                break
            if frequency:
                rare_ngrams.append(ngram)
        total_weight = sum(weights.values())
        indexed_weight = sum([weights[ngram] for ngram in weights if statistics[ngram].frequency])
        if not rare_ngrams or indexed_weight < min_query_share * total_weight:
            return []
        unread_weight = indexed_weight - sum([weights[ngram] for ngram in rare_ngrams])
        min_shared = min_query_share * total_weight - unread_weight
        if not (norms := self._retrieve_names(rare_ngrams, weights, min_shared)):
            return []
        ranking: list[tuple[float, NameSimilarity]] = []
        query = f"SELECT number, key FROM names WHERE number {IN_JSON_LIST}"
        for number, name in self.database.execute(query, [json.dumps(list(norms))]):
            padded_name = f" {strip_plural(name)} "
            shared = sum([weight for ngram, weight in weights.items() if ngram in padded_name])
            query_share = shared / total_weight
            name_share = min(shared / norms[number] ** 2, 1)
            similarity = NameSimilarity(name, query_share, name_share)
            ranking.append((-query_share * name_share, similarity))
        results = [similarity for _, similarity in sorted(ranking)[:MAX_RESULTS]]
        best_cosine = next((result.cosine for result in results if result.key != key), 0)
        threshold = max(MIN_COSINE, MIN_RELATIVE_COSINE * best_cosine)
        return [result for result in results if result.cosine >= threshold]

    def _retrieve_names(
        self, ngrams: list[str], weights: dict[str, float], min_shared: float
    ) -> dict[int, float]:
        """Return the norms, by name number, of the names with the highest cosine over `ngrams`."""
        query = f"SELECT gram, names FROM postings WHERE gram {IN_JSON_LIST}"
        rows = self.database.execute(query, [json.dumps(ngrams)]).fetchall()
        postings = np.frombuffer(b"".join([blob for _, blob in rows]), _POSTING_DTYPE)
        sizes = [len(blob) // _POSTING_DTYPE.itemsize for _, blob in rows]
        # A name number and its index in one integer: sort is several times faster than argsort.
        packed = postings["name"].astype(np.int64) << 24 | np.arange(len(postings))
        packed.sort()
        numbers = packed >> 24
        indices = packed & 0xFFFFFF
        run_starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
        posting_weights = np.repeat([weights[ngram] for ngram, _ in rows], sizes)[indices]
        norms = postings["norm"][indices[run_starts]].astype(float)
        shared = np.add.reduceat(posting_weights, run_starts)
        if shared.max() < min_shared:
            return {}
        best = np.argpartition(-shared / norms, min(RESCORED_COUNT, len(shared) - 1))
        # In a large index, only the unread n-grams can separate the near ties.
        ties = np.flatnonzero(shared > 0.7 * shared.max())
        best_ties = ties[np.argsort(-shared[ties])[:MAX_TIES]]
        selected = np.concatenate([best[:RESCORED_COUNT], best_ties])
        selected = selected[shared[selected] >= min_shared]
        selected_numbers = numbers[run_starts[selected]].tolist()
        return dict(zip(selected_numbers, norms[selected].tolist(), strict=True))
