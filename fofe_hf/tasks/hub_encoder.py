"""Runs a transformer over texts of any length, and aligns its output with FOFE's words."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import AutoModel

from ..core.batching import batch_indices_by_length
from ..core.chunking import iter_windows
from ..core.constants import Span
from ..core.errors import InputError
from ..core.tokenization import PlainTokenizer
from ..devices import select_device
from ..layers.dense import has_fast_bfloat16
from .loading import load_tokenizer

# In tokens. A window's margins are context only, and their outputs are discarded.
WINDOW_LENGTH = 192
WINDOW_MARGIN = 12
CPU_BATCH_TOKENS = 2048
ACCELERATOR_BATCH_TOKENS = 32_768
# Batches are padded to a multiple of this length, as oneDNN compiles a kernel for each shape.
LENGTH_MULTIPLE = 4


class _Row(NamedTuple):
    """One window of a text with its special tokens, and the slice whose outputs are used."""

    text_index: int
    token_ids: list[int]
    core: slice


class HubEncoder:
    """A third-party model, in the fastest precision of `device` (see `select_device`)."""

    def __init__(
        self, name: str | Path, auto_class: type[AutoModel], device: str | None = None
    ) -> None:
        torch_device = select_device(device)
        dtype = torch.bfloat16 if has_fast_bfloat16(torch_device.type == "cpu") else torch.float32
        try:
            model = auto_class.from_pretrained(name, dtype=dtype, trust_remote_code=False)
            tokenizer = load_tokenizer(name)
        except (OSError, ValueError) as error:
            raise InputError(f"the teacher {name} does not load: {error}") from None
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"the tokenizer of {name} gives no offsets")
        model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.model = model.to(torch_device)
        self.tokenizer = PlainTokenizer(tokenizer)
        probe = tokenizer("a", return_special_tokens_mask=True)
        text_indices = [index for index, mask in enumerate(probe.special_tokens_mask) if not mask]
        self.prefix_ids = probe.input_ids[: text_indices[0]]
        self.suffix_ids = probe.input_ids[text_indices[-1] + 1 :]
        self.pad_id = tokenizer.pad_token_id or 0
        position_count = getattr(model.config, "max_position_embeddings", None) or WINDOW_LENGTH
        # Some models reserve their first two positions for padding.
        self.max_length = min(WINDOW_LENGTH, tokenizer.model_max_length, position_count - 2)

    def __call__(
        self, texts: Sequence[str], words: Sequence[Sequence[Span]]
    ) -> list[tuple[Tensor, list[int]]]:
        """Return each text's (tokens, width) outputs, and the index of each word's first token.

        The index is -1 for a word that the model's tokenizer drops.
        """
        encodings = self.tokenizer(texts)
        rows = [
            row
            for text_index, encoding in enumerate(encodings)
            for row in self._split_into_rows(text_index, encoding.ids)
        ]
        text_outputs: list[list[Tensor]] = [[] for _ in texts]
        for row, output in zip(rows, self._run_model(rows), strict=True):
            text_outputs[row.text_index].append(output)
        return [
            (torch.cat(outputs or [torch.empty(0, 1)]), _find_first_tokens(encoding.offsets, spans))
            for outputs, encoding, spans in zip(text_outputs, encodings, words, strict=True)
        ]

    def _split_into_rows(self, text_index: int, token_ids: list[int]) -> Iterator[_Row]:
        length = len(token_ids)
        capacity = self.max_length - len(self.prefix_ids) - len(self.suffix_ids)
        margin = min(WINDOW_MARGIN, capacity // 4)
        row_count = 1 if length <= capacity else -(-length // (capacity - 2 * margin))
        boundaries = {index * length // row_count for index in range(row_count + 1)}
        for window in iter_windows(sorted(boundaries), length, margin, margin):
            offset = len(self.prefix_ids) - window.start
            row_ids = [*self.prefix_ids, *token_ids[window.start : window.end], *self.suffix_ids]
            yield _Row(
                text_index, row_ids, slice(window.core_start + offset, window.core_end + offset)
            )

    @torch.no_grad()
    def _run_model(self, rows: list[_Row]) -> list[Tensor]:
        device = self.model.device
        max_tokens = CPU_BATCH_TOKENS if device.type == "cpu" else ACCELERATOR_BATCH_TOKENS
        lengths = [len(row.token_ids) for row in rows]
        outputs = {}
        for indices in batch_indices_by_length(lengths, max_tokens):
            length = lengths[indices[-1]]
            length = min(length + -length % LENGTH_MULTIPLE, self.max_length)
            padded = [rows[index].token_ids + [-1] * (length - lengths[index]) for index in indices]
            token_ids = torch.tensor(padded, device=device)
            mask = token_ids >= 0
            states = self.model(
                input_ids=token_ids.where(mask, self.pad_id), attention_mask=mask.long()
            )[0]
            for index, output in zip(indices, states.cpu(), strict=True):
                outputs[index] = output[rows[index].core]
        return [outputs[index] for index in range(len(rows))]


def _find_first_tokens(offsets: list[Span], words: Sequence[Span]) -> list[int]:
    token_ends = [end for _, end in offsets]
    indices = (bisect_right(token_ends, start) for start, _ in words)
    return [
        index if index < len(offsets) and offsets[index][0] < word_end else -1
        for index, (_, word_end) in zip(indices, words, strict=True)
    ]
