"""CSV and TSV files with a header, and a document, a mention or a word on each row."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, tee
from pathlib import Path

from ...core.document import Document
from ...core.errors import InputError
from .. import label_studio
from ..delimited import (
    MAX_HEADER_LINES,
    Header,
    NumberedLine,
    NumberedRow,
    find_header,
    iter_table_rows,
    split_cells,
)
from ..fields import (
    END_FIELDS,
    ID_FIELDS,
    LABEL_FIELDS,
    LINK_FIELDS,
    MAX_IDENTIFIER_WORDS,
    SAMPLE_RECORDS,
    START_FIELDS,
    TEXT_FIELDS,
    WORD_FIELDS,
    compute_mean_word_count,
    matches_name,
)
from ..files import ReadOptions, find_field_index, get_base_name, is_pipe, read_lines
from ..offsets import RawMention, parse_integer, resolve_mentions
from ..records import SourceRecord, read_records
from ..tags import OUTSIDE, has_bare_types, is_scheme_tag
from .columns import SAMPLE_LINES, ColumnLayout, build_sentence

_WORD_COLUMNS = ("word", "token", "form")
_SENTENCE_COLUMNS = ("sentence", "sentence_id", "sent_id", "sent", "sentence_idx", "sentence_no")
# In a table of words, the other text fields ("sentence", "document") usually hold ids.
_UNAMBIGUOUS_TEXT_COLUMNS = ("text", "content", "body", "full_text")
_TAG_COLUMNS = {
    "mentions": ("ner", "ner_tag", "tag", "label", "entity", "iob", "bio", "tags", "labels"),
    "tags": ("upos", "pos", "pos_tag", "tag", "label"),
}
_MENTION_LABEL_COLUMNS = ("label", "entity_group", "entity_type", "type", "tag")
_KNOWN_FIELDS = (*chain(TEXT_FIELDS, WORD_FIELDS, *LABEL_FIELDS.values()), "annotation_id")


@dataclass(frozen=True)
class _Table:
    """An open table. `sample` holds the cells of its first non-blank rows."""

    path: Path
    header: Header
    sample: list[list[str]]
    options: ReadOptions

    def find_column(self, default_names: Sequence[str], name: str | None = None) -> int | None:
        """Return the index of the column `name`, which must exist, or of a default column."""
        index = find_field_index(self.header.names, [name] if name else default_names)
        if name and index is None:
            raise InputError(
                f"{self.path}:{self.header.line_number}: no column {name!r} in "
                f"{', '.join(self.header.names)}"
            )
        return index

    def get_sample_column(self, index: int) -> list[str]:
        return [cells[index].strip() for cells in self.sample if index < len(cells)]


def find_text_header(lines: Iterable[NumberedLine], options: ReadOptions) -> Header | None:
    """Return the first row that names a text column or a word column."""
    names = (
        [options.text_field] if options.text_field else _WORD_COLUMNS + TEXT_FIELDS + WORD_FIELDS
    )
    return find_header(
        islice(lines, MAX_HEADER_LINES), lambda cells: find_field_index(cells, names) is not None
    )


def has_only_word_column(header: Header) -> bool:
    """Return whether `header` names a word column and no text column."""
    has_word_column = find_field_index(header.names, _WORD_COLUMNS) is not None
    return has_word_column and find_field_index(header.names, TEXT_FIELDS) is None


def parse_cell(cell: str, location: str) -> object:
    """Parse a list or an object in JSON or Python syntax; return any other cell stripped."""
    if not cell.lstrip().startswith(("[", "{")):
        return cell.strip() or None
    try:
        return json.loads(cell)
    except ValueError, RecursionError:
        try:
            return ast.literal_eval(cell.strip())
        except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
            raise InputError(f"{location}: the cell {cell[:40]!r} is not a valid list") from None


def _find_word_column(table: _Table) -> int | None:
    """Return the word column if the table has a word on each row, and otherwise None."""
    options = table.options
    word_column = table.find_column(_WORD_COLUMNS, options.text_field)
    if word_column is None or not matches_name(table.header.names[word_column], _WORD_COLUMNS):
        return None
    if options.text_field:
        return word_column
    is_tagged = options.annotation == "tags" and table.find_column(_TAG_COLUMNS["tags"]) is not None
    if (tag_column := table.find_column(_TAG_COLUMNS["mentions"])) is not None:
        tags = table.get_sample_column(tag_column)
        is_tagged |= OUTSIDE in tags or 2 * sum(map(is_scheme_tag, tags)) > len(tags)
    words = table.get_sample_column(word_column)
    for index, name in enumerate(table.header.names):
        values = table.get_sample_column(index)
        if matches_name(name, _UNAMBIGUOUS_TEXT_COLUMNS):
            # Next to tagged words, a text column repeats the sentence that contains them.
            pairs = zip(words, values, strict=False)
            if not is_tagged or 2 * sum(word in text or not text for word, text in pairs) <= len(
                words
            ):
                return None
        is_prose = (compute_mean_word_count(values) or 0) > MAX_IDENTIFIER_WORDS
        if is_prose and not is_tagged and index != word_column:
            return None
    return word_column


def _read_word_rows(
    table: _Table, rows: Iterable[NumberedRow], word_column: int
) -> Iterator[Document]:
    options = table.options
    id_column = table.find_column(_SENTENCE_COLUMNS + ID_FIELDS, options.id_field)
    tag_column = table.find_column(
        _TAG_COLUMNS.get(options.annotation or "", ()), options.label_field
    )
    tag_columns = [] if tag_column is None else [tag_column]
    bare_columns = {
        index for index in tag_columns if has_bare_types(table.get_sample_column(index))
    }
    layout = ColumnLayout(len(table.header.names), word_column, tag_columns, bare_columns)
    if id_column is not None and not options.id_field:
        ids = table.get_sample_column(id_column)
        repeat_count = sum(current in (previous, "") for previous, current in pairwise(ids))
        if len(ids) > 2 and 4 * repeat_count < len(ids):
            id_column = None  # The column numbers words, not sentences.
    sentence_rows: list[NumberedRow] = []
    sentence_id = ""
    sentence_count = 0
    for line_number, cells in chain(rows, [(0, [])]):
        # The id may be on the first row of a sentence only. Without ids, a blank row ends it.
        row_id = cells[id_column].strip() if cells and id_column is not None else ""
        is_end = not line_number or (not cells and id_column is None)
        if sentence_rows and (is_end or row_id not in ("", sentence_id)):
            sentence_count += 1
            document = build_sentence(sentence_rows, layout, table.path, options)
            document.id = sentence_id or f"{get_base_name(table.path)}:{sentence_count}"
            yield document
            sentence_rows = []
        sentence_id = row_id or sentence_id
        if cells:
            sentence_rows.append((line_number, [cell.strip(" ") for cell in cells]))


def _split_joined_label(label: str) -> list[str]:
    """Split at each "#" that is between two names, so that "C#" stays whole."""
    return re.split(r"(?<=.)#(?=[^#])", label) if label else []


def _has_joined_labels(table: _Table, label_column: int) -> bool:
    """Return whether the column has Doccano's multi-label cells, such as "sea#travel"."""
    labels = set(table.get_sample_column(label_column))
    parts = {part for label in labels for part in _split_joined_label(label) if part != label}
    is_doccano = "Comments" in table.header.names or table.header.names == ["id", "data", "label"]
    return bool(parts) and (is_doccano or not parts.isdisjoint(labels))


