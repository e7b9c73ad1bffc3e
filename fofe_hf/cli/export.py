"""Write a model as ONNX, to run without torch."""

import argparse
from pathlib import Path

from .console import disable_loading_progress_bars
from .options import add_model_flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_model_flag(parser)
    add_flag("--output", metavar="DIR", type=Path, required=True)
    add_flag("--dtype", choices=("int8", "float32"), default="int8", help="of the large matrices")
    add_flag("--overwrite", action="store_true", help="replace an earlier export")


def run(options: argparse.Namespace) -> None:
    from ..export import export_onnx
    from .guards import check_distinct_from_model

    disable_loading_progress_bars()
    check_distinct_from_model(options.output, options.model)
    export_onnx(options.model, options.output, options.dtype == "int8", options.overwrite)
    print(f"Try it: python {options.output / 'example.py'} TEXT")
