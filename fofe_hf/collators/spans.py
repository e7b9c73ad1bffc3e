"""Converts documents to batches for the span model."""

import zlib
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor
from transformers.trainer_callback import TrainerCallback, TrainerState

from ..configuration_fofe import FOFEConfig
from ..core.constants import IGNORE_INDEX
from ..core.document import Document
from ..core.errors import InputError
from ..core.tokenization import Aligner, FastTokenizer, Tokens
from ..data.cleaning import clean_document
from ..data.files import ReadOptions, find_field_index
from ..data.records import TEXT_FIELDS, WORD_FIELDS, record_to_document
from ..ops.batching import build_token_inputs, pad_rows

# In `span_labels`, the offsets of a gold mention that is not whole words and cannot be predicted.
UNALIGNED_OFFSET = -1
Row = Document | Mapping[str, object]


def iter_documents(rows: Sequence[Row], options: ReadOptions) -> Iterator[Document]:
    """Yield the labelled document of each row."""
    for row in rows:
        if isinstance(row, Document):
            yield row
            continue
        if find_field_index(list(row), [*TEXT_FIELDS, *WORD_FIELDS]) is None:
            raise InputError("a row has no text; set remove_unused_columns=False for Trainer")
        location = f"the row with id {row['id']}" if "id" in row else f"the row {row!r:.60}"
        document = record_to_document(row, location, "", options, {})
        if document is None or not document.annotated:
            hint = ", such as `entities` or `ner_tags`" if options.annotation == "mentions" else ""
            raise InputError(f"{location}: no {options.annotation} field{hint}")
        yield clean_document(document, options)


class SpanCollator(TrainerCallback):
    """Batches `Document`s, or dataset rows with `tokens` and `ner_tags` or with text and offsets.

    Negative spans are sampled from the seed, the epoch and the text, so they do not depend on
    batching, sharding or resuming. To sample new ones in each epoch, also pass the collator in
    Trainer's `callbacks`, or set `epoch`.

    Args:
        tag_names: the names of integer tags, as in `dataset.features["ner_tags"].feature.names`.
    """

    annotation = "mentions"

    def __init__(
        self,
        tokenizer: FastTokenizer,
        config: FOFEConfig,
        tag_names: Sequence[str] | None = None,
        seed: int = 0,
    ) -> None:
        self.tokenizer = tokenizer  # Trainer saves the tokenizer of its collator.
        self.aligner = Aligner(tokenizer)
        self.config = config
        self.label_ids = {label: index for index, label in config.id2label.items()}
        self.tag_names = tag_names
        self.seed = seed
        self.epoch = 0

    def on_epoch_begin(
        self, args: object, state: TrainerState, control: object, **kwargs: object
    ) -> None:
        self.epoch = int(state.epoch or 0)

    def __call__(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        documents = self.read_documents(rows)
        tokenized = [self.aligner(document.text) for document in documents]
        labels, span_labels = zip(*map(self._build_targets, documents, tokenized), strict=True)
        seeds = [zlib.crc32(self._format_seed(tokens).encode()) >> 1 for tokens in tokenized]
        return build_token_inputs(tokenized) | {
            **self._build_head_inputs(documents, tokenized),
            "labels": pad_rows(labels, IGNORE_INDEX),
            "span_labels": pad_rows(span_labels, IGNORE_INDEX, 3),
            "negative_seeds": torch.tensor(seeds),
        }

    def read_documents(self, rows: Sequence[Row]) -> list[Document]:
        """Return the labelled document of each row."""
        options = ReadOptions(tag_names=self.tag_names or (), annotation=self.annotation)
        return list(iter_documents(rows, options))

    def _format_seed(self, tokens: Tokens) -> str:
        return f"{self.seed} {self.epoch} {tokens.ids}"

    def _build_head_inputs(
        self, documents: list[Document], tokenized: list[Tokens]
    ) -> dict[str, Tensor]:
        """Return the inputs that a subclass adds for its head."""
        return {}

    def _build_targets(
        self, document: Document, tokens: Tokens
    ) -> tuple[list[int], list[tuple[int, int, int]]]:
        """Return one row of `labels` and of `span_labels`."""
        labels = [0] * len(tokens.ids)
        for start, end in document.unlabelled:
            for index in tokens.find_overlapping(start, end):
                labels[index] = IGNORE_INDEX
        span_labels = []
        for mention in document.mentions:
            if not (label_id := self.label_ids.get(mention.label)):
                names = ", ".join(name for name, index in self.label_ids.items() if index)
                raise InputError(
                    f'{document.location}: the label "{mention.label}" is not among {names}'
                )
            if indices := tokens.find_exact(mention.start, mention.end):
                span_labels.append((indices.start, indices.stop, label_id))
                labels[indices.start : indices.stop] = [0] * len(indices)
            else:
                span_labels.append((UNALIGNED_OFFSET, UNALIGNED_OFFSET, label_id))
        return labels, span_labels
