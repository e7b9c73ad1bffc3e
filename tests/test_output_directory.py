"""What a run preserves, replaces and removes in its output directory."""

import json
import shutil
import stat

import pytest
from linking import ENTITIES
from support import SMALL_SETTINGS, generate_documents
from transformers import pipeline

from fofe_hf.core.atomic_write import lock_output
from fofe_hf.data import InputError
from fofe_hf.kb import KnowledgeBase, add_to_kb
from fofe_hf.tasks import Runner
from fofe_hf.training import TaskData, combine_models, train, train_ensemble, train_tasks
from fofe_hf.training.output import MANIFEST_FILE

KB_FILE = "knowledge_base.sqlite"
ONE_STEP = {
    "settings": SMALL_SETTINGS,
    "max_steps": 1,
    "eval_strategy": "no",
    "save_strategy": "no",
}
KEEP_KB_OUT = {"settings": SMALL_SETTINGS | {"save_kb": False}}
ADDED_ENTITY = {
    "id": "X1",
    "name": "Halden Steel",
    "aliases": {"HSteel": 4},
    "alt_ids": ["REG:77"],
    "types": ["company"],
    "popularity": 12,
}


def run_training(task, output, **options):
    return train(task, generate_documents(task, 30), output=output, **ONE_STEP | options)


