"""Column files: a word and its tags on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from ...core.document import Document, join_documents
from ...core.errors import InputError
from ..delimited import NumberedLine, NumberedRow, detect_delimiter
from ..files import (
    MAX_DOCUMENT_CHARACTERS,
    ReadOptions,
    check_text,
    get_base_name,
    is_pipe,
    read_lines,
)
from ..tags import (
    DOCUMENT_START,
    OUTSIDE,
    PREFIXED,
    UNKNOWN_TAG,
    TagError,
    add_tagged_mentions,
    has_bare_types,
    is_scheme_tag,
    words_to_document,
)

SAMPLE_LINES = 20_000
DELIMITER_SAMPLE_LINES = 200
MAX_SENTENCE_LINES = MAX_DOCUMENT_CHARACTERS // 10
_NEW_DOCUMENT_COMMENT = re.compile(r"#\s*newdoc(?:\s+id\s*=\s*(.*?))?\s*")
_METADATA_COMMENT = re.compile(r"#\s*[\w.]+(?: \w+)? = \S")
_ENTITY_TAG = re.compile(r"O|[BIESLUM]-[^\s,;]+")
_TAG_HEADER = re.compile(r"tag|label|ner|entit|iob|bio|pos", re.IGNORECASE)
_WORD_HEADERS = {"word", "words", "token", "tokens", "form", "text"}
_CHUNK_TYPES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"}
_LABEL_STUDIO_PLACEHOLDERS = ["-X-", "_"]


class DocumentStart(NamedTuple):
    """A document boundary in a stream of sentences. `id` is empty if the marker has none."""

    id: str = ""


def parse_document_start(line: str) -> DocumentStart:
    """Parse a -DOCSTART- line, which may have an id in parentheses."""
    match = re.search(r"\((.+)\)", line)
    return DocumentStart(match[1] if match else "")


def split_columns(line: str, delimiter: str = "\t") -> list[str]:
    """Split at `delimiter` if the line has it, else at spaces. Other whitespace can be a word."""
    line = line.rstrip(" \t\r\n" + delimiter)
    if delimiter not in line:
        return [cell for cell in line.split(" ") if cell]
    cells = line.split(delimiter)
    if '"' in line or delimiter != "\t":
        matches = _compile_cell_pattern(delimiter).finditer(line + delimiter)
        cells = [unquote_cell(match[1], line) for match in matches]
    if " " in line or "\t\t" in line:
        # An empty first cell is a whitespace word; other empty cells are padding.
        cells = [cells[0].strip(" "), *filter(None, (cell.strip(" ") for cell in cells[1:]))]
    return cells


@cache
def _compile_cell_pattern(delimiter: str) -> re.Pattern[str]:
    """Match a quoted cell, the delimiter itself as a word, or a plain cell."""
    if delimiter == "\t":
        return re.compile(r"([^\t]*)\t")
    return re.compile(rf'("(?:[^"]|"")+"|{delimiter}(?={delimiter})|[^{delimiter}]*){delimiter}')


def unquote_cell(cell: str, line: str) -> str:
    """Undo a spreadsheet's quoting, of every cell in `line` or of those that need it."""
    if len(cell) < 3 or not cell[0] == cell[-1] == '"':
        return cell
    content = cell[1:-1]
    is_escaped = '"' not in content.replace('""', "")
    needs_quotes = line.endswith('"') or not set(content).isdisjoint('",;')
    return content.replace('""', '"') if is_escaped and needs_quotes else cell


def detect_column_delimiter(lines: Sequence[str]) -> str:
    """Return "," or ";" if it precedes the final tag on most lines, and otherwise a tab."""
    delimiter = detect_delimiter(
        # Quotes may be words, so they must not be parsed as CSV quoting.
        [line.replace('"', "") for line in lines],
        lambda cells: len(cells) > 1 and _ENTITY_TAG.fullmatch(cells[-1]) is not None,
        min_fraction=0.5,
    )
    return delimiter if delimiter in (",", ";") else "\t"


