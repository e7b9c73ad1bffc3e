"""An export gives the pipeline's results with onnxruntime, tokenizers and numpy alone."""

import json
import pickle
from random import Random

import pytest
import torch
from support import create_untrained_model, generate_documents, run_python
from transformers import pipeline

from fofe_hf import FOFEForTokenClassification, FOFEForTokenSpanClassification, default_model
from fofe_hf.data import Document
from fofe_hf.export import export_onnx
from fofe_hf.export.runtime import word_cache
from fofe_hf.export.runtime.tagger import Tagger
from fofe_hf.tasks import Runner

EDGE_CASES = [
    "",
    " \n",
    "Oslo",
    "x" * 300,
    "é😀\u200b İzmir\r\n\r\n[PAD] ##a",
    "鲁迅在北京工作",
    "ᚠᚢa b",
    "." * 6000,
]


def build_texts():
    random = Random(0)
    lines = [document.text for document in generate_documents("ner", 400)]
    noise = ["".join(random.choices("aB1é -\n", k=random.randrange(200))) for _ in range(20)]
    return [*EDGE_CASES, *lines[:40], *noise, "\n".join(lines)]


def assert_close_entities(predicted, expected, tolerance=1e-4):
    assert any(expected)
    assert predicted == [[pytest.approx(item, abs=tolerance) for item in row] for row in expected]


def run_example(directory, texts):
    """Return the output of an export's example script, with no other package importable."""
    script = f"""
import runpy, sys
absent = ["torch", "transformers", "fofe_hf", "onnx", "numba", "scipy", "safetensors", "filelock"]
sys.modules.update(dict.fromkeys(absent))
sys.argv[1:] = {texts!r}
runpy.run_path("example.py", run_name="__main__")"""
    return list(map(json.loads, run_python("-c", script, cwd=directory).splitlines()))


def save_checkpoint(model, tokenizer, directory):
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"num_bigram_buckets": 64, "num_hidden_layers": 3, "alphas": [0.0, 0.95]},
        {"document_context": False, "use_bag_of_words": False, "use_char_cnn": False},
        {"num_hidden_layers": 0, "word_hidden_size": 0},
    ],
)
def test_the_graphs_and_the_engine_equal_torch(settings, tmp_path):
    model, tokenizer = create_untrained_model(
        FOFEForTokenSpanClassification, max_span_width=3, **settings
    )
    for layer in (model.head.proposer, model.head.classifier[-1]):
        torch.nn.init.normal_(layer.weight, std=0.2)
    checkpoint = save_checkpoint(model, tokenizer, tmp_path / "model")
    export_onnx(checkpoint, tmp_path / "onnx", int8=False)
    in_torch = pipeline("ner", checkpoint, dtype="float32", backend="torch")
    expected = in_torch(build_texts(), threshold=0.1, nested=True)
    assert sum(map(len, expected)) > 40
    in_engine = pipeline("ner", checkpoint, dtype="float32", backend="onnx")
    for predict in (in_engine, Tagger(tmp_path / "onnx", threads=2)):
        assert_close_entities(predict(build_texts(), threshold=0.1, nested=True), expected)


def test_the_bundled_model_runs_without_torch_or_the_package(fofe, tmp_path, monkeypatch):
    assert fofe("export", "--output", tmp_path)[0] == 0
    texts = build_texts()[:40]
    expected = pipeline("ner", default_model(), device="cpu")(texts)
    assert_close_entities(run_example(tmp_path, texts), expected, 0.01)
    assert "cc-by-sa" in (tmp_path / "MODEL_CARD.md").read_text()
    for name in ("words.onnx", "spans.onnx"):
        assert b"fofe_hf/" not in (tmp_path / name).read_bytes()

    monkeypatch.setattr(word_cache, "MAX_SPELLED_WORDS", 20)
    tagger = pickle.loads(pickle.dumps(Tagger(tmp_path)))
    for number in range(100):
        tagger(f"zq{number}")
    assert len(tagger.predictor.backend._cache._spelled_rows) <= 20
    assert_close_entities(list(map(tagger, texts)), expected, 0.01)

    status, _, errors = fofe("export", "--output", tmp_path)
    assert (status, "--overwrite" in errors) == (1, True)
    assert fofe("export", "--output", tmp_path, "--overwrite", "--dtype", "float32")[0] == 0


def test_an_exported_linker_gives_the_links_of_torch(trained, tmp_path):
    export_onnx(trained("link"), tmp_path)
    link = pipeline("entity-linking", trained("link"), dtype="float32", backend="torch")
    expected = link(build_texts()[:40])
    assert any(entity["kb_id"] for row in expected for entity in row)
    assert_close_entities(run_example(tmp_path, build_texts()[:40]), expected)


@pytest.mark.parametrize("transition_steps", [0, 2])
def test_an_exported_tagger_gives_the_tags_of_the_model(transition_steps, tmp_path):
    model, tokenizer = create_untrained_model(
        FOFEForTokenClassification, transition_steps=transition_steps
    )
    for parameter in model.head.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    checkpoint = save_checkpoint(model, tokenizer, tmp_path / "model")
    export_onnx(checkpoint, tmp_path / "onnx")
    texts = build_texts()[:20]
    documents = Runner(checkpoint, device="cpu").predict([Document("", text) for text in texts])
    expected = [list(zip(document.words, document.tags, strict=True)) for document in documents]
    assert len({tag for row in expected for _, tag in row}) > 1
    assert expected == [
        [((word["start"], word["end"]), word["entity"]) for word in row]
        for row in run_example(tmp_path / "onnx", texts)
    ]


def test_an_unsupported_model_leaves_no_output(trained, fofe, tmp_path):
    status, _, errors = fofe("export", "--model", trained("classify"), "--output", tmp_path / "out")
    assert (status, "classify model" in errors, list(tmp_path.iterdir())) == (1, True, [])
