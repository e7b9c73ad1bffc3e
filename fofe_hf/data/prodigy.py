"""Converts Prodigy's answers to flat records, and merges the answers about one text."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.document import Document
from .fields import Record
from .files import ReadOptions

_DISCARDED_ANSWERS = ("reject", "ignore")
# These interfaces ask about the highlighted spans only, and not about the rest of the text.
_BINARY_VIEWS = ("ner", "spans", "choice", "classification")


def is_answer(record: Record) -> bool:
    """Return whether `record` is from a Prodigy export."""
    return "_input_hash" in record or record.get("answer") in ("accept", *_DISCARDED_ANSWERS)


def convert_answer(record: Record, location: str, options: ReadOptions) -> list[Record]:
    """Return the record with only its accepted spans, or none if the answer is discarded."""
    if not options.annotation:
        return [record]
    if record.get("answer") in _DISCARDED_ANSWERS:
        options.diagnostics.add("rejected or ignored Prodigy answers left out", location)
        return []
    spans = []
    for span in record.get("spans") or ():
        if isinstance(span, dict) and span.get("answer") in _DISCARDED_ANSWERS:
            options.diagnostics.add("rejected or ignored Prodigy spans left out", location)
        else:
            spans.append(span)
    if len(spans) == 1 and record.get("options") and record.get("accept"):
        # Entity linking. Its recipe has options such as "NIL_otherLink" and "NIL_ambiguous".
        kb_ids = [choice for choice in record["accept"] if not str(choice).startswith("NIL_")]
        spans = [spans[0] | {"kb_id": kb_ids}]
    # Prodigy omits `spans` and `relations` when they are empty.
    return [{"relations": [], **record, "spans": spans}]


def is_binary_answer(record: Record) -> bool:
    """Return whether the answer leaves the text outside its spans unlabelled."""
    return record.get("_view_id") in _BINARY_VIEWS


def merge_answers(documents: Sequence[Document], is_partial: bool) -> Document:
    """Return one document with the labels of all `documents`, which have the same text.

    A mention replaces the mentions of earlier answers that it overlaps. With `is_partial`, the
    text outside the mentions is marked as unlabelled.
    """
    merged = replace(documents[-1], mentions=[], unlabelled=[])
    for document in documents:
        merged.mentions = [
            earlier
            for earlier in merged.mentions
            if not any(
                new.start < earlier.end and earlier.start < new.end for new in document.mentions
            )
        ] + document.mentions
    if merged.relations is not None:
        relations = (relation for document in documents for relation in document.relations or ())
        merged.relations = list(dict.fromkeys(relations))
    # Binary classification has an answer for each label.
    labels = {document.label for document in documents if isinstance(document.label, str)}
    if len(labels) > 1:
        merged.label = sorted(labels)
    if is_partial:
        offset = 0
        spans = sorted(mention.span for mention in merged.mentions)
        for start, end in [*spans, (len(merged.text), len(merged.text))]:
            if offset < start:
                merged.unlabelled.append((offset, start))
            offset = max(offset, end)
    return merged
