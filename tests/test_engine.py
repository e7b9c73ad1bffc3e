"""The engine computes what the torch modules do."""

from dataclasses import fields

import numpy as np
import pytest
import torch
from support import create_untrained_model
from transformers import AutoModelForTokenClassification, AutoTokenizer

from fofe_hf import FOFEConfig, FOFEForTokenSpanClassification, default_model
from fofe_hf.core.tokenization import PlainTokenizer, trim_span
from fofe_hf.runtime.engine import Engine, get_unsupported_reason
from fofe_hf.runtime.engine.checkpoint import EngineConfig

TEXTS = [
    "Ada Lovelace was born in London, and ada left LONDON for Oslo. Ada stayed in Oslo.",
    "",
    "Oslo",
    " \n",
    "Zq7x9 met Jose\u0301 and İzmir\u2019s Wolfeschlegelsteinhausenbergerdorff in 1984 \ud800.",
    "鲁迅在北京工作\nGrace Hopper \U0001f600 a\U00010400b joined Blue River Bank\n\nin New York",
    "Alan Turing left. " * 30,
]
VARIANTS = {
    "default": {},
    "bigrams": {"num_bigram_buckets": 97},
    "odd widths": {"hidden_size": 21, "intermediate_size": 13, "code_size": 12, "char_size": 5},
    "three layers": {"num_hidden_layers": 3, "alphas": [0.3, 0.8], "learn_alphas": False},
    "no layers": {"num_hidden_layers": 0, "num_bigram_buckets": 11},
    "no document context": {"document_context": False, "max_span_width": 2},
    "no word network": {"word_hidden_size": 0, "use_title_case": False},
    "characters only": {"use_affixes": False, "learned_word_size": 0, "char_cnn_widths": [1, 2, 5]},
    "no characters": {"use_char_fofe": False, "use_char_cnn": False, "use_cased": False},
    "no character codes": {"use_char_fofe": False, "use_uncased": False},
    "deep head": {"head_hidden_sizes": [24, 16], "use_context_with_span": False},
    "linear head": {"head_hidden_sizes": [], "use_context_without_span": False},
    "no mean": {"use_bag_of_words": False},
    "whitespace tokenizer": {"tokenizer": "whitespace"},
}


def build_random_model(**settings):
    """Return a model in which no weight keeps a neutral initial value, and its tokenizer."""
    model, tokenizer = create_untrained_model(FOFEForTokenSpanClassification, **settings)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        model.span_head.proposer.bias.fill_(-3)
    return model, tokenizer


def build_engine(model, tokenizer, use_int8=True, **options):
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    definition = tokenizer.backend_tokenizer.to_str()
    return Engine(model.config.to_dict(), weights, definition, use_int8, **options)


@torch.no_grad()
def score_in_torch(model, tokenizer, texts):
    """Return each candidate's label and score by its text index and character offsets."""
    expected = {}
    for index, encoding in enumerate(PlainTokenizer(tokenizer)(texts)):
        if encoding.ids:
            output = model(torch.tensor([encoding.ids]))
            for (first, end), logits in zip(
                output.spans[0].tolist(), output.logits[0], strict=True
            ):
                if first >= 0:
                    offsets = encoding.offsets[first][0], encoding.offsets[end - 1][1]
                    score, label = logits.softmax(0)[1:].max(0)
                    key = index, *trim_span(texts[index], *offsets)
                    expected.setdefault(key, []).append((int(label) + 1, float(score)))
    return {key: values for key, values in expected.items() if key[1] < key[2]}


def score_in_engine(engine, texts, threshold=0.0):
    predicted = {}
    columns = [column.tolist() for column in engine.find_spans(texts, threshold)]
    for *key, label, score in zip(*columns, strict=True):
        predicted.setdefault(tuple(key), []).append((label, score))
    return predicted


def assert_same_scores(predicted, expected, tolerance):
    assert list(predicted) == list(expected)
    for key, values in expected.items():
        np.testing.assert_allclose(predicted[key], values, atol=tolerance, err_msg=str(key))


@pytest.fixture(scope="module")
def bundled():
    model = AutoModelForTokenClassification.from_pretrained(default_model())
    return model, AutoTokenizer.from_pretrained(default_model())


