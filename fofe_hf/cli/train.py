"""Train a model."""

import argparse
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import InputError
from .options import KB_HELP, LIST_FLAG, MODEL_HELP, get_read_options, parse_assignment
from .recipes import add_recipe_flags, get_recipe_options, train_and_report

if TYPE_CHECKING:
    from ..training import TaskData

# A copy of the keys of `tasks.TASKS`, which imports torch.
TASK_NAMES = ("ner", "link", "tag", "classify", "relation", "pronoun", "parse", "lm", "pretrain")
_NAMED_SOURCE = re.compile(r"(?P<name>\w[\w.-]*)(?::(?P<task>\w+))?=(?P<path>.+)")


class _TaskSources(NamedTuple):
    task: str
    paths: list[str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_flag("task", choices=[*TASK_NAMES, "multitask"])
    add_recipe_flags(parser)
    add_flag("--teacher", metavar="MODEL", help=f"for pretrain, an encoder to match: {MODEL_HELP}")
    add_flag("--kb", metavar="PATH", help=KB_HELP)
    add_flag("--keep-kb-out", action="store_true", help="do not save or push the knowledge base")
    add_flag = parser.add_argument_group("multitask (a PATH may be NAME[:TASK]=PATH)").add_argument
    add_flag("--main-task", metavar="NAME", help="selects the checkpoint; by default the first")
    add_flag(
        "--weights",
        metavar="NAME=WEIGHT",
        type=parse_assignment,
        **LIST_FLAG,
        help="relative sampling rates",
    )
    add_flag("--temperature", type=float, default=2.0, help="1 samples by size, higher more evenly")


def _group_sources(sources: list[str], default_names: list[str]) -> dict[str, _TaskSources]:
    """Group NAME[:TASK]=PATH values by name. A bare path takes the default name at its index."""
    groups: dict[str, _TaskSources] = {}
    for index, source in enumerate(sources):
        if (match := _NAMED_SOURCE.fullmatch(source)) and not Path(source).exists():
            group = groups.setdefault(match["name"], _TaskSources(match["task"] or "ner", []))
            group.paths.append(match["path"])
        elif index < len(default_names) and default_names[index] not in groups:
            groups[default_names[index]] = _TaskSources("ner", [source])
        else:
            raise InputError(f"name the task of {source}, as in NAME={source}")
    return groups


def _build_task_data(options: argparse.Namespace) -> list[TaskData]:
    from ..training import TaskData

    build_task = partial(TaskData, read_options=get_read_options(options))
    if options.task != "multitask":
        return [build_task(options.task, options.train, dev=options.dev or None)]
    stems = [re.sub(r"\W", "_", Path(source).name.partition(".")[0]) for source in options.train]
    default_names = [
        f"{stem}{number}" if stems.count(stem) > 1 else stem for number, stem in enumerate(stems, 1)
    ]
    train_groups = _group_sources(options.train, default_names)
    dev_groups = _group_sources(options.dev, list(train_groups))
    weights = {name: float(weight) for name, weight in options.weights}
    if unknown_names := (dev_groups.keys() | weights.keys()) - train_groups.keys():
        raise InputError(f"the task {min(unknown_names)!r} is not among {', '.join(train_groups)}")
    dev_paths = {name: group.paths for name, group in dev_groups.items()}
    return [
        build_task(group.task, group.paths, dev_paths.get(name), name, weight=weights.get(name))
        for name, group in train_groups.items()
    ]


def run(options: argparse.Namespace) -> None:
    from ..training import train_tasks

    arguments = get_recipe_options(options)
    for name in ("teacher", "kb", "temperature", "main_task"):
        arguments[name] = getattr(options, name)
    if options.keep_kb_out:
        arguments["settings"]["save_kb"] = False
    train_and_report(partial(train_tasks, _build_task_data(options), **arguments), options.output)
