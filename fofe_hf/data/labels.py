"""Parses the label fields of a record: class ids, tag lists and character or word spans."""

from collections.abc import Iterator, Mapping, Sequence
from types import UnionType
from typing import Any, TypeGuard

from ..core.constants import IGNORE_INDEX
from ..core.document import Document, Mention
from ..core.errors import InputError
from .fields import (
    END_FIELDS,
    LABEL_FIELDS,
    LINK_FIELDS,
    MENTION_FIELDS,
    START_FIELDS,
    Record,
    columns_to_rows,
    get_first_value,
)
from .files import ReadOptions
from .offsets import RawMention, parse_integer, resolve_mentions
from .tags import OUTSIDE, UNKNOWN_TAG, UNTYPED, TagError, add_tagged_mentions, is_scheme_tag

MAX_NESTING_DEPTH = 100
NESTING_MESSAGE = f"the data is nested too deeply; the limit is {MAX_NESTING_DEPTH} levels"
_SPAN_LABEL_FIELDS = ("label", "entity_group", "entity_type", "type", "labels", "entity", "tag")
_SPAN_TEXT_FIELDS = ("text", "word", "entity_value")
# The fields of Doccano and Label Studio, which often count UTF-16 code units.
_BROWSER_FIELDS = ("label", "labels", "annotations")


def is_list(value: object, item_type: type | UnionType = object) -> TypeGuard[Sequence[Any]]:
    """Return whether `value` is a list or tuple of `item_type`."""
    return isinstance(value, list | tuple) and (
        item_type is object or all(isinstance(item, item_type) for item in value)
    )


def resolve_class_ids(value: object, names: Sequence[str] | None, depth: int = 0) -> object:
    """Return a label or a list of labels, with integers replaced by their `names`."""
    if isinstance(value, list | tuple):
        if depth >= MAX_NESTING_DEPTH:
            raise InputError(NESTING_MESSAGE)
        return [
            item if isinstance(item, str) else resolve_class_ids(item, names, depth + 1)
            for item in value
        ]
    if names is None or not isinstance(value, int):
        return value
    if value == IGNORE_INDEX:
        return None
    if not 0 <= value < len(names):
        raise InputError(f"the label id {value} is not between 0 and {len(names) - 1}")
    return names[value]


def find_label_fields(record: Record, options: ReadOptions) -> list[str]:
    """Return the field that holds the labels, or both of spaCy's `ents` and `spans`."""
    if options.annotation is None:
        return []
    names = [options.label_field] if options.label_field else LABEL_FIELDS[options.annotation]
    fields = [name for name in names if record.get(name) is not None]
    if options.annotation == "mentions" and not options.label_field:
        # A generic name such as "label" may hold the class of the whole text instead.
        fields = [name for name in fields if isinstance(record[name], list | tuple | Mapping)]
        fields = [name for name in fields if name in MENTION_FIELDS] or fields
    fields = [name for name in fields if record[name] not in ([], {})] or fields
    return fields[:2] if fields[:2] == ["ents", "spans"] else fields[:1]


def _parse_span(item: object, names: Sequence[str] | None, location: str) -> Iterator[RawMention]:
    """Yield a mention for each label of a span object or a (start, end, label) list."""
    span: Record = item if isinstance(item, Mapping) else {}
    if is_list(item):
        span = dict(zip(("start", "end", "label"), item, strict=False))
    start = parse_integer(get_first_value(span, START_FIELDS))
    end = parse_integer(get_first_value(span, END_FIELDS))
    label = get_first_value(span, _SPAN_LABEL_FIELDS)
    if label is None and span.keys() & {"kb_id", "candidates"}:
        label = UNTYPED
    labels = resolve_class_ids(label if is_list(label) else [label], names)
    if start is None or end is None or not labels or not is_list(labels, str | int):
        raise InputError(f"expected a start, an end and a label, not {item!r:.80}")
    candidates = span.get("candidates")
    if candidates is not None and not is_list(candidates, str | int):
        raise InputError(f"candidates are a list of ids, not {candidates!r:.80}")
    text = get_first_value(span, _SPAN_TEXT_FIELDS)
    for label in labels:
        yield RawMention(
            start,
            end,
            str(label),
            location,
            text=text if isinstance(text, str) else None,
            link=get_first_value(span, LINK_FIELDS),
            candidates=None if candidates is None else tuple(map(str, candidates)),
            key=span.get("id"),
        )


def parse_spans(value: object, names: Sequence[str] | None, location: str) -> list[RawMention]:
    """Return the mentions in the value of a label field. `names` are those of integer labels."""
    if isinstance(value, Mapping):
        if get_first_value(value, START_FIELDS) is not None:
            value = columns_to_rows(value)
        elif all(map(is_list, value.values())):  # spaCy's span groups.
            value = [item for group in value.values() for item in group]
    items = value if is_list(value) else [value]
    return [mention for item in items for mention in _parse_span(item, names, location)]


def add_spans(
    document: Document, spans: list[RawMention], field: str, options: ReadOptions
) -> None:
    """Add the `spans` of the label field `field` to the mentions of `document`."""
    words = document.words
    if words is None or field != "ner":
        mentions = resolve_mentions(document.text, spans, options, field in _BROWSER_FIELDS)
        document.mentions += mentions
        document.unlabelled += [item.span for item in mentions if not item.label]
        return
    for span in spans:  # GLiNER has word indices, with an inclusive end.
        if not 0 <= span.start <= span.end < len(words):
            raise InputError(f"the span {span.start}-{span.end} lies outside {len(words)} words")
        document.mentions.append(Mention(words[span.start][0], words[span.end][1], span.label))


def add_tags(document: Document, tags: Sequence[str | int | None], options: ReadOptions) -> None:
    """Add a tag for each word to `document`, as tags or as mentions."""
    if document.words is None or len(tags) != len(document.words):
        raise InputError(f"{len(tags)} tags for {len(document.words or ())} words")
    if options.annotation == "tags":
        unknown_tags = (None, IGNORE_INDEX, UNKNOWN_TAG)
        document.tags = [None if tag in unknown_tags else str(tag) for tag in tags]
        return
    if any(isinstance(tag, int) for tag in tags):
        raise InputError("the tags are integers without names; pass the names with --tag-names")
    tag_names = [UNKNOWN_TAG if tag in (None, "-") else str(tag) for tag in tags]
    has_prefixes = any(tag != OUTSIDE and is_scheme_tag(tag) for tag in tag_names)
    try:
        add_tagged_mentions(document, tag_names, bare=not has_prefixes)
    except TagError as error:
        raise InputError(f"word {error.index + 1}: {error}") from None


def add_unlabelled_ranges(document: Document, record: Record) -> None:
    """Add the ranges in the record's `unlabelled` field to `document`."""
    for item in record.get("unlabelled") or ():
        start, end = (item["start"], item["end"]) if isinstance(item, Mapping) else item
        if not 0 <= start <= end <= len(document.text):
            raise InputError(f"the unlabelled range {start}-{end} lies outside the text")
        document.unlabelled.append((start, end))
