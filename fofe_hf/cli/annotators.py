"""Loads the model of `fofe predict`: in the CPU engine alone if possible, else with torch."""

import argparse
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..bundled import resolve_model
from ..core.document import Document
from ..core.errors import InputError
from ..core.launcher import is_distributed
from ..core.output_formats import SPAN_FORMATS
from ..runtime.engine import Engine, EngineBackend
from ..runtime.loading import CHECKPOINT_FILES, CLASSIFIER, get_torch_requirement, load_predictor
from ..runtime.predictors.classification import ClassPredictor
from ..runtime.predictors.links import BaseLinkPredictor
from .console import disable_loading_progress_bars

# Up to this size of TEXT in UTF-8, interpreting the kernels is faster than importing Numba.
MAX_INTERPRETED_BYTES = 1000

type PredictFunction = Callable[[list[Document]], Iterable[Document]]


class Annotator(NamedTuple):
    """A loaded model, and what the command needs to know of it.

    Attributes:
        compute_fingerprint: returns a checksum of all that decides the predictions.
        annotation: what the model reads from its input besides the text.
    """

    predict: PredictFunction
    compute_fingerprint: Callable[[], int]
    task_name: str
    formats: tuple[str, ...]
    is_nested: bool
    annotation: str | None = None
    problem_type: str | None = None


def load_annotator(options: argparse.Namespace) -> Annotator:
    """Load `options.model`. Span models, linkers and classifiers need torch only on a GPU."""
    if options.workers > 1 and (is_distributed() or options.device not in (None, "cpu")):
        raise InputError("--workers is for one CPU process; use a launcher for several GPUs")
    if options.link_threshold is not None and not 0 <= options.link_threshold <= 1:
        raise InputError(f"--link-threshold is {options.link_threshold}; expected 0 to 1")
    directory = Path(resolve_model(options.model))
    if options.device not in (None, "cpu") or is_distributed():
        return _load_with_torch(options)
    threads = 1 if options.workers > 1 else None
    links = options.kb or options.given_mentions or options.link_threshold is not None
    if not links and not get_torch_requirement(directory, [CLASSIFIER]):
        return _load_classifier(directory, threads)
    if get_torch_requirement(directory):
        return _load_with_torch(options)
    text_size = sum(len(text.encode(errors="replace")) for text in options.texts)
    predictor = load_predictor(
        directory,
        options.kb,
        threads=threads,
        interpret=not options.input and text_size <= MAX_INTERPRETED_BYTES,
        link_threshold=options.link_threshold,
    )
    is_nested = predictor.backend.config.nested
    if not isinstance(predictor, BaseLinkPredictor):
        if options.given_mentions:
            raise InputError("a ner model takes no mentions; pass --kb to link them")
        fingerprint = partial(_compute_checksum, directory)
        return Annotator(predictor, fingerprint, "ner", SPAN_FORMATS, is_nested)
    predict = predictor.predict_from_mentions if options.given_mentions else predictor.predict
    annotation = "mentions" if options.given_mentions else None
    kb = predictor.kb
    return Annotator(
        predict,
        lambda: _compute_checksum(
            directory, f"{annotation} {options.link_threshold} {kb.get_cache_key()}"
        ),
        "link",
        SPAN_FORMATS,
        is_nested,
        annotation,
    )


def _load_classifier(directory: Path, threads: int | None) -> Annotator:
    predictor = ClassPredictor(EngineBackend(Engine.from_directory(directory), threads))
    return Annotator(
        predictor,
        partial(_compute_checksum, directory),
        "classify",
        ("text", "jsonl"),
        is_nested=False,
        problem_type=predictor.backend.config.problem_type,
    )


def _compute_checksum(directory: Path, settings: str = "") -> int:
    contents = [(directory / name).read_bytes() for name in CHECKPOINT_FILES]
    return zlib.crc32(b"".join([settings.encode(), *contents]))


def _load_with_torch(options: argparse.Namespace) -> Annotator:
    from ..tasks.running import Runner, compute_fingerprint

    disable_loading_progress_bars()
    device = "cpu" if options.workers > 1 else options.device
    runner = Runner(options.model, options.kb, options.given_mentions, device=device)
    predictor = runner.predictor.annotator
    settings: list[object] = [runner.annotation]
    if isinstance(predictor, BaseLinkPredictor):
        predictor.link_threshold = options.link_threshold
        settings += [options.link_threshold, predictor.kb.get_cache_key()]
    elif options.link_threshold is not None:
        raise InputError("a link threshold needs a linker or a knowledge base")
    return Annotator(
        runner.predict,
        partial(compute_fingerprint, runner.model, *settings),
        runner.task.name,
        runner.task.formats,
        runner.model.config.nested,
        runner.annotation,
        runner.model.config.problem_type,
    )
