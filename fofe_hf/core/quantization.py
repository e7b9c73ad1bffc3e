"""The int8 scheme that the CPU engine and exports share.

Each output column of a weight, and each input row, has its own scale, so that a row's result does
not depend on the other rows. Inputs become uint8 around `ZERO_POINT`.
"""

from typing import Protocol

import numpy as np

ZERO_POINT = 128
MAX_MAGNITUDE = 127
# The smallest row magnitude, which keeps the scale of an all-zero row finite.
MIN_ROW_MAGNITUDE = 1e-20
# A model whose largest matrix has fewer weights stays in float32, where it costs little.
MIN_INT8_WEIGHT_COUNT = 20_000


class LayerSizes(Protocol):
    """The widths in the config of a model."""

    @property
    def hidden_size(self) -> int: ...

    @property
    def intermediate_size(self) -> int: ...

    @property
    def code_size(self) -> int: ...


def gains_from_int8(config: LayerSizes) -> bool:
    """Whether a model's products are large enough for quantization to save time."""
    gate_weight_count = 2 * config.intermediate_size * (config.hidden_size + 2 * config.code_size)
    return gate_weight_count >= MIN_INT8_WEIGHT_COUNT


def quantize_weight(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a float32 (outputs, inputs) weight in int8, and the (outputs,) scales.

    Without VNNI, x86 adds the products of inputs 2i and 2i + 1 in 16 bits. With operands up to
    255, that cannot saturate if the two weights' sum is within 128 after rounding.
    """
    pair_sums = np.add.reduceat(weight, np.arange(0, weight.shape[1], 2), axis=1)
    magnitudes = np.maximum(np.abs(weight).max(1), np.abs(pair_sums).max(1))
    scales = magnitudes.clip(1e-12) / np.float32(MAX_MAGNITUDE)
    return (weight / scales[:, None]).round().astype(np.int8), scales