@pytest.mark.parametrize("variant", VARIANTS)
def test_states_and_spans_equal_torch(variant):
    model, tokenizer = build_random_model(**VARIANTS[variant])
    rows = [encoding.ids for encoding in PlainTokenizer(tokenizer)(TEXTS)]
    rows.append(tokenizer("Zq7x9")["input_ids"][1:])  # Starts with a continuation token.
    with torch.no_grad():
        states = [model.fofe(torch.tensor([row])).last_hidden_state[0] for row in rows if row]
    expected_states = torch.cat(states).numpy()

    for use_int8, tolerance in [(False, 1e-5), (True, 0.04)]:
        encoded = build_engine(model, tokenizer, use_int8=use_int8).encode(rows)
        token_states = encoded.states.repeat(np.diff(encoded.word_offsets), 0)
        errors = np.abs(token_states - expected_states) / expected_states.std()
        assert errors.mean() < tolerance
        assert errors.max() < 10 * tolerance
        assert np.diff(encoded.word_offsets[encoded.row_offsets]).tolist() == list(map(len, rows))

    expected = score_in_torch(model, tokenizer, TEXTS)
    assert len(expected) > 3
    engine = build_engine(model, tokenizer, use_int8=False)
    assert_same_scores(score_in_engine(engine, TEXTS), expected, 1e-4)


def test_the_bundled_model_equals_torch_when_read_from_its_files(bundled):
    engine = Engine.from_directory(default_model(), use_int8=False)
    assert_same_scores(score_in_engine(engine, TEXTS), score_in_torch(*bundled, TEXTS), 1e-4)


def test_int8_scores_stay_close_to_torch(bundled):
    predicted = score_in_engine(Engine.from_directory(default_model()), TEXTS, 0.8)
    expected = score_in_torch(*bundled, TEXTS)
    assert {key for key, values in expected.items() if values[0][1] > 0.9} <= set(predicted)
    assert (0, 0, len("Ada Lovelace")) in predicted
    assert_same_scores(predicted, {key: expected[key] for key in predicted}, 0.05)


@pytest.mark.parametrize("use_int8", [False, True])
def test_interpreted_kernels_equal_compiled_ones(use_int8):
    model, tokenizer = build_random_model(num_bigram_buckets=97)
    compiled = build_engine(model, tokenizer, use_int8=use_int8)
    interpreted = build_engine(model, tokenizer, use_int8=use_int8, interpret=True)
    rows = [encoding.ids for encoding in PlainTokenizer(tokenizer)(TEXTS[:5])]
    np.testing.assert_array_equal(interpreted.encode(rows).states, compiled.encode(rows).states)
    expected = score_in_engine(compiled, TEXTS[:5])
    assert_same_scores(score_in_engine(interpreted, TEXTS[:5]), expected, 1e-5)


def test_empty_inputs_give_empty_results():
    engine = build_engine(*build_random_model())
    for texts in ([], [""], ["", " "]):
        assert [len(column) for column in engine.find_spans(texts, 0.0)] == [0] * 5
    assert engine.encode([]).states.shape == engine.encode([[], []]).states.shape == (0, 48)


def test_config_defaults_are_those_of_the_model():
    defaults = FOFEConfig()
    for field in fields(EngineConfig):
        assert getattr(EngineConfig(), field.name) == getattr(defaults, field.name), field.name


@pytest.mark.parametrize(
    ("settings", "reason", "runs_encoder"),
    [
        ({"members": [{}, {}]}, "ensemble", False),
        ({"token_table": True}, "by a table", False),
        ({"use_right_context": False}, "left to right", False),
        ({"spelling_of": "span"}, "span features", True),
        ({"span_alpha": 0.5}, "span features", True),
        ({"proposal_threshold": 0.0}, "no proposer", True),
    ],
)
def test_unsupported_models_have_a_reason(settings, reason, runs_encoder):
    assert reason in get_unsupported_reason(settings)
    assert (get_unsupported_reason(settings, span_head=False) is None) == runs_encoder


def test_invalid_inputs_are_rejected_before_kernels_read_them():
    model, tokenizer = build_random_model()
    engine = build_engine(model, tokenizer)
    for token_id in (-1, model.config.vocab_size):
        with pytest.raises(ValueError, match="token ids range from"):
            engine.encode([[2, token_id]])
    model.config.affix_size += 1
    with pytest.raises(ValueError, match=r"affixes.table.weight has shape \(1024, 64\)"):
        build_engine(model, tokenizer)
    with pytest.raises(ValueError, match=r"cannot find spans .* span features"):
        build_engine(*build_random_model(span_alpha=0.5)).find_spans(["Oslo"], 0.5)
