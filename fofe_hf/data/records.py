"""Converts records (JSON values, table rows and data set rows) to documents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from ..core.document import Document, join_documents
from ..core.errors import InputError
from . import label_studio, labels, prodigy, structures
from .exports import flatten_export
from .fields import (
    ID_FIELDS,
    MAX_IDENTIFIER_WORDS,
    SAMPLE_RECORDS,
    TEXT_FIELDS,
    WORD_FIELDS,
    Record,
    compute_mean_word_count,
    detect_text_field,
    get_first_value,
    is_null,
    matches_name,
)
from .files import ReadOptions, check_text
from .labels import is_list, resolve_class_ids
from .offsets import RawMention
from .tags import words_to_document

# The names of integer labels, by field.
type ClassNames = Mapping[str, Sequence[str]]


class SourceRecord(NamedTuple):
    """A record, its location for messages, and the id that it gets if it has no id field."""

    value: object
    location: str
    default_id: str | int


class _RecordConverter:
    """Converts the records of one source. Its first records, `sample`, decide the text field."""

    def __init__(self, options: ReadOptions, class_names: ClassNames, sample: Sequence[Record]):
        self.options = options
        self.mention_options = replace(options, annotation="mentions")
        self.class_names = class_names
        self.sample = sample
        self.has_documents = False
        self.text_fields: dict[tuple[str, ...], str | None] = {}

    def convert_record(self, source: SourceRecord) -> Document | None:
        """Return the document, or None if the record is skipped and counted."""
        location = source.location
        id_field = self.options.id_field
        try:
            parts = flatten_export(source.value, location, self.options)
            if not parts:
                return None
            documents = [self._read_part(part, location) for part in parts]
            identifier = get_first_value(parts[0], [id_field] if id_field else ID_FIELDS)
            if id_field and identifier is None:
                raise InputError(f"no field {id_field!r} among {', '.join(parts[0])}")
        except InputError as error:
            raise InputError(f"{location}: {str(error).removeprefix(f'{location}: ')}") from None
        except RecursionError:
            raise InputError(f"{location}: {labels.NESTING_MESSAGE}") from None
        except (TypeError, KeyError, AttributeError, ValueError) as error:
            raise InputError(f"{location}: the record has an unknown shape ({error!r})") from None
        document = documents[0] if len(documents) == 1 else join_documents(documents)
        check_text(document.text, location, from_file=False)
        identifier = source.default_id if identifier is None else identifier
        document.id = identifier if isinstance(identifier, str | int) else str(identifier)
        document.source = location
        self.has_documents = True
        return document

    def _find_text_field(self, record: Record) -> str | None:
        name = self.options.text_field or "text"
        if name in record:
            return name
        if self.options.text_field:
            return next((field for field in record if matches_name(field, [name])), None)
        key = tuple(field for field in record if matches_name(field, TEXT_FIELDS + WORD_FIELDS))
        if key not in self.text_fields:
            self.text_fields[key] = detect_text_field(list(record), [record, *self.sample])
        return self.text_fields[key]

    def _read_text(self, record: Record, location: str, prefer_words: bool) -> Document:
        """Return a document without labels, from the text or from a list of words."""
        text_field = self.options.text_field
        field = None if prefer_words else self._find_text_field(record)
        if field is not None and isinstance(record.get(field), str):
            return Document("", record[field])
        for name in [text_field] if text_field else WORD_FIELDS + TEXT_FIELDS:
            if is_list(words := record.get(name), str):
                return words_to_document("", words)
        if prefer_words:
            return self._read_text(record, location, prefer_words=False)
        if is_null(record[field]) if field else self._is_text_omitted(record):
            self.options.diagnostics.add("records with a null text, read as empty", location)
            return Document("", "")
        if field is not None and type(record[field]) in (int, float):
            return Document("", str(record[field]))
        raise InputError(
            f"no text under {text_field or 'text or tokens'}; the fields are "
            f"{', '.join(map(str, record))}; name one with --text-field"
        )

    def _is_text_omitted(self, record: Record) -> bool:
        """Return whether `record` has null tokens, or lacks the text field that others have."""
        if any(record.get(name, "") is None for name in WORD_FIELDS):
            return True
        word_counts = (compute_mean_word_count([value]) or 0 for value in record.values())
        return self.has_documents and max(word_counts, default=0) <= MAX_IDENTIFIER_WORDS

    def _get_class_names(self, field: str) -> Sequence[str] | None:
        return self.options.tag_names or self.class_names.get(field)

    def _read_part(self, record: Record, location: str) -> Document:
        annotation = self.options.annotation
        if annotation in ("question", "trees"):
            return self._read_structure(record, location)
        if annotation in ("mentions", "relations"):
            text_field = self.options.text_field
            text = get_first_value(record, [text_field] if text_field else TEXT_FIELDS)
            if isinstance(text, str) and structures.has_entity_markers(text):
                return self._read_marked_text(record, text)
        if annotation != "relations":
            document, _ = self._read_labels(record, location, self.options)
            return document
        document, spans = self._read_labels(record, location, self.mention_options)
        document.relations = structures.read_relations(record, spans, document.mentions)
        document.annotated = record.get("relations") is not None
        return document

    def _read_marked_text(self, record: Record, text: str) -> Document:
        if self.options.annotation == "mentions":
            return structures.parse_marked_text(text, label=None)
        field = self.options.label_field or "relation"
        field = "label" if record.get(field) is None else field
        label = resolve_class_ids(record.get(field), self._get_class_names(field))
        return replace(structures.parse_marked_text(text, label), annotated=label is not None)

    def _read_structure(self, record: Record, location: str) -> Document:
        if self.options.annotation == "question":
            document = self._read_text(record, location, prefer_words=False)
            document.question = structures.read_question(record, document.text)
        else:
            document = self._read_text(record, location, prefer_words="sentences" not in record)
            record = {
                name: resolve_class_ids(value, self.class_names.get(name))
                for name, value in record.items()
            }
            document.trees = structures.read_trees(record, document)
        document.annotated = bool(document.trees or document.question)
        return document

    def _read_labels(
        self, record: Record, location: str, options: ReadOptions
    ) -> tuple[Document, list[RawMention]]:
        """Return the labelled document, and its mentions as the record has them."""
        fields = labels.find_label_fields(record, options)
        values = [resolve_class_ids(record[name], self._get_class_names(name)) for name in fields]
        value = values[0] if values else None
        has_tags = (
            options.annotation != "label" and bool(value) and is_list(value, str | int | None)
        )
        document = self._read_text(record, location, prefer_words=has_tags or fields == ["ner"])
        document.annotated = bool(fields)
        raw_mentions = []
        if options.annotation == "label":
            document.label = value
        elif has_tags and is_list(value):
            labels.add_tags(document, value, options)
        elif options.annotation == "mentions":
            for field in fields:
                names = self._get_class_names(f"{field}.label")
                spans = labels.parse_spans(record[field], names, location)
                labels.add_spans(document, spans, field, options)
                raw_mentions += spans
            labels.add_unlabelled_ranges(document, record)
        return document, raw_mentions


def record_to_document(
    record: object,
    location: str,
    default_id: str | int,
    options: ReadOptions,
    class_names: ClassNames,
) -> Document | None:
    """Return the document of one record, or None if the record is skipped and counted."""
    converter = _RecordConverter(options, class_names, sample=())
    return converter.convert_record(SourceRecord(record, location, default_id))


def read_records(
    records: Iterable[SourceRecord],
    options: ReadOptions,
    class_names: ClassNames | None = None,
    is_stream: bool = False,
) -> Iterator[Document]:
    """Yield the documents of one source, merging the records that annotate the same text.

    Args:
        is_stream: the source is a pipe, so the first record alone decides the text field.
    """
    records = iter(records)
    head = list(islice(records, 1))
    if (
        head
        and not is_stream
        and isinstance(first := head[0].value, Mapping)
        and "text" not in first
    ):
        head += islice(records, SAMPLE_RECORDS - 1)
    sample = [source.value for source in head if isinstance(source.value, Mapping)]
    converter = _RecordConverter(options, class_names or {}, sample)
    # Labelled exports are held until the end, since records of one text need not be adjacent.
    tasks: dict[tuple[object, int], Document | None] = {}
    answers: dict[tuple[str, str], list[Document]] = defaultdict(list)
    complete_answers = set()
    for source in chain(head, records):
        record = source.value
        document = record if isinstance(record, Document) else converter.convert_record(source)
        if document is None:
            continue
        if isinstance(record, dict) and label_studio.is_flat_task(record):
            task_key = (document.id, hash(document.text))
            if task_key in tasks:
                options.diagnostics.add(label_studio.REPEATED_TASKS, source.location)
            elif not options.annotation:
                yield document
            tasks[task_key] = document if options.annotation else None
        elif isinstance(record, dict) and "_input_hash" in record and options.annotation:
            answer_key = (str(record["_input_hash"]), document.text)
            if answer_key in answers:
                options.diagnostics.add("Prodigy answers merged by _input_hash", source.location)
            answers[answer_key].append(document)
            if not prodigy.is_binary_answer(record) or options.annotation != "mentions":
                complete_answers.add(answer_key)
        else:
            yield document
    yield from filter(None, tasks.values())
    for answer_key, documents in answers.items():
        yield prodigy.merge_answers(documents, is_partial=answer_key not in complete_answers)
