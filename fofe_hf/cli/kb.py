"""Build a knowledge base for entity linking, or edit one."""

import argparse
from typing import TYPE_CHECKING

from ..core.errors import InputError
from .options import FORMAT_HELP, LIST_FLAG, parse_assignment

if TYPE_CHECKING:
    from ..kb import KnowledgeBase
    from ..kb.sources import KbSource

# Copies from `fofe_hf.kb`, which is too slow to import for `--help`.
SOURCE_FORMATS = ("json", "jsonl", "csv", "tsv", "obo")
LIST_FIELDS = ("alt_ids", "links", "aliases", "types")
_ENTITY_FIELDS = ("id", "name", "description", *LIST_FIELDS)
_SOURCES_HELP = "JSON, JSON Lines, CSV, TSV or OBO files, or a Wikidata JSON dump"
_FIELDS_HELP = f"the column or key of {', '.join(_ENTITY_FIELDS)} or popularity"
_BASE_HELP = "a knowledge base or a linker's directory"


def _add_source_flags(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_flag(
        "--fields", metavar="FIELD=NAME", type=parse_assignment, **LIST_FLAG, help=_FIELDS_HELP
    )
    add_flag("--list-separator", metavar="TEXT", help="within a cell; by default | or else ;")
    add_flag("--languages", metavar="CODE", **LIST_FLAG, help="for Wikidata; by default all")
    add_flag("--input-format", choices=SOURCE_FORMATS, help=FORMAT_HELP)
    add_flag("--encoding", default="utf-8", help="by default utf-8")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    build_parser = actions.add_parser("build", help="build a knowledge base")
    build_parser.add_argument("sources", metavar="SOURCE", nargs="+", help=_SOURCES_HELP)
    build_parser.add_argument("--output", metavar="FILE", required=True)
    build_parser.add_argument("--overwrite", action="store_true", help="replace a knowledge base")
    _add_source_flags(build_parser)
    add_parser = actions.add_parser("add", help="add entities, which link without retraining")
    update_parser = actions.add_parser("update", help="replace fields of entities, by id")
    for edit_parser in (add_parser, update_parser):
        edit_parser.add_argument("base", metavar="BASE", help=_BASE_HELP)
        edit_parser.add_argument("sources", metavar="SOURCE", nargs="*", help=_SOURCES_HELP)
        _add_source_flags(edit_parser)
        entity_group = edit_parser.add_argument_group("one entity, instead of a file")
        for name in _ENTITY_FIELDS:
            settings = LIST_FLAG if name in LIST_FIELDS else {}
            entity_group.add_argument(f"--{name.replace('_', '-')}", metavar="TEXT", **settings)
    for add_flag in (build_parser.add_argument, add_parser.add_argument):
        add_flag("--count-aliases", metavar="PATH", **LIST_FLAG, help="linked text to count in")
    remove_parser = actions.add_parser("remove", help="remove entities")
    remove_parser.add_argument("base", metavar="BASE", help=_BASE_HELP)
    remove_parser.add_argument("ids", metavar="ID", nargs="+")


def _get_edit_source(options: argparse.Namespace) -> KbSource:
    """Return the files of `add` or `update`, or the one entity that their flags describe."""
    from ..kb.editing import read_stored_name

    entity = {name: value for name in _ENTITY_FIELDS if (value := getattr(options, name))}
    if not entity:
        return options.sources
    if options.action == "update" and options.id and not options.name:
        entity["name"] = read_stored_name(options.base, options.id)
    if options.sources or not entity.keys() >= {"id", "name"}:
        flags = "--id and --name" if options.action == "add" else "--id"
        raise InputError(f"pass either files, or one entity with at least {flags}")
    return [entity]


def _write_kb(options: argparse.Namespace) -> KnowledgeBase:
    from ..kb import add_to_kb, build_kb, remove_from_kb, update_kb

    if options.action == "remove":
        return remove_from_kb(options.base, options.ids)
    names = ("input_format", "encoding", "list_separator", "languages")
    arguments = {name: getattr(options, name) for name in names}
    arguments["fields"] = {name.replace("-", "_"): column for name, column in options.fields}
    if options.action == "update":
        return update_kb(options.base, _get_edit_source(options), **arguments)
    arguments["count_aliases"] = options.count_aliases
    arguments["read_options"] = {"encoding": options.encoding}
    if options.action == "add":
        return add_to_kb(options.base, _get_edit_source(options), **arguments)
    return build_kb(options.sources, options.output, overwrite=options.overwrite, **arguments)


def run(options: argparse.Namespace) -> None:
    kb = _write_kb(options)
    print(f"{kb.path.name} holds {len(kb):,} entities, under {kb.name_index.name_count:,} names")
