"""Reads a knowledge base: an SQLite file that `fofe kb` writes and that is immutable once built."""

import json
import math
import os
import re
import shutil
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import mkdtemp
from threading import RLock
from typing import NamedTuple
from urllib.parse import quote
from weakref import WeakSet, finalize

import numpy as np

from ..core.atomic_write import write_atomically
from ..core.errors import InputError
from ..core.name_keys import extract_terms
from .name_index import IN_JSON_LIST, NameIndex, TermFrequencies

KB_FILE = "knowledge_base.sqlite"
KB_FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"FOFE")
# The `kind` of an alias: only counted in linked text, listed by the source, or the entity's name.
COUNTED, LISTED, NAME = range(3)
MAX_DESCRIPTION_CHARACTERS = 1000
MAX_ENTITY_TERMS = 48
MAX_ALIASES_PER_KEY = 48
ENTITY_CACHE_SIZE = 30_000
MAX_CHECKSUM_BYTES = 2**25
_ID_SEPARATOR = re.compile(r"\s*[|+;]\s*")
_open_instances: "WeakSet[KnowledgeBase]" = WeakSet()


class Alias(NamedTuple):
    """A name of the entity `id`, with its `kind` and its number of `uses` in linked text."""

    id: str
    text: str
    kind: int
    uses: float


@dataclass(eq=False)
class Entity:
    """The attributes of an entity that ranking uses.

    Attributes:
        words: the tf-idf weight of each term of its name, types and description.
        bag: the ranker's cache of hashed terms and their weights.
    """

    id: str
    name: str
    popularity: float
    links: frozenset[str]
    types: list[str]
    words: dict[str, float]
    bag: tuple[np.ndarray, np.ndarray] | None = None


def extract_entity_terms(name: str, types: Iterable[str], description: str) -> list[str]:
    """Return the terms that describe an entity."""
    return extract_terms(" ".join([name, *types, description[:MAX_DESCRIPTION_CHARACTERS]]))


def strip_id_prefix(identifier: str) -> str:
    """Return "D003550" for "MESH:D003550"."""
    return identifier.rpartition(":")[2] or identifier


def is_knowledge_base(path: Path) -> bool:
    """Return whether `path` is a file with the SQLite header of a knowledge base."""
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID.to_bytes(4)


def get_kb_path(path: str | os.PathLike) -> Path:
    """Return `path`, or the path of its knowledge base if it is a directory."""
    return Path(path, KB_FILE) if Path(path).is_dir() else Path(path)


def require_kb_file(path: str | os.PathLike) -> Path:
    """Return the knowledge base at `path`, which may be a model directory, or raise."""
    file = get_kb_path(path)
    if not is_knowledge_base(file):
        cause = "is not a built knowledge base" if file.exists() else "does not exist"
        raise InputError(f"{file} {cause}; create one with fofe kb build")
    return file


def check_sqlite_version() -> None:
    """Raise if SQLite predates `ON CONFLICT DO UPDATE` without a conflict target."""
    if sqlite3.sqlite_version_info < (3, 35):
        raise InputError(
            f"knowledge bases need SQLite 3.35 or later, and this Python has "
            f"{sqlite3.sqlite_version}; upgrade SQLite, or use a Python from uv or conda"
        )


def format_sqlite_uri(path: PurePath) -> str:
    """Return a URI with an empty authority, since SQLite rejects the host of a UNC path there."""
    quoted_path = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file:///{quoted_path.removeprefix('/')}"


