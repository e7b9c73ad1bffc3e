"""Kernels of the mixing layers. `row_offsets` holds the boundaries of texts among the words."""

import numpy as np

from ..arrays import Accumulators, Floats, Integers
from ..compiler import register_helper
from .hashing import KEY, VALUE, find_slot, get_bucket, multiply_add

_BIGRAM_MULTIPLIER = np.int64(0x632BE59BD9B4E019)
_NORM_EPSILON = 1e-5
_ZERO, _ONE = np.float32(0), np.float32(1)
# The (3, 3) Padé approximant of exp(x / 8), and the argument at which the sigmoid saturates.
_PADE_1, _PADE_2, _PADE_3 = map(np.float32, [1 / 2 / 8, 1 / 10 / 8**2, 1 / 120 / 8**3])
_SATURATION = np.float32(24)


@register_helper("reassoc")
def _sum_moments(values: Floats) -> tuple[np.float64, np.float64]:
    """Return the sum and the sum of squares; in float64, where their order does not show."""
    total = np.float64(0)
    squares = np.float64(0)
    for index in range(len(values)):
        value = np.float64(values[index])
        total += value
        squares += value * value
    return total, squares


@register_helper()
def compute_silu(value: np.float32) -> np.float32:
    """Return `value * sigmoid(value)` to about 1e-6, with operations that vectorize."""
    clamped = value if value < _SATURATION else _SATURATION
    clamped = clamped if clamped > -_SATURATION else -_SATURATION
    square = clamped * clamped
    even = _ONE + _PADE_2 * square
    odd = clamped * (_PADE_1 + _PADE_3 * square)
    # 1 / sigmoid = 1 + exp(-x), and exp(-x) is this ratio to the eighth power.
    numerator = even - odd
    denominator = even + odd
    for _ in range(3):
        numerator *= numerator
        denominator *= denominator
    return value * denominator / (denominator + numerator)


def normalize_rows(states: Floats, weight: Floats, bias: Floats, outputs: Floats) -> None:
    """Write the layer normalization of each row."""
    width = len(weight)
    for row in range(len(states)):
        total, squares = _sum_moments(states[row])
        exact_mean = total / width
        variance = squares / width - exact_mean * exact_mean
        mean = np.float32(exact_mean)
        scale = np.float32(1 / np.sqrt(variance + _NORM_EPSILON))
        for column in range(width):
            normalized = (states[row, column] - mean) * scale
            outputs[row, column] = normalized * weight[column] + bias[column]


def scan_contexts(
    projections: Accumulators,
    row_scales: Floats,
    column_scales: Floats,
    projection_rows: Integers,
    row_offsets: Integers,
    alphas: Floats,
    codes: Floats,
) -> None:
    """Write the FOFE codes of each word's left and right context: z = alpha * z + value.

    Args:
        projections: its leading columns, at `projection_rows`, are the words' values.
        alphas: (2 * width,) the forgetting factor of each channel, those of the left code first.
        codes: (words, 2 * width).
    """
    width = len(alphas) // 2
    for row in range(len(row_offsets) - 1):
        length = row_offsets[row + 1] - row_offsets[row]
        for direction in range(2 if length else 0):
            column = direction * width
            step = 1 - 2 * direction
            word = row_offsets[row] + direction * (length - 1)
            factors = alphas[column:]
            scales = column_scales[column:]
            code = codes[word, column:]
            for channel in range(width):
                code[channel] = _ZERO
            for _ in range(length - 1):
                values = projections[projection_rows[word], column:]
                scale = row_scales[projection_rows[word]]
                word += step
                previous = code
                code = codes[word, column:]
                for channel in range(width):
                    value = np.float32(values[channel]) * scale * scales[channel]
                    code[channel] = factors[channel] * previous[channel] + value


