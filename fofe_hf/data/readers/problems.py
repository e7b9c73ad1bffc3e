"""Benchmark formats with one example in each record: SemEval relations and Winograd schemas."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from unicodedata import normalize
from xml.etree import ElementTree

from ...core.document import Document
from ...core.errors import InputError
from ..fields import Record
from ..files import ReadOptions, get_base_name, open_xml, read_lines
from ..structures import parse_marked_text, read_question

_SEMEVAL_SENTENCE = re.compile(r'\s*(\S+)\s+("?)(.*<e[12]>.*?)\2\s*')


@dataclass
class _SemEvalExample:
    location: str
    id: str
    text: str
    label: str | None = None

    def build_document(self) -> Document:
        try:
            document = parse_marked_text(self.text, self.label)
        except InputError as error:
            raise InputError(f"{self.location}: {error}") from None
        return replace(document, id=self.id, source=self.location, annotated=bool(self.label))


def read_semeval(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read SemEval-2010 Task 8: an id and a marked sentence, then an optional label and comment."""
    example = None
    for line_number, line in read_lines(path, options.encoding):
        if line.isspace() or line.lstrip().startswith("Comment"):
            continue
        if match := _SEMEVAL_SENTENCE.fullmatch(line):
            if example:
                yield example.build_document()
            example = _SemEvalExample(f"{path}:{line_number}", id=match[1], text=match[3])
        elif example and example.label is None and len(line.split()) <= 3:
            example.label = line.strip()
        else:
            raise InputError(
                f"{path}:{line_number}: expected an id and a sentence with <e1> and <e2>, "
                f"not {line.strip()[:60]!r}"
            )
    if example:
        yield example.build_document()


def _build_question_document(identifier: str, location: str, text: str, record: Record) -> Document:
    try:
        question = read_question(record, text, require_unique=False)
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    return Document(identifier, text, question=question, source=location)


def read_dpr(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read blocks of a text, its pronoun, comma-separated candidates and an optional answer."""
    groups = groupby(read_lines(path, options.encoding), lambda item: item[1].isspace())
    blocks = (list(block) for is_blank, block in groups if not is_blank)
    for block_number, block in enumerate(blocks, 1):
        location = f"{path}:{block[0][0]}"
        if len(block) not in (3, 4):
            raise InputError(
                f"{location}: expected a text, its pronoun, the candidates and optionally the "
                "answer, a line each, and then a blank line"
            )
        text, pronoun, candidates, *answer = (line.strip() for _, line in block)
        record = {"pronoun": pronoun, "candidates": candidates.split(","), "answer": answer or None}
        yield _build_question_document(
            f"{get_base_name(path)}:{block_number}", location, text, record
        )


def read_schemas(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read the XML of the Winograd Schema Challenge and of its pronoun disambiguation problems."""
    with open_xml(path) as file:
        schemas = ElementTree.parse(file).findall(".//schema")
    if not schemas:
        raise InputError(f"{path}: the file has no <schema> element with a pronoun problem")
    for schema_number, schema in enumerate(schemas, 1):
        prefix, pronoun, suffix = (
            " ".join(normalize("NFC", schema.findtext(f"text/{part}", "")).split())
            for part in ("txt1", "pron", "txt2")
        )
        prefix = f"{prefix} " if prefix else ""
        suffix = f" {suffix}" if suffix[:1].isalnum() else suffix
        answer_letter = schema.findtext("correctAnswer", "").strip()[:1].upper()
        record = {
            "pronoun": (len(prefix), len(prefix) + len(pronoun)),
            "candidates": [answer.text for answer in schema.iterfind("answers/answer")],
            "answer": ord(answer_letter) - ord("A") if answer_letter else None,
        }
        yield _build_question_document(
            f"{get_base_name(path)}:{schema_number}",
            f"{path}, row {schema_number}",
            prefix + pronoun + suffix,
            record,
        )
