"""Scores documents with a language model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...core.document import Document, Likelihood
from ...core.line_encoding import LineEncoder
from ..backend import Backend
from .base import Predictor

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


class LikelihoodPredictor(Predictor[Backend]):
    """Sets each document's `likelihood`."""

    def __init__(self, backend: Backend, tokenizer: "PreTrainedTokenizerFast") -> None:
        super().__init__(backend)
        self.encode_lines = LineEncoder(tokenizer)
        is_end_token = tokenizer.unk_token_id == self.encode_lines.end_id
        self.unknown_id = None if is_end_token else tokenizer.unk_token_id

    def predict(self, documents: Sequence[Document]) -> list[Document]:
        rows = self.encode_lines([document.text for document in documents])
        likelihoods = (
            Likelihood(
                nats, len(row) - 1, 0 if self.unknown_id is None else row.count(self.unknown_id)
            )
            for row, nats in zip(rows, self.backend.score_tokens(rows), strict=True)
        )
        return [
            Document(document.id, document.text, likelihood=likelihood)
            for document, likelihood in zip(documents, likelihoods, strict=True)
        ]
