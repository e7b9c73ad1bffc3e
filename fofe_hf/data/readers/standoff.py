"""Standoff formats, which store mentions separately from the text: brat, PubTator and TAC EDL."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from os.path import isfile
from pathlib import Path

from ...core.document import Document
from ...core.errors import InputError
from ...core.relations import Relation
from ..files import (
    COMPRESSION_MODULES,
    ReadOptions,
    read_lines,
    read_whole,
    strip_compression_suffix,
)
from ..offsets import RawMention, resolve_mentions
from .columns import unquote_cell

PUBTATOR_TEXT = re.compile(r"(?P<id>[^|\t]+)\|(?P<section>[ta])\|(?P<text>.*)")
# Composite ids such as "D1,D2", as opposed to a single id with a comma, such as "Paris,_Texas".
_COMMA_SEPARATED_IDS = re.compile(r"(?:(?:(?:[^\W_][\w:.]*)?\d|-1?)\s*(?:,\s*|$)){2,}+")
_BRAT_ENTITY = re.compile(r"(T\S*)\s+(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:\s(.*))?")
_BRAT_LINK = re.compile(r"N\S*\s+\S+ (T\S*) (\S+)")
_BRAT_RELATION = re.compile(r"R\S*\s+(\S+) \S+?:(\S+) \S+?:(\S+)")
_BRAT_IGNORED_LINE = re.compile(r"\s*([REAM]\d|[#*])")
_TAC_SPAN = re.compile(r"(?P<document>.+):(?P<start>\d+)-(?P<last>\d+)")


def find_sibling(path: Path, suffix: str) -> Path | None:
    """Return the file, possibly compressed, that has the stem of `path` and `suffix`."""
    stem = strip_compression_suffix(path).with_suffix("")
    suffixes = (suffix, suffix.upper(), *(suffix + name for name in COMPRESSION_MODULES))
    return next((Path(f"{stem}{end}") for end in suffixes if isfile(f"{stem}{end}")), None)


def _iter_nonblank_lines(path: Path, options: ReadOptions) -> Iterator[tuple[str, str]]:
    """Yield the location and the content of each non-blank line."""
    for line_number, line in read_lines(path, options.encoding):
        if line.strip():
            yield f"{path}:{line_number}", line.rstrip("\n")


def read_brat(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read one document from its .txt and .ann files; `path` may be either."""
    text_path = find_sibling(path, ".txt")
    annotation_path = find_sibling(path, ".ann")
    if text_path is None or annotation_path is None:
        raise InputError(f"{path}: brat needs a .txt and an .ann file of the same name")
    text = read_whole(text_path, options.encoding)
    document = Document(strip_compression_suffix(path).stem, text, source=str(annotation_path))
    spans = {}
    links = {}
    relation_rows = []
    for location, line in (
        _iter_nonblank_lines(annotation_path, options) if options.annotation else ()
    ):
        if match := _BRAT_ENTITY.fullmatch(line.strip()):
            key, label, fragments, stored_text = match.groups()
            offsets = list(map(int, re.findall(r"\d+", fragments)))
            if key in spans:
                raise InputError(f"{location}: the id {key} is used twice")
            if len(offsets) > 2:
                options.diagnostics.add("discontinuous mentions widened to one span", location)
                stored_text = None
            spans[key] = RawMention(min(offsets), max(offsets), label, location, stored_text)
        elif match := _BRAT_LINK.match(line.strip()):
            links[match[1]] = match[2]
        elif match := _BRAT_RELATION.match(line.strip()):
            relation_rows.append((location, *match.groups()))
        elif not _BRAT_IGNORED_LINE.match(line):
            raise InputError(
                f"{location}: expected T1<tab>LABEL START END<tab>text, not {line[:60]!r}"
            )
    linked_spans = [span._replace(link=links.get(key)) for key, span in spans.items()]
    document.mentions = resolve_mentions(text, linked_spans, options)
    if options.annotation == "relations":
        pairs = zip(spans, document.mentions, strict=True)
        spans_by_key = {key: mention.span for key, mention in pairs}
        document.relations = []
        for location, label, head, tail in relation_rows:
            if head in spans_by_key and tail in spans_by_key:
                document.relations.append(Relation(spans_by_key[head], spans_by_key[tail], label))
            elif head.startswith("E") or tail.startswith("E"):
                options.diagnostics.add("relations of events left out", location)
            else:
                raise InputError(f"{location}: {head} or {tail} is not a mention in this file")
    yield document


