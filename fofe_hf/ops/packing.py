"""Converts a padded batch of tokens to one unpadded sequence of words, the network's layout."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from ..core.constants import IGNORE_INDEX
from ..core.scan_plan import ScanLevel, plan_scan
from .scan import compute_preceding_codes, move_levels


def lengths_to_starts(lengths: Tensor) -> Tensor:
    """Return the offset of each sequence in the concatenation of sequences of these lengths."""
    return lengths.cumsum(0) - lengths


def expand_ranges(starts: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Return the concatenated ranges [start, start + count), and (ranges + 1,) offsets into it."""
    offsets = functional.pad(counts.cumsum(0), (1, 0))
    shifts = (starts - offsets[:-1]).repeat_interleave(counts)
    return shifts + torch.arange(shifts.shape[0], device=starts.device), offsets


def scatter_to_padded(values: Tensor, valid_mask: Tensor, fill: float = IGNORE_INDEX) -> Tensor:
    """Return (batch, items, ...) with `values` where `valid_mask` is true, and `fill` elsewhere."""
    padded = values.new_full((*valid_mask.shape, *values.shape[1:]), fill)
    return padded.index_put((valid_mask,), values)


def compute_positions(rows: Tensor, row_count: int) -> tuple[Tensor, Tensor]:
    """Return each item's index in its row, and the row lengths, from the items' sorted `rows`."""
    lengths = torch.bincount(rows, minlength=row_count)
    return torch.arange(len(rows), device=rows.device) - lengths_to_starts(lengths)[rows], lengths


