import re

import pytest
import torch
from support import DETERMINISTIC_SETTINGS, create_untrained_model, generate_documents

from fofe_hf import FOFEConfig, FOFEForTokenSpanClassification, FOFEModel, fofe_encode
from fofe_hf.configuration_fofe import FieldRole
from fofe_hf.core.spelling import WORD_SEPARATOR
from fofe_hf.data import Document, Mention, SpanCollator
from fofe_hf.embeddings.vectors import build_lexicon_tables, get_table_sizes
from fofe_hf.embeddings.word_tokenizer import build_tokenizer
from fofe_hf.heads.span_targets import SpanTargets
from fofe_hf.layers.lexicon import encode_strings

PAPER_FEATURES = [
    *("cased", "uncased", "context_with_span", "context_without_span"),
    *("bag_of_words", "char_fofe", "char_cnn"),
]


def test_a_newer_format_is_rejected(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "fofe", "format_version": 99}')
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        FOFEConfig.from_pretrained(tmp_path)


def test_every_config_field_is_documented():
    documented_names = set(re.findall(r"\w+(?=[,:])", FOFEConfig.__doc__))
    assert FOFEConfig.__annotations__.keys() - documented_names == set()


def test_fields_are_listed_by_role():
    assert FOFEConfig.get_field_names(FieldRole.DECODING) == ["threshold", "decoding", "nested"]
    assert {"problem_type", "members"} < set(FOFEConfig.get_field_names(FieldRole.HEAD_SPECIFIC))


def test_spacing_and_composition_do_not_change_the_input():
    tokenizer = build_tokenizer(["Oslo", "José"])
    ids = tokenizer("Oslo , José 's [ PAD ]\nZq")["input_ids"]
    assert tokenizer(" Oslo,\u00a0Jose\u0301's\u200b [PAD] \r\n\r\nZq")["input_ids"] == ids
    assert tokenizer.pad_token_id not in ids
    assert tokenizer.decode(ids) == "Oslo , José ' s [ PAD ] \n Zq"


def test_a_spelled_word_equals_its_own_token():
    model, tokenizer = create_untrained_model(FOFEModel)
    letter_tokenizer = build_tokenizer([])
    state = dict(model.state_dict()) | build_lexicon_tables(letter_tokenizer)
    spelled = FOFEModel(model.config.copy_with(**get_table_sizes(state))).eval()
    spelled.load_state_dict(state)
    text = "Ada left Oslo"
    expected = spelled(**letter_tokenizer(text, return_tensors="pt")).last_hidden_state[
        :, [0, 3, 7]
    ]
    torch.testing.assert_close(model(**tokenizer(text, return_tensors="pt"))[0], expected)


def test_character_codes_equal_the_operator():
    model, tokenizer = create_untrained_model(FOFEForTokenSpanClassification, "paper")
    _, words, embedding = model.fofe.encode_tokens(
        tokenizer("in New Yorkk", return_tensors="pt").input_ids, None
    )
    spelling = embedding.lexicon.spell_ranges(words, torch.tensor([1]), torch.tensor([3]), 48)
    assert spelling[0].tolist() == encode_strings(["New Yorkk"])[0].tolist()
    assert spelling[0, 3] == WORD_SEPARATOR
    layer = model.span_head.spelling
    vectors = layer.characters(spelling[0] // 8) + layer.kinds(spelling[0] % 8)
    codes = [fofe_encode(part, 0.8)[-1] for part in (vectors, vectors.flip(0), vectors[[0, 4]])]
    torch.testing.assert_close(layer(spelling)[0, :96], torch.cat(codes) / 2)


def test_the_paper_preset_computes_the_published_codes_of_every_span():
    model, tokenizer = create_untrained_model(FOFEForTokenSpanClassification, "paper")
    inputs = tokenizer("Ada Lovelace was born in New York today .", return_tensors="pt")
    features = []
    model.span_head.classifier.register_forward_pre_hook(
        lambda _, arguments: features.append(arguments[0])
    )
    spans = model(**inputs).spans[0].tolist()
    assert spans == [
        [start, end] for start in range(9) for end in range(start + 1, min(start + 7, 9) + 1)
    ]
    words = model.fofe(**inputs).last_hidden_state[0]
    left = fofe_encode(words, 0.5)
    right = fofe_encode(words, 0.5, reverse=True)
    expected = torch.cat([left[6], right[5], left[4], right[7], words[5:7].mean(0)])
    torch.testing.assert_close(features[0][spans.index([5, 7]), : len(expected)], expected)


@pytest.mark.parametrize("feature", PAPER_FEATURES)
def test_each_published_feature_can_be_disabled(feature):
    full, _ = create_untrained_model(FOFEForTokenSpanClassification, "paper")
    model, tokenizer = create_untrained_model(
        FOFEForTokenSpanClassification, "paper", **{f"use_{feature}": False}
    )
    assert model.head.classifier[0].in_features < full.head.classifier[0].in_features
    model.train()(
        **SpanCollator(tokenizer, model.config)(generate_documents("ner", 4))
    ).loss.backward()
    assert all(
        weight.grad.isfinite().all() for weight in model.parameters() if weight.requires_grad
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("texts", [["it rained"], [""], ["", " "]])
def test_batches_without_entities_or_words_have_a_finite_loss(preset, texts):
    model, tokenizer = create_untrained_model(FOFEForTokenSpanClassification, preset)
    batch = SpanCollator(tokenizer, model.config)([Document("", text) for text in texts])
    loss = model.train()(**batch).loss
    loss.backward()
    assert loss.isfinite()


def test_gold_spans_are_candidates_in_training_only():
    model, tokenizer = create_untrained_model(
        FOFEForTokenSpanClassification, proposal_threshold=0.5
    )
    batch = SpanCollator(tokenizer, model.config)([Document("", "in Oslo", [Mention(3, 7, "LOC")])])
    assert [1, 2] in model.train()(**batch).spans[0].tolist()
    assert model.eval()(**batch).spans.tolist() == [[[-100, -100]]]


def test_negatives_follow_the_rates_and_the_epoch_but_not_the_batch():
    model, tokenizer = create_untrained_model(
        FOFEForTokenSpanClassification, "paper", **DETERMINISTIC_SETTINGS
    )
    collate = SpanCollator(tokenizer, model.config)
    text = "Oslo " * 600
    dense = Document("", text, [Mention(start, start + 4, "LOC") for start in range(0, 3000, 5)])

    def sample_spans(*documents):
        spans = model.train()(**collate(documents)).spans[-1]
        return spans[spans[:, 0] >= 0].tolist()

    samples = sample_spans(Document("", text))
    assert len(samples) / 4179 == pytest.approx(0.09, abs=0.02)
    assert (len(sample_spans(dense)) - 600) / 3579 == pytest.approx(0.36, abs=0.03)
    assert sample_spans(Document("", "it rained"), Document("", text)) == samples
    collate.epoch = 1
    assert sample_spans(Document("", text)) != samples


def test_unlabelled_words_are_not_negatives():
    model, tokenizer = create_untrained_model(FOFEForTokenSpanClassification)
    document = Document("", "Oslo Bergen London in", [Mention(0, 4, "LOC")], unlabelled=[(0, 18)])
    batch = SpanCollator(tokenizer, model.config)([document])
    _, words, _ = model.fofe.encode_tokens(batch["input_ids"], None)
    targets = SpanTargets(words, batch["span_labels"], batch["labels"], None)
    starts, ends = torch.tensor([[0, 1], [0, 2], [1, 2], [1, 3], [2, 4]]).T
    assert targets.get_labels(starts, ends).tolist() == [1, 0, -100, -100, 0]
