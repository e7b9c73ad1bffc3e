"""Train on raw text that is labelled by another model or by a list of names."""

import argparse
from functools import partial
from pathlib import Path

from .console import disable_loading_progress_bars
from .options import MODEL_HELP, get_read_options
from .recipes import add_recipe_flags, get_recipe_options, train_and_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_mutually_exclusive_group(required=True).add_argument
    add_flag("--teacher", metavar="MODEL", help=f"any token-classification model: {MODEL_HELP}")
    add_flag("--names", metavar="FILE", type=Path, help="CSV or TSV: a name and a type on each row")
    parser.add_argument(
        "--cache", metavar="DIR", help="stores the teacher's labels; by default OUTPUT.labels"
    )
    add_recipe_flags(parser)


def run(options: argparse.Namespace) -> None:
    from ..labelling import NameList, Teacher
    from ..training import train

    disable_loading_progress_bars()
    arguments = get_recipe_options(options)
    labeller: NameList | Teacher
    if options.names:
        labeller = NameList(options.names, options.encoding or "utf-8")
    else:
        # The cache is outside the model directory, so that sharing the model shares no text.
        cache_directory = options.cache or f"{Path(options.output).resolve()}.labels"
        labeller = Teacher(
            options.teacher, cache_directory, options.tag_names or (), device=options.device
        )
    arguments |= {
        "dev": options.dev or None,
        "labeller": labeller,
        "read_options": get_read_options(options),
    }
    train_and_report(partial(train, labeller.task, options.train, **arguments), options.output)
