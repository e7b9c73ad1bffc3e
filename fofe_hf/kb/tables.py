"""The schema of a knowledge base, and the insertion of entities and alias counts."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import batched

from ..core.document import Document
from ..core.errors import Diagnostics, InputError
from ..core.name_keys import fold_name, strip_qualifier
from ..linking.knowledge_base import (
    APPLICATION_ID,
    COUNTED,
    KB_FORMAT_VERSION,
    LISTED,
    NAME,
    extract_entity_terms,
    resolve_id,
    strip_id_prefix,
)
from ..linking.name_index import INDEX_SCHEMA, NameIndex, TermFrequencies
from ..linking.name_matches import hash_links, iter_linked_names
from .entries import Entry

# `entities.stated`: the source gave the popularity; otherwise it is the count in `in_links`.
# `other_ids.own`: the key is the entity's own id without its prefix.
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {KB_FORMAT_VERSION};
CREATE TABLE entities (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
    popularity REAL NOT NULL, stated INTEGER NOT NULL,
    types TEXT NOT NULL, links TEXT NOT NULL, description TEXT NOT NULL
);
CREATE TABLE aliases (
    key TEXT, entity INTEGER, written TEXT, kind INTEGER NOT NULL, count REAL NOT NULL,
    PRIMARY KEY (key, entity, written)
) WITHOUT ROWID;
CREATE TABLE other_ids (
    key TEXT, entity INTEGER, own INTEGER NOT NULL, PRIMARY KEY (key, entity)
) WITHOUT ROWID;
CREATE TABLE in_links (id TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE words (term TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE counted (digest INTEGER PRIMARY KEY);
{INDEX_SCHEMA}
"""
# Rows are staged unsorted, because inserting them in key order is many times faster.
_STAGING_SCHEMA = """
CREATE TEMP TABLE new_aliases (key, entity, written, kind, count);
CREATE TEMP TABLE new_ids (key, entity, own);
"""
ENTITY_BATCH_SIZE = 20_000
MAX_BUFFERED_TERMS = 2_000_000
# New names change every idf, so the index is rebuilt unless it is large and grows only slightly.
MIN_INCREMENTAL_NAMES = 20_000
MAX_INCREMENTAL_GROWTH = 0.05
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _iter_alias_rows(entries: dict[int, Entry]) -> Iterator[tuple[str, int, str, int, float]]:
    for number, entry in entries.items():
        for alias, count in ({entry.name: 0} | entry.aliases).items():
            yield fold_name(alias), number, alias, NAME if alias == entry.name else LISTED, count
        if (short_name := strip_qualifier(entry.name)) != entry.name:
            yield fold_name(short_name), number, short_name, LISTED, 0


def _iter_id_rows(entries: dict[int, Entry]) -> Iterator[tuple[str, int, bool]]:
    for number, entry in entries.items():
        bare_id = strip_id_prefix(entry.id)
        for key in dict.fromkeys([bare_id, *entry.alt_ids, *map(strip_id_prefix, entry.alt_ids)]):
            if key != entry.id:
                yield key, number, key == bare_id


