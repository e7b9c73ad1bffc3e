"""Preserves the knowledge base of a model that is being overwritten."""

import json
import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from sqlite3 import Connection

from ..core.atomic_write import create_file_like
from ..kb import KnowledgeBase, add_to_kb
from ..linking.knowledge_base import KB_FILE

logger = logging.getLogger("fofe_hf")


def back_up_kb(path: Path, output_directory: Path) -> Path:
    """Copy a base to a new path beside `output_directory`, and return that path."""
    prefix = output_directory.resolve()
    infixes = (f".{number}" if number > 1 else "" for number in count(1))
    candidates = (Path(f"{prefix}{infix}.{KB_FILE}") for infix in infixes)
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    create_file_like(backup_path, path)
    shutil.copyfile(path, backup_path)
    logger.warning("The knowledge base that was at %s is now at %s", path, backup_path)
    return backup_path


def _has_entity(database: Connection, entity_id: str) -> bool:
    return bool(database.execute("SELECT 1 FROM entities WHERE id = ?", [entity_id]).fetchone())


def _find_last_shared_number(old_database: Connection, new_database: Connection) -> int:
    """Return the number of the old base's last entity that the new one has, or else its size."""
    query = "SELECT number, id FROM entities ORDER BY number DESC"
    for number, entity_id in old_database.execute(query):
        if _has_entity(new_database, entity_id):
            return number
    return old_database.execute("SELECT max(number) FROM entities").fetchone()[0]


def _read_entities_after(database: Connection, last_number: int) -> Iterator[dict[str, object]]:
    """Yield the entities numbered above `last_number`, as records for `add_to_kb`."""
    aliases: dict[int, dict[str, float]] = defaultdict(dict)
    query = "SELECT entity, written, count FROM aliases WHERE entity > ?"
    for number, alias, alias_count in database.execute(query, [last_number]):
        aliases[number][alias] = alias_count
    alternative_ids = defaultdict(list)
    query = "SELECT entity, key FROM other_ids WHERE entity > ? AND NOT own"
    for number, key in database.execute(query, [last_number]):
        alternative_ids[number].append(key)
    query = (
        "SELECT number, id, name, description, types, links, iif(stated, popularity, NULL) "
        "FROM entities WHERE number > ?"
    )
    for row in database.execute(query, [last_number]):
        number, entity_id, name, description, types, links, popularity = row
        yield {
            "id": entity_id,
            "name": name,
            "aliases": aliases[number],
            "alt_ids": alternative_ids[number],
            "description": description,
            "types": json.loads(types),
            "links": json.loads(links),
            "popularity": popularity,
        }


def copy_added_entities(old_path: Path, new_path: Path, source_entity_count: int | None) -> bool:
    """Add to the new base the entities that `fofe kb add` appended to the old one.

    Args:
        source_entity_count: the size of the old base before any additions. If None, additions are
            the entities after the last one that both bases have.

    Returns:
        Whether the new base changed.
    """
    with (
        closing(KnowledgeBase(old_path)) as old_kb,
        closing(KnowledgeBase(new_path)) as new_kb,
    ):
        old_database = old_kb.database
        new_database = new_kb.database
        last_number = source_entity_count or _find_last_shared_number(old_database, new_database)
        entities = [
            entity
            for entity in _read_entities_after(old_database, last_number)
            if not _has_entity(new_database, str(entity["id"]))
        ]
    if entities:
        add_to_kb(new_path, entities).close()
        logger.warning("Entities kept from fofe kb add in %s: %d", old_path, len(entities))
    return bool(entities)