def _get_field_names(header: Header) -> list[str]:
    """Return the record field of each column: a known name, or the column's name in lower case."""
    indices = (find_field_index(_KNOWN_FIELDS, [name]) for name in header.names)
    return [
        name.lower() if index is None else _KNOWN_FIELDS[index]
        for name, index in zip(header.names, indices, strict=True)
    ]


def _read_document_rows(
    table: _Table, rows: Iterable[NumberedRow], label_column: int | None
) -> Iterator[Document]:
    """Convert each row to a record. Only cells that are expected to hold lists are parsed."""
    options = table.options
    annotation = options.annotation
    fields = _get_field_names(table.header)
    columns = {field: fields.index(field) for field in fields if field}
    id_column = table.find_column(ID_FIELDS, options.id_field)
    text_column = table.find_column((), options.text_field)
    text_field = None if text_column is None else fields[text_column]
    label_field = None if label_column is None else fields[label_column]
    needs_words = (
        annotation in ("mentions", "tags")
        or (text_field or "text") not in columns
        or text_field in WORD_FIELDS
    )
    parsed_fields = {"unlabelled", label_field, *(WORD_FIELDS if needs_words else ())}
    if annotation in ("relations", "question", "trees"):
        parsed_fields = {*WORD_FIELDS, *(columns.keys() - {*TEXT_FIELDS, text_field})}
    is_label_studio = label_studio.is_flat_task(columns)
    is_multilabel = (
        annotation == "label"
        and label_column is not None
        and _has_joined_labels(table, label_column)
    )
    base_name = get_base_name(table.path)

    def build_record(row_number: int, row: NumberedRow) -> SourceRecord:
        line_number, cells = row
        location = f"{table.path}:{line_number}"
        record: dict[str, object] = {}
        for field, index in columns.items():
            cell = cells[index]
            if field in parsed_fields or (
                is_label_studio and cell.startswith(('[{"', '{"choices"'))
            ):
                record[field] = parse_cell(cell, location)
            else:
                record[field] = cell or None
        if id_column is not None:
            record["id"] = cells[id_column].strip() or f"{base_name}:{row_number}"
        if label_field and is_multilabel:
            record[label_field] = _split_joined_label(cells[columns[label_field]].strip())
        elif label_field and annotation == "mentions":
            record[label_field] = record[label_field] or []
            has_markers = any("<e1>" in cell for cell in cells)
            if isinstance(record[label_field], str) and not (has_markers or is_label_studio):
                raise InputError(
                    f"{location}: expected a list of spans or tags, not {record[label_field]!r:.40}"
                    '; in a table with a word on each row, name that column "word"'
                )
        return SourceRecord(record, location, f"{base_name}:{row_number}")

    nonblank_rows = (row for row in rows if row[1])
    records = (build_record(row_number, row) for row_number, row in enumerate(nonblank_rows, 1))
    record_options = replace(
        options,
        text_field=text_field,
        id_field=None,
        label_field=options.label_field and label_field,
    )
    return read_records(records, record_options, is_stream=is_pipe(table.path))


