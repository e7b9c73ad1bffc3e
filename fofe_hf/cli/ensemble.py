"""Train several models, or take trained ones, and save them as one ensemble."""

import argparse
from functools import partial

from ..core.errors import InputError
from .options import get_read_options, parse_count
from .recipes import add_recipe_flags, get_recipe_options, train_and_report

DEFAULT_SEED_COUNT = 5
# Copies from `tasks` and `configuration_fofe`, which import transformers.
TASK_NAMES = ("ner", "tag", "classify")
COMBINATIONS = ("average", "vote")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_mutually_exclusive_group().add_argument
    add_flag("--seeds", metavar="N", type=parse_count, help="train N models; by default 5")
    add_flag("--folds", metavar="K", type=parse_count, help="train K models, each without one fold")
    add_flag("--models", metavar="MODEL", nargs="+", help="combine these models without training")
    parser.add_argument("--task", choices=TASK_NAMES, default="ner")
    parser.add_argument("--combination", choices=COMBINATIONS, default="average")
    add_recipe_flags(parser, requires_training_data=False)


def run(options: argparse.Namespace) -> None:
    from ..training import combine_models, train_ensemble

    if bool(options.train) == bool(options.models):
        raise InputError("pass either --train, or trained models as --models")
    arguments = get_recipe_options(options)
    arguments |= {
        "combination": options.combination,
        "dev": options.dev or None,
        "read_options": get_read_options(options),
    }
    if options.models:
        build_ensemble = partial(combine_models, options.models, **arguments)
    else:
        arguments["size"] = options.folds or options.seeds or DEFAULT_SEED_COUNT
        arguments["folds"] = bool(options.folds)
        build_ensemble = partial(train_ensemble, options.task, options.train, **arguments)
    train_and_report(build_ensemble, options.output)
