"""Output formats. A writer formats one document at a time, so output can stream and resume."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...core.document import Document
from ...core.errors import InputError
from ...core.output_formats import OUTPUT_FORMATS
from ..files import strip_compression_suffix
from . import conllu_files, html, lines, tables, terminal

# None marks the suffix of a format that has no writer.
_FORMAT_BY_SUFFIX: dict[str, str | None] = {
    **{f".{name}": name for name in OUTPUT_FORMATS},
    **{".txt": "text", ".tab": "tac", ".htm": "html", ".pq": "parquet"},
    **dict.fromkeys((".iob", ".iob2", ".bio"), "conll"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")),
    **dict.fromkeys((".docx", ".doc", ".odt", ".rtf", ".pdf", ".pptx", ".xml", ".yaml", ".yml")),
    **dict.fromkeys((".arrow", ".feather", ".avro", ".orc", ".h5", ".hdf5", ".npy", ".npz")),
    **dict.fromkeys((".pkl", ".pickle", ".db", ".sqlite", ".sqlite3", ".spacy", ".ann")),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar", ".lz4")),
}


class Writer(NamedTuple):
    """A function that formats one document, and the text before and after all documents."""

    write: Callable[[Document], str]
    header: str = ""
    footer: str = ""


def get_output_format(path: Path, requested: str | None = None) -> str:
    """Return the `requested` format, or else the one that the suffix of `path` names.

    An unknown suffix gives "jsonl". The suffix of a format that has no writer is an error.
    """
    uncompressed_path = strip_compression_suffix(path)
    suffix = uncompressed_path.suffix.lower()
    name = requested or _FORMAT_BY_SUFFIX.get(suffix, "jsonl")
    if name is None:
        raise InputError(f"{path}: {suffix} files are not written; use .jsonl, .csv or .parquet")
    if name == "parquet" and uncompressed_path != path:
        raise InputError(f"{path}: Parquet is compressed internally; remove {path.suffix}")
    return name


def get_writer(name: str, colour: bool = False, levels: int = 1, task: str = "ner") -> Writer:
    """Return the writer of a format. For "parquet" it is the input of `convert_to_parquet`.

    Args:
        colour: whether "text" uses ANSI colours.
        levels: the number of tag columns in "conll".
        task: the task name, which determines the columns of "csv" and "tsv".
    """
    if delimiter := {"csv": ",", "tsv": "\t"}.get(name):
        write = partial(tables.write_table_rows, task=task, delimiter=delimiter)
        return Writer(write, header=delimiter.join(tables.COLUMNS[task]) + "\n")
    return {
        "text": Writer(partial(terminal.write_text, colour=colour)),
        "jsonl": Writer(lines.write_jsonl),
        "parquet": Writer(lines.write_jsonl),
        "conll": Writer(partial(lines.write_conll, levels=levels)),
        "conllu": Writer(conllu_files.write_conllu),
        "pubtator": Writer(lines.write_pubtator),
        "tac": Writer(lines.write_tac),
        "html": Writer(html.write_section, html.render_page_start("Entities"), html.PAGE_END),
    }[name]
