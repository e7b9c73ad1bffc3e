"""Expands directories and globs to files, and gives each file a unique name for document ids."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from .files import STANDARD_INPUT, ReadOptions, get_base_name, strip_compression_suffix

_NON_DATA_FILE = re.compile(r"(?i)(readme|licen[cs]e)(\..*)?|.*\.conf|thumbs\.db|desktop\.ini")


class InputFile(NamedTuple):
    """A file to read. `name` and `stem` include as much of the path as makes them unique."""

    path: Path
    name: str
    stem: str
    is_in_directory: bool


def list_files(source: str, options: ReadOptions) -> list[Path]:
    """Return the file `source`, the files in that directory, or the matches of that glob."""
    path = Path(source)
    if source == STANDARD_INPUT or (path.exists() and not path.is_dir()):
        return [path]
    files = []
    if path.is_dir():
        for file in sorted(filter(Path.is_file, path.rglob("*"))):
            is_hidden = any(part.startswith((".", "__")) for part in file.relative_to(path).parts)
            if is_hidden or _NON_DATA_FILE.fullmatch(file.name):
                options.diagnostics.add("files that hold no data left out", str(file))
            else:
                files.append(file)
    else:
        files = sorted(filter(Path.is_file, map(Path, glob.glob(source, recursive=True))))
    if not files:
        raise InputError(f"{source}: no such file")
    return files


def _remove_suffixes(path: Path) -> Path:
    return strip_compression_suffix(path).with_suffix("")


def _assign_unique_names(
    relative_paths: Mapping[Path, Path], shorten: Callable[[Path], Path]
) -> dict[Path, str]:
    """Name each file by its shortened relative path, and lengthen names until they are unique."""
    names = {path: shorten(relative_path) for path, relative_path in relative_paths.items()}
    for transform in (shorten, strip_compression_suffix, Path):
        counts = Counter(names.values())
        if duplicates := [path for path, name in names.items() if counts[name] > 1]:
            root = os.path.commonpath([os.path.abspath(path.parent) for path in names])
            names |= {path: transform(Path(os.path.relpath(path, root))) for path in duplicates}
    return {path: name.as_posix() for path, name in names.items()}


def list_input_files(sources: Sequence[str], options: ReadOptions) -> dict[str, list[InputFile]]:
    """Return the files of each source. Of the two files of a brat document, one is listed."""
    paths: dict[str, list[Path]] = {}
    relative_paths = {}
    brat_files: dict[Path, Path] = {}
    directories = set(filter(os.path.isdir, sources))
    for source in sources:
        paths[source] = []
        for path in list_files(source, options):
            suffix = strip_compression_suffix(path).suffix.lower()
            if options.input_format in (None, "brat") and suffix in (".ann", ".txt"):
                first_file = brat_files.setdefault(_remove_suffixes(path.absolute()), path)
                if strip_compression_suffix(first_file).suffix.lower() != suffix:
                    continue
            paths[source].append(path)
            relative_paths[path] = path.relative_to(
                source if source in directories else path.parent
            )
    if STANDARD_INPUT in paths:
        relative_paths[Path(STANDARD_INPUT)] = Path(get_base_name(Path(STANDARD_INPUT)))
    names = _assign_unique_names(relative_paths, strip_compression_suffix)
    stems = _assign_unique_names(relative_paths, _remove_suffixes)
    return {
        source: [InputFile(path, names[path], stems[path], source in directories) for path in files]
        for source, files in paths.items()
    }
