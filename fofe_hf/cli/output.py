"""Writes predictions to a stream, or to a file from which an interrupted run can resume."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tqdm.auto import tqdm

from ..core.atomic_write import (
    copy_permissions,
    create_file_like,
    get_temporary_path,
    replace_file,
    write_atomically,
)
from ..core.document import Document
from ..core.errors import InputError
from ..data.files import compress_chunk
from ..data.writers import Writer

logger = logging.getLogger("fofe_hf")


class FormattedGroup(NamedTuple):
    """Input documents, and the formatted predictions for them."""

    documents: list[Document]
    text: str


def encode_output(text: str, path: Path | None) -> bytes:
    """Encode `text` as UTF-8, and compress it as the suffix of `path` specifies."""
    return compress_chunk(text.encode(errors="backslashreplace"), path)


def write_stream(
    stream: BinaryIO, groups: Iterable[FormattedGroup], writer: Writer, path: Path | None = None
) -> None:
    """Write and flush each group. `path` selects the compression."""
    header = writer.header  # Deferred, so that invalid input leaves the output empty.
    for group in groups:
        stream.write(encode_output(header + group.text, path))
        stream.flush()
        header = ""
    stream.write(encode_output(header + writer.footer, path))


def get_resume_paths(path: Path) -> tuple[Path, Path]:
    """Return the partial file and the progress file of the output `path`."""
    target = path.resolve() if path.is_symlink() else path
    return Path(f"{target}.partial"), Path(f"{target}.progress")


@dataclass
class _Progress:
    """The number of written documents, the size of their output, and the digest of their input."""

    settings: str
    documents: int = 0
    size: int = 0
    digest: str = ""

    def add_documents(self, documents: Iterable[Document]) -> None:
        for document in documents:
            content = f"{self.digest}\n{document.id!r}\n{document.text}"
            content += repr([document.mentions, document.question, document.trees])
            self.digest = hashlib.sha256(content.encode(errors="backslashreplace")).hexdigest()
            self.documents += 1


class ResumableOutput:
    """Appends to FILE.partial, and records in FILE.progress how much of it is complete.

    The caller holds the lock of FILE.

    Args:
        settings: everything but the input that determines the output. A run with other settings
            restarts.
    """

    def __init__(self, path: Path, settings: object) -> None:
        self.path = path
        self.partial_path, self.progress_path = get_resume_paths(path)
        self.progress = _Progress(repr(settings))

    def _load_progress(self) -> _Progress | None:
        if not (self.progress_path.is_file() and self.partial_path.is_file()):
            return None
        try:
            saved = _Progress(**json.loads(self.progress_path.read_bytes()))
            if not all(
                type(count) is int and count >= 0 for count in (saved.documents, saved.size)
            ):
                raise ValueError
        except ValueError, TypeError:
            logger.warning("%s is damaged; restarting from the first document", self.progress_path)
            return None
        is_complete = saved.size <= self.partial_path.stat().st_size
        return saved if is_complete and saved.settings == self.progress.settings else None

    def skip_written(self, documents: Iterator[Document]) -> None:
        """Consume the documents that an interrupted run wrote, and check that they are the same."""
        if saved := self._load_progress():
            self.progress.add_documents(islice(documents, saved.documents))
            self.progress.size = saved.size
            if self.progress != saved:
                self.progress_path.unlink(missing_ok=True)
                raise InputError(
                    f"the input differs from that of {self.partial_path}; run again to start anew"
                )

    def write_groups(self, groups: Iterable[FormattedGroup], writer: Writer) -> None:
        """Complete the partial file, saving the progress after each group."""
        if self.progress.documents:
            logger.info("Resuming after %d documents", self.progress.documents)
        with tqdm(unit=" documents", initial=self.progress.documents, disable=None) as progress_bar:
            for group in groups:
                self._append_text(group.text, writer.header)
                self.progress.add_documents(group.documents)
                with write_atomically(self.progress_path) as temporary_path:
                    temporary_path.write_text(json.dumps(asdict(self.progress)), "utf-8")
                progress_bar.update(len(group.documents))
        self._append_text(writer.footer, writer.header)

    def _append_text(self, text: str, header: str) -> None:
        for path in (self.progress_path, self.partial_path):
            if self.progress.size:
                copy_permissions(self.path, path, extra_mode=0o600)
            else:
                create_file_like(path, self.path)
        content = text if self.progress.size else header + text
        with open(self.partial_path, "ab") as file:
            file.truncate(self.progress.size)  # Drops what an interrupted write left.
            self.progress.size += file.write(encode_output(content, self.path))

    def commit(self, convert: Callable[[Path, Path], None] | None = None) -> None:
        """Replace FILE with the partial file. If this fails, the run can still be resumed.

        Args:
            convert: writes the content of its first path, in another format, to its second.
        """
        target = self.path.resolve()
        if convert:
            converted_path = get_temporary_path(target)
            create_file_like(converted_path, target)
            convert(self.partial_path, converted_path)
        replace_file(converted_path if convert else self.partial_path, target)
        self.progress_path.unlink(missing_ok=True)
        self.partial_path.unlink(missing_ok=True)
