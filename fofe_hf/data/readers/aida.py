"""AIDA CoNLL-YAGO: a word on each line, followed in a mention by B or I, its text and its link."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ...core.document import Document, Mention
from ...core.errors import InputError
from ..delimited import NumberedRow
from ..files import ReadOptions, read_lines
from ..offsets import parse_link_id
from ..tags import DOCUMENT_START, UNTYPED, words_to_document
from .columns import DocumentStart, group_sentences, parse_document_start, unquote_cell

AIDA_ROW = re.compile(r'[^\t]+\t"?[BI]"?\t[^\t]+\t(?:"?--NME--|[^\t]+\t"?http)')
_UNICODE_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def _build_sentence(rows: list[NumberedRow], path: Path, options: ReadOptions) -> Document:
    sentence = words_to_document("", [cells[0] for _, cells in rows])
    sentence.source = f"{path}:{rows[0][0]}"
    is_in_mention = False
    for (line_number, cells), (start, end) in zip(rows, sentence.words or (), strict=True):
        if len(cells) > 1 and (len(cells) < 4 or cells[1] not in ("B", "I")):
            raise InputError(
                f"{path}:{line_number}: expected a word, B or I, the mention and its link"
            )
        if len(cells) > 1 and options.annotation:
            _, prefix, _, link, *_ = cells
            kb_id = parse_link_id(_UNICODE_ESCAPE.sub(lambda match: chr(int(match[1], 16)), link))
            if is_in_mention and prefix == "I":
                start = sentence.mentions.pop().start
            sentence.mentions.append(Mention(start, end, UNTYPED, kb_id=kb_id))
        is_in_mention = len(cells) > 1
    return sentence


def _iter_sentences(path: Path, options: ReadOptions) -> Iterator[Document | DocumentStart]:
    rows: list[NumberedRow] = []
    for line_number, line in chain(read_lines(path, options.encoding), [(0, "")]):
        starts_document = line.lstrip('"').startswith(DOCUMENT_START)
        if line.strip() and not starts_document:
            cells = map(str.strip, line.rstrip().split("\t"))
            rows.append((line_number, [unquote_cell(cell, line=cell) for cell in cells]))
            continue
        if rows:
            yield _build_sentence(rows, path, options)
            rows = []
        if starts_document:
            yield parse_document_start(line)


def read_aida(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read AIDA. It has no types, so every mention is an ENTITY, linked to its YAGO name."""
    return group_sentences(_iter_sentences(path, options), path, options.whole_files)
