"""The FOFE operator, z[t] = alpha * z[t - 1] + e[t], and its inverse."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from .scan import compute_prefix_codes


def fofe_encode(
    inputs: Tensor | Sequence[int],
    alpha: float | Sequence[float] | Tensor,
    *,
    vocab_size: int | None = None,
    mask: Tensor | None = None,
    state: Tensor | None = None,
    reverse: bool = False,
) -> Tensor:
    """Return the code at every position, z[t] = alpha * z[t - 1] + inputs[t].

    Args:
        inputs: (..., tokens, width) vectors, or (..., tokens) ids, which become one-hot float64
            vectors of width `vocab_size` (by default the largest id plus one).
        alpha: one forgetting factor in [0, 1] or several, whose codes are concatenated.
            Gradients flow to a tensor.
        mask: (..., tokens), 0 at padding, which neither adds to the code nor decays it.
        state: (..., factors * width) the code of the tokens that precede `inputs`.
        reverse: read from the last token to the first.

    Returns:
        (..., tokens, factors * width) codes, in float32 or wider.
    """
    vectors = torch.as_tensor(inputs)
    if not vectors.is_floating_point():
        vectors = functional.one_hot(vectors.long(), vocab_size or -1).double()
    dtype = torch.promote_types(vectors.dtype, torch.float32)
    factors = torch.as_tensor(alpha, dtype=dtype, device=vectors.device).reshape(-1)
    if not ((factors >= 0) & (factors <= 1)).all():
        raise ValueError(f"alpha is {alpha}; expected forgetting factors between 0 and 1")

    *batch_shape, length, width = vectors.shape
    row_count = torch.Size(batch_shape).numel()
    group_count = len(factors)
    vectors = vectors.reshape(row_count, length, 1, width).expand(-1, -1, group_count, -1).to(dtype)
    mask = vectors.new_ones(row_count, length) if mask is None else mask.reshape(row_count, length)
    valid_mask = mask.bool()
    if reverse:
        vectors = vectors.flip(1)
        valid_mask = valid_mask.flip(1)

    # Remove the padding. Position 0 holds the initial state.
    rows = torch.arange(row_count, device=vectors.device)[:, None].expand(-1, length)
    positions = valid_mask.cumsum(1)
    packed = vectors.new_zeros(row_count, length + 1, group_count, width)
    packed[rows[valid_mask], positions[valid_mask]] = vectors[valid_mask]
    if state is not None:
        packed[:, 0] = state.reshape(row_count, group_count, width)
    codes = compute_prefix_codes(packed, factors)[rows, positions]
    return (codes.flip(1) if reverse else codes).reshape(*batch_shape, length, group_count * width)


def fofe_decode(code: Tensor, alpha: float) -> list[int]:
    """Return the ids that `code` encodes, the inverse of `fofe_encode(ids, alpha)[-1]`.

    For alpha <= 0.5 the newest token outweighs all older ones together, so the tokens are recovered
    one by one. The result is exact, or the code is rejected: a float64 code holds 48 tokens at
    alpha 0.5 and a float32 code 19, beyond which rounding has erased the oldest.

    Args:
        code: (vocab_size,) the code of a whole sequence.
    """
    if not 0 < alpha <= 0.5:
        raise ValueError(f"alpha is {alpha}; decoding needs 0 < alpha <= 0.5")
    if code.ndim != 1:
        raise ValueError(f"the code has shape {tuple(code.shape)}; pass one position, as codes[-1]")
    tolerance = 4 * torch.finfo(code.dtype).eps
    residual = code.detach().to("cpu", torch.float64, copy=True)
    ids: list[int] = []
    while (weight := alpha ** len(ids)) > 2 * tolerance:
        if residual.abs().max() <= tolerance:
            return ids[::-1]
        ids.append(int(residual.argmax()))
        residual[ids[-1]] -= weight
        if residual.min() < -tolerance:
            raise ValueError(f"this is not the code of any sequence at alpha {alpha}")
    raise ValueError(f"the sequence is too long for a {code.dtype} code, which has lost its start")
