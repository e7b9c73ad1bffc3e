"""Opens input files, with decompression and size limits, and defines the read options."""

import codecs
import re
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from compression import bz2, gzip, lzma, zstd
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from io import TextIOWrapper
from pathlib import Path
from typing import IO, BinaryIO
from xml.etree.ElementTree import ParseError

from ..core.errors import Diagnostics, InputError

STANDARD_INPUT = "-"
MAX_DOCUMENT_CHARACTERS = 50_000_000
COMPRESSION_MODULES = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}


@dataclass(frozen=True)
class ReadOptions:
    """How to read input. docs/data.md explains the fields that have a flag of the same name.

    Attributes:
        annotation: what to read besides the text: "mentions", "relations", "tags", "trees",
            "label", "question", or None for the text alone.
        by_line: read plain text line by line even in a directory, where each file would
            otherwise be one document.
        running_text: join the lines of plain text into long documents.
        diagnostics: counts everything that is changed or skipped.
    """

    input_format: str | None = None
    encoding: str = "utf-8"
    text_field: str | None = None
    id_field: str | None = None
    label_field: str | None = None
    tag_columns: Sequence[int] = ()
    tag_names: Sequence[str] = ()
    rename_labels: Mapping[str, str] = field(default_factory=dict)
    keep_labels: Sequence[str] = ()
    offset_unit: str | None = None
    whole_files: bool = False
    source_dir: str | None = None
    annotation: str | None = "mentions"
    by_line: bool = False
    running_text: bool = False
    diagnostics: Diagnostics = field(default_factory=Diagnostics)


def strip_compression_suffix(path: Path) -> Path:
    """Return `path` without a final .gz, .bz2, .xz or .zst."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSION_MODULES else path


def get_base_name(path: Path) -> str:
    """Return the file name that starts the default ids of the documents in `path`."""
    return "stdin" if str(path) == STANDARD_INPUT else strip_compression_suffix(path).name


def is_pipe(path: Path) -> bool:
    """Return whether `path` is a stream that can be read only once, and may block."""
    return str(path) == STANDARD_INPUT or not path.is_file()


def compress_chunk(data: bytes, path: Path | None) -> bytes:
    """Compress `data` as the suffix of `path` specifies. Concatenated chunks are a valid file."""
    module = COMPRESSION_MODULES.get(path.suffix.lower()) if path else None
    if module is gzip:
        return gzip.compress(data, compresslevel=6)
    return module.compress(data) if module else data


@contextmanager
def open_binary(path: Path) -> Iterator[BinaryIO]:
    """Open a file, decompressing it according to its suffix, or standard input for "-"."""
    if str(path) == STANDARD_INPUT:
        with open(sys.stdin.fileno(), "rb", closefd=False) as file:
            yield file
        return
    module = COMPRESSION_MODULES.get(path.suffix.lower())
    with module.open(path, "rb") if module else open(path, "rb") as file:
        try:
            yield file
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            if module is None:
                raise
            raise InputError(f"{path}: the {path.suffix} file is damaged ({error})") from None


@contextmanager
def open_text(path: Path, encoding: str = "utf-8", newline: str | None = None) -> Iterator[IO[str]]:
    """Open `path` as `open_binary` does, and decode it, skipping a byte-order mark."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    try:
        with open_binary(path) as stream, TextIOWrapper(stream, codec, newline=newline) as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path}: this is not {encoding} text ({getattr(error, 'reason', error)}); "
            "specify its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None


@contextmanager
def open_xml(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for an XML parser, and add the file name and line to its errors."""
    try:
        with open_binary(path) as file:
            yield file
    except ParseError as error:
        raise InputError(f"{path}:{error.position[0]}: invalid XML: {error}") from None


def check_text(text: str, location: str, from_file: bool = True) -> str:
    """Return `text`; raise if it exceeds the size limit or, with `from_file`, contains NUL."""
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise InputError(
            f"{location}: a line or document may hold {MAX_DOCUMENT_CHARACTERS:,} characters; "
            "split it"
        )
    if from_file and "\0" in text:
        raise InputError(
            f"{location}: a NUL character; if the file is UTF-16, pass --encoding utf-16"
        )
    return text


def read_lines(
    path: Path, encoding: str = "utf-8", newline: str | None = None
) -> Iterator[tuple[int, str]]:
    """Yield each line number, from 1, and the line with its line ending."""
    with open_text(path, encoding, newline) as file:
        lines = iter(partial(file.readline, MAX_DOCUMENT_CHARACTERS + 1), "")
        for line_number, line in enumerate(lines, 1):
            if len(line) > MAX_DOCUMENT_CHARACTERS or "\0" in line:
                check_text(line, f"{path}:{line_number}")
            yield line_number, line


def read_whole(path: Path, encoding: str = "utf-8") -> str:
    """Return the content of a file that is one document, without newline translation."""
    with open_text(path, encoding, newline="") as file:
        return check_text(file.read(MAX_DOCUMENT_CHARACTERS + 1), str(path))


@lru_cache(maxsize=4096)
def normalize_field_name(name: str) -> str:
    """Return `name` in lower case, without punctuation or whitespace."""
    return re.sub(r"[\W_]", "", name).lower()


def find_field_index(names: Sequence[str], candidates: Sequence[str]) -> int | None:
    """Return the index in `names` of the first of `candidates`, ignoring case and punctuation."""
    normalized_names = list(map(normalize_field_name, names))
    for candidate in map(normalize_field_name, candidates):
        if candidate in normalized_names:
            return normalized_names.index(candidate)
    return None