def resolve_id(database: sqlite3.Connection, identifier: str) -> tuple[str, ...]:
    """Return the ids of the entities that an id, an alternative id or a composite id denotes."""
    by_id = "SELECT id FROM entities WHERE id = ?"
    by_other_id = "SELECT entities.id FROM other_ids JOIN entities ON number = entity WHERE key = ?"
    for query in (by_id, f"{by_other_id} AND own", by_other_id):
        if rows := database.execute(query, [identifier]).fetchall():
            return tuple(sorted(entity_id for (entity_id,) in rows))
    parts = _ID_SEPARATOR.split(identifier)
    if len(parts) == 1 and "," in identifier:
        # A comma separates codes ("D1, D2") or known ids, but not a title ("Paris, Texas").
        items = identifier.split(",")
        if all(re.search(r"\d", item) or resolve_id(database, item) for item in items):
            parts = [item.strip() for item in items]
    if len(parts) == 1:
        return database.execute(by_id, [strip_id_prefix(identifier)]).fetchone() or ()
    entity_ids = (entity_id for part in parts for entity_id in resolve_id(database, part))
    return tuple(dict.fromkeys(entity_ids)) if all(parts) else ()


@contextmanager
def replace_kb_file(path: Path) -> Iterator[Path]:
    """`write_atomically` for a knowledge base that this process may have open.

    Windows cannot replace an open file, so its readers first switch to a private snapshot.
    """
    with write_atomically(path) as temporary_path:
        yield temporary_path
        for kb in list(_open_instances):
            if kb._reads_file(path):
                kb._switch_to_snapshot()


