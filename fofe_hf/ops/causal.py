"""A batch that is encoded from left to right, continuing from a recurrent state of fixed size."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .packing import PackedWords, build_valid_mask, lengths_to_starts
from .scan import compute_powers, compute_preceding_codes


class _ScanRecord(NamedTuple):
    """The inputs and the result of one call of `CausalWords.left_codes`."""

    values: Tensor
    alpha: Tensor
    preceding_codes: Tensor
    initial_state: Tensor

    def compute_inclusive_codes(self) -> Tensor:
        return torch.addcmul(self.values, self.alpha, self.preceding_codes)


class CausalWords(PackedWords):
    """Words without right context. Each token is a word, so that no later token can change it.

    Each call of `left_codes` consumes the next slice of the recurrent state.

    Attributes:
        is_single_step: whether every row has exactly one token, as in generation.
    """

    unread_state: Tensor | None
    scan_records: list[_ScanRecord]
    is_single_step: bool

    @classmethod
    def pack_after_state(
        cls, state: Tensor | None, input_ids: Tensor, attention_mask: Tensor | None
    ) -> "CausalWords":
        """Pack the tokens that follow a (batch, state width) `state`, or start a text if None."""
        valid_mask = build_valid_mask(input_ids, attention_mask)
        rows, columns = valid_mask.nonzero(as_tuple=True)
        is_single_step = valid_mask.shape == (len(rows), 1)
        token_indices = torch.arange(len(rows), device=rows.device)
        words = cls(
            valid_mask=valid_mask,
            ids=(input_ids[:, 0] if is_single_step else input_ids[rows, columns]).long(),
            columns=columns,
            token_word_indices=token_indices,
            first_tokens=token_indices,
            end_tokens=token_indices + 1,
            rows=rows,
            positions=columns if is_single_step else valid_mask.cumsum(1)[rows, columns] - 1,
            lengths=valid_mask.sum(1),
        )
        words.unread_state = state
        words.scan_records = []
        words.is_single_step = is_single_step
        return words

    def compute_left_codes(self, values: Tensor, alpha: Tensor) -> Tensor:
        """Return the code of each word's left context, from (words, groups, width) `values`."""
        state_shape = (len(self.lengths), *values.shape[1:])
        if self.unread_state is None:
            state = values.new_zeros(state_shape, dtype=torch.float32)
        else:
            state_width = state_shape[1] * state_shape[2]
            state = self.unread_state[:, :state_width].view(state_shape)
            self.unread_state = self.unread_state[:, state_width:]
        codes = state
        if not self.is_single_step:
            levels = self.get_scan_levels(len(alpha), both_ways=False)
            # Without gradients, the codes may become a state, which must not be rounded.
            items = values if torch.is_grad_enabled() else values.float()
            codes = compute_preceding_codes(items.flatten(0, 1), alpha, levels).view(values.shape)
            if self.unread_state is not None:
                log_alpha = alpha[:, None].clamp(min=1e-30).log()
                decay = compute_powers(log_alpha, self.positions[:, None, None])
                codes = codes + decay * state[self.rows]
        self.scan_records.append(_ScanRecord(values, alpha[:, None], codes, state))
        return codes.to(values.dtype)

    def compute_context_codes(self, values: Tensor, alpha: Tensor) -> Tensor:
        """Return the left codes, and zeros for the right codes if `values` has two directions."""
        direction_count = values.shape[1]
        alpha = alpha[: len(alpha) // direction_count]
        codes = self.compute_left_codes(values[:, 0].unflatten(1, (len(alpha), -1)), alpha)
        codes = codes.flatten(1)[:, None]
        return codes if direction_count == 1 else functional.pad(codes, (0, 0, 0, 1))

    def compute_final_states(self, column_count: int = 1) -> Tensor:
        """Return (batch, column_count, state width): the state after each of the last columns."""
        if self.is_single_step:
            parts = [record.compute_inclusive_codes().flatten(1) for record in self.scan_records]
            return torch.cat(parts, 1)[:, None]
        word_counts = self.valid_mask.cumsum(1)[:, -column_count:]
        last_words = lengths_to_starts(self.lengths)[:, None] + word_counts - 1
        # Each table holds the state after every word, and then every row's initial state.
        rows = torch.arange(len(self.valid_mask), device=word_counts.device)[:, None]
        indices = torch.where(word_counts > 0, last_words, len(self) + rows)
        tables = (
            torch.cat([record.compute_inclusive_codes(), record.initial_state])
            for record in self.scan_records
        )
        return torch.cat([table[indices].flatten(2) for table in tables], 2)
