"""WebAnno TSV 3, the export format of WebAnno and INCEpTION."""

import re
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

from ...core.constants import Span
from ...core.document import Document, Mention
from ...core.errors import InputError
from ...core.relations import Relation
from ..fields import LINK_FIELDS
from ..files import ReadOptions, check_text, find_field_index, get_base_name, read_lines
from ..offsets import parse_link_id
from ..tags import UNTYPED
from .columns import unquote_cell

FORMAT_LINE = re.compile(r'\s*"?#FORMAT=WebAnno TSV 3')
_LAYER_LINE = re.compile(r'\s*"?#T_(SP|CH|RL)=([^"\s]+(?: [^"\s]+)*)')
# The address is sentence-token, or sentence-token.subtoken. Offsets count UTF-16 units.
_TOKEN_LINE = re.compile(r"(\d+)-\d+(\.\d+)?\t(\d+)-(\d+)\t")
_VALUE = re.compile(r"((?:\\.|[^\\|\[])+)(?:\[(\d+)(?:_(\d+))?\])?")
_ESCAPE = re.compile(r"\\([\\\[\]|_;*tnr]|->)")
_BUILT_IN_LAYER = re.compile(
    r"(de\.tudarmstadt\.ukp\.dkpro|org\.dkpro)\.core\.(?!.*\.NamedEntity$)"
)
_LABEL_FEATURES = ("value", "label", "entity", "type", "tag", "category")
_LINK_FEATURES = ("identifier", "identity", *LINK_FIELDS)
_FIRST_FEATURE_COLUMN = 3
_WIKIDATA_PREFIX = "http://www.wikidata.org/entity/"


class _Layer(NamedTuple):
    """A layer declaration. `kind` is SP for spans, CH for chains or RL for relations."""

    kind: str
    name: str
    features: list[str]
    first_column: int

    @property
    def end_column(self) -> int:
        return self.first_column + max(len(self.features), 1)

    def find_column(self, features: tuple[str, ...]) -> int | None:
        index = find_field_index(self.features, features)
        return None if index is None else self.first_column + index


class _Token(NamedTuple):
    cells: list[str]
    span: Span
    location: str


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: " " if match[1] in "tnr" else match[1], text)


def _parse_values(cell: str) -> list[tuple[str, ...]]:
    """Return (value, id, second id) for each stacked annotation. "*" is an empty value."""
    return [
        ("" if value == "*" else _unescape(value), *ids)
        for value, *ids in _VALUE.findall(cell)
        if value != "_"
    ]


def _count_code_points(text: str, utf16_length: int) -> int:
    return len(text.encode("utf-16-le")[: 2 * utf16_length].decode("utf-16-le", "ignore"))


def _read_tokens(path: Path, options: ReadOptions) -> tuple[Document, list[_Layer], list[_Token]]:
    """Return the unlabelled document, with a line for each sentence, its layers and its rows."""
    layers: list[_Layer] = []
    tokens = []
    parts = []
    words: list[Span] = []
    width = _FIRST_FEATURE_COLUMN
    sentence = word = ""
    word_start = word_end = length = 0
    for line_number, line in read_lines(path, options.encoding):
        if match := _LAYER_LINE.match(line):
            name, *features = match[2].rstrip("|").split("|")
            layers.append(_Layer(match[1], name, features, width))
            width = layers[-1].end_column
        if line.isspace() or line.lstrip(' "').startswith("#"):
            continue
        location = f"{path}:{line_number}"
        cells = [unquote_cell(cell.strip(), line.rstrip()) for cell in line.split("\t")]
        match = _TOKEN_LINE.match("\t".join(cells))
        if match is None or len(cells) < width or not all(cells[_FIRST_FEATURE_COLUMN:width]):
            raise InputError(
                f"{location}: expected a token address, offsets, the token and "
                f"{width - _FIRST_FEATURE_COLUMN} feature columns, not {line.strip()[:60]!r}"
            )
        start, end = int(match[3]), int(match[4])
        if match[2] and words:  # A part of the preceding token.
            base = words[-1][0]
            span = (
                base + _count_code_points(word, start - word_start),
                base + _count_code_points(word, end - word_start),
            )
        else:
            separator = "\n" if match[1] != sentence else " " if start > word_end else ""
            word = _unescape(cells[2])
            parts.append(separator + word if words else word)
            length += len(parts[-1])
            span = (length - len(word), length)
            words.append(span)
            sentence = match[1]
            word_start = start
            word_end = end
        tokens.append(_Token(cells, span, location))
    text = check_text("".join(parts), str(path))
    return Document(get_base_name(path), text, words=words, source=str(path)), layers, tokens


