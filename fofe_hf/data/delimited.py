"""Delimiter detection, header detection and row parsing for every CSV-like input."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from .files import MAX_DOCUMENT_CHARACTERS

# In order of precedence: the semicolon precedes the comma because of decimal commas.
DELIMITERS = "\t;,|"
# The maximum number of lines searched for a header, which may follow a title and comments.
MAX_HEADER_LINES = 20

type NumberedLine = tuple[int, str]
type NumberedRow = tuple[int, list[str]]
type RowPredicate = Callable[[list[str]], bool]


class Header(NamedTuple):
    """The header row of a table, and the dialect that it implies."""

    line_number: int
    names: list[str]
    delimiter: str
    skip_initial_space: bool


def split_cells(line: str, delimiter: str) -> list[str]:
    """Parse one line as a CSV row, and strip whitespace from each cell."""
    if '"' not in line:
        return list(map(str.strip, line.split(delimiter)))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_CHARACTERS))
    reader = csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def detect_delimiter(
    lines: Sequence[str], is_valid_row: RowPredicate, min_fraction: float = 0.0
) -> str | None:
    """Return the delimiter that splits the most `lines` into rows that `is_valid_row` accepts.

    A tie goes to a delimiter that occurs in those rows, then to the first in `DELIMITERS`.
    Returns None unless more than `min_fraction` of the lines are accepted.
    """
    scores = {}
    for delimiter in DELIMITERS:
        rows = list(filter(is_valid_row, (split_cells(line, delimiter) for line in lines)))
        scores[delimiter] = (len(rows), any(len(cells) > 1 for cells in rows))
    best_delimiter = max(scores, key=scores.__getitem__)
    row_count, _ = scores[best_delimiter]
    return best_delimiter if row_count > min_fraction * len(lines) else None


def find_header(lines: Iterable[NumberedLine], is_header: RowPredicate) -> Header | None:
    """Return the first line whose cells `is_header` accepts, consuming no line after it.

    A title may precede the header. A line that continues a block of equally wide rows is data,
    even if one of its cells has a value such as "text".
    """
    block: list[str] = []
    for line_number, line in lines:
        if delimiter := detect_delimiter([line], is_header):
            names = split_cells(line, delimiter)
            widths = {sum(map(bool, split_cells(previous, delimiter))) for previous in block}
            if len(names) == 1 or len(names) not in widths:
                return Header(line_number, names, delimiter, f"{delimiter} " in line)
        block = [*block, line] if line.strip(f"{DELIMITERS} \r\n") else []
    return None


def iter_table_rows(
    lines: Iterator[NumberedLine],
    header: Header,
    path: Path,
    *,
    allow_multiline: bool = True,
    skip_comments: bool = False,
    is_csv: bool = False,
) -> Iterator[NumberedRow]:
    """Yield the line number and the cells of each row; a blank row has no cells.

    Repeated header rows are skipped. In TSV, an unmatched quote is literal text.

    Args:
        lines: the lines after the header, read with `newline=""`.
        allow_multiline: whether a quoted cell may contain line breaks. If False, an unmatched
            quote is literal text with every delimiter.
        skip_comments: skip rows that start with "#" and have a single cell.
        is_csv: the input is declared as CSV, so CSV quoting applies even to a single column.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_CHARACTERS))
    width = len(header.names)
    # `read_lines` rejects NUL, so as a delimiter it keeps each line of a single column whole.
    delimiter = "\0" if is_csv and width == 1 else header.delimiter
    is_tsv = delimiter == "\t"
    while numbered_line := next(lines, None):
        line_number, line = numbered_line
        if skip_comments and line.startswith("#") and delimiter not in line.strip(",;\t\r\n"):
            continue
        cells = line.rstrip("\r\n").split(delimiter)
        if '"' in line or header.skip_initial_space:
            lines, lookahead = tee(lines)
            reader = csv.reader(
                chain([line], (text for _, text in lookahead) if allow_multiline else ()),
                delimiter=delimiter,
                strict=True,
                skipinitialspace=header.skip_initial_space,
            )
            try:
                parsed_cells = next(reader)
                extra_line_count = reader.line_num - 1
            except csv.Error as error:
                # In a single column, `"Hi," he said` is text even in CSV.
                if allow_multiline and not is_tsv and (width > 1 or reader.line_num > 1):
                    raise InputError(
                        f"{path}:{line_number}: a quote is not closed ({error})"
                    ) from None
                parsed_cells = cells
                extra_line_count = 0
            del lookahead, reader  # `tee` buffers lines for as long as a copy is alive.
            if is_tsv and extra_line_count and width == 1:
                raise InputError(
                    f"{path}:{line_number}: the quotes on lines {line_number} and "
                    f"{line_number + extra_line_count} may enclose one cell or be literal text; "
                    "pass --input-format csv for one cell, or --input-format text for a document "
                    "on each line"
                )
            # Two literal quotes on different TSV rows must not merge the rows between them.
            if not (is_tsv and len(cells) == width and "\t" in "".join(parsed_cells)):
                cells = parsed_cells
                list(islice(lines, extra_line_count))
        if not "".join(cells).strip():
            cells = []
        elif any(header.names[len(cells) :]) or any(cells[width:]):
            raise InputError(
                f"{path}:{line_number}: {len(cells)} cells, where the header has {width}"
            )
        if [cell.strip() for cell in cells] != header.names:
            yield line_number, cells