@dataclass
class ColumnLayout:
    """The 0-based columns of the word and the tags. `bare_columns` have tags without a prefix."""

    width: int
    word_column: int
    tag_columns: list[int]
    bare_columns: set[int]

    def is_comment(self, line: str, row: list[str]) -> bool:
        """Return whether a line that starts with "#" is a comment, as opposed to a word."""
        if self.word_column or len(row) != self.width or _METADATA_COMMENT.match(line):
            return True
        tags = [row[column] for column in self.tag_columns if column not in self.bare_columns]
        return row[0] == "#" and not all(is_scheme_tag(tag) or tag == UNKNOWN_TAG for tag in tags)


def _infer_layout(rows: list[list[str]], options: ReadOptions) -> ColumnLayout:
    [(width, _)] = Counter(map(len, rows)).most_common(1)
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    min_width = 1 if options.annotation is None else 2
    word_column = 1 if width > min_width and _is_index_column(columns[0]) else 0
    if options.annotation is None:
        return ColumnLayout(width, word_column, [], set())
    tag_columns = [number - 1 for number in options.tag_columns]
    if not all(0 <= column < width for column in tag_columns):
        raise InputError(f"--tag-columns must be between 1 and {width}")
    if not tag_columns and options.annotation == "mentions":
        tag_columns = _find_mention_columns(columns, word_column)
    if not tag_columns and width > 1:
        tag_columns = [width - 1]
    bare_columns = {column for column in tag_columns if has_bare_types(columns[column])}
    return ColumnLayout(width, word_column, tag_columns, bare_columns)


def _is_index_column(values: Sequence[str]) -> bool:
    """Return whether most values increment the previous one, or restart at 0 or 1."""
    numbers = [int(value) if value.isdecimal() else None for value in values]
    step_count = sum(
        current in (0, 1) or (previous is not None and current == previous + 1)
        for previous, current in pairwise([None, *numbers])
    )
    return step_count >= 0.7 * len(values)


def _find_mention_columns(columns: list[tuple[str, ...]], word_column: int) -> list[int]:
    """Return the columns of entity tags; chunk tags count only if there are no entity tags."""
    entity_columns = []
    chunk_columns = []
    last_column = len(columns) - 1
    for index in range(word_column + 1, len(columns)):
        counts = Counter(columns[index])
        tag_count = sum(count for tag, count in counts.items() if is_scheme_tag(tag))
        types = {match[2] for tag in counts if (match := PREFIXED.fullmatch(tag))}
        if 2 * len(types & _CHUNK_TYPES) > len(types):
            chunk_columns.append(index)
        elif 2 * tag_count > len(columns[index]) or (index == last_column and OUTSIDE in counts):
            entity_columns.append(index)
    return entity_columns or (chunk_columns if last_column in chunk_columns else [])


def build_sentence(
    rows: Sequence[NumberedRow], layout: ColumnLayout, path: Path, options: ReadOptions
) -> Document:
    """Return the document of one sentence."""
    line_numbers, cells = zip(*rows, strict=True)
    columns = list(zip(*cells, strict=False))
    sentence = words_to_document("", columns[layout.word_column])
    sentence.source = f"{path}:{line_numbers[0]}"
    sentence.annotated = bool(layout.tag_columns)
    if options.annotation == "tags" and layout.tag_columns:
        tags = columns[layout.tag_columns[0]]
        sentence.tags = [None if tag == UNKNOWN_TAG else tag for tag in tags]
        return sentence
    try:
        for column in layout.tag_columns:
            add_tagged_mentions(sentence, columns[column], bare=column in layout.bare_columns)
    except TagError as error:
        raise InputError(f"{path}:{line_numbers[error.index]}: {error}") from None
    return sentence


