"""Converts between tag sequences and spans, and builds documents from pre-split words."""

import re
from collections.abc import Iterator, Sequence

from ..core.document import Document, Mention
from ..core.errors import InputError

OUTSIDE = "O"
UNKNOWN_TAG = "?"
DOCUMENT_START = "-DOCSTART-"
# The label of mentions whose tags have no type, as in a file of B, I and O.
UNTYPED = "ENTITY"
PREFIXED = re.compile(r"([BIESLUM])(?:-(.+))?")
# Mistyped prefixes, numbers and punctuation are not accepted as unprefixed types.
_INVALID_BARE_TYPE = re.compile(r"[BIESLUMbi](?:[-_].*)|[-\d._]*|o")
_CJK_CHARACTER = re.compile("[\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff00-\uffef]")


class TagError(InputError):
    """An invalid tag at the word with the 0-based `index`."""

    def __init__(self, tag: object, index: int) -> None:
        super().__init__(f'invalid tag "{tag}"; expected O or a prefixed tag such as B-PER')
        self.index = index


def is_scheme_tag(tag: str) -> bool:
    """Return whether `tag` is O or has a prefix."""
    return tag == OUTSIDE or PREFIXED.fullmatch(tag) is not None


def has_bare_types(tags: Sequence[str]) -> bool:
    """Return whether a column has at least one O, and most other tags have no prefix."""
    entity_tags = [tag for tag in tags if tag not in (OUTSIDE, UNKNOWN_TAG)]
    return 2 * sum(map(is_scheme_tag, entity_tags)) < len(entity_tags) < len(tags)


def tags_to_spans(tags: Sequence[str], bare: bool = False) -> Iterator[tuple[int, int, str]]:
    """Yield (start index, exclusive end index, label) from IOB1, IOB2, BIOES, BILOU or BMES tags.

    As in the CoNLL scorer, an inside tag that continues no mention starts one. With `bare`, tags
    may also be types without a prefix, and each run of one type is a mention.
    """
    start = 0
    current_label = None
    for index, tag in enumerate(tags):
        if tag in (OUTSIDE, UNKNOWN_TAG):
            prefix = OUTSIDE
            label = None
        elif match := PREFIXED.fullmatch(tag):
            prefix, label = match.groups(UNTYPED)
        elif bare and not _INVALID_BARE_TYPE.fullmatch(tag):
            prefix = "I"
            label = tag
        else:
            raise TagError(tag, index)
        if label != current_label or prefix in "BSU":
            if current_label is not None:
                yield start, index, current_label
            start = index
            current_label = label
        if label is not None and prefix in "ELSU":
            yield start, index + 1, label
            current_label = None
    if current_label is not None:
        yield start, len(tags), current_label


def spans_to_tags(spans: Sequence[tuple[int, int, str]], length: int) -> list[list[str]]:
    """Return a list of IOB2 tags for each nesting level of (start, end, label) word spans."""
    levels = [[OUTSIDE] * length]
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        level = next((tags for tags in levels if set(tags[start:end]) == {OUTSIDE}), None)
        if level is None:
            level = [OUTSIDE] * length
            levels.append(level)
        level[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
    return levels


def words_to_document(identifier: str | int, words: Sequence[str]) -> Document:
    """Join `words` with spaces, or with no separator if they are single characters of CJK text."""
    text = "".join(words)
    separator_length = 0 if _CJK_CHARACTER.search(text) and max(map(len, words)) == 1 else 1
    spans = []
    start = 0
    for word in words:
        spans.append((start, start + len(word)))
        start += len(word) + separator_length
    return Document(identifier, " ".join(words) if separator_length else text, words=spans)


def add_tagged_mentions(document: Document, tags: Sequence[str], bare: bool = False) -> None:
    """Add the mentions and the unlabelled words that one column of `tags` marks."""
    words = document.words or []
    for start, end, label in tags_to_spans(tags, bare):
        document.mentions.append(Mention(words[start][0], words[end - 1][1], label))
    if UNKNOWN_TAG in tags:
        pairs = zip(words, tags, strict=True)
        document.unlabelled += [span for span, tag in pairs if tag == UNKNOWN_TAG]
