"""Guards an output directory against overwriting, and records which files a run has written."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..core.atomic_write import lock_output, write_atomically
from ..core.errors import InputError
from ..core.flattening import flatten_modules
from ..core.launcher import is_main_process
from ..linking.knowledge_base import KB_FILE
from ..modeling_fofe import ENTRY_MODULE

TASKS_DIRECTORY = "tasks"
MEMBERS_DIRECTORY = "members"
CARD_FILE = "README.md"
MANIFEST_FILE = ".fofe_manifest.json"
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_MODEL_FILES = (
    *("config.json", "generation_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", CARD_FILE, KB_FILE),
)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of a file."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass
class Manifest:
    """A record of the files that training wrote to one model directory.

    Attributes:
        writer: the kind of run that owns the directory: "train", "ensemble" or "save".
        digests: of the files that this run may replace without `--overwrite`.
        kb_digest: of the knowledge base as it was saved.
        kb_entity_count: the number of entities that came from the base's source. Those with
            higher numbers were added by `fofe kb add`.
    """

    writer: str = ""
    digests: list[str] = field(default_factory=list)
    kb_digest: str | None = None
    kb_entity_count: int | None = None

    @classmethod
    def from_directory(cls, directory: Path) -> Manifest:
        """Return the manifest of `directory`. A missing or damaged one lists no files."""
        try:
            return cls(**json.loads((directory / MANIFEST_FILE).read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return cls()

    def save_to(self, directory: Path) -> None:
        with write_atomically(directory / MANIFEST_FILE) as path:
            path.write_text(json.dumps(asdict(self)), "utf-8")

    def is_replaceable(self, path: Path) -> bool:
        """Return whether the run wrote `path`. Its base may have changed: saving keeps changes."""
        if path.name == KB_FILE and self.kb_digest:
            return True
        return path.is_file() and compute_file_digest(path) in self.digests


def list_checkpoints(directory: Path) -> list[Path]:
    """Return the directories of Trainer's checkpoints, oldest first."""
    paths = directory.glob("checkpoint-*")
    checkpoints = [path for path in paths if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(checkpoints, key=lambda path: int(path.name.rpartition("-")[2]))


def remove_checkpoints(directory: Path) -> None:
    """Remove an earlier run's checkpoints, which Trainer would mistake for this run's."""
    for checkpoint in list_checkpoints(directory):
        shutil.rmtree(checkpoint)


def _list_model_files(directory: Path) -> list[Path]:
    """Return the existing files that saving a model to `directory` could replace."""
    names = [*_MODEL_FILES, *flatten_modules(_PACKAGE_DIRECTORY, ENTRY_MODULE)]
    return [directory / name for name in names if (directory / name).exists()]


def _list_model_directories(directory: Path, other_tasks: Iterable[str]) -> list[Path]:
    return [directory, *(directory / TASKS_DIRECTORY / name for name in other_tasks)]


def check_output_directory(directory: Path, may_overwrite: bool) -> None:
    """Create `directory`, or raise `InputError` if saving a model in it would replace a file."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file; the output must be a directory")
    progress = [*list_checkpoints(directory), *directory.glob(MEMBERS_DIRECTORY)]
    conflicts = [*_list_model_files(directory), *directory.glob(TASKS_DIRECTORY), *progress]
    if conflicts and not may_overwrite:
        alternative = ", or --resume to continue training" if progress else ""
        raise InputError(
            f"{directory} already holds {conflicts[0].name}; "
            f"pass --overwrite to replace it{alternative}"
        )
    directory.mkdir(parents=True, exist_ok=True)


def check_resumed_output(directory: Path, writer: str, other_tasks: Iterable[str] = ()) -> None:
    """Raise `InputError` if finishing the run would replace a file that the run did not write."""
    for model_directory in _list_model_directories(directory, other_tasks):
        manifest = Manifest.from_directory(model_directory)
        for path in _list_model_files(model_directory):
            if manifest.writer != writer or not manifest.is_replaceable(path):
                raise InputError(
                    f"this run did not write {path}, or the file has changed since; "
                    "move it, or add --overwrite to replace it"
                )


def claim_output(directory: Path, writer: str, other_tasks: Iterable[str] = ()) -> None:
    """Record that the run may replace the present files, so that it resumes without --overwrite."""
    for model_directory in _list_model_directories(directory, other_tasks):
        if model_directory.is_dir():
            manifest = Manifest.from_directory(model_directory)
            manifest.writer = writer
            manifest.digests = list(map(compute_file_digest, _list_model_files(model_directory)))
            manifest.save_to(model_directory)


@contextmanager
def lock_run_output(directory: Path) -> Iterator[None]:
    """Lock `directory` in the main process, which is the only one that saves models."""
    if is_main_process():
        with lock_output(directory):
            yield
    else:
        yield
