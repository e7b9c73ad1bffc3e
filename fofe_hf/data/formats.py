"""The table of input formats, and detection of a file's format."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ..core.document import Document
from ..core.errors import InputError
from .delimited import MAX_HEADER_LINES, Header
from .files import ReadOptions, is_pipe, open_text, strip_compression_suffix
from .readers import (
    aida,
    arrow,
    columns,
    conllu_files,
    docbin,
    json_files,
    problems,
    standoff,
    tables,
    unlabelled,
    webanno,
)
from .structures import has_entity_markers
from .tags import OUTSIDE, is_scheme_tag

READERS: dict[str, Callable[[Path, ReadOptions], Iterator[Document]]] = {
    "conll": columns.read_columns,
    "conllu": conllu_files.read_conllu,
    "json": json_files.read_json,
    "jsonl": json_files.read_json,
    "csv": partial(tables.read_table, is_csv=True),
    "tsv": tables.read_table,
    "parquet": arrow.read_parquet,
    "spacy": docbin.read_docbin,
    "webanno": webanno.read_webanno,
    "brat": standoff.read_brat,
    "pubtator": standoff.read_pubtator,
    "tac": standoff.read_tac,
    "aida": aida.read_aida,
    "semeval": problems.read_semeval,
    "dpr": problems.read_dpr,
    "schemas": problems.read_schemas,
    "pubmed": unlabelled.read_pubmed,
    "text": unlabelled.read_text,
}
SAMPLE_CHARACTERS = 1 << 16
SAMPLE_LINES = 200
_FORMAT_BY_SUFFIX = {
    **{f".{name}": name for name in ("json", "jsonl", "csv", "parquet", "pubtator", "spacy")},
    **{".ndjson": "jsonl", ".pq": "parquet", ".ann": "brat", ".xml": "pubmed"},
}
_FORMAT_BY_ANNOTATION = {"relations": "semeval", "question": "dpr", "trees": "conllu"}
_COLUMN_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio", ".bmes")
_UNREADABLE_SUFFIXES = (".xlsx", ".xls", ".ods", ".docx", ".pdf", ".zip", ".tar", ".tgz", ".7z")
_TAC_ROW = re.compile(r":\d+-\d+\W.*\W(NAM|NOM)\b")
_HUB_NAME = re.compile(r"(\w[\w.-]*)/[\w.-]+(:[\w.-]+){0,2}")


def is_hub_name(source: str) -> bool:
    """Return whether `source` names a Hub data set, as opposed to a mistyped path."""
    match = _HUB_NAME.fullmatch(source)
    has_suffix = re.search(r"\.[A-Za-z]\w*$", source)
    return match is not None and not has_suffix and not Path(match[1]).exists()


def get_public_name(source: str | Path) -> str:
    """Return a Hub name unchanged, and a local path without its private parent directories."""
    return str(source) if is_hub_name(str(source)) else Path(source).name


def check_readable(path: Path) -> None:
    """Raise `InputError` if the suffix of `path` is that of an archive or an office file."""
    if (suffix := strip_compression_suffix(path).suffix.lower()) in _UNREADABLE_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read; unpack it, or export it as text")


def detect_format(path: Path, options: ReadOptions) -> str:
    """Return the format of `path`, from `options`, its suffix or its first lines."""
    if options.input_format:
        if options.input_format not in READERS:
            raise InputError(
                f"no format {options.input_format!r}; choose from {', '.join(READERS)}"
            )
        return options.input_format
    check_readable(path)
    suffix = strip_compression_suffix(path).suffix.lower()
    if suffix == ".xml" and options.annotation == "question":
        return "schemas"
    if suffix in _FORMAT_BY_SUFFIX and (suffix != ".csv" or is_pipe(path)):
        return _FORMAT_BY_SUFFIX[suffix]
    default = "conll" if options.annotation or suffix in _COLUMN_SUFFIXES else "text"
    default = _FORMAT_BY_ANNOTATION.get(options.annotation or "", default)
    if is_pipe(path):
        return default
    if suffix == ".txt" and standoff.find_sibling(path, ".ann"):
        return "brat"
    with open_text(path, options.encoding) as file:
        head = file.read(SAMPLE_CHARACTERS).split("\n")[:SAMPLE_LINES]
    return _detect_from_content(head, suffix, options) or default


def _detect_from_content(head: list[str], suffix: str, options: ReadOptions) -> str | None:
    if any(map(webanno.FORMAT_LINE.match, head[:MAX_HEADER_LINES])):
        return "webanno"
    lines = [line for line in head if line.strip() and not line.startswith("#")]
    if not lines:
        return None
    header = tables.find_text_header(enumerate(head, 1), options)
    if suffix == ".csv":
        return "conll" if not header and _is_column_file(lines) else "csv"
    first_line = lines[0]
    if re.match(r"\s*\d+\s", first_line) and has_entity_markers(first_line):
        return "semeval"
    if _TAC_ROW.search(first_line):
        return "tac"
    if any(map(aida.AIDA_ROW.match, lines)):
        return "aida"
    if standoff.PUBTATOR_TEXT.match(first_line):
        return "pubtator"
    cells = first_line.strip().split("\t")
    if len(cells) == conllu_files.COLUMN_COUNT and re.fullmatch(r"1(-\d+)?|0\.1", cells[0]):
        return "conllu"
    if first_line.startswith('{"'):
        return "jsonl"
    if header and _is_table(header, suffix, lines):
        return "tsv"
    if _is_column_file(lines):
        return "conll"
    return "tsv" if suffix == ".tsv" and options.annotation in (None, "label") else None


def _is_table(header: Header, suffix: str, lines: list[str]) -> bool:
    if len(header.names) == 2 and tables.has_only_word_column(header):
        return False  # A "word tag" header starts a column file.
    if header.line_number == 1 and len(header.names) > 1 and header.delimiter == "\t":
        return True
    return suffix == ".tsv" and not _is_column_file(lines)


def _is_column_file(lines: list[str]) -> bool:
    delimiter = columns.detect_column_delimiter(lines)
    rows = [columns.split_columns(line, delimiter) for line in lines]
    [(width, _)] = Counter(map(len, rows)).most_common(1)
    tagged_rows = [row for row in rows if len(row) == width and any(map(is_scheme_tag, row[1:]))]
    # Prose has words that look like tags ("I", "E-mail"), but not on most lines, and rarely "O".
    has_outside_tag = any(OUTSIDE in row[1:] for row in tagged_rows)
    return has_outside_tag and len(tagged_rows) > max(0.8 * len(rows), 1)