def find_repeats(keys: Integers, row_offsets: Integers, table: Integers, repeats: Integers) -> int:
    """List the words whose key occurs again in their row, and return their count.

    Args:
        table: an empty hash table with a capacity for all words.
        repeats: (4, words) zeros. Rows 0 and 1 receive the word index and the group of each
            repeated word; row 2 the size of each group. Groups are numbered by their first
            entry in the list. Row 3 is scratch space.
    """
    slots = repeats[3]
    count = 0
    for row in range(len(row_offsets) - 1):
        words = range(row_offsets[row], row_offsets[row + 1])
        for word in words:
            slots[word] = find_slot(table, keys[word])
            table[slots[word], KEY] = keys[word]
            table[slots[word], VALUE] += 1
        for word in words:
            # A slot holds the group's size until its first word replaces that by ~group.
            entry = table[slots[word], VALUE]
            if entry > 1:
                repeats[2, count] = entry
                table[slots[word], VALUE] = ~count
            if entry != 1:
                repeats[0, count] = word
                repeats[1, count] = ~table[slots[word], VALUE]
                count += 1
        for word in words:
            table[slots[word], VALUE] = 0
    return count


def average_repeats(states: Floats, repeats: Integers, means: Floats) -> None:
    """Write, for each word that `find_repeats` listed, the mean state of its other occurrences."""
    width = states.shape[1]
    for index in range(len(means)):
        state = states[repeats[0, index]]
        total = means[repeats[1, index]]
        if repeats[1, index] == index:
            for column in range(width):
                total[column] = _ZERO
        for column in range(width):
            total[column] += state[column]
    # Backwards, because a group's first entry holds its sum.
    for index in range(len(means) - 1, -1, -1):
        state = states[repeats[0, index]]
        total = means[repeats[1, index]]
        mean = means[index]
        weight = _ONE / np.float32(repeats[2, repeats[1, index]] - 1)
        if repeats[1, index] == index:
            for column in range(width):
                mean[column] = (mean[column] - state[column]) * weight
        else:
            for column in range(width):
                mean[column] = (total[column] - state[column]) * weight


def apply_gates(
    projections: Accumulators,
    projection_scales: Floats,
    projection_column_scales: Floats,
    projection_rows: Integers,
    contexts: Accumulators,
    context_scales: Floats,
    context_column_scales: Floats,
    repeats: Accumulators,
    repeat_scales: Floats,
    repeat_column_scales: Floats,
    repeated_words: Integers,
    bias: Floats,
    sums: Floats,
    outputs: Floats,
) -> None:
    """Write `silu(gate) * value`, where [gate, value] is the sum of three products and `bias`.

    Args:
        projections: its trailing columns, at `projection_rows`, are the words' own term.
        repeats: one row for each of the leading entries of `repeated_words`, which ascend.
        sums: (2 * width,) scratch space.
    """
    first_column = projections.shape[1] - len(bias)
    own_column_scales = projection_column_scales[first_column:]
    values = sums[outputs.shape[1] :]
    repeat = 0
    for word in range(len(outputs)):
        own = projections[projection_rows[word], first_column:]
        own_scale = projection_scales[projection_rows[word]]
        scale = context_scales[word]
        for column in range(len(bias)):
            own_term = np.float32(own[column]) * own_scale * own_column_scales[column]
            term = np.float32(contexts[word, column]) * scale * context_column_scales[column]
            sums[column] = own_term + term + bias[column]
        if repeat < len(repeats) and repeated_words[repeat] == word:
            scale = repeat_scales[repeat]
            for column in range(len(bias)):
                term = np.float32(repeats[repeat, column]) * scale * repeat_column_scales[column]
                sums[column] += term
            repeat += 1
        for column in range(outputs.shape[1]):
            outputs[word, column] = compute_silu(sums[column]) * values[column]


def embed_bigrams(keys: Integers, row_offsets: Integers, table: Floats, outputs: Floats) -> None:
    """Write the embeddings of each word's pair with its left and with its right neighbor."""
    width = table.shape[1]
    for row in range(len(row_offsets) - 1):
        left = np.int64(0)
        for word in range(row_offsets[row], row_offsets[row + 1]):
            right = np.int64(0)
            if word + 1 < row_offsets[row + 1]:
                key = multiply_add(keys[word], _BIGRAM_MULTIPLIER, keys[word + 1])
                right = get_bucket(key, len(table))
            right_output = outputs[word, width:]
            for column in range(width):
                outputs[word, column] = table[left, column]
                right_output[column] = table[right, column]
            left = right