def _read_mention_rows(
    table: _Table, rows: Iterable[NumberedRow], span_columns: Sequence[int]
) -> Iterator[Document]:
    """Group rows by text and id. `span_columns` are those of the start, the end and the label."""
    id_column = table.find_column(ID_FIELDS, table.options.id_field)
    link_column = table.find_column(LINK_FIELDS)
    nonblank_rows = [row for row in rows if row[1]]
    text_table = replace(table, options=replace(table.options, annotation=None, label_field=None))
    texts = _read_document_rows(text_table, nonblank_rows, label_column=None)
    documents: dict[tuple[str, str | None], Document] = {}
    spans = defaultdict(list)
    for document, (_, cells) in zip(texts, nonblank_rows, strict=True):
        key = (document.text, None if id_column is None else cells[id_column])
        if key not in documents and (id_column is None or not cells[id_column].strip()):
            document.id = f"{get_base_name(table.path)}:{len(documents) + 1}"
        documents.setdefault(key, document)
        start_cell, end_cell, label = (cells[index].strip() for index in span_columns)
        start = parse_integer(start_cell)
        end = parse_integer(end_cell)
        if start is not None and end is not None and label:
            link = None if link_column is None else cells[link_column]
            spans[key].append(RawMention(start, end, label, document.source, link=link))
        elif start_cell or end_cell or label:
            raise InputError(
                f"{document.source}: expected a start, an end and a label, "
                f"not {[start_cell, end_cell, label]}"
            )
    for key, document in documents.items():
        mentions = resolve_mentions(document.text, spans[key], table.options)
        yield replace(document, mentions=mentions, annotated=True)


def read_table(path: Path, options: ReadOptions, is_csv: bool = False) -> Iterator[Document]:
    """Read a table that is delimited by commas, tabs, semicolons or vertical bars."""
    lines, lookahead = tee(read_lines(path, options.encoding, newline=""))
    header = find_text_header(lookahead, options)
    del lookahead  # `tee` buffers lines for as long as a copy is alive.
    head = [line for _, line in islice(lines, header.line_number if header else MAX_HEADER_LINES)]
    if header is None:
        if not "".join(head).strip():
            return
        raise InputError(
            f"{path}:1: no header with a column {options.text_field or 'text or word'} in "
            f"{head[0].strip()[:60]!r}; name the column with --text-field"
        )
    if "".join(head[:-1]).strip(",;\t \r\n"):
        options.diagnostics.add("files with lines above the header left out", f"{path}:1")
    # Unlabelled text on a pipe must be yielded without waiting for more rows.
    sample_size = 1 if is_pipe(path) and not options.annotation else SAMPLE_RECORDS
    word_column = None
    if find_field_index(header.names, _WORD_COLUMNS) is not None:
        lines, lookahead = tee(lines)
        sample_lines = islice(lookahead, sample_size)
        sample = [split_cells(line, header.delimiter) for _, line in sample_lines if line.strip()]
        del lookahead, sample_lines
        word_column = _find_word_column(_Table(path, header, sample, options))
    # A table of words has no multi-line cells, and an unmatched quote is a word.
    rows = iter_table_rows(lines, header, path, allow_multiline=word_column is None, is_csv=is_csv)
    needs_sample = word_column is not None or options.annotation == "label"
    first_rows = list(islice(rows, SAMPLE_LINES if needs_sample else 0))
    table = _Table(path, header, [cells for _, cells in first_rows if cells], options)
    all_rows = chain(first_rows, rows)
    if word_column is not None:
        yield from _read_word_rows(table, all_rows, word_column)
        return
    span_columns = [
        index
        for index in (
            table.find_column(START_FIELDS),
            table.find_column(END_FIELDS),
            table.find_column(_MENTION_LABEL_COLUMNS, options.label_field),
        )
        if index is not None
    ]
    if options.annotation == "mentions" and len(span_columns) == 3:
        yield from _read_mention_rows(table, all_rows, span_columns)
    else:
        label_names = LABEL_FIELDS.get(options.annotation or "", ())
        label_column = table.find_column(label_names, options.label_field)
        yield from _read_document_rows(table, all_rows, label_column)
