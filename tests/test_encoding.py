from random import Random

import pytest
import torch

from fofe_hf import fofe_decode, fofe_encode
from fofe_hf.ops.packing import PackedWords


def encode_with_loop(inputs, alpha, mask=None, state=None, reverse=False):
    code = torch.zeros_like(inputs[:, 0]) if state is None else state
    codes = {}
    for position in range(inputs.shape[1])[:: -1 if reverse else 1]:
        updated = alpha * code + inputs[:, position]
        code = updated if mask is None else torch.where(mask[:, position, None], updated, code)
        codes[position] = code
    return torch.stack([codes[position] for position in sorted(codes)], 1)


@pytest.mark.parametrize("alpha", [0.3, 0.5, 0.7])
def test_published_examples(alpha):
    assert fofe_encode([0, 1, 2], alpha)[-1].tolist() == pytest.approx([alpha**2, alpha, 1])
    expected = [alpha**2, 0, 0, 0, 1 + alpha**4, alpha + alpha**3, alpha**5]
    assert fofe_encode([6, 4, 5, 0, 5, 4], alpha)[-1].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 64, 97, 1100])
@pytest.mark.parametrize("reverse", [False, True])
def test_values_and_gradients_equal_the_reference_loop(length, reverse):
    torch.manual_seed(length)
    inputs = torch.randn(3, length, 2, dtype=torch.double, requires_grad=True)
    state = torch.randn(3, 6, dtype=torch.double, requires_grad=True)
    alpha = torch.tensor([0.1, 0.5, 0.99], dtype=torch.double, requires_grad=True)
    mask = torch.rand(3, length) > 0.3
    mask[0] = True
    actual = fofe_encode(inputs, alpha, mask=mask, state=state, reverse=reverse)
    groups = zip(alpha, state.chunk(3, 1), strict=True)
    expected = torch.cat(
        [encode_with_loop(inputs, factor, mask, initial, reverse) for factor, initial in groups], 2
    )
    torch.testing.assert_close(actual, expected)
    weights = torch.randn_like(actual)
    leaves = (inputs, state, alpha)
    torch.testing.assert_close(
        *(torch.autograd.grad(codes, leaves, weights) for codes in (actual, expected))
    )


def test_an_initial_state_continues_a_sequence():
    inputs = torch.randn(150, 4, generator=torch.Generator().manual_seed(0))
    codes = fofe_encode(inputs, [0.5, 0.9])
    torch.testing.assert_close(fofe_encode(inputs[70:], [0.5, 0.9], state=codes[69]), codes[70:])


def test_extreme_factors_and_no_tokens():
    inputs = torch.randn(70, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(fofe_encode(inputs, 0.0), inputs)
    torch.testing.assert_close(fofe_encode(inputs, 1.0), inputs.cumsum(0))
    assert fofe_encode(inputs[:0], 0.5).shape == (0, 3)
    with pytest.raises(ValueError, match="between 0 and 1"):
        fofe_encode(inputs, 1.5)


def test_a_million_tokens_under_bfloat16():
    with torch.autocast("cpu", torch.bfloat16):
        codes = fofe_encode(torch.ones(1_000_000, 1, dtype=torch.bfloat16), 0.999)
    assert codes.dtype == torch.float32
    assert codes[-1].item() == pytest.approx(1000, rel=1e-3)


@pytest.mark.parametrize(("alpha", "max_length"), [(0.5, 48), (0.4, 36), (0.1, 14)])
def test_decoding_recovers_every_sequence(alpha, max_length):
    random = Random(0)
    for _ in range(100):
        size = random.choice([1, 2, 50])
        ids = [random.randrange(size) for _ in range(random.randint(1, max_length))]
        assert fofe_decode(fofe_encode(ids, alpha, vocab_size=size)[-1], alpha) == ids


def test_decoding_rejects_codes_without_an_exact_inverse():
    with pytest.raises(ValueError, match="too long"):
        fofe_decode(fofe_encode([0, 1] * 40, 0.5)[-1], 0.5)
    with pytest.raises(ValueError, match="not the code"):
        fofe_decode(torch.tensor([0.3, 0.3]), 0.5)
    with pytest.raises(ValueError, match="alpha"):
        fofe_decode(torch.tensor([1.0]), 0.7)


@pytest.mark.parametrize("lengths", [[1], [5, 0, 3], [32, 33, 1], [200, 7, 0, 1100]])
def test_packed_context_codes_equal_the_reference_loop(lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    words = PackedWords.pack(torch.zeros_like(mask, dtype=torch.long), mask, torch.tensor([False]))
    values = torch.randn(sum(lengths), 2, 3, generator=torch.Generator().manual_seed(0))
    codes = words.compute_context_codes(values, torch.tensor([0.9, 0.4]))
    for row, actual in zip(values.split(lengths), codes.split(lengths), strict=True):
        zeros = torch.zeros(1, 3)
        left = encode_with_loop(torch.cat([zeros, row[:, 0]])[None], 0.9)[0, :-1]
        right = encode_with_loop(torch.cat([row[:, 1], zeros])[None], 0.4, reverse=True)[0, 1:]
        torch.testing.assert_close(actual, torch.stack([left, right], 1))
