"""The argument parser, and the flags that several commands share."""

import argparse
from typing import Any, NoReturn

from .console import escape_text

# A copy of the keys of `data.formats.READERS`, which is too slow to import for `--help`.
INPUT_FORMATS = (
    *("conll", "conllu", "json", "jsonl", "csv", "tsv", "parquet", "spacy", "webanno", "brat"),
    *("pubtator", "tac", "aida", "semeval", "dpr", "schemas", "pubmed", "text"),
)
_READ_FIELDS = (
    *("input_format", "encoding", "text_field", "id_field", "label_field", "tag_columns"),
    *("tag_names", "rename_labels", "keep_labels", "offset_unit", "whole_files", "source_dir"),
)
MODEL_HELP = "a bundled model (en, en-ontonotes, es, zh), a directory or a Hub id"
KB_HELP = "a built knowledge base or its source file, to link to"
FORMAT_HELP = "by default, detected from the file name and the content"

type KeywordArguments = dict[str, Any]
# The arguments of `add_argument` for a repeatable flag with one or more values.
LIST_FLAG: KeywordArguments = {"nargs": "+", "action": "extend", "default": []}


class Parser(argparse.ArgumentParser):
    """Reports errors in one line, and accepts no abbreviated flags."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        self.exit(2, escape_text(f"{self.prog}: {message}") + "\n")


def parse_assignment(text: str) -> tuple[str, str]:
    """Parse NAME=VALUE."""
    name, _, value = text.partition("=")
    if not (name and value):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def parse_count(text: str) -> int:
    """Parse a positive integer."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def add_model_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="en", help=f"{MODEL_HELP}; by default en")


def add_device_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="cpu, cuda, cuda:1, mps, ...; by default cuda if available, or else cpu"
    )


def add_read_flags(parser: argparse.ArgumentParser, has_labels: bool) -> None:
    """Add the flags of `ReadOptions`; those for labels only if `has_labels`."""
    add_flag = parser.add_argument_group("reading").add_argument
    add_flag("--input-format", choices=INPUT_FORMATS, help=FORMAT_HELP)
    add_flag("--encoding", help="by default utf-8")
    add_flag("--text-field", metavar="NAME", help="the field or column of the text")
    add_flag("--id-field", metavar="NAME", help="the field or column of the document id")
    add_flag("--whole-files", action="store_true", help="each text or column file is one document")
    add_flag("--source-dir", metavar="DIR", help="the source documents of a TAC EDL file")
    if has_labels:
        add_flag("--label-field", metavar="NAME", help="the field or column of the labels")
        add_flag("--tag-columns", metavar="N", type=parse_count, **LIST_FLAG, help="counted from 1")
        add_flag("--tag-names", metavar="NAME", **LIST_FLAG, help="of integer labels, from 0")
        add_flag(
            "--rename-labels",
            metavar="OLD=NEW",
            type=parse_assignment,
            **LIST_FLAG,
            help="rename or merge labels",
        )
        add_flag("--keep-labels", metavar="LABEL", **LIST_FLAG, help="drop all other mentions")
        add_flag("--offset-unit", choices=("code-points", "utf-16"), help="of offsets in JSON")


def get_read_options(options: argparse.Namespace) -> KeywordArguments:
    """Return the fields of `ReadOptions` that the flags set."""
    values = {name: value for name in _READ_FIELDS if (value := getattr(options, name, None))}
    return values | {"rename_labels": dict(values.get("rename_labels", ()))}
