"""Maps the fields of a source record to an entity, and validates their values."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.errors import Diagnostics, InputError
from ..data.files import find_field_index, normalize_field_name
from ..data.offsets import parse_link_id
from ..data.readers.tables import parse_cell

MAX_NAME_LENGTH = 10_000
# The source names of each field, in order of precedence. "*" matches any prefix, and the names
# that are joined by "|" have equal precedence. A pattern must match exactly one source name.
FIELD_PATTERNS = {
    "alt_ids": ("alt_ids", "alt_id", "alternative_ids", "other_ids", "xrefs", "alt_disease_ids"),
    "links": ("links", "related", "parents", "parent_ids", "parent_id", "neighbours", "neighbors"),
    "aliases": ("aliases", "alias", "synonyms", "synonym", "*names"),
    "description": ("description", "definition", "desc", "summary", "text"),
    "types": ("types", "type", "categories", "category", "slim_mappings"),
    "popularity": ("popularity", "count", "frequency", "freq"),
    "id": ("id", "kb_id", "entity_id", "qid", "cui", "identifier", "*id|code"),
    "name": ("name", "canonical_name", "preferred_name", "full_name", "title|label|*name"),
}
REQUIRED_FIELDS = ("id", "name")
LIST_FIELDS = ("alt_ids", "links", "aliases", "types")
_LIST_LITERAL = re.compile(r"""\s*\[\s*(?:["'\[{].*|[\d,\s]*)\]\s*""", re.DOTALL)
_THOUSANDS_OR_FRACTION = re.compile(r"\s*[1-9]\d{0,2}\.\d{3}\s*")
_SCIENTIFIC_NOTATION = re.compile(r"\d\.\d+E\+\d+")


@dataclass(frozen=True)
class SourceOptions:
    """How to read a source. docs/linking.md explains each field under the flag of the same name.

    Attributes:
        fields: the source's column or key for any field of `FIELD_PATTERNS`.
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    input_format: str | None = None
    encoding: str = "utf-8"
    list_separator: str | None = None
    languages: Sequence[str] = ()
    diagnostics: Diagnostics = field(default_factory=Diagnostics)


class Entry(NamedTuple):
    """An entity from a source, with a count for each alias and a `location` for messages."""

    id: str
    name: str
    aliases: dict[str, float]
    alt_ids: list[str]
    description: str
    types: list[str]
    links: list[str]
    popularity: float | None
    location: str


def _matches_pattern(name: str, pattern: str) -> bool:
    key = normalize_field_name(name)
    return any(
        key.endswith(option[1:]) if option[0] == "*" else key == normalize_field_name(option)
        for option in pattern.split("|")
    )


def find_fields(names: Sequence[str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Return the column or key, among `names`, of each field that has an unambiguous one."""
    fields = {
        field_name: names[index]
        for field_name, name in overrides.items()
        if (index := find_field_index(names, [name])) is not None
    }
    for field_name, patterns in FIELD_PATTERNS.items():
        unassigned_names = [name for name in names if name not in fields.values()]
        for pattern in () if field_name in overrides else patterns:
            matches = [name for name in unassigned_names if _matches_pattern(name, pattern)]
            if len(matches) == 1:
                fields[field_name] = matches[0]
                break
    return fields


def describe_missing_field(field_name: str, names: Sequence[str]) -> str:
    """Return the error message for a required field that `find_fields` did not find in `names`."""
    pattern = "|".join(FIELD_PATTERNS[field_name])
    candidates = [name for name in names if _matches_pattern(name, pattern)]
    if len(candidates) > 1:
        cause = f"the {field_name} could be any of {', '.join(candidates)}"
    else:
        cause = f"no {field_name} among {', '.join(names)}"
    return f"{cause}; specify its field, as in --fields {field_name}=NAME"


def is_list_literal(cell: str) -> bool:
    """Return whether `cell` is a list in JSON or Python syntax."""
    return _LIST_LITERAL.fullmatch(cell) is not None


def _parse_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        text = value.strip()
        if text.isascii():
            return text
        return unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"expected text, not {value!r:.60}")
    return str(int(value) if value % 1 == 0 else value)


def _parse_count(value: object) -> float | None:
    if value is None or value == "":
        return None
    if isinstance(value, str) and _THOUSANDS_OR_FRACTION.fullmatch(value):
        raise InputError(f"{value!r} may be thousands or a fraction; write counts as in 1200")
    try:
        count = float(str(value))
    except ValueError:
        count = math.nan
    if not (count >= 0 and math.isfinite(count)):
        raise InputError(f"expected a count such as 1200, not {value!r:.60}")
    return count


def _parse_items(value: object, separator: str | None, location: str) -> Iterable[object]:
    if isinstance(value, str):
        if is_list_literal(value):
            return _parse_items(parse_cell(value, location), separator, location)
        separator = separator or ("|" if "|" in value else ";")
        return [item for line in re.split(r"[\r\n]", value) for item in line.split(separator)]
    if isinstance(value, Mapping):
        return value.items()
    return value if isinstance(value, list | tuple) else [value]


def _parse_aliases(items: Iterable[object]) -> dict[str, float]:
    counts: dict[str, float] = {}
    for item in items:
        if isinstance(item, Mapping):
            name = next((item[key] for key in ("name", "alias", "text") if key in item), item)
            item = name, item.get("count")
        name, count = item if isinstance(item, list | tuple) and len(item) == 2 else (item, None)
        if alias := _parse_text(name):
            counts[alias] = counts.get(alias, 0) + (_parse_count(count) or 0)
    return counts


def build_entry(
    values: Mapping[str, object], location: str, separators: Mapping[str, str] | None = None
) -> Entry:
    """Return the entity that has `values` for the fields of `FIELD_PATTERNS`.

    Args:
        separators: by list field, what separates the items of a string in addition to line
            breaks. The default is "|" if the string contains it, and otherwise ";".
    """

    def parse_list(name: str) -> Iterable[object]:
        return _parse_items(values.get(name), (separators or {}).get(name), location)

    def parse_unique_texts(name: str) -> list[str]:
        return list(dict.fromkeys(filter(None, map(_parse_text, parse_list(name)))))

    try:
        entry = Entry(
            id=_parse_text(values.get("id")),
            name=_parse_text(values.get("name")),
            aliases=_parse_aliases(parse_list("aliases")),
            alt_ids=parse_unique_texts("alt_ids"),
            description=_parse_text(values.get("description")),
            types=parse_unique_texts("types"),
            links=parse_unique_texts("links"),
            popularity=_parse_count(values.get("popularity")),
            location=location,
        )
        if not entry.id or not entry.name:
            raise InputError(f"an entity with no {'name' if entry.id else 'id'}")
        if parse_link_id(entry.id) is None:
            raise InputError(f"the id {entry.id!r} is a way of writing NIL; choose another")
        if _SCIENTIFIC_NOTATION.fullmatch(entry.id):
            raise InputError(f"a spreadsheet has rounded the id {entry.id}; save ids as text")
        if max(map(len, [entry.name, *entry.aliases])) > MAX_NAME_LENGTH:
            raise InputError(f"a name or alias may hold {MAX_NAME_LENGTH:,} characters")
    except InputError as error:
        raise InputError(f"{location}: {str(error).removeprefix(f'{location}: ')}") from None
    return entry
