"""Adapts the engine to the predictors."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import TYPE_CHECKING, cast

import numpy as np

from ...core.batching import group_by_size
from ...core.constants import Span
from ...core.tokenization import Aligner, Tokens
from ...linking.candidate_set import CandidateSet
from ...linking.candidates import CandidateFinder
from ..array_layers import apply_feed_forward
from ..backend import IndexedSpan
from ..link_head import ArrayLinkHead
from .arrays import Floats
from .engine import Engine

if TYPE_CHECKING:
    from ...configuration_fofe import FOFEConfig

# More threads than this mostly wait for the interpreter lock.
MAX_DEFAULT_THREADS = 8
# Beyond this many characters in one `reuse_states` context, further texts are encoded again.
MAX_REUSED_CHARACTERS = 1_000_000
# The tokens that a classifier encodes at a time on each thread, which bounds the states held.
POOLING_GROUP_SIZE = 16_384

_states_by_text: ContextVar[dict[str, Floats] | None] = ContextVar("states", default=None)


def get_default_thread_count() -> int:
    """Return `OMP_NUM_THREADS`, which torch also follows, or else the number of usable cores."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal() and int(requested):
        return int(requested)
    return min(os.process_cpu_count() or 1, MAX_DEFAULT_THREADS)


class EngineBackend:
    """A `SpanBackend` over an engine, and a `LinkBackend` or `ClassBackend` for such a model.

    Args:
        threads: by default `get_default_thread_count()`.

    Attributes:
        candidate_finder: must be set before `get_candidate_finder` is called.
    """

    candidate_finder: CandidateFinder

    def __init__(self, engine: Engine, threads: int | None = None) -> None:
        if threads is not None and not (isinstance(threads, int) and threads >= 1):
            raise ValueError(f"threads is {threads!r}; expected an integer of 1 or more")
        self.engine = engine
        self.threads = threads or get_default_thread_count()
        # `EngineConfig` has the fields that the predictors read.
        self.config = cast("FOFEConfig", engine.config)
        if "span_head.usage" in engine.weights:
            self.link_head = ArrayLinkHead(self.config, engine.weights)

    @property
    def aligner(self) -> Aligner:
        return self.engine.aligner

    def tokenize_texts(self, texts: Sequence[str]) -> list[Tokens]:
        return self.engine.tokenize_texts(texts)

    def find_spans(self, texts: Sequence[str], threshold: float) -> Iterable[IndexedSpan]:
        states = _states_by_text.get()
        if states and sum(map(len, states)) > MAX_REUSED_CHARACTERS:
            states = None
        return self.engine.find_spans(texts, threshold, self.threads, states).iter_rows()

    @contextmanager
    def reuse_states(self) -> Iterator[None]:
        token = _states_by_text.set({})
        try:
            yield
        finally:
            _states_by_text.reset(token)

    def encode_rows(self, rows: Sequence[Tokens]) -> list[Floats]:
        """Return the (words, hidden_size) states of each row."""
        reusable = _states_by_text.get() or {}
        if not (new_rows := [row.ids for row in rows if row.text not in reusable]):
            return [reusable[row.text] for row in rows]
        encoded = self.engine.encode(new_rows, self.threads)
        offsets = encoded.row_offsets.tolist()
        new_states = (encoded.states[start:end] for start, end in pairwise(offsets))
        return [reusable[row.text] if row.text in reusable else next(new_states) for row in rows]

    def pool_spans(self, rows: Sequence[Tokens], spans: Sequence[Span]) -> np.ndarray:
        groups = group_by_size(rows, lambda row: len(row.ids), POOLING_GROUP_SIZE * self.threads)
        all_states = (states for group in groups for states in self.encode_rows(group))
        pooled = np.empty((len(rows), 2, self.config.hidden_size), np.float32)
        for output, states, row, span in zip(pooled, all_states, rows, spans, strict=True):
            selected = states[slice(*row.get_word_range(*span))]
            output[0] = selected.sum(0) / len(selected)
            output[1] = selected.max(0)
        return pooled

    def classify_pooled(self, pooled: np.ndarray) -> np.ndarray:
        features = pooled.reshape(len(pooled), 2 * self.config.hidden_size)
        return apply_feed_forward(self.engine.weights, "sequence_head.classifier", features)

    def encode_mentions(
        self, rows: Sequence[Tokens], mentions: Sequence[Sequence[Span]]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(map(self.link_head.encode_mentions, self.encode_rows(rows), rows, mentions))

    def get_candidate_finder(self) -> CandidateFinder:
        return self.candidate_finder

    def rank_candidates(
        self, contexts: np.ndarray, candidate_sets: Sequence[CandidateSet]
    ) -> np.ndarray:
        return self.link_head.rank_candidates(contexts, candidate_sets)
