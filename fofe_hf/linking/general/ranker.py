"""The two small networks that score candidates: by name and label, and then in context."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .ranker_data import RANKER_DATA
from .resources import decode_resource


class Network(NamedTuple):
    """A candidate's logit, relative to NIL's 0: a linear term plus one hidden ReLU layer.

    Attributes:
        hidden_weights: (features, hidden).
        linear_weights: (features,).
    """

    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    linear_weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def from_lists(cls, values: Mapping[str, Sequence[object]]) -> "Network":
        return cls._make(np.array(values[name], np.float64) for name in cls._fields)

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """Return (candidates,) logits for (candidates, features) inputs."""
        hidden = np.maximum(features @ self.hidden_weights + self.hidden_bias, 0)
        return hidden @ self.output_weights + features @ self.linear_weights + self.bias


class Ranker(NamedTuple):
    """The networks of both passes. The second's output is added to the first's."""

    name_network: Network
    context_network: Network


@cache
def load_ranker() -> Ranker:
    """Return the ranker that the package ships with."""
    data = decode_resource(RANKER_DATA)
    return Ranker._make(Network.from_lists(data[name]) for name in Ranker._fields)


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the probability of NIL and then of each candidate."""
    all_logits = np.concatenate([[0], logits])
    odds = np.exp(all_logits - all_logits.max())
    return odds / odds.sum()
