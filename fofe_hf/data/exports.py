"""Converts the exports of annotation tools to flat records with a text and its labels."""

from collections.abc import Mapping

from ..core.errors import InputError
from . import label_studio, prodigy
from .fields import TEXT_FIELDS, Record, get_first_value
from .files import ReadOptions


def flatten_export(record: object, location: str, options: ReadOptions) -> list[Record]:
    """Return the flat records of one document: usually one, and none if it is to be skipped."""
    if record is None:
        options.diagnostics.add("null records left out", location)
        return []
    if isinstance(record, str):
        return [{"text": record}]
    if isinstance(record, list | tuple) and len(record) == 2 and isinstance(record[1], Mapping):
        record = {"text": record[0], **record[1]}  # spaCy's (text, annotations) pair.
    if not isinstance(record, Mapping):
        raise InputError(f"expected an object with a text, not {record!r:.60}")
    if "text" not in record:
        if isinstance(record.get("paragraphs"), list):
            return _convert_spacy_paragraphs(record)
        has_text = isinstance(get_first_value(record, TEXT_FIELDS), str)
        if isinstance(record.get("data"), Mapping) and not has_text:
            return label_studio.convert_task(record, location, options)
        if "result" in record and isinstance(task := record.get("task"), Mapping):
            # Label Studio's storage export has a file for each annotation.
            return label_studio.convert_task({**task, "annotations": [record]}, location, options)
    if label_studio.is_flat_task(record):
        return label_studio.convert_flat_task(record, location, options)
    if prodigy.is_answer(record):
        return prodigy.convert_answer(record, location, options)
    if "cats" in record and isinstance(scores := record["cats"], Mapping):
        record = {**record, "cats": [name for name, score in scores.items() if score >= 0.5]}
    entities = record.get("entities")
    if "relations" in record and isinstance(entities, list) and "start_offset" in str(entities[:1]):
        return [{**record, "annotations": entities, "entities": None}]  # Doccano.
    return [record]


def _convert_spacy_paragraphs(record: Record) -> list[Record]:
    """Return a record for each sentence in spaCy's version 2 training format."""
    return [
        {
            "id": record.get("id"),
            "tokens": [token["orth"] for token in sentence["tokens"]],
            "ner_tags": [token.get("ner") for token in sentence["tokens"]],
            "tags": [token.get("tag") for token in sentence["tokens"]],
        }
        for paragraph in record["paragraphs"]
        for sentence in paragraph["sentences"]
    ]
