"""`EntityTagger` and `fofe predict` give the pipeline's results without torch."""

import json
import pickle
import shutil
import tomllib

import pytest
import torch
from linking import ENTITIES
from support import ROOT, run_python
from test_backends import approximate
from transformers import AutoTokenizer, pipeline

from fofe_hf import EntityTagger, FOFEForEntityLinking, default_model
from fofe_hf.cli.annotators import SPAN_FORMATS
from fofe_hf.core.errors import InputError
from fofe_hf.kb import build_kb
from fofe_hf.tasks import TASKS

SENTENCE = "Ada Lovelace was born in London."
TEXTS = [
    SENTENCE,
    "",
    " \n Oslo",
    "Jose\u0301 Mart\xadinez left \ud800 Madrid.",
    "It rained all day. " * 900 + SENTENCE,
]
# What a full install has beyond requirements-predict.txt.
ABSENT_MODULES = ["torch", "transformers", "accelerate", "datasets", "evaluate", "pyarrow", "scipy"]


@pytest.fixture(scope="module")
def tagger():
    return EntityTagger("en")


def test_results_equal_the_pipeline(tagger):
    ner = pipeline("ner", default_model(), device="cpu")
    assert tagger(TEXTS) == tagger(iter(TEXTS)) == ner(TEXTS)
    assert [entity["word"] for entity in tagger(SENTENCE)] == ["Ada Lovelace", "London"]
    options = {"threshold": 0.01, "nested": True, "ignore_labels": ["LOC"]}
    assert tagger(TEXTS, **options) == ner(TEXTS, **options) != ner(TEXTS)
    assert pickle.loads(pickle.dumps(tagger))(TEXTS) == ner(TEXTS)
    assert tagger([]) == []


def test_float32_equals_torch():
    ner = pipeline("ner", default_model(), device="cpu", backend="torch", dtype="float32")
    expected = [[pytest.approx(entity, abs=1e-4) for entity in row] for row in ner(TEXTS)]
    assert EntityTagger(dtype="float32", threads=2)(TEXTS) == expected


def test_a_hub_id_is_downloaded(trained, ner, hub):
    ner.model.push_to_hub("user/entity-tagger")
    ner.tokenizer.push_to_hub("user/entity-tagger")
    assert EntityTagger("user/entity-tagger")(SENTENCE) == ner(SENTENCE) != []


def test_invalid_arguments_are_named(tagger, trained, tmp_path):
    for value in ([SENTENCE, None], [["Oslo"]], {"text": SENTENCE}):
        with pytest.raises(TypeError, match="expected a string"):
            tagger(value)
    with pytest.raises(ValueError, match="threads is 0"):
        EntityTagger(threads=0)
    with pytest.raises(InputError, match="holds no model"):
        EntityTagger(tmp_path / "absent")
    with pytest.raises(InputError, match="FOFEForSequenceClassification"):
        EntityTagger(trained("classify"))
    config_path = shutil.copytree(trained("ner"), tmp_path / "newer") / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="upgrade fofe-hf"):
        EntityTagger(tmp_path / "newer")


def test_prediction_needs_only_the_small_requirements(tagger, tmp_path):
    (tmp_path / "input.txt").write_text(SENTENCE)
    script = f"""
import sys
sys.modules.update(dict.fromkeys({ABSENT_MODULES}))
from fofe_hf.cli import main
assert main(["predict", "--format", "jsonl", {SENTENCE!r}]) == 0
assert "numba" not in sys.modules
assert main(["predict", "--input", "input.txt", "--output", "output.jsonl"]) == 0
from fofe_hf import EntityTagger
assert len(EntityTagger()({SENTENCE!r})) == 2
"""
    interpreted = json.loads(run_python("-c", script, cwd=tmp_path))["entities"]
    assert interpreted == [pytest.approx(entity, abs=1e-5) for entity in tagger(SENTENCE)]
    assert json.loads((tmp_path / "output.jsonl").read_text())["entities"] == tagger(SENTENCE)


def test_copies_of_settings_are_current():
    assert TASKS["ner"].formats == TASKS["link"].formats == SPAN_FORMATS
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements-predict.txt").read_text().splitlines()
    assert {line for line in lines if not line.startswith("#")} <= set(project["dependencies"])


def test_a_linker_equals_its_pipeline(trained):
    texts = [*TEXTS, "Acme hired Alan Turing in Oslo , Bergen . " * 40]
    link = pipeline("entity-linking", trained("link"), dtype="float32", backend="torch")
    expected = [[pytest.approx(entity, abs=1e-4) for entity in row] for row in link(texts)]
    assert pickle.loads(pickle.dumps(EntityTagger(trained("link"))))(texts) == expected

    entities = [{"id": "person-1", "name": "Ada Lovelace"}]
    assert EntityTagger(trained("link"), kb=entities)(SENTENCE)[0]["kb_id"] == "person-1"


def test_the_numpy_ranker_equals_torch_with_pretrained_vectors(tmp_path):
    model = FOFEForEntityLinking.from_pretrained(default_model(), kb=build_kb(ENTITIES, tmp_path))
    torch.manual_seed(0)
    for parameter in model.head.ranker.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    options = {"tokenizer": AutoTokenizer.from_pretrained(default_model()), "dtype": "float32"}
    text = "Ada Lovelace left Oslo for London, and Acme hired Qzx Wvu."
    predicted, expected = (
        pipeline("entity-linking", model, backend=backend, **options)(text, top_k=3)
        for backend in ("onnx", "torch")
    )
    assert sum(len(entity["candidates"]) for entity in expected) > len(expected)
    assert predicted == approximate(expected)
