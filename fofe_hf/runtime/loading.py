"""Loads a checkpoint into the CPU engine, from its files and without torch."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from ..bundled import resolve_model
from ..core.errors import InputError
from ..linking.knowledge_base import KB_FILE, KnowledgeBase
from .engine import Engine, EngineBackend, get_unsupported_reason
from .predictors.links import KbArgument, LinkPredictor, load_kb
from .predictors.spans import SpanPredictor

CHECKPOINT_FILES = ("config.json", "model.safetensors", "tokenizer.json")
SPAN_MODEL = "FOFEForTokenSpanClassification"
LINKER = "FOFEForEntityLinking"
CLASSIFIER = "FOFEForSequenceClassification"


def find_model_directory(model: str | os.PathLike[str]) -> Path:
    """Return the directory of a bundled name, a path or a Hub id, which is downloaded."""
    name = resolve_model(model)
    if Path(name).is_dir():
        return Path(name)
    if Path(name).exists() or Path(name).is_absolute():
        raise InputError(f"{name} holds no model")
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=[*CHECKPOINT_FILES, KB_FILE]))


def get_torch_requirement(
    directory: Path, architectures: Sequence[str] = (SPAN_MODEL, LINKER)
) -> str | None:
    """Return None if the engine alone runs the checkpoint as one of `architectures`, or why not."""
    if missing := [name for name in CHECKPOINT_FILES if not (directory / name).is_file()]:
        return f"it has no {missing[0]}"
    config = json.loads((directory / "config.json").read_text("utf-8"))
    if (actual := config.get("architectures")) not in [[name] for name in architectures]:
        return f"its architectures are {actual}; expected {' or '.join(architectures)}"
    if config.get("dtype") == "bfloat16":
        return "its weights are in bfloat16, which numpy lacks"
    return get_unsupported_reason(config, span_head=actual != [CLASSIFIER])


def load_predictor(
    directory: Path,
    kb: KbArgument | None = None,
    threads: int | None = None,
    use_int8: bool | None = None,
    interpret: bool = False,
    link_threshold: float | None = None,
    find_listed_names: bool = True,
) -> SpanPredictor[EngineBackend]:
    """Return the predictor of a checkpoint. See `Engine` for `use_int8` and `interpret`.

    Args:
        kb: a knowledge base or its source, to link to. It replaces a linker's own.
        link_threshold, find_listed_names: see `GeneralLinkPredictor`.
    """
    if reason := get_torch_requirement(directory):
        raise InputError(f"{directory} cannot run without torch: {reason}")
    engine = Engine.from_directory(directory, use_int8=use_int8, interpret=interpret)
    backend = EngineBackend(engine, threads)
    if engine.config.architectures != [LINKER]:
        if kb is not None:
            from .predictors.general_links import GeneralLinkPredictor

            return GeneralLinkPredictor(backend, kb, link_threshold, find_listed_names)
        if link_threshold is not None:
            raise InputError("a link threshold needs a linker or a knowledge base")
        return SpanPredictor(backend)
    if kb is None and not (engine.config.save_kb and (directory / KB_FILE).is_file()):
        raise InputError("this linker was saved without its knowledge base; pass one with --kb")
    opened = KnowledgeBase(directory / KB_FILE) if kb is None else load_kb(kb)
    backend.candidate_finder = backend.link_head.create_candidate_finder(opened)
    return LinkPredictor(backend, link_threshold)
