"""Builds and edits knowledge bases, replacing the file atomically."""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import constants
from tqdm.auto import tqdm

from ..core.errors import Diagnostics, InputError
from ..data.files import ReadOptions
from ..data.reading import Source, stream_documents
from ..linking.knowledge_base import (
    KnowledgeBase,
    check_sqlite_version,
    get_kb_path,
    is_knowledge_base,
    open_temporary_kb,
    replace_kb_file,
    require_kb_file,
)
from .editing import remove_entities, update_entities
from .entries import SourceOptions
from .sources import KbSource, read_entries
from .tables import SCHEMA, KnowledgeBaseWriter

# The temporary file is discarded on failure, so it needs no journal.
_WRITE_PRAGMAS = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000"
type KeywordArguments = Mapping[str, Any]


def build_kb(
    source: KbSource,
    output: str | os.PathLike,
    *,
    count_aliases: Source | None = None,
    read_options: KeywordArguments | None = None,
    overwrite: bool = False,
    **options: Any,
) -> KnowledgeBase:
    """Build a knowledge base from files or records, and return it.

    Args:
        output: the file to write, or a directory in which to write `knowledge_base.sqlite`.
        count_aliases: linked text, whose mentions are counted as aliases.
        read_options: the fields of `ReadOptions` for `count_aliases`.
        options: the fields of `SourceOptions`.
    """
    path = get_kb_path(output)
    with _write_kb_file(path) as temporary_path:
        if path.exists() and not is_knowledge_base(path):
            raise InputError(f"{path} exists and is no knowledge base; choose another output")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists; pass --overwrite to replace it, or use fofe kb add")
        _insert_source(temporary_path, source, count_aliases, read_options, options)
    return KnowledgeBase(path)


def add_to_kb(
    base: str | os.PathLike,
    source: KbSource = (),
    *,
    count_aliases: Source | None = None,
    read_options: KeywordArguments | None = None,
    **options: Any,
) -> KnowledgeBase:
    """Add entities or alias counts to `base`, a file or a model directory. See `build_kb`."""
    with _edit_kb_file(base) as temporary_path:
        _insert_source(temporary_path, source, count_aliases, read_options, options)
    return KnowledgeBase(base)


def update_kb(base: str | os.PathLike, source: KbSource, **options: Any) -> KnowledgeBase:
    """Change the entities of `base` that have the ids of `source`. See `build_kb` for `options`.

    Each non-empty field of `source` replaces the stored one, and the other fields are kept.
    """
    source_options = SourceOptions(**options)
    with _edit_kb_file(base) as path, _connect_for_writing(path) as database:
        changes = list(read_entries(source, source_options))
        if not changes:
            raise InputError("there are no entities to update")
        update_entities(database, changes, source_options.diagnostics).commit(has_deletions=True)
    source_options.diagnostics.log()
    return KnowledgeBase(base)


def remove_from_kb(base: str | os.PathLike, ids: str | Iterable[str]) -> KnowledgeBase:
    """Remove the entities with these ids from `base`, with their aliases and counts."""
    with _edit_kb_file(base) as path, _connect_for_writing(path) as database:
        remove_entities(database, {ids} if isinstance(ids, str) else set(map(str, ids)))
        writer = KnowledgeBaseWriter(database, Diagnostics())
        if not writer.entity_count:
            raise InputError("a knowledge base cannot be empty; delete its file instead")
        writer.commit(has_deletions=True)
    return KnowledgeBase(base)


def open_kb(source: KnowledgeBase | KbSource) -> KnowledgeBase:
    """Open a built knowledge base, or build any other source in a temporary directory."""
    if isinstance(source, KnowledgeBase):
        return source
    if isinstance(source, str | os.PathLike) and is_knowledge_base(get_kb_path(source)):
        return KnowledgeBase(source)
    return open_temporary_kb(lambda path: build_kb(source, path).close())


def check_outside_hub_cache(path: Path) -> None:
    """Raise if `path` is in a Hub cache, whose files are shared between downloads."""
    target = path.resolve()
    if target.is_relative_to(Path(constants.HF_HUB_CACHE).resolve()) or any(
        directory.name.startswith("models--") and (directory / "snapshots").is_dir()
        for directory in target.parents
    ):
        raise InputError(f"{path} is in the Hub cache, which is never written to; use a copy")


@contextmanager
def _write_kb_file(path: Path) -> Iterator[Path]:
    check_sqlite_version()
    check_outside_hub_cache(path)
    try:
        with replace_kb_file(path) as temporary_path:
            yield temporary_path
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} could not be written, and is unchanged ({error})") from None


@contextmanager
def _edit_kb_file(base: str | os.PathLike) -> Iterator[Path]:
    """Yield a copy of the knowledge base, which replaces it on success."""
    path = require_kb_file(base)
    with _write_kb_file(path) as temporary_path:
        KnowledgeBase(path).close()  # Rejects a newer format version.
        shutil.copyfile(path, temporary_path)
        yield temporary_path


@contextmanager
def _connect_for_writing(path: Path) -> Iterator[sqlite3.Connection]:
    schema = "" if is_knowledge_base(path) else SCHEMA
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"{_WRITE_PRAGMAS}; {schema}")
        yield database


def _insert_source(
    path: Path,
    source: KbSource,
    linked_text: Source | None,
    read_options: KeywordArguments | None,
    source_options: KeywordArguments,
) -> None:
    options = SourceOptions(**source_options)
    with _connect_for_writing(path) as database:
        writer = KnowledgeBaseWriter(database, options.diagnostics)
        entries = read_entries(source, options)
        writer.add_entries(tqdm(entries, unit=" entities", disable=None, delay=2, leave=False))
        if linked_text:
            text_options = ReadOptions(**read_options or {}, diagnostics=options.diagnostics)
            writer.count_aliases(stream_documents(linked_text, text_options))
        elif writer.entity_count == writer.initial_count > 0:
            raise InputError("there are no entities to add")
        writer.commit()
    options.diagnostics.log()