def _parse_pubtator_mention(line: str, cells: list[str], location: str) -> RawMention | None:
    """Return the mention on an annotation line, or None for a relation line."""
    if len(cells) >= 5 and cells[1].isdecimal() and cells[2].isdecimal():
        _, start, end, text, label, *extra_cells = cells
        identifier = extra_cells[0] if extra_cells else ""
        is_composite = "," in identifier and _COMMA_SEPARATED_IDS.fullmatch(identifier)
        link = identifier.split(",") if is_composite else identifier
        return RawMention(int(start), int(end), label, location, text=text, link=link)
    if len(cells) < 4 or cells[1].isdecimal() or (cells[2].isdecimal() and len(cells) > 5):
        raise InputError(f"{location}: expected id, start, end, text and type, not {line[:60]!r}")
    return None


def read_pubtator(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read PubTator. The text is the title, a line break and the abstract."""
    document = None
    spans: list[RawMention] = []
    for location, line in _iter_nonblank_lines(path, options):
        passage = PUBTATOR_TEXT.fullmatch(line)
        cells = [cell.strip() for cell in line.split("\t")]
        identifier = passage["id"].strip() if passage else cells[0]
        if passage and passage["section"] == "t":
            if document:
                yield replace(document, mentions=resolve_mentions(document.text, spans, options))
            document = Document(identifier, passage["text"], source=location)
            spans = []
        elif document is None or identifier != document.id:
            raise InputError(f"{location}: {line[:40]!r} does not follow its own ID|t|title line")
        elif passage:
            document.text += f"\n{passage['text']}" if passage["text"] else ""
        elif (span := _parse_pubtator_mention(line, cells, location)) and options.annotation:
            spans.append(span)
    if document:
        yield replace(document, mentions=resolve_mentions(document.text, spans, options))


def read_tac(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read TAC EDL mentions. Their documents are in `options.source_dir`, or next to `path`."""
    spans_by_document = defaultdict(list)
    for location, line in _iter_nonblank_lines(path, options):
        cells = [unquote_cell(cell.strip(), line) for cell in line.split("\t")]
        match = _TAC_SPAN.fullmatch(cells[3]) if len(cells) >= 7 else None
        if match is None or cells[6] not in ("NAM", "NOM"):
            raise InputError(
                f"{location}: expected tabs between run, mention id, text, doc:start-end, link, "
                "type, and NAM or NOM"
            )
        _, _, text, _, link, label, mention_type, *_ = cells
        label = label if mention_type == "NAM" else f"{label}.NOM"
        span = RawMention(int(match["start"]), int(match["last"]) + 1, label, location, text, link)
        spans_by_document[match["document"]].append(span)
    directory = Path(options.source_dir or path.parent)
    source_paths: dict[str, Path] = {}
    files = filter(Path.is_file, directory.rglob("*"))
    for file in sorted(files, key=lambda file: file.suffix != ".txt"):
        uncompressed = strip_compression_suffix(file)
        for name in (uncompressed.name, uncompressed.stem, Path(uncompressed.stem).stem):
            if name in spans_by_document and file.resolve() != path.resolve():
                source_paths.setdefault(name, file)
    for name, spans in spans_by_document.items():
        location = spans[0].location
        if name not in source_paths:
            raise InputError(
                f"{location}: no file for document {name} in {directory}; pass --source-dir"
            )
        text = read_whole(source_paths[name], options.encoding)
        yield Document(name, text, resolve_mentions(text, spans, options), source=location)
