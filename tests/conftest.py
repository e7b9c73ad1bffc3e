import atexit
import os
import shutil
import tempfile
from pathlib import Path

import hub_server
import pytest
from filelock import FileLock

# Before huggingface_hub is imported: every request goes to our own server, and no cache is shared.
HUB = hub_server.start()
HOME = tempfile.mkdtemp()
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
for variable in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE"):
    os.environ.pop(variable, None)
os.environ.update(
    HF_ENDPOINT=HUB.url,
    HF_HOME=HOME,
    HF_TOKEN=hub_server.TOKEN,
    HF_HUB_ETAG_TIMEOUT="60",
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    OMP_NUM_THREADS="1",
    TOKENIZERS_PARALLELISM="false",
)


@pytest.fixture
def hub():
    return HUB


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Return a function from a task's name to the directory of a small model trained for it."""
    from support import SMALL_SETTINGS, generate_documents, get_kb_options

    from fofe_hf.training import train

    # Shared by the workers of pytest-xdist; FOFE_TEST_MODELS keeps the models between runs.
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    root = Path(os.environ.get("FOFE_TEST_MODELS") or shared / "models")

    def get_model_directory(task):
        directory = root / task
        with FileLock(root / f"{task}.lock"):
            if (directory / "README.md").exists():
                return directory
            shutil.rmtree(directory, ignore_errors=True)
            data = [generate_documents(task, count, seed) for count, seed in [(600, 0), (60, 1)]]
            options = {"max_steps": 400 if task in ("ner", "link", "relation") else 80}
            options |= {"learning_rate": 0.01, **get_kb_options(task)}
            options |= {"init": "none"} if task in ("relation", "pronoun", "parse") else {}
            # With more steps the loss reaches zero, and the gradient tests become vacuous.
            options |= {"max_steps": 30} if task == "pronoun" else {}
            train(task, *data, output=directory, settings=SMALL_SETTINGS, eval_steps=0.5, **options)
        return directory

    return get_model_directory


@pytest.fixture(scope="session")
def ner(trained):
    from transformers import pipeline

    return pipeline("token-classification", model=trained("ner"), device="cpu")


@pytest.fixture
def fofe(capsys):
    """Return a function that runs the command, and returns its status, output and errors."""
    from fofe_hf.cli import main

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit_request:
            status = exit_request.code
        return status, *capsys.readouterr()

    return run
