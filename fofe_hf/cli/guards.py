"""Prevents a command from overwriting its own inputs."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from ..bundled import resolve_model
from ..core.errors import InputError
from ..data.files import STANDARD_INPUT, ReadOptions
from ..data.paths import list_files
from ..kb.building import check_outside_hub_cache

# Other files in a model directory, such as earlier predictions, may be replaced.
_MODEL_FILE_PATTERNS = (
    *("*config.json", "tokenizer*", "special_tokens_map.json", "added_tokens.json", "README.md"),
    *("vocab.*", "merges.txt", "*.safetensors*", "*.bin", "*.onnx", "*.sqlite", "*.py"),
)
_BRAT_SUFFIXES = (".txt", ".ann")


def _get_file_status(file: Path | IO[str] | None) -> os.stat_result | None:
    """Return the status of a regular file, or of a stream that is redirected to one."""
    with suppress(OSError, ValueError):
        status = file and os.stat(file if isinstance(file, Path) else file.fileno())
        if status and stat.S_ISREG(status.st_mode):
            return status
    return None


def _iter_input_files(sources: Iterable[str], model: str | None) -> Iterator[Path | IO[str]]:
    for source in sources:
        if source == STANDARD_INPUT:
            yield sys.stdin
            continue
        # The reader reports a missing file, unless the source is a Hub dataset.
        with suppress(InputError):
            for path in list_files(source, ReadOptions()):
                yield path
                if path.suffix in _BRAT_SUFFIXES and path.with_suffix(".ann").exists():
                    yield from map(path.with_suffix, _BRAT_SUFFIXES)
    if model:
        for pattern in _MODEL_FILE_PATTERNS:
            yield from Path(resolve_model(model)).glob(pattern)


def check_output_file(
    output: Path | None, sources: Iterable[str | None], model: str | None = None
) -> None:
    """Raise if `output` is one of the inputs, or is inside an input directory.

    Args:
        output: a file, or None for standard output.
        sources: input files, directories, glob patterns, or "-"; None is ignored.
        model: the name or directory of the model that the command loads.
    """
    inputs = list(filter(None, sources))
    if output:
        if output.is_dir():
            raise InputError(f"{output} is a directory; the output must be a file")
        check_outside_hub_cache(output)
        for directory in filter(Path.is_dir, map(Path, inputs)):
            if output.resolve().is_relative_to(directory.resolve()):
                raise InputError(
                    f"{output} is in the input directory {directory}; choose another output"
                )
    if output_status := _get_file_status(output or sys.stdout):
        for input_status in map(_get_file_status, _iter_input_files(inputs, model)):
            if input_status and os.path.samestat(input_status, output_status):
                name = output or "standard output"
                raise InputError(f"{name} is also an input; choose another output")


def check_distinct_from_model(output_directory: Path, model: str) -> None:
    """Raise if `output_directory` is the directory of `model`, which the command loads."""
    check_outside_hub_cache(output_directory)
    if output_directory.resolve() == Path(resolve_model(model)).resolve():
        raise InputError(f"{output_directory} is also an input; choose another output")
