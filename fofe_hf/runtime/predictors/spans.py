"""Finds mentions with a span model."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

from ...core.batching import GROUP_SIZE, group_by_size
from ...core.chunking import BLOCK_MARGIN, Block, iter_blocks
from ...core.constants import JsonObject
from ...core.decoding import ScoredSpan, decode_spans, validate_strategy
from ...core.document import Document, Mention
from ...core.format_characters import restore_offsets, strip_format_characters
from .base import BackendType, Predictor, get_block_size

# Sizes a block's right margin so that it holds the widest mention.
MAX_MEAN_WORD_LENGTH = 16


@dataclass(frozen=True)
class DecodingOptions:
    """Overrides of the config's decoding fields, where None keeps the config's value."""

    threshold: float | None = None
    decoding: str | None = None
    nested: bool | None = None
    ignore_labels: Collection[str] = ()

    def __post_init__(self) -> None:
        threshold = self.threshold
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise ValueError(f"threshold is {threshold!r}; expected a probability from 0 to 1")
        if self.decoding is not None:
            validate_strategy(self.decoding)
        if self.nested not in (None, True, False):
            raise ValueError(f"nested is {self.nested!r}; expected True or False")
        if isinstance(self.ignore_labels, str):
            object.__setattr__(self, "ignore_labels", [self.ignore_labels])


DEFAULT_DECODING = DecodingOptions()


class SpanPredictor(Predictor[BackendType]):
    """Sets each document's `mentions`."""

    def predict(
        self, documents: Sequence[Document], options: DecodingOptions = DEFAULT_DECODING
    ) -> list[Document]:
        return self.find_mentions(documents, options)

    def find_mentions(
        self, documents: Sequence[Document], options: DecodingOptions = DEFAULT_DECODING
    ) -> list[Document]:
        """Return the documents with the mentions that the span head finds, and nothing else."""
        spans = self.score_spans(self._get_texts(documents), self._get_threshold(options))
        return self.decode_documents(documents, spans, options)

    def find_entities(
        self, texts: Sequence[str], options: DecodingOptions = DEFAULT_DECODING
    ) -> list[list[JsonObject]]:
        """Return the entity dictionaries of `find_mentions`, without building its records."""
        self.script_check.check_texts(texts)
        labels = self.backend.config.id2label
        decoded = self._decode(self.score_spans(texts, self._get_threshold(options)), options)
        return [
            [
                {
                    "entity_group": labels[label],
                    "word": text[start:end],
                    "start": start,
                    "end": end,
                    "score": score,
                }
                for start, end, label, score in spans
            ]
            for text, spans in zip(texts, decoded, strict=True)
        ]

    def _get_threshold(self, options: DecodingOptions) -> float:
        return self.backend.config.threshold if options.threshold is None else options.threshold

    def score_spans(self, texts: Sequence[str], threshold: float) -> list[list[ScoredSpan]]:
        """Return each text's spans that score `threshold` or more. They may overlap."""
        stripped = list(map(strip_format_characters, texts))
        texts = [text for text, _ in stripped]
        spans: list[list[ScoredSpan]] = [[] for _ in texts]
        for blocks in group_by_size(self._iter_blocks(texts), get_block_size, GROUP_SIZE):
            block_texts = [texts[block.text_index][block.start : block.end] for block in blocks]
            for index, start, end, label, score in self.backend.find_spans(block_texts, threshold):
                text_index, offset, _, core_start, core_end = blocks[index]
                if core_start <= offset + start < core_end:
                    spans[text_index].append(ScoredSpan(offset + start, offset + end, label, score))
        for text_spans, (_, removals) in zip(spans, stripped, strict=True):
            if removals and text_spans:
                starts, ends, labels, scores = zip(*text_spans, strict=True)
                offsets = restore_offsets(starts, ends, removals)
                text_spans[:] = map(ScoredSpan, *offsets, labels, scores)
        return spans

    def decode_documents(
        self,
        documents: Sequence[Document],
        spans: Sequence[Sequence[ScoredSpan]],
        options: DecodingOptions = DEFAULT_DECODING,
    ) -> list[Document]:
        """Return the documents with the mentions that decoding selects from `spans`."""
        labels = self.backend.config.id2label
        results = []
        for document, selected in zip(documents, self._decode(spans, options), strict=True):
            mentions = [
                Mention(start, end, labels[label], score) for start, end, label, score in selected
            ]
            results.append(Document(document.id, document.text, mentions, words=document.words))
        return results

    def _decode(
        self, spans: Sequence[Sequence[ScoredSpan]], options: DecodingOptions
    ) -> Iterator[list[ScoredSpan]]:
        """Yield the spans that are reported for each text."""
        config = self.backend.config
        strategy = options.decoding or config.decoding
        nested = config.nested if options.nested is None else options.nested
        labels = config.id2label
        for text_spans in spans:
            selected = decode_spans(text_spans, strategy, nested)
            if ignored := options.ignore_labels:
                selected = [span for span in selected if labels[span.label] not in ignored]
            yield selected

    def _iter_blocks(self, texts: Sequence[str]) -> Iterator[Block]:
        config = self.backend.config
        right_margin = max(BLOCK_MARGIN, MAX_MEAN_WORD_LENGTH * config.max_span_width)
        return iter_blocks(texts, by_line=not config.document_context, right_margin=right_margin)
