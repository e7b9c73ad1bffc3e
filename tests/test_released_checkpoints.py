"""Checkpoints of format 1, saved by version 0.1.0, load whole and give the recorded results."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file
from support import ROOT, run_python

import fofe_hf  # noqa: F401

DIRECTORIES = sorted(path for path in (ROOT / "tests/saved").iterdir() if path.name != "linker-1")
each_checkpoint = pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda path: path.name)

REMOTE_SCRIPT = """
import json, sys
sys.modules["fofe_hf"] = None
from transformers import pipeline
results = []
for directory, task, text, options in json.loads(sys.argv[1]):
    predict = pipeline(task, model=directory, dtype="float32", trust_remote_code=True)
    results.append(predict(text, **options))
print(json.dumps(results, default=float))
"""


def read_expected(directory):
    """Return the recorded inputs and results, with floats that compare approximately."""
    return json.loads(
        (directory / "expected.json").read_text("utf-8"),
        parse_float=lambda text: pytest.approx(float(text), abs=1e-4),
    )


def load_model(directory):
    auto_class = getattr(transformers, read_expected(directory)["auto_class"])
    return auto_class.from_pretrained(directory)


@each_checkpoint
def test_every_weight_loads_and_the_results_are_unchanged(directory):
    expected, model = read_expected(directory), load_model(directory)
    saved_weights = load_file(directory / "model.safetensors")
    loaded_weights = model.state_dict()
    assert loaded_weights.keys() - saved_weights.keys() <= {"lm_head.output.weight"}
    assert all(torch.equal(loaded_weights[name], weight) for name, weight in saved_weights.items())

    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    states = model.fofe(**tokenizer(expected["text"], return_tensors="pt")).last_hidden_state
    assert states[0, [0, -1]].tolist() == expected["last_hidden_state"]
    if "pipeline" in expected:
        predict = transformers.pipeline(expected["pipeline"], model=directory, dtype="float32")
        assert predict(expected["text"], **expected["options"]) == expected["predictions"]


def test_the_results_are_unchanged_as_remote_code(tmp_path):
    jobs, expected_results = [], []
    for directory in DIRECTORIES:
        if "pipeline" in (expected := read_expected(directory)):
            copy = tmp_path / directory.name
            load_model(directory).save_pretrained(copy)
            transformers.AutoTokenizer.from_pretrained(directory).save_pretrained(copy)
            jobs.append([str(copy), expected["pipeline"], expected["text"], expected["options"]])
            expected_results.append(expected["predictions"])
    output = run_python("-c", REMOTE_SCRIPT, json.dumps(jobs), cwd=tmp_path)
    assert json.loads(output) == expected_results
