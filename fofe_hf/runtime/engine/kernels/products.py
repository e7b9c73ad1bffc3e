"""Kernels on either side of a matrix product.

The value of a product is `accumulators[row, column] * row_scales[row] * column_scales[column]`.
"""

import numpy as np
from numpy.typing import NDArray

from ....core.quantization import MAX_MAGNITUDE, MIN_ROW_MAGNITUDE, ZERO_POINT
from ..arrays import Accumulators, Floats, Integers, Operands
from ..compiler import register_helper

_MAX_OPERAND = np.float32(MAX_MAGNITUDE)
_ROUNDING_OFFSET = np.float32(ZERO_POINT + 0.5)
_MIN_MAGNITUDE = np.float32(MIN_ROW_MAGNITUDE)
_ZERO = np.float32(0)


@register_helper()
def _get_magnitude(bits: NDArray[np.int32]) -> np.float32:
    """Return the largest absolute value of floats. Compared as integers, they vectorize."""
    largest = np.int32(0)
    for index in range(len(bits)):
        largest = max(largest, np.int32(bits[index] & 0x7FFFFFFF))
    return max(np.int32(largest).view(np.float32), _MIN_MAGNITUDE)


@register_helper("reassoc", "contract")
def compute_dot(left: Floats, right: Floats) -> np.float32:
    """Return a dot product. Its rounding depends on the CPU, so it must not be quantized."""
    total = _ZERO
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


def quantize_rows(inputs: Floats, operands: Operands, row_scales: Floats) -> None:
    """Round each row to uint8 with its own scale, so that no row depends on another."""
    bits = inputs.view(np.int32)
    for row in range(len(inputs)):
        magnitude = _get_magnitude(bits[row])
        row_scales[row] = magnitude / _MAX_OPERAND
        factor = _MAX_OPERAND / magnitude
        for column in range(inputs.shape[1]):
            rounded = np.int32(inputs[row, column] * factor + _ROUNDING_OFFSET)
            # Already in range; the clamp selects the CPU's saturating pack instructions.
            operands[row, column] = min(max(rounded, np.int32(0)), np.int32(255))


def add_residual(
    residual: Floats,
    residual_rows: Integers,
    accumulators: Accumulators,
    row_scales: Floats,
    column_scales: Floats,
    bias: Floats,
    outputs: Floats,
) -> None:
    """Write `residual[residual_rows] + product + bias`."""
    for row in range(len(outputs)):
        source = residual[residual_rows[row]]
        scale = row_scales[row]
        for column in range(len(bias)):
            value = np.float32(accumulators[row, column]) * scale * column_scales[column]
            outputs[row, column] = source[column] + value + bias[column]


def add_bias(
    accumulators: Accumulators,
    row_scales: Floats,
    column_scales: Floats,
    bias: Floats,
    minimum: np.float32,
    outputs: Floats,
) -> None:
    """Write `max(product + bias, minimum)`."""
    for row in range(len(outputs)):
        scale = row_scales[row]
        for column in range(len(bias)):
            value = np.float32(accumulators[row, column]) * scale * column_scales[column]
            outputs[row, column] = max(value + bias[column], minimum)
