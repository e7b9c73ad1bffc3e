"""Runs kernels, either compiled by Numba or in the interpreter.

Kernels are plain Python functions, so importing them does not import Numba. They keep to float32
operations in a fixed order wherever a result is quantized, so both modes give the same integers.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, Protocol, cast

import numpy as np

from ...core import quantization, spelling

# Kernels allocate nothing, so they need no reference counting (`_nrt`).
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_helpers: list[tuple[Callable[..., object], set[str]]] = []


class Compiler(Protocol):
    """Returns the callable that runs a kernel."""

    def __call__[**P, R](self, kernel: Callable[P, R], /) -> Callable[P, R]: ...


def register_helper[F: Callable[..., object]](*fastmath: str) -> Callable[[F], F]:
    """Mark a function that kernels call. `fastmath` lists the LLVM flags that it permits."""

    def register(function: F) -> F:
        _helpers.append((function, set(fastmath)))
        return function

    return register


def interpret_kernel[**P, R](kernel: Callable[P, R], /) -> Callable[P, R]:
    """A `Compiler` with no start-up cost, for inputs of a few dozen words."""
    return np.errstate(over="ignore")(kernel)  # Hashes wrap around.


@cache
def get_compiler(use_int8: bool) -> Compiler:
    """Return the Numba `Compiler` for one precision, which caches machine code on disk."""
    import numba

    variant = f"{'int8' if use_int8 else 'float32'}_{_prepare_numba()}"

    @cache
    def compile_kernel(kernel: FunctionType) -> object:
        # Numba names cache files after the function. It does not lock their index, nor notice a
        # changed helper in another file, so each precision, CPU and version gets its own name.
        renamed = FunctionType(kernel.__code__, kernel.__globals__)
        renamed.__qualname__ = f"{kernel.__name__}_{variant}"
        try:
            return numba.njit(renamed, nogil=True, cache=True, **_OPTIONS)
        except RuntimeError:  # No cache directory is writable.
            return numba.njit(renamed, nogil=True, **_OPTIONS)

    return cast(Compiler, compile_kernel)


@cache
def _prepare_numba() -> str:
    """Register the helpers, and return a digest of the kernels' source and the CPU features."""
    from llvmlite.binding import get_host_cpu_name
    from numba.core.codegen import get_host_cpu_features
    from numba.extending import register_jitable

    for function, flags in _helpers:
        register_jitable(fastmath=flags or False, forceinline=True, **_OPTIONS)(function)
    target = get_host_cpu_name() + get_host_cpu_features()
    return hashlib.sha256(read_kernel_sources() + target.encode()).hexdigest()[:12]


def read_kernel_sources() -> bytes:
    """Return the source of the kernels and their constants, which versions the disk caches."""
    paths = sorted(Path(__file__).with_name("kernels").glob("*.py"))
    paths += [Path(quantization.__file__), Path(spelling.__file__)]
    return b"".join(path.read_bytes() for path in paths)