@pytest.fixture(scope="module")
def saved_linker(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved") / "linker"
    run_training("link", directory, kb=ENTITIES)
    return directory


@pytest.fixture
def output(saved_linker, tmp_path):
    """Return an output directory that holds a linker and its knowledge base."""
    return shutil.copytree(saved_linker, tmp_path / "model")


def test_a_locked_output_is_refused_by_every_kind_of_run(trained, tmp_path):
    output = tmp_path / "model"
    documents = generate_documents("ner", 30)
    with lock_output(output):
        for start_run in [
            lambda: train("ner", documents, output=output),
            lambda: train_ensemble("ner", documents, output=output),
            lambda: combine_models([trained("ner")] * 2, output=output),
        ]:
            with pytest.raises(InputError, match="another command is writing"):
                start_run()
    assert not output.exists()


def test_the_lock_is_held_during_the_run(tmp_path):
    class Labeller:
        task = "ner"
        origin = "test"

        def __call__(self, documents):
            with pytest.raises(InputError, match="another command"), lock_output(tmp_path):
                pass
            return generate_documents("ner", 30)

    assert run_training("ner", tmp_path, labeller=Labeller()).scores


def test_replaced_files_keep_their_permissions(output):
    modes = dict.fromkeys(["model.safetensors", "tokenizer.json", "README.md", KB_FILE], 0o600)
    modes["config.json"] = 0o640
    for name, mode in modes.items():
        (output / name).chmod(mode)
    result = run_training("link", output, kb=ENTITIES[:-1], overwrite=True)
    result.save_pretrained(output)
    assert {name: stat.S_IMODE((output / name).stat().st_mode) for name in modes} == modes


def test_overwriting_removes_the_old_models_code_and_keeps_user_files(output):
    old_files = {
        "modeling_fofe.py": "from .dense import Scorer\nfrom .tokens import Aligner\n",
        "dense.py": "from .packing import (\n    Words,\n)\nclass Scorer: ...\n",
        "packing.py": "class Words: ...\n",
        "pipeline_spans.py": "class FOFESpanPipeline: ...\n",
        "generation_config.json": "{}",
    }
    user_files = {"tokens.py": "API = 1\n", "layers.py": "DEPTH = 2\n", "notes.txt": "mine"}
    for name, content in (old_files | user_files).items():
        (output / name).write_text(content)
    config = json.loads((output / "config.json").read_text())
    config["custom_pipelines"] = {"ner": {"impl": "pipeline_spans.FOFESpanPipeline"}}
    (output / "config.json").write_text(json.dumps(config))

    run_training("link", output, kb=ENTITIES, overwrite=True)
    assert [name for name in old_files if (output / name).exists()] == ["modeling_fofe.py"]
    assert {name: (output / name).read_text() for name in user_files} == user_files


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwriting_keeps_entities_from_kb_add(has_manifest, output):
    add_to_kb(output, [ADDED_ENTITY])
    if not has_manifest:
        (output / MANIFEST_FILE).unlink()
    for kb in (ENTITIES[1:], output / KB_FILE, ENTITIES[1:]):
        result = run_training("link", output, kb=kb, overwrite=True)
        for saved_kb in (KnowledgeBase(output), result.model.kb):
            assert saved_kb.resolve("REG:77") == ("X1",)
            assert not saved_kb.resolve(ENTITIES[0]["id"])
    query = "SELECT popularity, types, count FROM entities JOIN aliases ON number = entity"
    reopened_kb = KnowledgeBase(output)  # Its connection closes when it is garbage collected.
    rows = reopened_kb.database.execute(f"{query} WHERE written = 'HSteel'").fetchall()
    assert rows == [(12, '["company"]', 4)]


def test_an_unmodified_base_is_replaced_without_a_backup(output):
    run_training("link", output, kb=ENTITIES[:-1], overwrite=True)
    assert len(KnowledgeBase(output)) == len(ENTITIES) - 1
    assert list(output.parent.iterdir()) == [output]


@pytest.mark.parametrize("source", ["records", "output", "no linker"])
def test_a_base_that_is_not_saved_moves_out_of_the_output(source, output):
    add_to_kb(output, [ADDED_ENTITY])
    (output / KB_FILE).chmod(0o600)
    content = (output / KB_FILE).read_bytes()
    earlier_backup = output.with_name(f"model.{KB_FILE}")
    earlier_backup.write_text("earlier")
    if source == "no linker":
        run_training("ner", output, overwrite=True)
    else:
        kb = ENTITIES if source == "records" else output / KB_FILE
        result = run_training("link", output, kb=kb, overwrite=True, **KEEP_KB_OUT)
        assert result.model.kb.path.exists()
    backup = output.with_name(f"model.2.{KB_FILE}")
    assert not list(output.rglob("*.sqlite"))
    assert (backup.read_bytes(), stat.S_IMODE(backup.stat().st_mode)) == (content, 0o600)
    assert earlier_backup.read_text() == "earlier"


def test_keep_kb_out_also_moves_the_bases_of_other_tasks(saved_linker, tmp_path):
    output = tmp_path / "model"
    for name in ("link", "earlier"):
        shutil.copytree(saved_linker, output / "tasks" / name)
    tasks = [TaskData(task, generate_documents(task, 30)) for task in ("ner", "link")]
    train_tasks(tasks, output=output, kb=ENTITIES, overwrite=True, **ONE_STEP | KEEP_KB_OUT)
    assert not list(output.rglob("*.sqlite"))
    assert len(list(tmp_path.glob("*.sqlite"))) == 2


def test_a_linked_base_is_replaced_without_changing_its_target(output, tmp_path):
    target = (output / KB_FILE).rename(tmp_path / "shared.sqlite")
    (output / KB_FILE).symlink_to(target)
    run_training("link", output, kb=ENTITIES[:-1], overwrite=True)
    assert len(KnowledgeBase(target)) == len(ENTITIES)
    assert len(pipeline("entity-linking", model=output).model.kb) == len(ENTITIES) - 1


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
def test_a_truncated_file_is_named(name, output, tmp_path):
    (output / name).write_bytes((output / name).read_bytes()[:40])
    for load_model in [
        lambda: Runner(output),
        lambda: train("link", generate_documents("link", 30), output=tmp_path / "new", init=output),
        lambda: combine_models([output] * 2, output=tmp_path / "new"),
    ]:
        with pytest.raises(InputError) as error:
            load_model()
        assert str(output / name) in str(error.value)
