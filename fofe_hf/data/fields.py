"""Conventional field names, and detection of the field that holds a record's text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from ..core.errors import InputError
from .files import find_field_index, normalize_field_name

# A JSON object, a table row or a data set row. Its values are checked where they are used.
type Record = Mapping[str, Any]

# Fields with these names often hold a file name, a date or a count instead of the text.
_AMBIGUOUS_FIELDS = ("document", "data")
TEXT_FIELDS = ("text", "sentence", "content", "body", "full_text", *_AMBIGUOUS_FIELDS)
WORD_FIELDS = ("tokens", "words", "tokenized_text")
ID_FIELDS = ("id", "doc_id", "document_id", "_id", "pmid", "idx", "ID", "qID")
MENTION_FIELDS = ("entities", "ents", "spans", "mentions", "ner_tags", "ner")
LABEL_FIELDS = {
    "mentions": (*MENTION_FIELDS, "label", "labels", "tags", "annotations"),
    "tags": ("tags", "upos", "pos_tags", "pos", "labels", "ner_tags"),
    "label": ("label", "labels", "class", "category", "cats", "accept", "target", "score"),
}
START_FIELDS = ("start", "start_offset", "start_char", "begin", "start_position")
END_FIELDS = ("end", "end_offset", "end_char", "end_position")
LINK_FIELDS = ("kb_id", "nil_cluster", "entity_id", "link", "qid", "cui")
# The number of records that are examined to detect the text field.
SAMPLE_RECORDS = 100
# A field with more words than this, on average, holds prose.
MAX_IDENTIFIER_WORDS = 2

# In scripts that are written without spaces, two characters count as a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\W\d_]\S*")
_NOT_TEXT = re.compile(
    r"""[\W\d_]*\d[\W\d_]*                                      # A number or a numeric date.
    | (?: \d{1,4}\W\d\d?\W\d{1,4}                               # 2024-01-05
        | (?:\w+,\ )?\d\d?\W+(?:de\ )?\w+\W+(?:de\ )?\d{2,4}    # Fri, 5 Jan 2024
        | (?:\w+,\ )?\w+\W+\d\d?\W+\d{4}                        # January 5, 2024
      ) (?:[T\ ][\d:.+\-]+\ ?[A-Z]{0,4})?                       # An optional time.
    | https?://\S+ | \S+\.(?:pdf|docx?|txt|html?|xml|json|csv|md|png|jpe?g)""",
    re.VERBOSE | re.IGNORECASE,
)


def get_first_value(record: Record, names: Iterable[str]) -> Any:
    """Return the first non-null value among the fields `names`."""
    for name in names:
        if (value := record.get(name)) is not None:
            return value
    return None


def find_value(record: Record, *names: str) -> Any:
    """Like `get_first_value`, but ignore case and punctuation in field names."""
    values = {str(name): value for name, value in record.items() if value is not None}
    index = find_field_index(list(values), names)
    return None if index is None else list(values.values())[index]


def columns_to_rows(columns: Record) -> list[Record]:
    """Convert an object of lists, as Arrow may store it, to a list of objects."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def is_null(value: object) -> bool:
    """Return whether `value` is None or NaN, which pandas uses for missing text."""
    return value is None or value != value


def matches_name(name: object, names: Sequence[str]) -> bool:
    """Return whether the field `name` is in `names`, ignoring case and punctuation."""
    return normalize_field_name(str(name)) in map(normalize_field_name, names)


def compute_mean_word_count(values: Iterable[object]) -> float | None:
    """Return the mean number of words in the non-null `values` of a field, or 0 if there are none.

    Returns None if most values cannot be text: non-strings, numbers, dates, file names or URLs.
    """
    present = [value for value in values if not is_null(value) and value != ""]
    word_counts = [
        len(_WORD.findall(value[:2000]))
        for value in present
        if isinstance(value, str) and not _NOT_TEXT.fullmatch(value.strip()[:200])
    ]
    return None if 2 * len(word_counts) < len(present) else fmean(word_counts or [0])


def detect_text_field(names: Sequence[str], sample: Sequence[Record]) -> str | None:
    """Return the field among `names` that holds the text as a string, or None if there is none.

    A field named "text" always wins. Otherwise the values in `sample` decide.

    Raises:
        InputError: several fields may hold the text.
    """
    if (index := find_field_index(names, ["text"])) is not None:
        return names[index]
    word_counts = {
        name: count
        for name in names
        if (count := compute_mean_word_count(record.get(name) for record in sample)) is not None
    }
    candidates = [name for name in word_counts if matches_name(name, TEXT_FIELDS + WORD_FIELDS)]
    multiword_candidates = [name for name in candidates if word_counts[name] > 1]
    if multiword_candidates or isinstance(get_first_value(sample[0], WORD_FIELDS), list):
        candidates = multiword_candidates
    if len(candidates) == 1:
        count = word_counts[candidates[0]]
        if count <= 1 or matches_name(candidates[0], _AMBIGUOUS_FIELDS + WORD_FIELDS):
            threshold = max(count, MAX_IDENTIFIER_WORDS)
            candidates += [name for name in word_counts if word_counts[name] > threshold]
    if len(candidates) > 1:
        raise InputError(
            f"the text may be in any of the fields {', '.join(candidates)}; "
            "name one with --text-field"
        )
    return candidates[0] if candidates else None