def _find_label_column(layer: _Layer, path: Path, label_field: str | None) -> int | None:
    """Return the column of the layer's labels, or None if its annotations are untyped."""
    column = layer.find_column((label_field,) if label_field else _LABEL_FEATURES)
    features = [name for name in layer.features if not name.startswith(("BT_", *_LINK_FEATURES))]
    if column is None and len(features) > 1 and layer.kind == "SP":
        raise InputError(
            f"{path}: the label of the layer {layer.name} may be any of the features "
            f"{', '.join(features)}; name one with --label-field"
        )
    return layer.find_column(tuple(features)) if column is None else column


def _read_mentions(
    layer: _Layer, tokens: list[_Token], label_column: int | None
) -> dict[str, Mention]:
    """Return the layer's mentions by id. A single-token mention may have only its address."""
    link_column = layer.find_column(_LINK_FEATURES)
    mentions: dict[str, Mention] = {}
    for token in tokens:
        start, end = token.span
        values = _parse_values(token.cells[label_column or layer.first_column])
        link_values = _parse_values(token.cells[link_column]) if link_column else []
        links = chain((value for value, *_ in link_values), repeat(""))
        for index, ((label, identifier, _), link) in enumerate(zip(values, links, strict=False)):
            key = identifier or token.cells[0] + (f"/{index}" if index else "")
            if key in mentions:
                mentions[key] = mentions[key]._replace(end=max(end, mentions[key].end))
                continue
            kb_id = parse_link_id(link.removeprefix(_WIKIDATA_PREFIX))
            if not label_column or (kb_id and not label):
                label = UNTYPED
            mentions[key] = Mention(start, end, label, kb_id=kb_id)
    return mentions


def _iter_relations(
    layer: _Layer, tokens: list[_Token], label_column: int | None, mentions: dict[str, Mention]
) -> Iterator[Relation]:
    """Yield the layer's relations. Each is on the row of its tail, with the address of its head."""
    for token in tokens:
        values = _parse_values(token.cells[label_column]) if label_column else []
        labels = chain((value for value, *_ in values), repeat(""))
        references = _parse_values(token.cells[layer.end_column - 1])
        for (address, head_id, tail_id), label in zip(references, labels, strict=False):
            head = mentions.get(address if head_id in ("", "0") else head_id)
            tail = mentions.get(token.cells[0] if tail_id in ("", "0") else tail_id)
            if head is None or tail is None:
                raise InputError(
                    f"{token.location}: the relation from {address} matches no mention"
                )
            yield Relation(head.span, tail.span, label or "relation")


def read_webanno(path: Path, options: ReadOptions) -> Iterator[Document]:
    """Read one document, with the named-entity layer, custom span layers and their relations."""
    document, layers, tokens = _read_tokens(path, options)
    label_field = options.label_field
    span_layers = [layer for layer in layers if layer.kind == "SP"]
    if options.annotation == "tags":
        columns = (layer.find_column((label_field or "PosValue",)) for layer in span_layers)
        if column := next(filter(None, columns), None):
            rows = (token.cells for token in tokens if "." not in token.cells[0])
            values = (_parse_values(cells[column]) for cells in rows)
            document.tags = [(stack[0][0] or None) if stack else None for stack in values]
    elif options.annotation in ("mentions", "relations"):
        mentions_by_layer = {
            layer.name: _read_mentions(layer, tokens, _find_label_column(layer, path, label_field))
            for layer in span_layers
            if (
                layer.find_column((label_field,))
                if label_field
                else not _BUILT_IN_LAYER.match(layer.name)
            )
        }
        document.mentions = [
            item for items in mentions_by_layer.values() for item in items.values()
        ]
        document.annotated = bool(mentions_by_layer)
        for layer in layers if options.annotation == "relations" else ():
            base_layer = "".join(layer.features[-1:]).removeprefix("BT_")
            if layer.kind == "RL" and base_layer in mentions_by_layer:
                label_column = _find_label_column(layer, path, None)
                relations = _iter_relations(
                    layer, tokens, label_column, mentions_by_layer[base_layer]
                )
                document.relations = [*(document.relations or ()), *relations]
    if options.annotation != "mentions":
        document.annotated = document.tags is not None or document.relations is not None
    yield document
