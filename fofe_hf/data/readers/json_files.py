"""JSON and JSON Lines, parsed one record at a time."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from ...core.document import Document
from ...core.errors import InputError
from ..fields import TEXT_FIELDS, WORD_FIELDS, matches_name
from ..files import (
    MAX_DOCUMENT_CHARACTERS,
    ReadOptions,
    check_text,
    get_base_name,
    is_pipe,
    open_text,
)
from ..labels import NESTING_MESSAGE
from ..records import SourceRecord, read_records

CHUNK_SIZE = 1 << 20
# On a pipe, an incomplete value is parsed again after each line, until it has this length.
MAX_INCREMENTAL_CHARACTERS = 4096
_MAX_RECORD_CHARACTERS = 4 * MAX_DOCUMENT_CHARACTERS
# A syntax error this close to the end of the buffer may be a truncated literal or escape.
_MAX_LITERAL_LENGTH = 16
# The start of a list of records, as opposed to a line with one [text, annotations] pair.
_LIST_START = re.compile(r"""\s*\[(?=\s*(?:[\[\]{]|null|"(?:[^"\\]|\\.)*+"\s*(?:\]|,\s*["n])))""")
_SEPARATOR = re.compile(r"[\s,\ufeff]+")


def iter_json_values(file: IO[str], path: Path) -> Iterator[tuple[int, object]]:
    """Yield the line number and value of each item of a list, or of each concatenated value."""
    is_stream = is_pipe(path)

    def read_more(pending_length: int) -> str:
        if is_stream and pending_length < MAX_INCREMENTAL_CHARACTERS:
            return file.readline(_MAX_RECORD_CHARACTERS)
        return file.read(max(CHUNK_SIZE, pending_length))

    buffer = read_more(0)
    while buffer.isspace() and (more := read_more(len(buffer))):
        buffer += more
    if buffer.lstrip().startswith("[") and not buffer.rstrip().endswith("]"):
        buffer += file.read(CHUNK_SIZE)  # `_LIST_START` needs the first item.
    check_text(buffer[:CHUNK_SIZE], str(path))
    decoder = json.JSONDecoder()
    list_start = _LIST_START.match(buffer)
    is_in_list = list_start is not None
    offset = list_start.end() if list_start else 0
    line_number = 1
    counted_offset = 0
    while True:
        if separator := _SEPARATOR.match(buffer, offset):
            offset = separator.end()
        line_number += buffer.count("\n", counted_offset, offset)
        counted_offset = offset
        if is_in_list and buffer.startswith("]", offset):
            is_in_list = False
            offset += 1
            continue
        try:
            value, offset = decoder.raw_decode(buffer, offset)
        except RecursionError:
            raise InputError(f"{path}:{line_number}: {NESTING_MESSAGE}") from None
        except json.JSONDecodeError as error:
            pending_length = len(buffer) - offset
            if pending_length > _MAX_RECORD_CHARACTERS:
                check_text(buffer, f"{path}:{line_number}")
            is_near_end = error.pos > len(buffer) - _MAX_LITERAL_LENGTH
            may_be_truncated = is_near_end or error.msg.startswith("Unterminated")
            if may_be_truncated and (more := read_more(pending_length)):
                buffer = buffer[offset:] + more
                offset = counted_offset = 0
                continue
            if not pending_length and not is_in_list:
                return
            error_line = line_number + buffer.count("\n", offset, error.pos)
            cause = "the file ends too early" if error.pos == len(buffer) else error.msg
            context = (
                f", in the record from line {line_number}" if error_line != line_number else ""
            )
            raise InputError(f"{path}:{error_line}: invalid JSON{context}: {cause}") from None
        yield line_number, value


def _is_record_list(value: object, options: ReadOptions) -> bool:
    if not isinstance(value, list):
        return False
    first = next((item for item in value if item is not None), None)
    if isinstance(first, list):
        return len(first) == 2 and isinstance(first[0], str)
    names = (*TEXT_FIELDS, *WORD_FIELDS, "paragraphs", options.text_field or "text")
    return isinstance(first, dict) and any(matches_name(name, names) for name in first)


def _unwrap_records(value: object, options: ReadOptions) -> Sequence[object]:
    """Return the records in a wrapper object such as {"data": [...]}, or else `value` alone."""
    if not isinstance(value, dict) or (options.text_field or "text") in value:
        return [value]
    if "paragraphs" in value or not value.keys().isdisjoint(WORD_FIELDS):
        return [value]
    lists = [item for item in value.values() if _is_record_list(item, options)]
    if len(lists) != 1:
        return [value]
    has_text = any(
        isinstance(item, str | dict) and matches_name(name, TEXT_FIELDS)
        for name, item in value.items()
    )
    return [value] if has_text else lists[0]


def _iter_records(path: Path, options: ReadOptions) -> Iterator[SourceRecord]:
    base_name = get_base_name(path)
    record_number = 0
    previous_line_number = 0
    with open_text(path, options.encoding) as file:
        for line_number, value in iter_json_values(file, path):
            for record in _unwrap_records(value, options):
                record_number += 1
                location = f"{path}:{line_number}"
                if line_number == previous_line_number:
                    location += f" (record {record_number})"
                previous_line_number = line_number
                yield SourceRecord(record, location, f"{base_name}:{record_number}")


def read_json(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read native records, or the JSON export of an annotation tool."""
    return read_records(_iter_records(path, options), options, is_stream=is_pipe(path))
