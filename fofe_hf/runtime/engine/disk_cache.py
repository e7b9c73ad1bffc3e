"""Keeps the vectors of a model's vocabulary on disk. No word of a user's text is ever written."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from .arrays import Floats
from .checkpoint import EngineConfig, Weights
from .compiler import read_kernel_sources

# The least recently used files beyond this count are deleted. A bundled model's takes 25 MB.
MAX_FILE_COUNT = 8


def get_cache_directory() -> Path:
    """Return `$FOFE_CACHE`, by default `fofe-hf` in the user's cache directory."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("FOFE_CACHE") or Path(user_cache, "fofe-hf"))


def compute_cache_key(config: EngineConfig, weights: Weights, use_int8: bool) -> str:
    """Return a digest of the weights under a prefix, and of the code that reads them."""
    digest = hashlib.sha256(read_kernel_sources())
    for name in ("linear.py", "word_network.py"):
        digest.update(Path(__file__).with_name(name).read_bytes())
    digest.update(repr((config, use_int8)).encode())
    for name in sorted(weights.arrays):
        if name.startswith(weights.prefix):
            digest.update(np.ascontiguousarray(weights.arrays[name]).data)
    return digest.hexdigest()[:32]


def load_vectors(cache_key: str, compute_vectors: Callable[[], Floats]) -> Floats | None:
    """Return the cached array, computing it first if necessary; None if it cannot be written."""
    path = get_cache_directory() / "word-vectors" / f"{cache_key}.npy"
    with suppress(OSError):
        os.utime(path)
    with suppress(OSError, ValueError, EOFError):  # Missing or truncated.
        return np.asarray(np.load(path, mmap_mode="r"))
    vectors = None
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Other processes see either no file or a complete one.
        with NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
            vectors = compute_vectors()
            np.save(file, vectors)
            file.close()
            os.replace(file.name, path)
        for stale in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-MAX_FILE_COUNT]:
            stale.unlink()
    return vectors
