"""The selection of a bundled model by language and labels."""

import logging
import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch
from support import ROOT, SMALL_SETTINGS, assert_same_weights, generate_documents

import fofe_hf.bundled
from fofe_hf import FOFEModel
from fofe_hf.data import Document, Mention
from fofe_hf.embeddings import WordVectors
from fofe_hf.tasks import Runner
from fofe_hf.training import Recipe, combine_models, train
from fofe_hf.training.default_start import ONTONOTES_LABELS, match_labels, select_bundled_model
from fofe_hf.training.languages import detect_language

TEXTS = {
    "en": "Oslo is the city that she left with his brother.",
    "es": "Oslo es la ciudad que el alcalde y los vecinos dejaron por la mañana.",
    "zh": "Oslo 是他们去年冬天离开的城市。",
}
UNTRAINED = {"max_steps": 1, "learning_rate": 0.0, "eval_strategy": "no", "save_strategy": "no"}


def build_documents(language, label):
    return [Document(index, TEXTS[language], [Mention(0, 4, label)]) for index in range(10)]


@pytest.fixture(scope="module")
def stand_in_directory(tmp_path_factory):
    """Return a directory with a small, distinct model under each bundled name."""
    directory = tmp_path_factory.mktemp("bundled")
    for seed, name in enumerate(fofe_hf.bundled.BUNDLED_MODELS):
        documents = build_documents(name[:2], "LOC")
        if name == "en-ontonotes":
            documents += build_documents("en", "DATE")
        vectors = WordVectors(["Oslo", *"abcdefgh"], torch.eye(9)[:, : seed + 2])
        options = {"settings": SMALL_SETTINGS, "vectors": vectors, "seed": seed, **UNTRAINED}
        train("ner", documents, output=directory / name, **options)
    return directory


@pytest.fixture
def stand_ins(stand_in_directory, monkeypatch):
    monkeypatch.setattr(fofe_hf.bundled, "__file__", str(stand_in_directory / "__init__.py"))
    return stand_in_directory


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, language) for language, text in TEXTS.items()),
        ("Los Angeles and Las Vegas are far from El Paso.", "en"),
        ("魯迅在北京工作的時候寫了很多有名的文章和小說", "zh"),
        ("O presidente não viajou para Lisboa porque a reunião de segunda foi adiada.", None),
        ("Il y a un an que le maire de la ville est parti en train avec les enfants.", None),
        ("Il sindaco del paese ha parlato con una giornalista della radio di Roma.", None),
        ("El president del govern va parlar amb els veïns i les entitats per telèfon.", None),
        ("東京都知事は月曜日に大阪市長と会談した。", None),
        ("서울 시장은 월요일에 부산을 방문했다.", None),
        ("Was hat sie in Berlin an der Bank gesehen?", None),
        ("", None),
    ],
)
def test_language_detection(text, expected):
    assert detect_language([text]) == expected


@pytest.mark.parametrize(
    ("language", "label_counts", "expected"),
    [
        ("en", {"PER": 5, "ORG": 5, "LOC": 5, "MISC": 5}, "en"),
        ("en", {"person": 5, "Organization": 5}, "en"),
        ("en", {"GENE": 5}, "en"),
        ("en", {"PER": 5, "MISC": 9, "DATE": 1}, "en"),
        ("en", {"PERSON": 5, "GPE": 5}, "en-ontonotes"),
        ("en", {"PER": 5, "date": 1}, "en-ontonotes"),
        ("en", {"work of art": 1}, "en-ontonotes"),
        ("es", {"PERSON": 5, "DATE": 5}, "es"),
    ],
)
def test_model_selection(language, label_counts, expected):
    assert select_bundled_model(language, Counter(label_counts)) == expected


def test_locations_start_from_gpe_unless_the_data_has_that_label():
    assert match_labels(["Location", "GENE"], ONTONOTES_LABELS) == {"Location": "GPE"}
    assert match_labels(["LOC", "GPE"], ONTONOTES_LABELS) == {"LOC": "LOC", "GPE": "GPE"}


@pytest.mark.parametrize(
    ("name", "label"), [("en", "LOC"), ("en-ontonotes", "DATE"), ("es", "LOC"), ("zh", "CITY")]
)
def test_training_starts_from_the_selected_model(name, label, stand_ins, tmp_path, caplog):
    caplog.set_level(logging.INFO, "fofe_hf")
    model = train("ner", build_documents(name[:2], label), output=tmp_path, **UNTRAINED).model
    assert_same_weights(model.fofe.layers, FOFEModel.from_pretrained(stand_ins / name).layers)
    assert model.config.id2label == {0: "O", 1: label}
    assert f'model "{name}"' in caplog.text
    assert f'model "{name}"' in (tmp_path / "README.md").read_text()


def test_vectors_are_borrowed_by_language(stand_ins, tmp_path):
    documents = [
        replace(document, text=f"{document.text} {TEXTS['es'] * 3}")
        for document in generate_documents("relation", 30)
    ]
    model = train(
        "relation", documents, output=tmp_path, settings=SMALL_SETTINGS, **UNTRAINED
    ).model
    assert (
        model.config.vector_size == FOFEModel.from_pretrained(stand_ins / "es").config.vector_size
    )
    assert 'vectors: `the bundled Spanish model "es"' in (tmp_path / "README.md").read_text()


def test_bundled_names_resolve_unless_a_directory_has_the_name(stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Recipe("output", init="zh").init == str(stand_ins / "zh")
    assert Recipe("output", vectors="es").vectors == [str(stand_ins / "es")]
    assert "DATE" in Runner("en-ontonotes").model.config.label2id
    assert len(combine_models(["en", "es"], output="ensemble").model.config.members) == 2

    shutil.copytree(stand_ins / "en-ontonotes", "en")
    assert Recipe("output", init="en").init == "en"
    assert Recipe("output", init="default").init == str(stand_ins / "en")
    assert "DATE" in Runner("en").model.config.label2id


def test_relations_train_from_a_span_model_with_more_labels(tmp_path):
    data = ROOT / "tests/data/relations_small.jsonl"
    config = train("relation", data, output=tmp_path, init="default", max_steps=2).model.config
    assert list(config.relation_labels) == ["r"]
    assert "MISC" in config.label2id
