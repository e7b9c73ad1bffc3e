"""Line-oriented output formats: JSON Lines, CoNLL columns, PubTator and TAC EDL."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from ...core.document import Document
from ...core.name_keys import make_nil_cluster
from ...core.serialization import document_to_dict
from ...core.tokenization import WordSplitter
from ..tags import DOCUMENT_START, OUTSIDE, UNKNOWN_TAG, spans_to_tags
from .markup import get_mention_boundaries

# Control characters and line separators, which end a field or a line, or drive a terminal.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)


def sanitize_field(value: object) -> str:
    """Replace each unsafe character with a space, which preserves offsets."""
    return _UNSAFE_CHARACTER.sub(" ", str(value))


def _sanitize_token(value: object) -> str:
    return re.sub(r"[\s|]", "_", sanitize_field(value))


def _join_fields(*fields: object) -> str:
    return "\t".join(map(sanitize_field, fields))


def write_jsonl(document: Document) -> str:
    """Format the document as one line of JSON."""
    line = _JSON_ENCODER.encode(document_to_dict(document))
    if not line.isprintable():
        line = _UNSAFE_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
    return line + "\n"


def _iter_conll_words(document: Document) -> Iterator[tuple[int, int]]:
    """Yield word spans, split at every mention boundary that is inside a word."""
    words = document.words
    if words is None:
        words = WordSplitter().find_word_spans(document.text)
    boundaries = sorted(get_mention_boundaries(document.mentions))
    for start, end in words:
        inner = boundaries[bisect_left(boundaries, start + 1) : bisect_left(boundaries, end)]
        yield from pairwise([start, *inner, end])


def write_conll(document: Document, levels: int) -> str:
    """Format a word and its IOB2 tags per line, with a blank line at each line break."""
    text = document.text
    if document.tags is not None:
        words = document.words or []
        columns = [[tag or UNKNOWN_TAG for tag in document.tags]]
    else:
        words = list(_iter_conll_words(document))
        starts = [start for start, _ in words]
        spans = [
            (first, stop, mention.label)
            for mention in document.mentions
            if (first := bisect_left(starts, mention.start))
            < (stop := bisect_left(starts, mention.end))
        ]
        columns = spans_to_tags(spans, len(words))
        columns += [[OUTSIDE] * len(words)] * (levels - len(columns))
    lines = [f"# newdoc id = {sanitize_field(document.id)}"]
    previous_end = 0
    for (start, end), *tags in zip(words, *columns, strict=True):
        starts_line = previous_end and "\n" in text[previous_end:start]
        if starts_line and not any(tag.startswith("I-") for tag in tags):
            lines.append("")
        word = _sanitize_token(text[start:end].strip()) if text[start:end] != "|" else "|"
        word = word.replace(DOCUMENT_START, DOCUMENT_START.lower())
        lines.append(_join_fields(word or "_", *tags))
        previous_end = end
    return "\n".join(lines) + "\n\n"


def write_pubtator(document: Document) -> str:
    """Format the first line as the title and the rest as the abstract, then the mentions."""
    identifier = _sanitize_token(document.id)
    title, _, abstract = document.text.partition("\n")
    lines = [
        f"{identifier}|t|{sanitize_field(title)}",
        f"{identifier}|a|{sanitize_field(abstract)}",
    ]
    for mention in document.mentions:
        word = document.text[mention.start : mention.end]
        link = mention.kb_id or "-"
        lines.append(
            _join_fields(identifier, mention.start, mention.end, word, mention.label, link)
        )
    return "\n".join(lines) + "\n\n"


def write_tac(document: Document) -> str:
    """Format a mention per line. Unlinked mentions with the same name share a NIL cluster."""
    identifier = _sanitize_token(document.id)
    lines = []
    for mention_number, mention in enumerate(document.mentions, 1):
        word = document.text[mention.start : mention.end]
        mention_type = "NOM" if mention.label.endswith(".NOM") else "NAM"
        line = _join_fields(
            "fofe",
            f"{identifier}_{mention_number}",
            word,
            f"{identifier}:{mention.start}-{mention.end - 1}",
            mention.kb_id or mention.nil_cluster or make_nil_cluster(word),
            mention.label.removesuffix(f".{mention_type}"),
            mention_type,
            f"{1 if mention.score is None else mention.score:.4f}",
        )
        lines.append(f"{line}\n")
    return "".join(lines)
