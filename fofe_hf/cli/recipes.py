"""The flags and the final report that the training commands share."""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ..core.errors import InputError
from .console import disable_loading_progress_bars
from .evaluate import format_score_table
from .options import (
    LIST_FLAG,
    MODEL_HELP,
    KeywordArguments,
    add_device_flag,
    add_read_flags,
    parse_assignment,
)

if TYPE_CHECKING:
    from ..training import TrainedModel

_RECIPE_FIELDS = (
    *("output", "preset", "init", "vectors", "tokenizer", "drop_old_labels"),
    *("overwrite", "resume", "license", "language", "device"),
)


def add_recipe_flags(parser: argparse.ArgumentParser, requires_training_data: bool = True) -> None:
    """Add the flags of the data and of `Recipe`. Unknown flags go to `TrainingArguments`."""
    parser.set_defaults(trainer_flags=[])
    parser.epilog = (
        "Any TrainingArguments flag works too, such as --num_train_epochs or --push_to_hub."
    )
    add_flag = parser.add_argument
    add_flag(
        "--train",
        metavar="PATH",
        required=requires_training_data,
        **LIST_FLAG,
        help="files, directories, globs or Hub datasets",
    )
    add_flag("--dev", metavar="PATH", **LIST_FLAG, help="by default a tenth of --train")
    add_flag("--output", metavar="DIR", required=True)
    add_flag("--preset", choices=("default", "paper"))
    add_flag("--init", metavar="MODEL", help=f"the initial weights: none, {MODEL_HELP}")
    add_flag("--drop-old-labels", action="store_true", help="with --init, start a new head")
    add_flag(
        "--vectors",
        metavar="SOURCE",
        **LIST_FLAG,
        help="text files, fofe embed output or Hub encoders",
    )
    add_flag("--tokenizer", metavar="MODEL", help="a model whose tokenizer to use, or whitespace")
    add_flag(
        "--set",
        metavar="FIELD=VALUE",
        type=parse_assignment,
        **LIST_FLAG,
        help="fields of FOFEConfig",
    )
    add_flag("--overwrite", action="store_true", help="replace a model in the output directory")
    add_flag("--resume", action="store_true", help="resume from the last checkpoint in --output")
    add_flag("--license", help="for the model card, as in apache-2.0")
    add_flag("--language", help="for the model card, as in en")
    add_device_flag(parser)
    add_read_flags(parser, has_labels=True)


def _parse_trainer_flags(flags: list[str]) -> KeywordArguments:
    """Return the fields of `TrainingArguments` that `flags` set, without defaults."""
    from transformers import HfArgumentParser, TrainingArguments

    class TrainerParser(HfArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise InputError(message)

    parser = TrainerParser(TrainingArguments, allow_abbrev=False)
    for action in parser._actions:
        action.default = argparse.SUPPRESS
    return vars(parser.parse_args(flags))


def _parse_setting(text: str) -> object:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def get_recipe_options(options: argparse.Namespace) -> KeywordArguments:
    """Return the fields of `Recipe` that the flags set."""
    return {name: getattr(options, name) for name in _RECIPE_FIELDS} | {
        "settings": {name: _parse_setting(value) for name, value in options.set},
        "arguments": {"disable_tqdm": False} | _parse_trainer_flags(options.trainer_flags),
    }


def train_and_report(train_model: Callable[[], TrainedModel], output_directory: str) -> None:
    """Call `train_model`, and print the dev scores."""
    from ..core.launcher import is_main_process

    disable_loading_progress_bars()
    with redirect_stdout(sys.stderr):  # Trainer logs to standard output.
        result = train_model()
    if is_main_process() and result.scores:
        print(f"Dev scores of {output_directory}\n{format_score_table(result.scores)}")
        for name, task_result in result.tasks.items():
            directory = Path(output_directory, "tasks", name)
            print(f"\nDev scores of {directory}\n{format_score_table(task_result.scores)}")
