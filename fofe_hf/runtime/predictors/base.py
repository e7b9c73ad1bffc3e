"""The base class of the predictors, which pipelines, commands and training all use."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from ...core.batching import GROUP_SIZE, TEXT_OVERHEAD, group_by_size
from ...core.chunking import Block, assign_spans_to_blocks, iter_blocks
from ...core.constants import Span
from ...core.document import Document
from ...core.tokenization import Tokens
from ..backend import SpanBackend
from ..script_check import ScriptCheck

BackendType = TypeVar("BackendType", bound=SpanBackend)


class TokenizedBlock(NamedTuple):
    """A block, its tokens, and the indices of the spans of its text that start in its core."""

    block: Block
    tokens: Tokens
    span_indices: list[int]


def get_block_size(block: Block) -> int:
    """Return what a block counts towards `GROUP_SIZE`."""
    return block.end - block.start + TEXT_OVERHEAD


class Predictor(ABC, Generic[BackendType]):
    """Annotates documents with one model. It never reads the annotations that it predicts."""

    def __init__(self, backend: BackendType) -> None:
        self.backend = backend
        self.script_check = ScriptCheck(backend.aligner)

    def __call__(self, documents: Sequence[Document]) -> list[Document]:
        return self.predict(documents)

    @abstractmethod
    def predict(self, documents: Sequence[Document]) -> list[Document]:
        """Return a new document with the model's annotations for each document, in order."""

    def _get_texts(self, documents: Sequence[Document]) -> list[str]:
        """Return the documents' texts, with a warning for scripts that the model lacks."""
        texts = [document.text for document in documents]
        self.script_check.check_texts(texts)
        return texts

    def _tokenize_blocks(
        self,
        texts: Sequence[str],
        blocks: Iterable[Block],
        spans: Sequence[Sequence[Span]] | None = None,
    ) -> Iterator[list[TokenizedBlock]]:
        """Yield blocks in groups of bounded size; with `spans`, those in which a span starts."""
        items = (
            ((block, []) for block in blocks)
            if spans is None
            else assign_spans_to_blocks(blocks, spans)
        )
        for group in group_by_size(items, lambda item: get_block_size(item[0]), GROUP_SIZE):
            rows = self.backend.tokenize_texts(
                [texts[block.text_index][block.start : block.end] for block, _ in group]
            )
            tokenized = [
                TokenizedBlock(block, tokens, indices)
                for (block, indices), tokens in zip(group, rows, strict=True)
                if tokens.ids
            ]
            if tokenized:
                yield tokenized

    def _find_word_spans(self, texts: Sequence[str]) -> list[list[Span]]:
        """Return the character spans of each text's words, tokenizing a block at a time."""
        words: list[list[Span]] = [[] for _ in texts]
        for group in self._tokenize_blocks(texts, iter_blocks(texts)):
            for block, tokens, _ in group:
                words[block.text_index] += block.select_core_spans(tokens.get_word_spans())
        return words
