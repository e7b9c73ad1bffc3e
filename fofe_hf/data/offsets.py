"""Converts the offsets of annotation tools to code points, and checks them against the text."""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple
from unicodedata import combining, normalize

from ..core.document import Mention
from ..core.errors import InputError
from .files import ReadOptions

_NIL = re.compile(r"|-1?|--NME--|NIL\d*")
_NIL_CLUSTER = re.compile(r"\s*NIL\d+\s*")
_NON_BMP_CHARACTER = re.compile("[\U00010000-\U0010ffff]")
# Scripts from this code point on may be written without spaces between words.
_FIRST_UNSPACED_CHARACTER = "\u0e00"
# Characters that may have been inserted after the offsets were computed.
_INSERTED_CHARACTERS = (
    re.compile(r"\r(?=\n)"),
    re.compile(r"(?<! ) +(?=\r?\n)"),  # Trailing spaces.
    re.compile(r"\A\s+"),
    re.compile("[\u0300-\u036f]"),  # Decomposed accents.
)


class RawMention(NamedTuple):
    """A mention as it is in the file, before its offsets are validated.

    Attributes:
        text: the mention's text, if the file stores it.
        link: the knowledge-base id, in any form that `parse_link_id` accepts.
        key: the id by which relations refer to the mention.
    """

    start: int
    end: int
    label: str
    location: str
    text: str | None = None
    link: object = None
    candidates: tuple[str, ...] | None = None
    key: object = None


def parse_integer(value: object) -> int | None:
    """Return the integer that is written as 4, 4.0 or "4", or None for any other value."""
    if type(value) is int:
        return value
    if isinstance(value, str) and re.fullmatch(r"\s*\+?\d+(\.\d*)?([eE]\+?\d\d?)?\s*", value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else None


def _convert_from_utf16(text: str, spans: list[RawMention]) -> list[RawMention]:
    matches = _NON_BMP_CHARACTER.finditer(text)
    surrogate_offsets = [match.start() + count for count, match in enumerate(matches)]
    return [
        span._replace(
            start=span.start - bisect_left(surrogate_offsets, span.start),
            end=span.end - bisect_left(surrogate_offsets, span.end),
        )
        for span in spans
    ]


def _shift_past_insertions(
    inserted: re.Pattern[str], text: str, spans: list[RawMention]
) -> list[RawMention]:
    """Convert offsets that were computed on `text` without the matches of `inserted`."""
    indices = (index for match in inserted.finditer(text) for index in range(*match.span()))
    insertions = [index - count for count, index in enumerate(indices)]
    shifted = []
    for span in spans:
        start = span.start + bisect_right(insertions, span.start)
        end = span.end + bisect_right(insertions, span.end)
        min_end = span.end + bisect_left(insertions, span.end)
        while min_end < end <= len(text) and text[end - 1].isspace():
            end -= 1
        shifted.append(span._replace(start=start, end=end))
    return shifted


def _fold_alphanumerics(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def _splits_word(text: str, offset: int) -> bool:
    if not 0 < offset < len(text):
        return False
    pair = text[offset - 1 : offset + 1]
    return (pair.isalnum() and max(pair) < _FIRST_UNSPACED_CHARACTER) or combining(pair[1]) > 0


def _is_aligned(text: str, span: RawMention) -> bool:
    """Return whether `span` matches its stored text or, without one, is on word boundaries."""
    if not 0 <= span.start < span.end <= len(text):
        return False
    word = text[span.start : span.end]
    if span.text is not None:
        return normalize("NFC", word).split() == normalize("NFC", span.text).split()
    return word == word.strip() and not (
        _splits_word(text, span.start) or _splits_word(text, span.end)
    )


def _convert_offsets(
    text: str, spans: list[RawMention], unit: str | None, from_browser: bool
) -> list[RawMention]:
    """Return `spans` unchanged, unless another way of counting aligns them better."""

    def count_aligned(candidates: list[RawMention]) -> int:
        return sum(_is_aligned(text, span) for span in candidates)

    if unit == "utf-16":
        return _convert_from_utf16(text, spans)
    aligned_count = count_aligned(spans)
    has_stored_text = any(span.text is not None for span in spans)
    if not text.isascii() and (unit is None or has_stored_text):
        utf16_spans = _convert_from_utf16(text, spans)
        utf16_count = -1 if utf16_spans == spans else count_aligned(utf16_spans)
        if utf16_count > aligned_count:
            return utf16_spans
        if utf16_count == aligned_count and from_browser and not has_stored_text:
            raise InputError(
                f"{spans[0].location}: after an emoji, offsets may count code points or UTF-16 "
                "units; pass --offset-unit code-points or --offset-unit utf-16"
            )
    if aligned_count == len(spans):
        return spans
    variants = [_shift_past_insertions(pattern, text, spans) for pattern in _INSERTED_CHARACTERS]
    if has_stored_text:  # The tool may have counted a byte-order mark.
        variants.append([span._replace(start=span.start - 1, end=span.end - 1) for span in spans])
    return next((variant for variant in variants if count_aligned(variant) == len(spans)), spans)


def resolve_mentions(
    text: str, spans: list[RawMention], options: ReadOptions, from_browser: bool = False
) -> list[Mention]:
    """Return `spans` as mentions of `text`; raise `InputError` for one that does not match it.

    Args:
        from_browser: the tool often counts UTF-16 units, so code points are not the default when
            both units align equally well.
    """
    mentions = []
    converted_spans = _convert_offsets(text, spans, options.offset_unit, from_browser)
    for original, span in zip(spans, converted_spans, strict=True):
        if not 0 <= span.start < span.end <= len(text):
            raise InputError(
                f"{span.location}: the span {original.start}-{original.end} is empty or lies "
                f"outside the text's {len(text)} characters"
            )
        word = text[span.start : span.end]
        if span.text not in (None, word) and not _is_aligned(text, span):
            if _fold_alphanumerics(span.text or "") != _fold_alphanumerics(word):
                raise InputError(
                    f"{span.location}: the mention is {span.text!r:.60}, but the text at "
                    f"{original.start}-{original.end} is {word[:60]!r}"
                )
            message = "mentions that differ from the text in punctuation or case"
            options.diagnostics.add(message, span.location)
        if original != span:
            message = "mentions whose offsets were counted another way, and converted"
            options.diagnostics.add(message, span.location)
        is_nil_cluster = isinstance(span.link, str) and _NIL_CLUSTER.fullmatch(span.link)
        mention = Mention(
            span.start,
            span.end,
            span.label,
            kb_id=parse_link_id(span.link),
            nil_cluster=str(span.link).strip() if is_nil_cluster else None,
            candidates=span.candidates,
        )
        mentions.append(mention)
    return mentions


def parse_link_id(identifier: object) -> str | None:
    """Return a knowledge-base id, or None for any spelling of NIL. A list is joined by "|"."""
    if identifier is None:
        return None
    if isinstance(identifier, list | tuple):
        identifier = "|".join(filter(None, map(parse_link_id, identifier)))
    normalized = normalize("NFC", str(identifier).strip())
    return None if _NIL.fullmatch(normalized) else normalized
