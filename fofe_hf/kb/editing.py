"""Removes and replaces the entities of an existing knowledge base."""

import json
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import closing

from ..core.errors import Diagnostics, InputError
from ..core.name_keys import strip_qualifier
from ..linking.knowledge_base import COUNTED, KnowledgeBase, extract_entity_terms, strip_id_prefix
from ..linking.name_index import IN_JSON_LIST, TermFrequencies
from .entries import Entry
from .tables import KnowledgeBaseWriter

# The column of each table that holds an entity's row number.
_NUMBER_COLUMNS = {"entities": "number", "aliases": "entity", "other_ids": "entity"}


def read_stored_entries(database: sqlite3.Connection, ids: Collection[str]) -> dict[int, Entry]:
    """Return the entities with these ids by row number, without their counted aliases."""
    query = (
        "SELECT number, id, name, description, types, links, iif(stated, popularity, NULL) "
        f"FROM entities WHERE id {IN_JSON_LIST}"
    )
    entries = {
        number: Entry(
            id=entity_id,
            name=name,
            aliases={},
            alt_ids=[],
            description=description,
            types=json.loads(types),
            links=json.loads(links),
            popularity=popularity,
            location=entity_id,
        )
        for number, entity_id, name, description, types, links, popularity in database.execute(
            query, [json.dumps(list(ids))]
        )
    }
    if unknown_ids := set(ids).difference(entry.id for entry in entries.values()):
        raise InputError(f"the knowledge base has no entity with the id {min(unknown_ids)!r}")
    numbers = [json.dumps(list(entries))]
    query = f"SELECT entity, written FROM aliases WHERE kind > {COUNTED} AND entity {IN_JSON_LIST}"
    for number, alias in database.execute(query, numbers):
        name = entries[number].name
        if alias not in (name, strip_qualifier(name)):
            entries[number].aliases[alias] = 0
    query = f"SELECT entity, key FROM other_ids WHERE entity {IN_JSON_LIST}"
    for number, key in database.execute(query, numbers):
        if key != strip_id_prefix(entries[number].id):
            entries[number].alt_ids.append(key)
    return entries


def read_stored_name(base: str | os.PathLike, entity_id: str) -> str:
    """Return the name of the entity `entity_id` in the knowledge base at `base`."""
    with closing(KnowledgeBase(base)) as kb:
        (entry,) = read_stored_entries(kb.database, [entity_id]).values()
    return entry.name


def _delete_entities(database: sqlite3.Connection, entries: dict[int, Entry]) -> None:
    """Delete entities, and subtract them from the counts of terms and of incoming links."""
    # Otherwise the deleted text would stay in the file's free pages.
    database.execute("PRAGMA secure_delete = ON")
    numbers = [json.dumps(list(entries))]
    for table, column in _NUMBER_COLUMNS.items():
        database.execute(f"DELETE FROM {table} WHERE {column} {IN_JSON_LIST}", numbers)
    term_changes = Counter[str]()
    link_counts = Counter[str]()
    for entry in entries.values():
        term_changes.subtract(set(extract_entity_terms(entry.name, entry.types, entry.description)))
        link_counts.update(entry.links)
    TermFrequencies(database, "words", item_count=0).add_counts(term_changes)
    rows = [(count, target) for target, count in link_counts.items()]
    database.executemany("UPDATE in_links SET count = count - ? WHERE id = ?", rows)
    database.executemany(
        "UPDATE entities SET popularity = popularity - ? WHERE id = ? AND NOT stated", rows
    )
    for table in ("words", "in_links"):
        database.execute(f"DELETE FROM {table} WHERE count <= 0")


def _close_number_gaps(database: sqlite3.Connection, deleted_numbers: Collection[int]) -> None:
    """Move the last entities into deleted rows, since readers take `max(number)` as the count."""
    (count,) = database.execute("SELECT count(*) FROM entities").fetchone()
    query = "SELECT number FROM entities WHERE number > ?"
    last_numbers = [number for (number,) in database.execute(query, [count])]
    database.execute("CREATE TEMP TABLE moves (old INTEGER PRIMARY KEY, new INTEGER)")
    moves = zip(last_numbers, sorted(deleted_numbers), strict=False)
    database.executemany("INSERT INTO moves VALUES (?, ?)", moves)
    for table, column in _NUMBER_COLUMNS.items():
        database.execute(
            f"UPDATE {table} SET {column} = (SELECT new FROM moves WHERE old = {column}) "
            f"WHERE {column} > ?",
            [count],
        )


def remove_entities(database: sqlite3.Connection, ids: Collection[str]) -> None:
    """Delete the entities with these ids. A `KnowledgeBaseWriter` must then reindex the names."""
    entries = read_stored_entries(database, ids)
    _delete_entities(database, entries)
    _close_number_gaps(database, entries)


def _merge_entry(stored: Entry, change: Entry) -> Entry:
    fields = change._asdict().items()
    return stored._replace(**{name: value for name, value in fields if value or value == 0})


def update_entities(
    database: sqlite3.Connection, changes: list[Entry], diagnostics: Diagnostics
) -> KnowledgeBaseWriter:
    """Replace the stored fields by the non-empty ones of `changes`, and return the writer.

    An entity keeps its counted aliases, and the counts of the listed ones that remain.
    """
    stored = read_stored_entries(database, [change.id for change in changes])
    stored_by_id = {entry.id: entry for entry in stored.values()}
    merged = [_merge_entry(stored_by_id[change.id], change) for change in changes]
    query = (
        "SELECT entity, key, written, kind, count FROM aliases "
        f"WHERE count AND entity {IN_JSON_LIST}"
    )
    counted_rows = defaultdict(list)
    for number, *row in database.execute(query, [json.dumps(list(stored))]):
        counted_rows[stored[number].id].append(row)
    remove_entities(database, stored_by_id)
    writer = KnowledgeBaseWriter(database, diagnostics)
    writer.add_entries(merged)
    for number, entry in enumerate(merged, writer.initial_count + 1):
        names = {entry.name, strip_qualifier(entry.name), *entry.aliases}
        database.executemany(
            f"INSERT INTO new_aliases VALUES (?, {number}, ?, {COUNTED}, ?)",
            [
                (key, alias, count)
                for key, alias, kind, count in counted_rows[entry.id]
                if (kind == COUNTED or alias in names) and not entry.aliases.get(alias)
            ],
        )
    return writer