def _read_sample(lines: Iterator[NumberedLine], first_sentence_only: bool) -> list[NumberedLine]:
    sample = []
    has_words = False
    for line_number, line in lines:
        sample.append((line_number, line))
        if line_number == SAMPLE_LINES or (has_words and line.isspace()):
            break
        if first_sentence_only and not line.isspace():
            has_words = has_words or not line.startswith(("#", DOCUMENT_START))
    return sample


def _is_header(row: list[str]) -> bool:
    names_word = len(row) > 1 and not _WORD_HEADERS.isdisjoint(map(str.lower, row[:2]))
    return names_word and not any(map(is_scheme_tag, row)) and bool(_TAG_HEADER.search(row[-1]))


def _iter_sentences(path: Path, options: ReadOptions) -> Iterator[Document | DocumentStart]:
    lines = read_lines(path, options.encoding)
    head = _read_sample(lines, first_sentence_only=is_pipe(path) and not options.annotation)
    delimiter = detect_column_delimiter(
        [line for _, line in head[:DELIMITER_SAMPLE_LINES] if line.strip(" ,;\n")]
    )
    head_rows = [split_columns(line, delimiter) for _, line in head]
    head_rows = [row for row in head_rows if row and row[0] != DOCUMENT_START]
    sample = [row for row in head_rows if not row[0].startswith("#")]
    sample = sample or [row for row in head_rows if row[0] != "#"]
    if not sample:
        return
    header = sample[0] if _is_header(sample[0]) else None
    layout = _infer_layout((header and sample[1:]) or sample, options)
    # Label Studio writes one -DOCSTART- for the whole file, and a blank line after each task.
    has_document_markers = not all(row[-3:-1] == _LABEL_STUDIO_PLACEHOLDERS for row in sample)

    rows: list[NumberedRow] = []
    for line_number, line in chain(head, lines, [(0, "")]):
        row = split_columns(line, delimiter)
        if header and row == header:
            header = None
        elif not row or row[0] == DOCUMENT_START or line.isspace():
            if rows:
                yield build_sentence(rows, layout, path, options)
                rows = []
            if DOCUMENT_START in row and has_document_markers:
                yield parse_document_start(line)
        elif line[0] == "#" and (not rows or row[0] == "#") and layout.is_comment(line, row):
            if match := _NEW_DOCUMENT_COMMENT.fullmatch(line):
                yield DocumentStart(match[1] or "")
        elif len(row) != layout.width:
            raise InputError(
                f"{path}:{line_number}: {len(row)} columns, where the file has {layout.width}: "
                f"{line.strip()[:60]!r}"
            )
        elif len(rows) > MAX_SENTENCE_LINES:
            raise InputError(f"{path}:{line_number}: no blank line in {len(rows):,} lines")
        else:
            rows.append((line_number, row))


def group_sentences(
    items: Iterable[Document | DocumentStart], path: Path, whole_file: bool
) -> Iterator[Document]:
    """Join the sentences after each `DocumentStart`. Before the first, each is a document."""
    base_name = get_base_name(path)
    start = DocumentStart(base_name) if whole_file else None
    sentences: list[Document] = []
    document_count = 0
    character_count = 0
    for item in chain(items, [DocumentStart()]):
        if isinstance(item, Document):
            sentences.append(item)
            character_count += len(item.text)
            if character_count > MAX_DOCUMENT_CHARACTERS:
                check_text("".join(sentence.text for sentence in sentences), sentences[0].source)
        if sentences and (isinstance(item, DocumentStart) or start is None):
            document_count += 1
            document = join_documents(sentences) if len(sentences) > 1 else sentences[0]
            document.id = (start or document).id or f"{base_name}:{document_count}"
            yield document
            sentences = []
            character_count = 0
        if isinstance(item, DocumentStart):
            start = item


def read_columns(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read a column file. The sentences of a document become its lines."""
    return group_sentences(_iter_sentences(path, options), path, options.whole_files)