def build_valid_mask(input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
    """Return a (batch, tokens) mask that is false at padding."""
    if attention_mask is None:
        return torch.ones_like(input_ids, dtype=torch.bool)
    return attention_mask.bool()


@dataclass
class PackedWords:
    """The indices that relate the words of a batch to its padded tokens.

    Attributes:
        valid_mask: (batch, tokens) false at padding.
        ids: (valid tokens,) the token ids, row after row.
        columns: (valid tokens,) each token's column in the batch.
        token_word_indices: (valid tokens,) the index of the word that contains each token.
        first_tokens, end_tokens: (words,) each word's range in `ids`, ends exclusive.
        rows, positions: (words,) each word's row, and its index in that row.
        lengths: (batch,) the number of words in each row.
    """

    valid_mask: Tensor
    ids: Tensor
    columns: Tensor
    token_word_indices: Tensor
    first_tokens: Tensor
    end_tokens: Tensor
    rows: Tensor
    positions: Tensor
    lengths: Tensor

    @classmethod
    def pack(
        cls, input_ids: Tensor, attention_mask: Tensor | None, continues: Tensor | None
    ) -> "PackedWords":
        """Group tokens into words.

        Args:
            continues: (vocab_size,) true for ids that extend a word; None if each token is a word.
        """
        input_ids = input_ids.long()  # An empty text is tokenized to floats.
        valid_mask = build_valid_mask(input_ids, attention_mask)
        token_rows, columns = valid_mask.nonzero(as_tuple=True)
        ids = input_ids[token_rows, columns]
        start_mask = torch.ones_like(ids).bool() if continues is None else ~continues[ids]
        start_mask[:1] = True
        start_mask[1:] |= token_rows[1:] != token_rows[:-1]
        first_tokens = start_mask.nonzero().squeeze(1)
        end_tokens = first_tokens.roll(-1)
        end_tokens[-1:] = len(ids)
        rows = token_rows[first_tokens]
        positions, lengths = compute_positions(rows, len(input_ids))
        return cls(
            valid_mask=valid_mask,
            ids=ids,
            columns=columns,
            token_word_indices=start_mask.cumsum(0) - 1,
            first_tokens=first_tokens,
            end_tokens=end_tokens,
            rows=rows,
            positions=positions,
            lengths=lengths,
        )

    @classmethod
    def pack_single_row(cls, ids: Tensor, continues: Tensor) -> "PackedWords":
        """Pack the (tokens,) ids of complete words, with operators that ONNX export supports."""
        start_mask = ~continues[ids]
        first_tokens = start_mask.nonzero()[:, 0]
        columns = torch.arange(ids.shape[0], device=ids.device)
        token_word_indices = start_mask.long().cumsum(0) - 1
        positions = token_word_indices[first_tokens]
        return cls(
            valid_mask=torch.ones_like(start_mask)[None],
            ids=ids,
            columns=columns,
            token_word_indices=token_word_indices,
            first_tokens=first_tokens,
            end_tokens=torch.cat([first_tokens[1:], columns[-1:] + 1]),
            rows=torch.zeros_like(first_tokens),
            positions=positions,
            lengths=positions[-1:] + 1,
        )

    def select_range(self, word_range: slice) -> "PackedWords":
        """Return a non-empty range of the words. `valid_mask`, `columns` and `rows` stay global."""
        first_tokens = self.first_tokens[word_range]
        end_tokens = self.end_tokens[word_range]
        token_range = slice(int(first_tokens[0]), int(end_tokens[-1]))
        positions, lengths = compute_positions(self.rows[word_range], len(self.lengths))
        return PackedWords(
            valid_mask=self.valid_mask,
            ids=self.ids[token_range],
            columns=self.columns[token_range],
            token_word_indices=self.token_word_indices[token_range] - word_range.start,
            first_tokens=first_tokens - token_range.start,
            end_tokens=end_tokens - token_range.start,
            rows=self.rows[word_range],
            positions=positions,
            lengths=lengths,
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def remaining(self) -> Tensor:
        """(words,) the number of words that follow each word in its row."""
        return self.lengths[self.rows] - self.positions - 1

    @cached_property
    def _levels_by_group_count(self) -> dict[int, list[ScanLevel]]:
        return {}

    def get_scan_levels(self, groups: int, both_ways: bool = True) -> list[ScanLevel]:
        """Return the levels of a scan with `groups` groups of channels in each direction."""
        if groups not in self._levels_by_group_count:
            levels = plan_scan(self.lengths.cpu().numpy(), groups, both_ways)
            self._levels_by_group_count[groups] = move_levels(levels, self.rows.device)
        return self._levels_by_group_count[groups]

    def compute_context_codes(self, values: Tensor, alpha: Tensor) -> Tensor:
        """Return the codes of each word's left and right context, excluding the word itself.

        Args:
            values: (words, 2, width) each word's contribution to the left and the right codes.
            alpha: (2 * groups,) forgetting factors, those of the left codes first.

        Returns:
            (words, 2, width) left and right codes.
        """
        width = int(values.shape[2])
        group_count = len(alpha) // 2
        items = values.reshape(-1, width // group_count)
        return compute_preceding_codes(items, alpha, self.get_scan_levels(group_count)).view(
            -1, 2, width
        )

    def compute_fixed_codes(self, states: Tensor, alpha: float) -> tuple[Tensor, ...]:
        """Return the (words, width) left and right context codes of `states` for one factor."""
        factors = torch.full((2,), float(alpha), device=states.device)
        return self.compute_context_codes(states[:, None].expand(-1, 2, -1), factors).unbind(1)

    def to_word_spans(self, spans: Tensor) -> tuple[Tensor, Tensor]:
        """Return the word offsets of (batch, spans, 2) token spans, skipping negative ones."""
        rows, span_indices = (spans[..., 0] >= 0).nonzero(as_tuple=True)
        token_indices = (self.valid_mask.flatten().cumsum(0) - 1).view_as(self.valid_mask)
        start_columns, end_columns = spans[rows, span_indices].unbind(1)
        starts = self.token_word_indices[token_indices[rows, start_columns]]
        ends = self.token_word_indices[token_indices[rows, end_columns - 1]] + 1
        return starts, ends

    def to_token_spans(self, starts: Tensor, ends: Tensor) -> Tensor:
        """Return (spans, 2), the first and the exclusive end column of ranges of words."""
        start_columns = self.columns[self.first_tokens[starts]]
        end_columns = self.columns[self.end_tokens[ends - 1] - 1] + 1
        return torch.stack([start_columns, end_columns], 1)

    def pool_spans(
        self, states: Tensor, starts: Tensor, ends: Tensor, mode: str = "mean"
    ) -> Tensor:
        """Return the "mean" or "max" of the states of each range of words; zero if it is empty."""
        word_indices, offsets = expand_ranges(starts, ends - starts)
        return functional.embedding_bag(word_indices, states, offsets[:-1], mode=mode)

    def to_tokens(self, states: Tensor) -> Tensor:
        """Return (batch, tokens, width) from (words, width): each token gets its word's state."""
        padded = states.new_zeros(*self.valid_mask.shape, states.shape[-1])
        padded[self.valid_mask] = states[self.token_word_indices]
        return padded


def normalize_loss(
    total: Tensor, labels: Tensor, num_items_in_batch: Tensor | int | None
) -> Tensor:
    """Divide a summed loss by `num_items_in_batch`, or else by the count of `labels` not -100."""
    count = (labels != IGNORE_INDEX).sum() if num_items_in_batch is None else num_items_in_batch
    return total / torch.as_tensor(count, device=total.device).clamp(min=1)
