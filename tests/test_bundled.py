"""The bundled models. Their files are also saved checkpoints of format 1."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import ROOT, SMALL_SETTINGS, get_words_and_labels
from transformers import AutoModelForTokenClassification, pipeline

from fofe_hf import default_model
from fofe_hf.bundled import BUNDLED_MODELS
from fofe_hf.data import read_documents
from fofe_hf.training import train
from fofe_hf.training.default_start import CONLL_LABELS, ONTONOTES_LABELS

SAMPLE = ROOT / "examples/data/sample.jsonl"
SENTENCE = "Ada Lovelace was born in London."
UNTRAINED = {"max_steps": 1, "learning_rate": 0.0, "save_strategy": "no"}


@pytest.fixture(scope="module")
def english():
    return pipeline("token-classification", model=default_model())


def test_the_bundled_files_stay_under_80_megabytes():
    paths = [path for name in BUNDLED_MODELS for path in Path(default_model(name)).iterdir()]
    assert sum(path.stat().st_size for path in paths) < 80_000_000


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("en", CONLL_LABELS),
        ("en-ontonotes", ONTONOTES_LABELS),
        ("es", CONLL_LABELS),
        ("zh", ("PER", "ORG", "LOC")),
    ],
)
def test_each_model_loads_every_weight_and_has_its_labels_and_card(name, labels):
    model, report = AutoModelForTokenClassification.from_pretrained(
        default_model(name), output_loading_info=True
    )
    assert not any(report.values())
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}
    assert set(model.config.label2id) == {"O", *labels}
    assert "model-labelled" in Path(default_model(name), "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("en-ontonotes", "[Siemens ORG] paid [$2.5 billion MONEY] in [Ohio GPE] on [Monday DATE]."),
        ("es", "[Gabriel García Márquez PER] nació en [Colombia LOC]."),
        ("zh", "[鲁迅 PER]在[北京大学 ORG]工作。"),
        ("zh", "[魯迅 PER]在[北京大學 ORG]工作。"),
    ],
)
def test_commands_take_a_bundled_name(name, expected, fofe):
    text = re.sub(r"\[| [A-Z]+\]", "", expected)
    assert fofe("predict", "--model", name, text) == (0, f"{expected}\n", "")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SENTENCE, [("Ada Lovelace", "PER"), ("London", "LOC")]),
        (SENTENCE.upper(), [("ADA LOVELACE", "PER"), ("LONDON", "LOC")]),
        ("we met angela merkel in berlin", [("angela merkel", "PER"), ("berlin", "LOC")]),
        ("Oslo", [("Oslo", "LOC")]),
        ("Mr Vantrello joined Quorvex Ltd.", [("Vantrello", "PER"), ("Quorvex Ltd", "ORG")]),
        ("The French team left Oslo's port", [("French", "MISC"), ("Oslo", "LOC")]),
        ("It rained all day.", []),
    ],
)
def test_the_english_model_finds_entities(text, expected, english):
    assert get_words_and_labels(english(text)) == expected


def test_the_commands_use_the_english_model_by_default(fofe):
    assert fofe("predict", SENTENCE)[:2] == (0, "[Ada Lovelace PER] was born in [London LOC].\n")
    assert json.loads(fofe("evaluate", "--data", SAMPLE, "--json")[1])["f1"] > 0.7


def test_english_training_starts_from_the_english_model_with_the_data_labels(tmp_path):
    names = {"PER": "person", "LOC": "CITY"}
    documents = [
        replace(d, mentions=[m._replace(label=names[m.label]) for m in d.mentions])
        for d in read_documents(SAMPLE, keep_labels=list(names))
    ]
    result = train("ner", documents, output=tmp_path, settings={"threshold": 0.5}, **UNTRAINED)
    assert result.model.config.id2label == {0: "O", 1: "CITY", 2: "person"}
    assert get_words_and_labels(pipeline("ner", model=tmp_path)(SENTENCE))[0] == (
        "Ada Lovelace",
        "person",
    )
    assert "bundled English model" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    "options", [{"init": "none"}, {"settings": SMALL_SETTINGS}, {"preset": "paper"}]
)
def test_other_options_start_from_random_weights(options, tmp_path):
    assert not train(
        "ner", SAMPLE, output=tmp_path, **options, **UNTRAINED
    ).model.config.num_vectors
