"""Shards prediction among the processes of a distributed launcher."""

from collections.abc import Callable, Sequence

import torch
from accelerate.utils import gather_object

from ..core.document import Document

type PredictFunction = Callable[[Sequence[Document]], list[Document]]


def _has_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def wait_for_processes() -> None:
    """Block until every process has called this function."""
    if _has_process_group():
        torch.distributed.barrier()


def predict_sharded(predict: PredictFunction, documents: Sequence[Document]) -> list[Document]:
    """Predict each document on one process, and return all of them, in order, on every process."""
    if not _has_process_group():
        return predict(documents)
    rank = torch.distributed.get_rank()
    world_size = torch.distributed.get_world_size()
    shards = gather_object([predict(documents[rank::world_size])])
    return [shards[index % world_size][index // world_size] for index in range(len(documents))]
