"""Pushing trained models to the mock Hub."""

import json
import pickle

import pytest
from hub_server import TOKEN, Repo
from linking import ENTITIES
from support import SMALL_SETTINGS, generate_documents, write_jsonl

from fofe_hf.data import InputError
from fofe_hf.training import train

KB_FILE = "knowledge_base.sqlite"
ONE_STEP = {"settings": SMALL_SETTINGS, "max_steps": 1}


@pytest.fixture
def repo_id(request, hub):
    repo_id = f"tester/{request.node.originalname}"
    hub.repos.pop(repo_id, None)
    return repo_id


@pytest.fixture(params=["train", "distill", "ensemble", "combine"])
def command(request, trained, tmp_path):
    """Return the arguments of each command that can push."""
    data = write_jsonl(tmp_path / "data.jsonl", generate_documents("ner", 30))
    training = ["--train", data, "--init", trained("ner"), "--max_steps", 1]
    arguments = {
        "train": ["train", "ner", *training],
        "distill": ["distill", "--teacher", trained("ner"), *training],
        "ensemble": ["ensemble", "--seeds", 2, *training],
        "combine": ["ensemble", "--models", trained("ner"), trained("ner")],
    }
    return [*arguments[request.param], "--output", tmp_path / "model", "--push_to_hub"]


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    output = tmp_path_factory.mktemp("linker")
    return train("link", generate_documents("link", 30), output=output, kb=ENTITIES, **ONE_STEP)


def test_a_public_repository_is_refused_before_training(command, repo_id, hub, fofe, tmp_path):
    hub.repos[repo_id] = Repo(private=False)
    status, _, errors = fofe(*command, "--hub_model_id", repo_id)
    assert status == 1
    assert f"{repo_id} is public" in errors
    assert not hub.repos[repo_id].files
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["data.jsonl"]


def test_a_requested_public_push_creates_its_branch_and_stores_no_token(
    command, repo_id, hub, fofe, tmp_path
):
    hub.repos[repo_id] = Repo(private=False)
    flags = ["--hub_private_repo", "false", "--hub_revision", "trial/1", "--hub_token", TOKEN]
    status, output, errors = fofe(*command, "--hub_model_id", repo_id, *flags)
    assert status == 0
    pushed_files = hub.repos[repo_id].branches["trial/1"]
    assert "model.safetensors" in pushed_files
    assert not hub.repos[repo_id].files
    contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    contents += [*pushed_files.values(), (output + errors).encode()]
    assert not any(TOKEN.encode() in content for content in contents)


def test_the_branch_exists_before_training(repo_id, hub, tmp_path):
    options = {"push_to_hub": True, "hub_model_id": repo_id, "hub_revision": "trial"}
    with pytest.raises(InputError, match="too little data"):
        train("ner", generate_documents("ner", 1), output=tmp_path, **options)
    assert list(hub.repos[repo_id].branches) == ["trial"]


def test_the_result_holds_no_token(tmp_path):
    result = train(
        "ner", generate_documents("ner", 30), output=tmp_path, hub_token=TOKEN, **ONE_STEP
    )
    assert TOKEN.encode() not in pickle.dumps(result.build_card)


def test_push_to_hub_refuses_a_public_repository_unless_asked(linker, repo_id, hub):
    hub.repos[repo_id] = Repo(private=False)
    with pytest.raises(InputError, match="private=False"):
        linker.push_to_hub(repo_id)
    assert not hub.repos[repo_id].files
    for _ in range(2):
        linker.push_to_hub(repo_id, private=False, revision="trial")
    assert KB_FILE in hub.repos[repo_id].branches["trial"]


def test_a_push_deletes_the_earlier_base_and_code(linker, repo_id, hub, monkeypatch, caplog):
    linker.push_to_hub(repo_id)
    files = hub.repos[repo_id].files
    assert KB_FILE in files
    assert json.loads(files["config.json"])["auto_map"]["AutoModel"].startswith("modeling_fofe.")
    files["modeling_fofe.py"] = b"from .dense import Scorer\n"
    files["dense.py"] = b"class Scorer: ...\n"
    files["handler.py"] = b"mine"
    monkeypatch.setattr(linker.model.config, "save_kb", False)
    linker.push_to_hub(repo_id)
    assert files.keys() & {KB_FILE, "dense.py", "handler.py"} == {"handler.py"}
    assert "a copy is at" in caplog.text
