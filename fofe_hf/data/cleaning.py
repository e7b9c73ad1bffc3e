"""Normalizes the labels of a document: renames, trims, filters, deduplicates and sorts them."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from ..core.constants import Span
from ..core.document import Document, Mention
from ..core.errors import InputError
from ..core.relations import Relation
from .files import ReadOptions
from .tags import OUTSIDE


def _is_blank(character: str) -> bool:
    return character.isspace() or unicodedata.category(character) == "Cf"


def _normalize_label[Label](label: Label, options: ReadOptions) -> Label | str:
    """Return `label` stripped, in NFC, and renamed according to `options.rename_labels`."""
    if not isinstance(label, str):
        return options.rename_labels.get(str(label), label)
    name = unicodedata.normalize("NFC", label.strip())
    return options.rename_labels.get(name, name)


def _normalize_labels[Label](labels: Iterable[Label], options: ReadOptions) -> list[Label | str]:
    return [_normalize_label(label, options) for label in labels]


def _trim_span(text: str, start: int, end: int) -> Span:
    while start < end and _is_blank(text[start]):
        start += 1
    while start < end and _is_blank(text[end - 1]):
        end -= 1
    return start, end


def rename_relations(relations: Iterable[Relation], options: ReadOptions) -> list[Relation]:
    """Return `relations` with their labels renamed, dropping those that are renamed to O."""
    return [
        relation._replace(label=label)
        for relation in relations
        if (label := _normalize_label(relation.label, options)) != OUTSIDE
    ]


def _clean_relations(document: Document, options: ReadOptions) -> list[Relation]:
    spans = {mention.span for mention in document.mentions}
    selected = {}
    for relation in rename_relations(document.relations or (), options):
        head = _trim_span(document.text, *relation.head)
        tail = _trim_span(document.text, *relation.tail)
        if {head, tail} <= spans and (head, tail, relation.label) not in selected:
            selected[head, tail, relation.label] = relation._replace(head=head, tail=tail)
        else:
            message = "repeated relations, or of dropped mentions, left out"
            options.diagnostics.add(message, document.location)
    return list(selected.values())


def _clean_mentions(document: Document, options: ReadOptions) -> list[Mention]:
    selected = {}
    for mention in document.mentions:
        if not 0 <= mention.start <= mention.end <= len(document.text):
            raise InputError(
                f"{document.location}: the span {mention.start}-{mention.end} lies outside the text"
            )
        start, end = _trim_span(document.text, mention.start, mention.end)
        label = _normalize_label(mention.label, options)
        sort_key = (start, -end, label)
        message = None
        if start == end:
            message = "blank mentions left out"
        elif label in (OUTSIDE, "") or (options.keep_labels and label not in options.keep_labels):
            message = f"mentions labelled {mention.label or 'with nothing'} left out"
        elif sort_key in selected:
            message = "repeated mentions left out"
        elif (start, end) != mention.span:
            message = "mentions trimmed of edge spaces"
            selected[sort_key] = mention._replace(start=start, end=end, label=label)
        else:
            selected[sort_key] = (
                mention if label == mention.label else mention._replace(label=label)
            )
        if message:
            options.diagnostics.add(message, document.format_location(mention))
    return [selected[sort_key] for sort_key in sorted(selected)]


def clean_document(document: Document, options: ReadOptions) -> Document:
    """Return `document` with labels renamed, and mentions trimmed, deduplicated and sorted."""
    if not (document.mentions or document.tags or document.trees or document.label is not None):
        return document
    cleaned = replace(document, mentions=_clean_mentions(document, options))
    if isinstance(document.label, list):
        cleaned.label = _normalize_labels(document.label, options)
    else:
        cleaned.label = _normalize_label(document.label, options)
    if document.tags:
        cleaned.tags = _normalize_labels(document.tags, options)
    if document.trees:
        cleaned.trees = [
            tree._replace(labels=_normalize_labels(tree.labels, options)) for tree in document.trees
        ]
    if document.relations:
        cleaned.relations = _clean_relations(cleaned, options)
    return cleaned
