"""Each numerical kernel of the engine against torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from fofe_hf import fofe_encode
from fofe_hf.core.quantization import quantize_weight
from fofe_hf.runtime.engine.compiler import get_compiler
from fofe_hf.runtime.engine.kernels import mixing
from fofe_hf.runtime.engine.linear import Dense, Linear
from fofe_hf.runtime.engine.mixing import find_repeats

ROW_OFFSETS = np.array([0, 1, 1, 3, 70])


def draw(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_silu():
    values = np.float32([*np.linspace(-30, 30, 2001), 1e4, -1e4])
    expected = functional.silu(torch.from_numpy(values))
    np.testing.assert_allclose(list(map(mixing.compute_silu, values)), expected, 1e-6, 2e-6)


def test_layer_normalization():
    states = draw(5, 37) * np.float32([[1], [100], [1e-3], [0], [1]]) + 7
    weight, bias = draw(2, 37)
    outputs = np.empty_like(states)
    get_compiler(False)(mixing.normalize_rows)(states, weight, bias, outputs)
    tensors = [torch.from_numpy(array).double() for array in (states, weight, bias)]
    expected = functional.layer_norm(tensors[0], [37], *tensors[1:])
    np.testing.assert_allclose(outputs, expected, atol=3e-4)


def test_context_scan():
    values = draw(70, 10)
    ones = np.ones(70, np.float32)
    alphas = np.float32([0.9] * 5 + [0.4] * 5)
    codes = np.empty_like(values)
    scan = get_compiler(False)(mixing.scan_contexts)
    scan(values, ones, ones, np.arange(70), ROW_OFFSETS, alphas, codes)
    for start, end in [(0, 1), (1, 3), (3, 70)]:
        row = torch.from_numpy(values[start:end])
        left = functional.pad(fofe_encode(row[:, :5], 0.9), (0, 0, 1, -1))
        right = functional.pad(fofe_encode(row[:, 5:], 0.4, reverse=True), (0, 0, -1, 1))
        np.testing.assert_allclose(codes[start:end], torch.cat([left, right], 1), atol=1e-5)


def test_means_of_repeated_words():
    keys = np.random.default_rng(0).integers(-20, 20, 70)
    keys[:3] = 5
    states = draw(70, 9)
    repeats = find_repeats(keys, ROW_OFFSETS, get_compiler(False))
    means = np.empty((repeats.word_count, 9), np.float32)
    get_compiler(False)(mixing.average_repeats)(states, repeats.entries, means)

    rows = ROW_OFFSETS.searchsorted(np.arange(70), "right")
    others = (keys == keys[:, None]) & (rows == rows[:, None]) & ~np.eye(70, dtype=bool)
    assert repeats.entries[0, : len(means)].tolist() == others.any(1).nonzero()[0].tolist()
    expected = [states[mask].mean(0) for mask in others if mask.any()]
    np.testing.assert_allclose(means, expected, atol=1e-6)


@pytest.mark.parametrize("row_count", [1, 64, 65])
@pytest.mark.parametrize(("use_int8", "tolerance"), [(False, 1e-4), (True, 0.6)])
def test_dense_layer(row_count, use_int8, tolerance):
    inputs = draw(row_count, 99)
    inputs[1:2] = 0
    weight, bias = draw(20, 99), draw(20)
    layer = Dense(weight, bias, use_int8, get_compiler(use_int8), use_relu=True)
    expected = functional.linear(*map(torch.from_numpy, (inputs, weight, bias))).relu()
    np.testing.assert_allclose(layer(inputs), expected, atol=tolerance)


@pytest.mark.parametrize("row_count", [1, 100])
def test_int8_products_do_not_saturate(row_count):
    weight = np.concatenate([draw(30, 67), np.ones((1, 67), "f4"), -np.ones((1, 67), "f4")])
    product = Linear(weight, True, get_compiler(True))(np.ones((row_count, 67), np.float32))
    expected = 127 * quantize_weight(weight)[0].sum(1, np.int64)
    assert product.accumulators.tolist() == [expected.tolist()] * row_count
