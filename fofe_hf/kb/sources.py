"""Streams the entities of JSON, JSON Lines, CSV, TSV and OBO files, and of in-memory records."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import batched, chain, islice
from pathlib import Path

from ..core.errors import InputError
from ..data.delimited import (
    Header,
    NumberedLine,
    detect_delimiter,
    find_header,
    iter_table_rows,
    split_cells,
)
from ..data.files import ReadOptions, open_text, read_lines, strip_compression_suffix
from ..data.formats import check_readable
from ..data.paths import list_files
from ..data.readers.json_files import iter_json_values
from .entries import (
    FIELD_PATTERNS,
    LIST_FIELDS,
    REQUIRED_FIELDS,
    Entry,
    SourceOptions,
    build_entry,
    describe_missing_field,
    find_fields,
    is_list_literal,
)
from .obo import OBO_START, read_obo
from .wikidata import is_wikidata, parse_wikidata_item

SOURCE_FORMATS = ("json", "jsonl", "csv", "tsv", "obo")
MAX_HEADER_LINES = 100
# The number of rows that are inspected for list separators before any of them is parsed.
ROW_BATCH_SIZE = 5000
# A path or glob pattern, a list of those, or records.
KbSource = str | os.PathLike | Iterable[str | os.PathLike] | Iterable[Mapping[str, object]]


def read_entries(source: KbSource, options: SourceOptions) -> Iterator[Entry]:
    """Yield the entities of `source`."""
    if unknown_fields := options.fields.keys() - FIELD_PATTERNS.keys():
        raise InputError(
            f"there is no field {min(unknown_fields)!r}; choose from {', '.join(FIELD_PATTERNS)}"
        )
    items = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(items, list | tuple) or not all(
        isinstance(item, str | os.PathLike) for item in items
    ):
        records = ((f"record {number}", record) for number, record in enumerate(items, 1))
        yield from _parse_records(records, options)
        return
    for pattern in items:
        for path in list_files(os.fspath(pattern), ReadOptions(diagnostics=options.diagnostics)):
            match _detect_format(path, options):
                case "json" | "jsonl":
                    yield from _parse_records(_read_json_records(path, options), options)
                case "obo":
                    yield from read_obo(path, options)
                case _:
                    yield from _read_table(path, options)


def _detect_format(path: Path, options: SourceOptions) -> str:
    check_readable(path)
    name = options.input_format or strip_compression_suffix(path).suffix.lower()[1:]
    if name in SOURCE_FORMATS:
        return name
    if not path.is_file():
        raise InputError(f"{path}: specify the format of a pipe with --input-format")
    with open_text(path, options.encoding) as file:
        head = file.read(4096).lstrip()
    if OBO_START.search(head):
        return "obo"
    return "json" if head.startswith(("{", "[")) else "csv"


def _read_json_records(path: Path, options: SourceOptions) -> Iterator[tuple[str, object]]:
    """Yield (location, record), unwrapping {"entities": [...]} and {"entities": {"Q1": ...}}."""
    with open_text(path, options.encoding) as file:
        for line_number, value in iter_json_values(file, path):
            values = list(value.values()) if isinstance(value, dict) else []
            content = values[0] if len(values) == 1 else None
            if not isinstance(content, dict | list):
                yield f"{path}:{line_number}", value
                continue
            records = content.values() if isinstance(content, dict) else content
            for number, record in enumerate(records, 1):
                yield f"{path}:{line_number} (record {number})", record


def _report_unused_fields(
    names: Iterable[str], fields: Mapping[str, str], location: str, options: SourceOptions
) -> None:
    for name in names:
        message = f"the field {name!r} is not read; --fields can assign it"
        if name and name not in fields.values() and message not in options.diagnostics.counts:
            options.diagnostics.add(message, location)


def _parse_records(
    records: Iterable[tuple[str, object]], options: SourceOptions
) -> Iterator[Entry]:
    seen_fields: set[str] = set()
    separators = dict.fromkeys(LIST_FIELDS, options.list_separator or "|")

    @lru_cache(256)
    def find_record_fields(keys: tuple[str, ...]) -> dict[str, str]:
        fields = find_fields(keys, options.fields)
        for name in REQUIRED_FIELDS:
            if name not in fields:
                raise InputError(f"{location}: {describe_missing_field(name, keys)}")
        _report_unused_fields(keys, fields, location, options)
        seen_fields.update(fields)
        return fields

    for location, record in records:
        if not isinstance(record, Mapping):
            raise InputError(
                f"{location}: expected an object with an id and a name, not {record!r:.60}"
            )
        if not is_wikidata(record):
            values = {name: record[key] for name, key in find_record_fields(tuple(record)).items()}
            yield build_entry(values, location, separators)
        elif entry := parse_wikidata_item(record, location, options):
            yield entry
    if seen_fields and (missing_fields := options.fields.keys() - seen_fields):
        raise InputError(f"no record has the field {options.fields[min(missing_fields)]!r}")


def _find_table_header(head: list[NumberedLine], path: Path, options: SourceOptions) -> Header:
    """Return the first line that names an id and a name column. It may be a comment (MEDIC)."""
    required_fields = [*REQUIRED_FIELDS, *options.fields]

    def is_header(names: list[str]) -> bool:
        return find_fields(names, options.fields).keys() >= set(required_fields)

    if header := find_header(((number, line.lstrip("# ")) for number, line in head), is_header):
        return header
    lines = [line for _, line in head if line.strip() and not line.startswith("#")]
    delimiter = detect_delimiter(lines, lambda cells: len(cells) > 1) or ","
    rows = (split_cells(line, delimiter) for line in lines)
    names = next((cells for cells in rows if sum(map(bool, cells)) > 1), [])
    fields = find_fields(names, options.fields)
    header_advice = "add a header row with the columns id and name"
    # Ids usually contain digits, and column names do not.
    if not names or (not fields and re.search(r"\d", "".join(names))):
        raise InputError(f"{path}: no header; {header_advice}")
    missing_field = next(name for name in required_fields if name not in fields)
    if missing_field in options.fields:
        message = f"no column {options.fields[missing_field]!r} among {', '.join(names)}"
    else:
        message = describe_missing_field(missing_field, names)
    raise InputError(f"{path}: {message}" if fields else f"{path}: {message}, or {header_advice}")


def _select_separator(
    characters: set[str], file_characters: set[str], column: str, path: Path, requested: str | None
) -> str:
    """Return a column's list separator, given which of "|;," occur in it and in the file."""
    if requested and (requested != "," or "," in characters):
        return requested
    if characters == {","} == file_characters:
        raise InputError(
            f"{path}: the commas in the column {column!r} may separate items or be part of them; "
            "pass --list-separator , or --list-separator '|'"
        )
    return "|" if "|" in characters else ";"


