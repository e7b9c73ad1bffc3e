import runpy
import shutil
import sys
import zipfile

import pytest
from support import ROOT, assert_same_weights, run_python

from fofe_hf import FOFEForTokenSpanClassification

SAMPLE = ROOT / "examples/data/sample.jsonl"


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


@pytest.mark.parametrize("name", ["finetune_with_trainer.py", "accelerate_loop.py"])
def test_fine_tuning_examples_save_a_changed_model(name, trained, tmp_path):
    run_python(ROOT / "examples" / name, trained("ner"), SAMPLE, tmp_path)
    models = map(FOFEForTokenSpanClassification.from_pretrained, (trained("ner"), tmp_path))
    with pytest.raises(AssertionError, match="not equal"):
        assert_same_weights(*models)


def test_multitask_example_predicts_the_auxiliary_task(monkeypatch, tmp_path, capsys):
    run_example(monkeypatch, "multitask.py", SAMPLE, tmp_path)
    assert "'label': 'names'" in capsys.readouterr().out


def test_sharing_example_pushes_a_model_card(monkeypatch, tmp_path, hub):
    run_example(monkeypatch, "share.py", SAMPLE, tmp_path, "tester/shared")
    assert b"license: apache-2.0" in hub.repos["tester/shared"].files["README.md"]


def test_wheel_contains_every_module(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "fofe_hf", source / "fofe_hf")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run_python(
        "-c",
        f"from setuptools.build_meta import build_wheel; build_wheel('{tmp_path}')",
        cwd=source,
    )
    wheel_files = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    modules = [file.relative_to(ROOT).as_posix() for file in ROOT.glob("fofe_hf/**/*.py")]
    bundled = [file.relative_to(ROOT).as_posix() for file in ROOT.glob("fofe_hf/bundled/english/*")]
    assert {*modules, *bundled, "fofe_hf/py.typed"} <= set(wheel_files)
