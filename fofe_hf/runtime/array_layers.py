"""The dense layers of the heads in numpy, over the arrays of a state dict."""

from collections.abc import Mapping

import numpy as np


def apply_linear(weights: Mapping[str, np.ndarray], module: str, inputs: np.ndarray) -> np.ndarray:
    """Apply the linear layer whose parameters have the prefix `module`."""
    return inputs @ weights[f"{module}.weight"].T + weights[f"{module}.bias"]


def apply_feed_forward(
    weights: Mapping[str, np.ndarray], module: str, inputs: np.ndarray
) -> np.ndarray:
    """Apply a `Sequential` in which each hidden layer is a linear layer, ReLU and dropout."""
    index = 0
    while f"{module}.{index + 3}.weight" in weights:
        inputs = np.maximum(apply_linear(weights, f"{module}.{index}", inputs), 0)
        index += 3
    return apply_linear(weights, f"{module}.{index}", inputs)
