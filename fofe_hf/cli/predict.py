"""Label texts, files or standard input."""

import argparse
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ..core.errors import InputError
from ..core.launcher import is_distributed, is_main_process
from ..core.output_formats import GENERIC_FORMATS, OUTPUT_FORMATS
from .options import (
    KB_HELP,
    LIST_FLAG,
    add_device_flag,
    add_model_flag,
    add_read_flags,
    get_read_options,
    parse_count,
)

if TYPE_CHECKING:
    from ..core.document import Document
    from ..data.writers import Writer
    from .annotators import Annotator, PredictFunction
    from .output import FormattedGroup

# The number of tag columns in "conll" for a nested model.
NESTING_LEVELS = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_flag("texts", metavar="TEXT", nargs="*", help="without these or --input, standard input")
    add_model_flag(parser)
    add_flag("--input", metavar="PATH", **LIST_FLAG, help="files, directories, globs, Hub datasets")
    add_flag("--output", metavar="FILE", type=Path, help="an interrupted run resumes when repeated")
    add_flag("--format", choices=OUTPUT_FORMATS, help="by default text, or the suffix of --output")
    add_flag("--workers", metavar="N", type=parse_count, default=1, help="CPU processes")
    add_device_flag(parser)
    add_flag("--kb", metavar="PATH", help=KB_HELP)
    add_flag("--link-threshold", metavar="P", type=float, help="the least probability of a link")
    add_flag("--given-mentions", action="store_true", help="link or relate the input's mentions")
    add_read_flags(parser, has_labels=False)


def run(options: argparse.Namespace) -> None:
    from ..core.atomic_write import is_special_file, lock_output
    from ..data.writers import get_output_format
    from .guards import check_output_file
    from .output import get_resume_paths

    if options.given_mentions and options.texts:
        raise InputError("--given-mentions takes the mentions of --input, and TEXT has none")
    if not (options.texts or options.input):
        options.input = ["-"]
    if str(options.output) == "-":
        options.output = None
    output = options.output
    # A device or a pipe, such as /dev/stdout, can be neither replaced nor resumed.
    is_file = output is not None and not is_special_file(output)
    for path in [output, *get_resume_paths(output)] if is_file else [output]:
        check_output_file(path, [*options.input, options.kb, options.source_dir], options.model)
    options.format = (
        get_output_format(output, options.format) if output else options.format or "text"
    )
    if options.format == "parquet" and not output and sys.stdout.isatty():
        raise InputError("Parquet is a binary format; pass --output, or redirect standard output")
    with lock_output(output) if is_file and is_main_process() else nullcontext():
        _predict_documents(options, is_file)


def _predict_documents(options: argparse.Namespace, is_file: bool) -> None:
    """Label the input, and write to `options.output`: a regular file if `is_file`, or a stream."""
    from ..core.document import Document
    from ..data.files import ReadOptions
    from ..data.reading import stream_documents
    from ..data.writers import get_writer
    from .annotators import load_annotator
    from .output import ResumableOutput

    annotator = load_annotator(options)
    formats = (*annotator.formats, *GENERIC_FORMATS)
    if options.format not in formats:
        raise InputError(
            f"a {annotator.task_name} model writes {', '.join(formats)}, not {options.format}"
        )
    writer = get_writer(
        options.format,
        colour=not options.output and sys.stdout.isatty() and not os.environ.get("NO_COLOR"),
        levels=NESTING_LEVELS if annotator.is_nested else 1,
        task=annotator.task_name,
    )
    read_options = ReadOptions(**get_read_options(options), annotation=annotator.annotation)
    documents = chain(
        (Document(str(number), text) for number, text in enumerate(options.texts, 1)),
        stream_documents(options.input, read_options, "test"),
    )
    groups = _iter_formatted_groups(documents, annotator, writer, options)
    if is_file:
        fingerprint = annotator.compute_fingerprint()
        file = ResumableOutput(options.output, settings=(options.format, fingerprint))
        file.skip_written(documents)
    if not is_main_process():
        deque(groups, maxlen=0)  # This process only labels its shard.
    elif is_file:
        file.write_groups(groups, writer)
        file.commit(
            partial(_convert_to_parquet, annotator) if options.format == "parquet" else None
        )
    else:
        _write_to_stream(groups, annotator, writer, options)
    read_options.diagnostics.log()


def _format_predictions(predict: PredictFunction, writer: Writer, documents: list[Document]) -> str:
    return "".join(map(writer.write, predict(documents)))


def _iter_formatted_groups(
    documents: Iterable[Document], annotator: Annotator, writer: Writer, options: argparse.Namespace
) -> Iterator[FormattedGroup]:
    from ..core.atomic_write import is_special_file
    from ..core.batching import GROUP_SIZE, TEXT_OVERHEAD, group_by_size
    from .output import FormattedGroup
    from .streaming import iter_available_batches, map_in_processes

    may_block = any(source == "-" or is_special_file(Path(source)) for source in options.input)
    # The processes of a launcher need identical groups, which timing would not give them.
    split = iter_available_batches if may_block and not is_distributed() else group_by_size
    groups = split(documents, lambda item: len(item.text) + TEXT_OVERHEAD, GROUP_SIZE)
    format_group = partial(_format_predictions, annotator.predict, writer)
    yield from map(FormattedGroup._make, map_in_processes(format_group, groups, options.workers))


def _convert_to_parquet(
    annotator: Annotator, jsonl_path: Path, destination: Path | BinaryIO
) -> None:
    from ..data.writers.parquet import convert_to_parquet

    convert_to_parquet(jsonl_path, destination, annotator.task_name, annotator.problem_type)


def _write_to_stream(
    groups: Iterable[FormattedGroup],
    annotator: Annotator,
    writer: Writer,
    options: argparse.Namespace,
) -> None:
    from tempfile import TemporaryDirectory

    from .output import write_stream

    with open(options.output, "ab") if options.output else nullcontext(sys.stdout.buffer) as stream:
        if options.format != "parquet":
            write_stream(stream, groups, writer, options.output)
            return
        with TemporaryDirectory() as directory:
            jsonl_path = Path(directory, "predictions.jsonl")
            with open(jsonl_path, "wb") as file:
                write_stream(file, groups, writer)
            _convert_to_parquet(annotator, jsonl_path, stream)
