"""The predictors that label each word, or each whole text."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ...core.chunking import iter_blocks
from ...core.constants import Span
from ...core.decoding import compute_softmax
from ...core.document import Document
from ..backend import ClassBackend, TagBackend
from .base import Predictor

ClassBackendType = TypeVar("ClassBackendType", bound=ClassBackend)
# A classifier encodes a text whole up to this many word characters, and a longer one in blocks.
MAX_UNSPLIT_SIZE = 50_000

TagBackendType = TypeVar("TagBackendType", bound=TagBackend)


class TagPredictor(Predictor[TagBackendType]):
    """Sets each document's `tags`, and its `words` unless it is pre-tokenized."""

    def predict(self, documents: Sequence[Document]) -> list[Document]:
        labels = self.backend.config.id2label
        return [
            Document(
                document.id,
                document.text,
                words=words,
                tags=[labels[label_id] for label_id in logits.argmax(1).tolist()],
            )
            for document, (words, logits) in zip(
                documents, self.score_words(documents), strict=True
            )
        ]

    def score_words(self, documents: Sequence[Document]) -> list[tuple[list[Span], np.ndarray]]:
        """Return each document's word spans and their (words, labels) logits."""
        texts = self._get_texts(documents)
        label_count = self.backend.config.num_labels
        words = [list(document.words or ()) for document in documents]
        parts: list[list[np.ndarray]] = [[np.zeros((0, label_count), np.float32)] for _ in texts]
        word_counts = [0] * len(texts)
        for group in self._tokenize_blocks(texts, iter_blocks(texts)):
            outputs = self.backend.tag_tokens([item.tokens for item in group])
            for (block, tokens, _), logits in zip(group, outputs, strict=True):
                index = block.text_index
                if documents[index].words is None:
                    words[index] += block.select_core_spans(tokens.get_word_spans())
                first_word = word_counts[index]
                word_counts[index] = bisect_left(words[index], (block.core_end,), first_word)
                first_tokens = [
                    bisect_right(tokens.ends, start - block.start)
                    for start, _ in words[index][first_word : word_counts[index]]
                ]
                parts[index].append(logits[: len(tokens.ids)].take(first_tokens, 0, mode="clip"))
        # Pre-tokenized words after the last token are blank, and get zero logits.
        return [
            (spans, np.pad(np.concatenate(logits), ((0, len(spans) - count), (0, 0))))
            if count < len(spans)
            else (spans, np.concatenate(logits))
            for spans, logits, count in zip(words, parts, word_counts, strict=True)
        ]


class ClassPredictor(Predictor[ClassBackendType]):
    """Sets each document's `label`, and the `score` of a single-label classifier."""

    def predict(self, documents: Sequence[Document]) -> list[Document]:
        config = self.backend.config
        results = [Document(document.id, document.text) for document in documents]
        all_logits = self.score_texts([document.text for document in documents])
        for result, logits in zip(results, all_logits, strict=True):
            if config.problem_type == "regression":
                result.label = logits.item()
            elif config.problem_type == "multi_label_classification":
                result.label = [config.id2label[int(index)] for index in np.flatnonzero(logits > 0)]
            else:
                result.label = config.id2label[int(logits.argmax())]
                result.score = float(compute_softmax(logits).max())
        return results

    def score_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return (texts, labels) logits, pooling the states of a long text block by block."""
        self.script_check.check_texts(texts)
        config = self.backend.config
        members = config.members or [{}]
        width = sum(member.get("hidden_size", config.hidden_size) for member in members)
        shape = len(texts), width
        sums = np.zeros(shape)
        maxima = np.full(shape, -np.inf)
        counts = np.zeros((len(texts), 1))
        blocks = iter_blocks(texts, max_unsplit_size=MAX_UNSPLIT_SIZE)
        for group in self._tokenize_blocks(texts, blocks):
            cores = [
                tokens.find_covering(block.core_start - block.start, block.core_end - block.start)
                for block, tokens, _ in group
            ]
            pooled = self.backend.pool_spans([item.tokens for item in group], cores)
            for (block, tokens, _), core, (mean, maximum) in zip(group, cores, pooled, strict=True):
                word_count = max(tokens.count_words(range(*core)), 1)
                sums[block.text_index] += word_count * mean.astype(float)
                maxima[block.text_index] = np.maximum(maxima[block.text_index], maximum)
                counts[block.text_index] += word_count
        pooled = np.stack([sums / counts.clip(min=1), np.where(counts > 0, maxima, 0)], 1)
        return self.backend.classify_pooled(pooled.astype(np.float32))
