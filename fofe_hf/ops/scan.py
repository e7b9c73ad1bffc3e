"""The chunked scan that computes FOFE codes in linear time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..core.scan_plan import ScanLevel, plan_scan

# Powers below e ** -40 count as zero: they are far below rounding error, and denormals are slow.
MIN_EXPONENT = -40.0


def compute_powers(log_alpha: Tensor, exponents: Tensor) -> Tensor:
    """Return alpha ** exponents, and zero for a negative exponent."""
    log_powers = log_alpha * exponents
    nonzero_mask = (log_powers > MIN_EXPONENT) & (exponents >= 0)
    return log_powers.clamp(MIN_EXPONENT, 0).exp() * nonzero_mask


def _scan_levels(items: Tensor, log_alpha: Tensor, levels: Sequence[ScanLevel]) -> Tensor:
    level = levels[0]
    group_count = len(log_alpha)
    width = int(items.shape[1])
    chunk_length = level.sources.shape[1]
    chunks = items.index_select(0, level.sources.flatten()).to(log_alpha.dtype)
    chunks = chunks.view(group_count, chunk_length, -1)
    # Row t maps the state before the chunk, and then its items, to the code before item t.
    steps = torch.arange(chunk_length + 1, device=items.device)
    matrix = compute_powers(log_alpha[:, None, None], steps[:, None] - steps)
    if levels[1:]:
        # The states between chunks are the FOFE code of the chunks' final codes, with the factor
        # alpha ** chunk_length.
        final_codes = torch.bmm(matrix[:, -1:, 1:], chunks).view(-1, width)
        states = _scan_levels(final_codes, log_alpha * chunk_length, levels[1:])
        codes = torch.bmm(matrix[:, :-1], torch.cat([states.view(group_count, 1, -1), chunks], 1))
    else:
        codes = torch.bmm(matrix[:, :-1, 1:], chunks)
    return codes.to(items.dtype).view(-1, width).index_select(0, level.slots)


def move_levels(levels: Sequence[ScanLevel], device: torch.device) -> list[ScanLevel]:
    """Return the levels of `plan_scan` as tensors on `device`."""
    return [ScanLevel(*(torch.from_numpy(part).to(device) for part in level)) for level in levels]


def compute_preceding_codes(items: Tensor, alpha: Tensor, levels: Sequence[ScanLevel]) -> Tensor:
    """Return the code of the items that precede each item in its row, in linear time.

    Sums are computed in float32 or wider, whatever the dtype of `items`.

    Args:
        items: (words * groups, width), the rows concatenated.
        alpha: (groups,) one forgetting factor for each group of channels.
    """
    if not items.numel():
        return items
    dtype = torch.promote_types(items.dtype, torch.float32)
    with torch.autocast(items.device.type, enabled=False):
        return _scan_levels(items, alpha.to(dtype).clamp(min=1e-30).log(), levels)


def compute_prefix_codes(inputs: Tensor, alpha: Tensor) -> Tensor:
    """Return, in float32 or wider, the code of every prefix of (batch, tokens, groups, width)."""
    inputs = inputs.to(torch.promote_types(inputs.dtype, torch.float32))
    row_count, length, group_count, width = inputs.shape
    levels = move_levels(plan_scan(np.full(row_count, length), group_count, False), inputs.device)
    preceding = compute_preceding_codes(inputs.reshape(-1, width), alpha, levels)
    return torch.addcmul(inputs, alpha[:, None].to(inputs.dtype), preceding.view(inputs.shape))
