"""Stores a teacher's labels on disk, so that an interrupted run can resume."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.atomic_write import lock_output
from ..core.document import Document, Mention
from ..core.errors import InputError
from ..core.launcher import is_main_process
from ..core.serialization import document_to_dict


class LabelCache:
    """Labels keyed by text, in an append-only JSON Lines file that `fofe train` can read.

    Reading needs no lock. With `directory=None`, the labels are only held in memory.
    """

    def __init__(self, directory: str | Path | None, name: str) -> None:
        self.path = Path(directory, f"{name}.jsonl") if directory else None
        self.records: dict[str, dict[str, Any]] = {}
        self._bytes_read = 0
        self._lines_read = 0
        self._read_new_records()

    def __contains__(self, text: str) -> bool:
        return text in self.records

    def _read_new_records(self) -> None:
        if not (self.path and self.path.exists()):
            return
        with open(self.path, "rb") as file:
            file.seek(self._bytes_read)
            for line in file:
                if not line.endswith(b"\n"):  # An interrupted or concurrent write.
                    break
                self._bytes_read += len(line)
                self._lines_read += 1
                try:
                    record = json.loads(line)
                    self.records[record["text"]] = record
                except ValueError, KeyError, TypeError:
                    raise InputError(
                        f"{self.path}:{self._lines_read}: corrupt cache record; delete this line"
                    ) from None

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Lock the file against other runs, and remove an incomplete last line."""
        if not (self.path and is_main_process()):
            yield
            return
        with lock_output(self.path):
            self._read_new_records()
            if self.path.exists():
                os.truncate(self.path, self._bytes_read)
            yield

    def add_documents(self, documents: Sequence[Document]) -> None:
        """Store the labels of `documents`. Call this inside `lock_for_writing`."""
        new_records = []
        for document in documents:
            if document.text not in self.records:
                record = document_to_dict(document) | {"id": len(self.records) + 1}
                self.records[document.text] = record
                new_records.append(record)
        if self.path and is_main_process():
            with open(self.path, "a", encoding="ascii", newline="\n") as file:
                file.writelines(json.dumps(record) + "\n" for record in new_records)

    def apply_labels(self, document: Document) -> Document:
        """Return a copy of `document` that has only the cached labels of its text."""
        record = self.records[document.text]
        result = Document(document.id, document.text, source=document.source)
        result.mentions = [
            Mention(entity["start"], entity["end"], entity["entity_group"])
            for entity in record.get("entities", ())
        ]
        if "tags" in record:
            result.tags = record["tags"]
            result.words = []
            end = 0
            for word in record["tokens"]:
                start = document.text.index(word, end)
                end = start + len(word)
                result.words.append((start, end))
        return result
