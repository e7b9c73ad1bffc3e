"""Groups rows of tokens into padded batches of similar length."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..core.batching import batch_indices_by_length
from ..core.tokenization import Tokens

# The tokens of a batch for each CPU thread, few enough to stay in the cache.
THREAD_BATCH_TOKENS = 8192
MAX_BATCH_TOKENS = 65_536


def batch_by_length(lengths: Sequence[int], device: torch.device) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, the rows' token counts, shortest rows first."""
    max_tokens = MAX_BATCH_TOKENS
    if device.type == "cpu":
        max_tokens = min(max_tokens, THREAD_BATCH_TOKENS * torch.get_num_threads())
    return batch_indices_by_length(lengths, max_tokens)


def pad_rows(rows: Sequence[Sequence[object]], value: int, *item_shape: int) -> Tensor:
    """Return (rows, max length, *item_shape) integers padded with `value`; at least one column."""
    table = np.full((len(rows), max([1, *map(len, rows)]), *item_shape), value, np.int64)
    for padded_row, row in zip(table, rows, strict=True):
        if len(row):
            padded_row[: len(row)] = row
    return torch.from_numpy(table)


def build_padded_inputs(rows: Sequence[Sequence[int]]) -> dict[str, Tensor]:
    """Return the padded `input_ids` and `attention_mask` of rows of token ids."""
    ids = pad_rows(rows, -1)
    return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}


def build_token_inputs(rows: Sequence[Tokens]) -> dict[str, Tensor]:
    """Return the padded `input_ids` and `attention_mask` of tokenized texts."""
    return build_padded_inputs([tokens.ids for tokens in rows])
