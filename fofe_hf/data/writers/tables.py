"""CSV and TSV output, with cells that a spreadsheet does not evaluate."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from io import StringIO

from ...core.document import Document
from ...core.serialization import document_to_dict
from .lines import sanitize_field

_MENTION = ("entity_group", "word", "start", "end")
_ARGUMENTS = tuple(f"{role}_{name}" for role in ("head", "tail") for name in _MENTION)
# Tasks with several rows per document omit `text`: repeating it would take quadratic space.
COLUMNS = {
    "ner": ("id", *_MENTION, "score"),
    "link": ("id", *_MENTION, "score", "kb_id", "kb_name", "link_score", "nil_cluster"),
    "relation": ("id", "label", "score", *_ARGUMENTS),
    "tag": ("id", "token", "tag"),
    "parse": ("id", "sentence_id", "word_id", "word", "start", "end", "head", "deprel", "upos"),
    "classify": ("id", "text", "label", "score"),
    "pronoun": ("id", "text", "pronoun_word", "pronoun_start", "answer_word", "answer_score"),
    "lm": ("id", "text", "perplexity", "log_likelihood", "num_tokens", "num_unknown"),
}
# The characters that start a formula, in their ASCII and full-width forms.
_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def _flatten_record(record: Mapping[str, object]) -> dict[str, object]:
    """Return `record` with each nested field added, as in `head_word`."""
    return dict(record) | {
        f"{name}_{key}": item
        for name, value in record.items()
        if isinstance(value, dict)
        for key, item in value.items()
    }


def _build_rows(document: Document, task: str) -> Sequence[Mapping[str, object]]:
    record = document_to_dict(document)
    match task:
        case "ner" | "link":
            return record.get("entities", [])
        case "relation":
            return list(map(_flatten_record, record.get("relations", [])))
        case "tag":
            pairs = zip(record.get("tokens", []), record.get("tags", []), strict=True)
            return [{"token": token, "tag": tag} for token, tag in pairs]
        case "parse":
            return [
                word | {"sentence_id": sentence_id, "word_id": word["id"]}
                for sentence_id, words in enumerate(record.get("sentences", []), 1)
                for word in words
            ]
    return [_flatten_record(record)]


def _format_cell(value: object) -> object:
    if isinstance(value, list):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    text = sanitize_field(value)
    return f"'{text}" if _FORMULA_START.match(text) else text


def write_table_rows(document: Document, task: str, delimiter: str) -> str:
    """Format a row for each prediction, or a row with only the id if there is none."""
    output = StringIO()
    writer = csv.writer(output, delimiter=delimiter, lineterminator="\n")
    for row in _build_rows(document, task) or [{}]:
        values = (document.id if name == "id" else row.get(name) for name in COLUMNS[task])
        writer.writerow(map(_format_cell, values))
    return output.getvalue()
