"""Reads small tables that have one row per line and an optional header, such as name lists."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from .delimited import MAX_HEADER_LINES, NumberedRow, RowPredicate, detect_delimiter, split_cells
from .files import read_lines

SAMPLE_LINES = 1000


def read_rows(
    path: Path, encoding: str, is_header: RowPredicate
) -> tuple[list[str] | None, list[NumberedRow]]:
    """Return the header, or None, and each non-blank row below it with its line number."""
    rows = list(_iter_nonblank_rows(path, encoding))
    for index, (_, header) in enumerate(rows[:MAX_HEADER_LINES]):
        if is_header(header):
            return header, [(number, cells) for number, cells in rows[index:] if cells != header]
    return None, rows


def _unquote_tsv_cell(cell: str) -> str:
    """Remove quotes that enclose the whole cell; any other quote is literal text."""
    match = re.fullmatch(r'\s*"(.*)"\s*', cell)
    return match[1].replace('""', '"') if match else cell


def _iter_nonblank_rows(path: Path, encoding: str) -> Iterator[NumberedRow]:
    lines = [(number, line) for number, line in read_lines(path, encoding) if line.strip()]
    sample = [line for _, line in lines[:: len(lines) // SAMPLE_LINES + 1]]
    delimiter = detect_delimiter(sample, lambda cells: len(cells) > 1, min_fraction=0.2)
    for line_number, line in lines:
        if delimiter is None:
            cells = line.split()
        elif delimiter == "\t":
            cells = list(map(_unquote_tsv_cell, line.split("\t")))
        else:
            cells = split_cells(line, delimiter)
        cells = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("# "):
            yield line_number, cells
