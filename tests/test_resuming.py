"""A resumed run verifies its data and settings, and replaces only its own files."""

import shutil
from dataclasses import replace

import pytest
from support import SMALL_SETTINGS, assert_same_weights, generate_documents

from fofe_hf import FOFEForTokenSpanClassification
from fofe_hf.data import InputError
from fofe_hf.training import train, train_ensemble
from fofe_hf.training.output import MANIFEST_FILE
from fofe_hf.training.resuming import FINGERPRINT_FILE

DOCUMENTS = generate_documents("ner", 200)
OPTIONS = {"settings": SMALL_SETTINGS, "max_steps": 4, "save_steps": 2, "eval_strategy": "no"}
OTHER_TEXT = [replace(item, text=item.text.replace("Oslo", "Rome")) for item in DOCUMENTS]


def resume_training(output, documents=DOCUMENTS, **options):
    return train("ner", documents, output=output, **OPTIONS | {"resume": True} | options)


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    train("ner", DOCUMENTS, output=directory, **OPTIONS)
    return directory


@pytest.fixture
def interrupted_run(finished_run, tmp_path):
    """Return an output directory that holds only the first checkpoint."""
    shutil.copytree(finished_run / "checkpoint-2", tmp_path / "checkpoint-2")
    return tmp_path


@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_an_unchanged_run_resumes_exactly(has_fingerprint, finished_run, interrupted_run):
    if not has_fingerprint:
        (interrupted_run / "checkpoint-2" / FINGERPRINT_FILE).unlink()
    expected = FOFEForTokenSpanClassification.from_pretrained(finished_run)
    assert_same_weights(resume_training(interrupted_run).model, expected)
    resume_training(interrupted_run, max_steps=6)
    assert "steps: `6`" in (interrupted_run / "README.md").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"documents": OTHER_TEXT}, "training data of ner has changed"),
        ({"documents": [replace(DOCUMENTS[0], unlabelled=[(0, 1)]), *DOCUMENTS[1:]]}, "training"),
        ({"dev": DOCUMENTS[:9]}, "dev data of ner has changed"),
        ({"learning_rate": 0.1}, "learning_rate is 0.1, but was unset"),
        ({"seed": 1}, "seed is 1, but was 42"),
        ({"settings": SMALL_SETTINGS | {"dropout": 0.3}}, "dropout is 0.3, but was 0.1"),
        ({"init": "default"}, "init is"),
    ],
)
def test_changed_data_or_settings_are_refused(changes, message, interrupted_run):
    with pytest.raises(InputError, match=message):
        resume_training(interrupted_run, **changes)
    assert [path.name for path in interrupted_run.iterdir()] == ["checkpoint-2"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"documents": OTHER_TEXT}, "lacks 1 repeated words of this data, such as 'Rome'"),
        ({"documents": DOCUMENTS * 3}, "another amount of data"),
        ({"per_device_train_batch_size": 2}, "train_batch_size is 2, but was 1"),
        ({"settings": SMALL_SETTINGS | {"dropout": 0.3}}, "dropout is 0.3, but was 0.1"),
    ],
)
def test_a_checkpoint_without_a_fingerprint_is_compared_by_content(
    changes, message, interrupted_run
):
    (interrupted_run / "checkpoint-2" / FINGERPRINT_FILE).unlink()
    with pytest.raises(InputError, match=message):
        resume_training(interrupted_run, **changes)


@pytest.mark.parametrize("name", ["README.md", "core_document.py", "knowledge_base.sqlite"])
@pytest.mark.parametrize("state", ["new", "interrupted", "finished"])
def test_a_users_file_is_never_replaced(state, name, finished_run, tmp_path):
    if state == "interrupted":
        shutil.copytree(finished_run / "checkpoint-2", tmp_path / "checkpoint-2")
    elif state == "finished":
        shutil.copytree(finished_run, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}.*--overwrite"):
        resume_training(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_an_interrupted_overwrite_resumes_without_the_flag(tmp_path, monkeypatch):
    def interrupt_run(*args):
        raise KeyboardInterrupt

    (tmp_path / "README.md").write_text("old")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("fofe_hf.training.TrainedModel.save_run_output", interrupt_run)
        resume_training(tmp_path, resume=False, overwrite=True)
    resume_training(tmp_path)
    assert "FOFE network" in (tmp_path / "README.md").read_text()


def test_an_incomplete_checkpoint_is_removed_only_if_a_run_wrote_it(tmp_path):
    (tmp_path / "checkpoint-9").mkdir()
    with pytest.raises(InputError, match="checkpoint-9"):
        resume_training(tmp_path)
    (tmp_path / MANIFEST_FILE).write_text('{"writer": "train"}')
    resume_training(tmp_path)
    assert not (tmp_path / "checkpoint-9").exists()


def test_a_finished_ensemble_verifies_its_data_and_files(tmp_path):
    options = OPTIONS | {"output": tmp_path, "size": 2, "max_steps": 1, "resume": True}
    train_ensemble("ner", DOCUMENTS, **options)
    with pytest.raises(InputError, match="training data of ner has changed"):
        train_ensemble("ner", OTHER_TEXT, **options)
    with pytest.raises(InputError, match="folds is 2, but was unset"):
        train_ensemble("ner", DOCUMENTS, folds=True, **options)
    (tmp_path / "members" / FINGERPRINT_FILE).unlink()
    with pytest.raises(InputError, match="trained on other text"):
        train_ensemble("ner", OTHER_TEXT, **options)
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match=r"README\.md"):
        train_ensemble("ner", DOCUMENTS, **options)
