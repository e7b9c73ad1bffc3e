"""The models that are installed with the package."""

import os
from pathlib import Path

BUNDLED_MODELS = ("en", "en-ontonotes", "es", "zh")


def default_model(name: str = "en") -> str:
    """Return the directory of a bundled model.

    Args:
        name: "en" or "es" (PER, ORG, LOC, MISC), "en-ontonotes" (18 types) or "zh" (PER, ORG, LOC).
    """
    if name not in BUNDLED_MODELS:
        raise ValueError(f"name={name!r} is no bundled model; expected {', '.join(BUNDLED_MODELS)}")
    return str(Path(__file__).with_name(name))


def resolve_model(model: str | os.PathLike[str]) -> str:
    """Return the directory for a bundled model's name, and any other path or Hub id unchanged.

    An existing directory takes precedence over the bundled model of the same name.
    """
    name = os.fspath(model)
    return default_model(name) if name in BUNDLED_MODELS and not Path(name).is_dir() else name
