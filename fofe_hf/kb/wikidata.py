"""Converts the items of a Wikidata JSON dump to entities."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.errors import InputError
from .entries import Entry, SourceOptions, build_entry

INSTANCE_OF_PROPERTY = "P31"
# The classes of Wikimedia's own pages, which are not entities.
_INTERNAL_CLASSES = {
    *("Q4167410", "Q22808320", "Q61996773", "Q66480449"),  # Disambiguation pages.
    *("Q4167836", "Q15407973"),  # Categories.
    *("Q11266439", "Q15184295", "Q13406463"),  # Templates, modules and lists.
    *("Q4663903", "Q14204246", "Q17442446"),  # Portals, project pages and internal items.
}
# Their many subclasses are recognized by the standard English description.
_INTERNAL_DESCRIPTION = re.compile(
    r"Wiki[mp]edia ([\w-]+ )*(page|category|template|module|portal|(list|index) article)"
)

type JsonObject = Mapping[str, Any]


def is_wikidata(record: JsonObject) -> bool:
    """Return whether `record` has the structure of a Wikidata entity."""
    return isinstance(record.get("labels"), dict) or (
        "claims" in record and "name" not in record and "id" in record
    )


def _select_languages(codes: Sequence[str], languages: Sequence[str]) -> list[str]:
    """Sort `codes` by the order of `languages`, each before its variants, and drop the others.

    If `languages` is empty, keep all codes, English first.
    """
    # "mul" is the default for all languages.
    ranks = {language: rank for rank, language in enumerate([*(languages or ["en"]), "mul"])}
    sort_keys = {
        code: (ranks.get(code, ranks.get(code.partition("-")[0], len(ranks))), code not in ranks)
        for code in codes
    }
    selected = [code for code, (rank, _) in sort_keys.items() if rank < len(ranks) or not languages]
    return sorted(selected, key=sort_keys.__getitem__)


def _iter_target_ids(statements: list[JsonObject]) -> Iterator[str]:
    for statement in statements:
        value = statement.get("mainsnak", {}).get("datavalue", {})
        if value.get("type") == "wikibase-entityid" and statement.get("rank") != "deprecated":
            yield value["value"].get("id") or f"Q{value['value']['numeric-id']}"


def parse_wikidata_item(record: JsonObject, location: str, options: SourceOptions) -> Entry | None:
    """Return the item's entity, or count the item as skipped and return None."""

    def select_terms(key: str) -> JsonObject:
        terms = record.get(key) or {}  # A dump writes an empty mapping as [].
        return {code: terms[code] for code in _select_languages(list(terms), options.languages)}

    try:
        claims = record.get("claims") or {}
        labels = [term["value"] for term in select_terms("labels").values()]
        aliases = [term["value"] for terms in select_terms("aliases").values() for term in terms]
        descriptions: dict[str, str] = {}
        for code, term in select_terms("descriptions").items():
            descriptions.setdefault(code.partition("-")[0], term["value"])
        english_description = (record.get("descriptions") or {}).get("en", {}).get("value", "")
        values = {
            "id": record["id"],
            "aliases": [*labels[1:], *aliases],
            "description": " ".join(list(descriptions.values())[: len(options.languages) or 1]),
            "types": list(_iter_target_ids(claims.get(INSTANCE_OF_PROPERTY, []))),
            "links": [target for group in claims.values() for target in _iter_target_ids(group)],
            "popularity": len(record["sitelinks"]) if "sitelinks" in record else None,
        }
    except (TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{location}: this is not a Wikidata entity ({error!r})") from None
    if (
        record.get("type", "item") != "item"
        or not _INTERNAL_CLASSES.isdisjoint(values["types"])
        or _INTERNAL_DESCRIPTION.fullmatch(english_description)
    ):
        options.diagnostics.add("properties and Wikimedia's own pages skipped", location)
    elif not labels:
        options.diagnostics.add("items with no label in the languages skipped", location)
    else:
        return build_entry(values | {"name": labels[0]}, location)
    return None
