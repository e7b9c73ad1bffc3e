"""File helpers that the `prepare*.py` scripts share."""

import gzip
import json
import tarfile
from collections.abc import Iterable
from pathlib import Path


def read_gzip_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    """Return the lines of a gzip file, with their line endings."""
    with gzip.open(path, "rt", encoding=encoding) as file:
        return list(file)


def read_tar_texts(path: Path) -> dict[str, str]:
    """Return the text of each file in a tar archive, by its name."""
    with tarfile.open(path) as archive:
        return {
            member.name: archive.extractfile(member).read().decode()
            for member in archive
            if member.isfile()
        }


def write_jsonl(path: Path, records: Iterable[dict]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