class KnowledgeBase:
    """A built knowledge base. It is queried on demand, and sees the file as it was when opened."""

    def __init__(self, path: str | os.PathLike) -> None:
        check_sqlite_version()
        self.path = require_kb_file(path).absolute()
        self.is_temporary = False
        self._connect()

    def __reduce__(self) -> tuple[Callable[..., "KnowledgeBase"], tuple[Path | bytes]]:
        if not self.is_temporary:
            return type(self), (self.path,)
        # The file may be gone by the time that the copy is unpickled.
        return _open_temporary_copy, (self.path.read_bytes(),)

    def __len__(self) -> int:
        return self._entity_count

    def _connect(self) -> None:
        self._process_id = os.getpid()
        self._lock = RLock()
        self._file_status = self.path.stat()
        self._entity_cache: dict[str, Entity] = {}
        # The file is only ever replaced atomically, so SQLite needs no locks and no journal.
        uri = f"{format_sqlite_uri(self.path)}?immutable=1"
        self.database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        finalize(self, self.database.close)
        with self.lock_connection():
            (version,) = self.database.execute("PRAGMA user_version").fetchone()
            if version > KB_FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has format version {version}, and this fofe-hf reads up to "
                    f"{KB_FORMAT_VERSION}; upgrade fofe-hf to open it"
                )
            self.database.executescript(
                "PRAGMA trusted_schema = OFF; PRAGMA mmap_size = 2000000000"
            )
            count_query = "SELECT max(number) FROM entities"
            (self._entity_count,) = self.database.execute(count_query).fetchone()
            self.name_index = NameIndex(self.database)
            self._term_frequencies = TermFrequencies(self.database, "words", self._entity_count)
        _open_instances.add(self)

    def _reads_file(self, path: Path) -> bool:
        is_open = self in _open_instances
        return is_open and path.exists() and os.path.samestat(path.stat(), self._file_status)

    def _switch_to_snapshot(self) -> None:
        with self.lock_connection():
            # An empty name gives a temporary database, which SQLite deletes when it is closed.
            snapshot = sqlite3.connect("", check_same_thread=False)
            self.database.backup(snapshot)
            self.close()
            finalize(self, snapshot.close)
            self.database = snapshot
            self.name_index.database = snapshot
            self.name_index.frequencies.database = snapshot
            self._term_frequencies.database = snapshot

    def close(self) -> None:
        """Close the connection."""
        self.database.close()
        _open_instances.discard(self)

    @contextmanager
    def lock_connection(self) -> Iterator[None]:
        """Reserve the connection for this thread. A forked process gets its own connection."""
        if self._process_id != os.getpid():
            self._connect()
        with self._lock:
            try:
                yield
            except sqlite3.DatabaseError as error:
                raise InputError(f"{self.path}: the knowledge base is damaged ({error})") from None

    def get_cache_key(self) -> str:
        """Return a key that distinguishes versions of this knowledge base.

        Of a large file only the start is read, where SQLite's header counts the edits.
        """
        with open(self.path, "rb") as file:
            checksum = zlib.crc32(file.read(MAX_CHECKSUM_BYTES))
        return f"{len(self)} {self._file_status.st_size} {checksum}"

    def resolve(self, identifier: str) -> tuple[str, ...]:
        """Return the entity ids that `identifier` denotes, or () if it is unknown."""
        with self.lock_connection():
            return resolve_id(self.database, identifier)

    def has_counted(self, document_hash: int) -> bool:
        """Return whether the alias counts include the document with this `hash_links` value."""
        query = "SELECT 1 FROM counted WHERE digest = ?"
        return self.database.execute(query, [document_hash]).fetchone() is not None

    def get_aliases(self, key: str) -> list[Alias]:
        """Return the most frequent aliases whose folded name is `key`."""
        query = (
            "SELECT id, written, kind, count FROM aliases JOIN entities ON number = entity "
            "WHERE key = ? ORDER BY count DESC, popularity DESC, kind DESC, number DESC LIMIT ?"
        )
        return list(map(Alias._make, self.database.execute(query, [key, MAX_ALIASES_PER_KEY])))

    def get_entities(self, entity_ids: Collection[str]) -> dict[str, Entity]:
        """Return a mapping that contains at least the known ones among `entity_ids`."""
        if len(self._entity_cache) > ENTITY_CACHE_SIZE:
            self._entity_cache = {}
        if missing_ids := [key for key in entity_ids if key not in self._entity_cache]:
            self._load_entities(missing_ids)
        return self._entity_cache

    def _load_entities(self, entity_ids: list[str]) -> None:
        query = (
            "SELECT id, name, popularity, links, types, description "
            f"FROM entities WHERE id {IN_JSON_LIST}"
        )
        rows = self.database.execute(query, [json.dumps(entity_ids)])
        term_counts = {}
        for entity_id, name, popularity, links, types, description in rows:
            linked_ids = frozenset(json.loads(links))
            entity = Entity(entity_id, name, popularity, linked_ids, json.loads(types), words={})
            term_counts[entity] = Counter(extract_entity_terms(name, entity.types, description))
        statistics = self._term_frequencies.get_statistics(set().union(*term_counts.values()))
        for entity, counts in term_counts.items():
            weighted_terms = [
                (statistics[term].idf * math.sqrt(count), term) for term, count in counts.items()
            ]
            top_terms = sorted(weighted_terms, reverse=True)[:MAX_ENTITY_TERMS]
            norm = math.hypot(*[weight for weight, _ in top_terms])
            entity.words = {term: weight / norm for weight, term in top_terms}
            self._entity_cache[entity.id] = entity

    def save(self, path: str | os.PathLike) -> None:
        """Write a copy to `path` atomically, unless it is the file that was opened.

        That file is never overwritten, because `fofe kb` may have edited it since.
        """
        target = Path(path)
        if target.exists() and self.path.exists() and target.samefile(self.path):
            return
        if target.is_symlink():  # It points to a shared file, as in the Hub cache.
            target.unlink()
        with (
            replace_kb_file(target) as temporary_path,
            self.lock_connection(),
            closing(sqlite3.connect(temporary_path)) as copy,
        ):
            self.database.backup(copy)


def _remove_directory(directory: str, process_id: int) -> None:
    if process_id == os.getpid():  # A forked process must leave its parent's file.
        shutil.rmtree(directory, ignore_errors=True)


def open_temporary_kb(write_file: Callable[[Path], object]) -> KnowledgeBase:
    """Open the file that `write_file` creates at a temporary path, until garbage collection."""
    directory = mkdtemp()
    try:
        write_file(Path(directory, KB_FILE))
        kb = KnowledgeBase(directory)
    except BaseException:
        _remove_directory(directory, os.getpid())
        raise
    kb.is_temporary = True
    finalize(kb, _remove_directory, directory, os.getpid())
    return kb


def _open_temporary_copy(data: bytes) -> KnowledgeBase:
    return open_temporary_kb(lambda path: path.write_bytes(data))
