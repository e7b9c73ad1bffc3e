"""Reads the terms of an ontology in the OBO flat file format, versions 1.0 to 1.4."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import InputError
from ..data.files import read_lines
from .entries import Entry, SourceOptions, build_entry

OBO_START = re.compile(r"^(format-version:|\[Term\]\s*$)", re.MULTILINE)
_STANZA_HEADER = re.compile(r"\[(\w+)\]")
_QUOTED_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
# Trailing {name="value"} qualifiers, or a comment.
_TRAILER = re.compile(r"\s(?:\{[\w:/#.-]+\s*=|!).*")
_ESCAPES = {"n": " ", "t": " ", "W": " "}
_SYNONYM_TAGS = ("synonym", "exact_synonym", "narrow_synonym", "broad_synonym", "related_synonym")

type Stanza = defaultdict[str, list[str]]


def _parse_value(tag: str, value: str) -> str:
    """Return the value without its quotes, escapes, qualifiers and comment."""
    quoted = _QUOTED_STRING.match(value) if tag in ("def", *_SYNONYM_TAGS) else None
    text = quoted[1] if quoted else _TRAILER.sub("", value)
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text).strip()


def _iter_stanzas(path: Path, encoding: str) -> Iterator[tuple[str, Stanza]]:
    """Yield the location and the values by tag of each [Term] and [Instance] stanza."""
    location = None
    stanza: Stanza = defaultdict(list)
    for line_number, raw_line in read_lines(path, encoding):
        line = raw_line.strip()
        if header := _STANZA_HEADER.match(line):
            if location:
                yield location, stanza
            location = f"{path}:{line_number}" if header[1] in ("Term", "Instance") else None
            stanza = defaultdict(list)
        elif location and line and not line.startswith("!"):
            tag, colon, value = line.partition(":")
            if not colon:
                raise InputError(f"{path}:{line_number}: expected 'tag: value', not {line!r:.60}")
            if parsed_value := _parse_value(tag, value.strip()):
                stanza[tag].append(parsed_value)
    if location:
        yield location, stanza


def read_obo(path: Path, options: SourceOptions) -> Iterator[Entry]:
    """Yield an entity for each term that has a name and is not obsolete."""
    for location, stanza in _iter_stanzas(path, options.encoding):
        if "true" in stanza["is_obsolete"]:
            options.diagnostics.add("obsolete terms skipped", location)
        elif not stanza["name"]:
            options.diagnostics.add("terms without a name skipped", location)
        else:
            related_ids = [value.split()[-1] for value in stanza["relationship"]]
            values = {
                "id": next(iter(stanza["id"]), None),
                "name": stanza["name"][0],
                "aliases": [synonym for tag in _SYNONYM_TAGS for synonym in stanza[tag]],
                "alt_ids": [value.split()[0] for value in stanza["alt_id"] + stanza["xref"]],
                "description": " ".join(stanza["def"]),
                "types": stanza["namespace"],
                "links": stanza["is_a"] + stanza["instance_of"] + related_ids,
            }
            yield build_entry(values, location)
