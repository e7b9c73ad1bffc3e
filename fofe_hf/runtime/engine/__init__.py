"""The CPU engine: Numba kernels around ONNX Runtime's matrix products, without torch.

It reads the config and weights of the torch modules, which remain the definition of the network.
This package is never copied into checkpoints.
"""

from .backend import EngineBackend
from .checkpoint import get_unsupported_reason
from .engine import EncodedWords, Engine, Spans

__all__ = ["EncodedWords", "Engine", "EngineBackend", "Spans", "get_unsupported_reason"]
