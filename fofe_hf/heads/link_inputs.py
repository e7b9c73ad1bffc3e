"""Converts candidate sets to the input tensors of the ranker."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..linking.candidate_set import CandidateSet
from ..linking.ranker_inputs import build_ranker_inputs


def build_candidate_inputs(
    candidate_sets: Sequence[CandidateSet], min_width: int = 1
) -> dict[str, Tensor]:
    """Return the fields of `RankerInputs` as tensors."""
    inputs = build_ranker_inputs(candidate_sets, min_width)
    return {name: torch.from_numpy(array) for name, array in inputs._asdict().items()}
