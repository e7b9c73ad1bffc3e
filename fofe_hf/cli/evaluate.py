"""Score a model on labelled data."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path

from ..core.errors import InputError
from .console import disable_loading_progress_bars, escape_text
from .options import (
    KB_HELP,
    LIST_FLAG,
    add_device_flag,
    add_model_flag,
    add_read_flags,
    get_read_options,
)

_TABLE_METRICS = ("precision", "recall", "f1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_model_flag(parser)
    add_flag("--data", metavar="PATH", **LIST_FLAG, required=True)
    add_flag("--kb", metavar="PATH", help=KB_HELP)
    add_flag("--json", action="store_true", help="print one JSON object, with scores from 0 to 1")
    add_flag("--errors", metavar="FILE", type=Path, help="write the lines with errors as HTML")
    add_device_flag(parser)
    add_read_flags(parser, has_labels=True)


def format_score_table(scores: dict) -> str:
    """Return a row for each label and one for the total, followed by the other scores."""
    rows = list(scores.get("labels", {}).items())
    if "inner" in scores:
        rows.append(("(inner)", scores["inner"]))
    if "f1" in scores:
        rows.append(("(all)", scores))
    width = max([len("label"), *(len(label) for label, _ in rows)])
    lines = [f"{'label':{width}}  precision     recall         f1    support"] if rows else []
    for label, row in rows:
        cells = "".join(f"{row[metric]:11.4f}" for metric in _TABLE_METRICS)
        lines.append(f"{' '.join(label.split()):{width}}{cells}{row['support']:11,}")
    for name, value in scores.items():
        if isinstance(value, float) and name not in _TABLE_METRICS:
            lines.append(f"{name} {value:.4f}")
    return escape_text("\n".join(lines))


def run(options: argparse.Namespace) -> None:
    from ..core.atomic_write import write_atomically
    from ..core.launcher import is_main_process
    from ..data.writers.html import render_error_page
    from ..tasks import Runner
    from ..tasks.link_scoring import resolve_gold_links
    from ..tasks.ner import select_scorable_mentions
    from .guards import check_output_file
    from .output import encode_output

    disable_loading_progress_bars()
    if options.errors:
        sources = [*options.data, options.kb, options.source_dir]
        check_output_file(options.errors, sources, options.model)
    writes_errors = options.errors and is_main_process()
    with write_atomically(options.errors) if writes_errors else nullcontext() as errors_path:
        runner = Runner(options.model, options.kb, device=options.device)
        if options.errors and "html" not in runner.task.formats:
            raise InputError(f"--errors shows mentions, and this is a {runner.task.name} model")
        scores, predictions, references = runner.evaluate(options.data, **get_read_options(options))
        if is_main_process():
            print(json.dumps(scores) if options.json else format_score_table(scores))
        if errors_path:
            for prediction, reference in zip(predictions, references, strict=True):
                prediction.mentions = select_scorable_mentions(prediction.mentions, reference)
                if prediction.gold_predictions:
                    reference.mentions = resolve_gold_links(reference, prediction)
            page = render_error_page(predictions, references)
            errors_path.write_bytes(encode_output(page, options.errors))