def _read_table(path: Path, options: SourceOptions) -> Iterator[Entry]:
    lines = read_lines(path, options.encoding, newline="")
    head = list(islice(lines, MAX_HEADER_LINES))
    if not any(line.strip() for _, line in head):
        return
    header = _find_table_header(head, path, options)
    fields = find_fields(header.names, options.fields)
    _report_unused_fields(header.names, fields, str(path), options)
    columns = {name: header.names.index(column) for name, column in fields.items()}
    seen_characters = {name: set[str]() for name in LIST_FIELDS if name in fields}
    body = chain(head[header.line_number :], lines)
    all_rows = iter_table_rows(body, header, path, skip_comments=True)
    rows = ((line_number, cells) for line_number, cells in all_rows if cells)
    for batch in batched(rows, ROW_BATCH_SIZE, strict=False):
        for name, characters in seen_characters.items():
            column_cells = (cells[columns[name]] for _, cells in batch)
            text = "".join(cell for cell in column_cells if not is_list_literal(cell))
            characters.update(character for character in "|;," if character in text)
        file_characters = set[str]().union(*seen_characters.values())
        separators = {
            name: _select_separator(
                characters, file_characters, fields[name], path, options.list_separator
            )
            for name, characters in seen_characters.items()
        }
        for line_number, cells in batch:
            values = {name: cells[index] for name, index in columns.items()}
            yield build_entry(values, f"{path}:{line_number}", separators)
