"""The interfaces through which predictors run a model. Inputs and outputs are numpy arrays."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from tokenizers import Encoding

from ..core.constants import Span
from ..core.tokenization import Aligner, Tokens, trim_span

if TYPE_CHECKING:
    from ..configuration_fofe import FOFEConfig
    from ..linking.candidate_set import CandidateSet
    from ..linking.candidates import CandidateFinder

# The index of a text, and the start, end, label id and score of one of its spans.
IndexedSpan = tuple[int, int, int, int, float]


class ParseResult(NamedTuple):
    """The head, dependency label id and tag id of each word of a sentence."""

    heads: list[int]
    labels: list[int]
    tags: list[int]


class SpanBackend(Protocol):
    """Runs the encoder and the span head."""

    @property
    def config(self) -> "FOFEConfig": ...

    @property
    def aligner(self) -> Aligner: ...

    def tokenize_texts(self, texts: Sequence[str]) -> list[Tokens]:
        """Return what `aligner.tokenize_batch` does."""

    def find_spans(self, texts: Sequence[str], threshold: float) -> Iterable[IndexedSpan]:
        """Return the spans that score `threshold` or more, in character offsets."""


class LinkBackend(SpanBackend, Protocol):
    """Also runs a linker's head. Spans count tokens, and results follow `rows`."""

    def reuse_states(self) -> AbstractContextManager[None]:
        """Return a context in which the heads may reuse the states that `find_spans` computes."""

    def encode_mentions(
        self, rows: Sequence[Tokens], mentions: Sequence[Sequence[Span]]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each row's (mentions, link_size) contexts and (mentions, labels) logits."""

    def get_candidate_finder(self) -> "CandidateFinder":
        """Return the candidate generator over the linker's knowledge base."""

    def rank_candidates(
        self, contexts: np.ndarray, candidate_sets: Sequence["CandidateSet"]
    ) -> np.ndarray:
        """Return (mentions, 1 + candidates) logits, NIL first."""


class TagBackend(SpanBackend, Protocol):
    """Runs the encoder and a tagger's head."""

    def tag_tokens(self, rows: Sequence[Tokens]) -> list[np.ndarray]:
        """Return each row's (tokens, labels) logits."""


class ClassBackend(SpanBackend, Protocol):
    """Runs the encoder and a classifier's head. Spans count tokens."""

    def pool_spans(self, rows: Sequence[Tokens], spans: Sequence[Span]) -> np.ndarray:
        """Return (rows, 2, width): each span's mean and maximum state, members concatenated."""

    def classify_pooled(self, pooled: np.ndarray) -> np.ndarray:
        """Return (texts, labels) logits from the output of `pool_spans`."""


class Backend(LinkBackend, TagBackend, ClassBackend, Protocol):
    """Runs the encoder and the model's head. Spans count tokens, and results follow `rows`."""

    def score_pairs(
        self, rows: Sequence[Tokens], pairs: Sequence[Sequence[Sequence[int]]]
    ) -> list[np.ndarray]:
        """Return each row's (pairs, outputs) logits, from four token offsets for each pair."""

    def parse_sentences(
        self, rows: Sequence[Tokens], words: Sequence[Sequence[Span]]
    ) -> list[ParseResult]:
        """Parse each row, whose words have these spans."""

    def score_tokens(self, rows: Sequence[Sequence[int]]) -> list[float]:
        """Return the negative log-likelihood of each row's token ids after the first, in nats."""


def to_character_spans(
    spans: Iterable[IndexedSpan], texts: Sequence[str], encodings: Sequence[Encoding]
) -> Iterable[IndexedSpan]:
    """Convert spans from token offsets to character offsets, dropping blank ones."""
    for index, first, stop, label, score in spans:
        get_offsets = encodings[index].token_to_chars
        start, end = trim_span(texts[index], get_offsets(first)[0], get_offsets(stop - 1)[1])
        if start < end:
            yield index, start, end, label, score
