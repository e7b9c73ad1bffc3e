"""Loads the config and the tokenizer of a checkpoint, with errors that name a damaged file."""

import json
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerBase

from ..bundled import resolve_model
from ..configuration_fofe import FOFEConfig
from ..core.errors import InputError


def read_json_file(path: Path) -> dict[str, Any]:
    """Return the JSON object in a checkpoint's file."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is truncated or damaged ({error}); restore the file") from None


def load_config(name: str | Path) -> FOFEConfig:
    """Return the config of a FOFE checkpoint: a directory, a bundled name or a Hub id."""
    name = resolve_model(name)
    if Path(name, "config.json").is_file():
        read_json_file(Path(name, "config.json"))
    elif Path(name).exists() or Path(name).is_absolute():
        raise InputError(f"{name} holds no model: it has no config.json")
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if not isinstance(config, FOFEConfig):
        raise InputError(f"{name} is a {config.model_type} model, not a FOFE model")
    return config


def load_tokenizer(name: str | Path) -> PreTrainedTokenizerBase:
    """Return the tokenizer of any model, without running remote code."""
    name = resolve_model(name)
    try:
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception:  # The `tokenizers` library raises no narrower type, and names no file.
        for path in Path(name).glob("tokenizer*.json"):
            read_json_file(path)
        raise
