"""The files that the stages exchange: one passage, or one passage's mentions, on each line."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Start offset, exclusive end offset and label.
Span = tuple[int, int, str]


@contextmanager
def create_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` on success, so that stages can resume."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"partial-{path.name}")
    yield temporary_path
    temporary_path.replace(path)


def write_rows(path: Path, rows: Iterable[Any]) -> None:
    with create_atomically(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read_rows(path: Path) -> list[Any]:
    with path.open(encoding="utf-8", newline="\n") as file:
        return list(map(json.loads, file))


class Workspace:
    """The paths of the intermediate files under one directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def get_text_path(self, corpus: str) -> Path:
        return self.directory / "text" / f"{corpus}.jsonl"

    def get_label_path(self, model_name: str, corpus: str) -> Path:
        return self.directory / "labels" / model_name / f"{corpus}.jsonl"

    def get_override_path(self, corpus: str) -> Path:
        return self.directory / "overrides" / f"{corpus}.jsonl"

    def get_teacher_path(self, model_name: str) -> Path:
        return self.directory / "teachers" / model_name

    def get_vector_path(self, name: str) -> Path:
        return self.directory / "vectors" / f"{name}.npz"

    def get_state_path(self, model_name: str) -> Path:
        return self.directory / "states" / f"{model_name}.pt"