class KnowledgeBaseWriter:
    """Inserts into a database that has the `SCHEMA`. New names are searchable after `commit`."""

    def __init__(self, database: sqlite3.Connection, diagnostics: Diagnostics) -> None:
        self.database = database
        self.diagnostics = diagnostics
        database.executescript(_STAGING_SCHEMA)
        self.initial_count = self._count_rows("entities")
        self.entity_count = self.initial_count

    def _count_rows(self, table: str) -> int:
        return self.database.execute(f"SELECT ifnull(max(number), 0) FROM {table}").fetchone()[0]

    def add_entries(self, entries: Iterable[Entry]) -> None:
        """Insert entities whose ids are not yet in the knowledge base."""
        term_counts = Counter[str]()
        frequencies = TermFrequencies(self.database, "words", item_count=0)
        insert_rows = self.database.executemany
        for batch in batched(entries, ENTITY_BATCH_SIZE, strict=False):
            numbered = dict(enumerate(batch, self.entity_count + 1))
            self._insert_entities(numbered)
            insert_rows(
                "INSERT INTO new_aliases VALUES (?, ?, ?, ?, ?)", _iter_alias_rows(numbered)
            )
            insert_rows("INSERT INTO new_ids VALUES (?, ?, ?)", _iter_id_rows(numbered))
            for entry in batch:
                terms = extract_entity_terms(entry.name, entry.types, entry.description)
                term_counts.update(set(terms))
            if len(term_counts) > MAX_BUFFERED_TERMS:
                frequencies.add_counts(term_counts)
                term_counts.clear()
            self.entity_count += len(batch)
        frequencies.add_counts(term_counts)
        self.database.execute("INSERT OR IGNORE INTO other_ids SELECT * FROM new_ids ORDER BY 1, 2")

    def _insert_entities(self, entries: dict[int, Entry]) -> None:
        rows = (
            (
                *(number, entry.id, entry.name),
                *(entry.popularity or 0, entry.popularity is not None),
                _encode_json(entry.types),
                _encode_json([linked_id for linked_id in entry.links if linked_id != entry.id]),
                entry.description,
            )
            for number, entry in entries.items()
        )
        try:
            self.database.executemany("INSERT INTO entities VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        except sqlite3.IntegrityError:
            entry = entries[self._count_rows("entities") + 1]
            query = "SELECT name FROM entities WHERE id = ?"
            (name,) = self.database.execute(query, [entry.id]).fetchone()
            raise InputError(
                f"{entry.location}: duplicate id {entry.id!r}, which {name!r:.60} has already"
            ) from None

    def count_aliases(self, documents: Iterable[Document]) -> None:
        """Count the names of linked mentions as aliases, once for each distinct document."""
        resolve = lru_cache(100_000)(partial(resolve_id, self.database))
        has_links = False
        for document in documents:
            has_links = has_links or any(mention.kb_id for mention in document.mentions)
            digest = hash_links(document.text, document.mentions)
            cursor = self.database.execute("INSERT OR IGNORE INTO counted VALUES (?)", [digest])
            if not cursor.rowcount:
                self.diagnostics.add("already counted documents skipped", document.location)
                continue
            for mention in document.mentions:
                if mention.kb_id and not resolve(mention.kb_id):
                    location = document.format_location(mention)
                    self.diagnostics.add("mentions whose id is not in the base", location)
            rows = (
                (fold_name(name), name.encode(errors="replace").decode(), entity_id)
                for name, entity_id in iter_linked_names(document.text, document.mentions, resolve)
            )
            self.database.executemany(
                f"INSERT INTO new_aliases SELECT ?, number, ?, {COUNTED}, 1 "
                "FROM entities WHERE id = ?",
                rows,
            )
        if not has_links:
            raise InputError("the text to count aliases from has no linked mentions")

    def commit(self, has_deletions: bool = False) -> None:
        """Index the inserted rows, and commit the transaction.

        Args:
            has_deletions: aliases have been deleted, so all names are indexed anew.
        """
        if not self.entity_count:
            raise InputError("the knowledge base would be empty: its source holds no entities")
        self._update_popularity()
        indexed_count = 0 if has_deletions else self._count_rows("names")
        if has_deletions:
            self.database.execute("DELETE FROM names")
            self.database.execute("INSERT INTO names (key) SELECT DISTINCT key FROM aliases")
        self.database.execute(
            "INSERT INTO names (key) SELECT key FROM new_aliases GROUP BY key "
            "HAVING key NOT IN (SELECT key FROM aliases)"
        )
        self.database.execute(
            "INSERT INTO aliases SELECT * FROM new_aliases WHERE true ORDER BY 1, 2, 3 ON CONFLICT "
            "DO UPDATE SET kind = max(kind, excluded.kind), count = count + excluded.count"
        )
        growth = self._count_rows("names") - indexed_count
        if indexed_count < MIN_INCREMENTAL_NAMES or growth > MAX_INCREMENTAL_GROWTH * indexed_count:
            self.database.executescript("DELETE FROM grams; DELETE FROM postings")
            indexed_count = 0
        NameIndex(self.database).build_postings(indexed_count)
        self.database.commit()

    def _update_popularity(self) -> None:
        execute = self.database.execute
        execute(
            "CREATE TEMP TABLE new_links AS SELECT value AS id, count(*) AS count "
            "FROM entities, json_each(links) WHERE number > ? GROUP BY value",
            [self.initial_count],
        )
        execute(
            "INSERT INTO in_links SELECT * FROM new_links WHERE true "
            "ON CONFLICT DO UPDATE SET count = count + excluded.count"
        )
        count = "ifnull((SELECT count FROM in_links WHERE id = entities.id), 0)"
        update = f"UPDATE entities SET popularity = {count} WHERE NOT stated AND"
        execute(f"{update} number > ?", [self.initial_count])
        if self.initial_count:
            execute(f"{update} id IN (SELECT id FROM new_links)")
        for (target,) in execute(
            "SELECT id FROM new_links WHERE id NOT IN (SELECT id FROM entities)"
        ):
            self.diagnostics.add("linked ids that are not in the base", target)
