"""CoNLL-U: dependency trees, part-of-speech tags, and mentions in the MISC column."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from conllu.exceptions import ParseException
from conllu.models import Token, TokenList
from conllu.parser import parse_token_and_metadata

from ...core.document import Document, Mention
from ...core.errors import InputError
from ...core.trees import Tree
from ..delimited import NumberedLine
from ..files import ReadOptions, read_lines
from ..offsets import parse_link_id
from ..structures import build_tree_from_words
from ..tags import OUTSIDE, UNTYPED, TagError, add_tagged_mentions, words_to_document
from .columns import DocumentStart, group_sentences

COLUMN_COUNT = 10
_TAG_KEYS = ("NER", "NE", "ner", "name")
# In CorefUD, "(" and attributes open a mention, and an entity id and ")" close it.
_BRACKET = re.compile(r"\(([^()]+)(\)?)|([^()]+)\)")
# These columns are left as strings, because parsing them would take most of the time.
_RAW_COLUMNS = ("feats", "head", "deps")


class _Word(NamedTuple):
    line_number: int
    token: Token
    brackets: str


def _get_raw_cell(cells: list[str], index: int) -> str:
    return cells[index].strip()


def _parse_sentence(lines: list[NumberedLine], path: Path) -> tuple[TokenList, list[_Word]]:
    """Return the parsed sentence, and its words without multiword ranges and empty nodes."""
    rows = [(number, line) for number, line in lines if not line.lstrip().startswith("#")]
    for line_number, line in rows:
        if (width := line.strip().count("\t") + 1) != COLUMN_COUNT:
            raise InputError(f"{path}:{line_number}: {width} columns, where CoNLL-U has 10")
    try:
        tokens = parse_token_and_metadata(
            "".join(line for _, line in lines),
            field_parsers=dict.fromkeys(_RAW_COLUMNS, _get_raw_cell),
        )
    except ParseException as error:
        raise InputError(f"{path}:{lines[0][0]}: in this sentence: {error}") from None
    words: list[_Word] = []
    # The brackets of an empty node move to the previous word, or else to the first.
    pending_brackets = ""
    for (line_number, _), token in zip(rows, tokens, strict=True):
        brackets = (token["misc"] or {}).get("Entity") or ""
        if isinstance(token["id"], int):
            words.append(_Word(line_number, token, pending_brackets + brackets))
            pending_brackets = ""
        elif words:
            words[-1] = words[-1]._replace(brackets=words[-1].brackets + brackets)
        else:
            pending_brackets += brackets
    return tokens, words


def _add_bracketed_mentions(
    sentence: Document, words: list[_Word], attributes: Sequence[str]
) -> None:
    """Add CorefUD mentions, whose values are percent-encoded and named by `attributes`."""
    open_mentions = defaultdict(list)
    for (start, end), word in zip(sentence.words or (), words, strict=True):
        for opening, is_closed, entity_id in (
            _BRACKET.findall(word.brackets) if word.brackets else ()
        ):
            if opening:
                values = opening.split("-", len(attributes) - 1 if "identity" in attributes else -1)
                entity_id = values[0]
                fields = dict(zip(attributes, map(unquote, values), strict=False))
                label = fields.get("etype") or fields.get("entity") or UNTYPED
                kb_id = parse_link_id(fields.get("identity"))
                open_mentions[entity_id].append(Mention(start, end, label, kb_id=kb_id))
            if is_closed or not opening:
                if not open_mentions[entity_id]:
                    raise InputError(
                        f"{sentence.source}: mention {entity_id} ends but never starts"
                    )
                sentence.mentions.append(open_mentions[entity_id].pop()._replace(end=end))
    if unclosed := [entity_id for entity_id, stack in open_mentions.items() if stack]:
        raise InputError(f"{sentence.source}: mention {unclosed[0]} does not end in its sentence")


def _add_misc_tags(sentence: Document, words: list[_Word], keys: Sequence[str], path: Path) -> None:
    """Add the mentions that are tagged in the MISC column under one of `keys`."""
    miscs = (word.token["misc"] or {} for word in words)
    tags = [next((misc[key] for key in keys if misc.get(key)), OUTSIDE) for misc in miscs]
    try:
        add_tagged_mentions(sentence, tags, bare=True)
    except TagError as error:
        raise InputError(f"{path}:{words[error.index].line_number}: {error}") from None


def _iter_sentences(path: Path, options: ReadOptions) -> Iterator[Document | DocumentStart]:
    attributes = ["eid", "etype"]
    for is_blank, block in groupby(
        read_lines(path, options.encoding), lambda item: item[1].isspace()
    ):
        if is_blank:
            continue
        lines = list(block)
        parsed, words = _parse_sentence(lines, path)
        if "newdoc" in parsed.metadata or "newdoc id" in parsed.metadata:
            yield DocumentStart(parsed.metadata.get("newdoc id") or "")
        if declaration := parsed.metadata.get("global.Entity"):
            attributes = declaration.split("-")
        if not words:
            continue
        tokens = [word.token for word in words]
        identifier = parsed.metadata.get("sent_id") or ""
        sentence = words_to_document(identifier, [token["form"] for token in tokens])
        sentence.source = f"{path}:{words[0].line_number}"
        if options.annotation is None:
            sentence.trees = [Tree(sentence.words or [], lines=[line for _, line in lines])]
        elif options.annotation == "trees":
            try:
                if [token["id"] for token in tokens] != list(range(1, len(tokens) + 1)):
                    raise InputError("the words are not numbered from 1; is a blank line missing?")
                sentence.trees = [build_tree_from_words(sentence.words or [], tokens)]
            except InputError as error:
                raise InputError(f"{sentence.source}: {error}") from None
        elif options.annotation == "tags":
            tags = (token.get(options.label_field or "upos") for token in tokens)
            sentence.tags = [None if tag == "_" else tag for tag in tags]
        elif options.annotation == "mentions":
            keys = [options.label_field] if options.label_field else _TAG_KEYS
            _add_misc_tags(sentence, words, keys, path)
            _add_bracketed_mentions(sentence, words, attributes)
        yield sentence


def read_conllu(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read a CoNLL-U file. The sentences of a document become its lines."""
    return group_sentences(_iter_sentences(path, options), path, options.whole_files)
