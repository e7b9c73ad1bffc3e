"""The training examples of one or several tasks, determined by the seed, epoch and index."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import NamedTuple

import torch
from torch.utils.data import Dataset
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..core.constants import IGNORE_INDEX
from ..core.document import Document
from ..tasks.hooks import Collator, Sampler
from ..tasks.passages import Passage

# The number of passages from which a task's labels per passage are estimated.
LOSS_SCALE_SAMPLE_SIZE = 50


class Example(NamedTuple):
    task: str
    rows: list[Document]
    epoch: int


@dataclass
class TaskStream:
    """One task's passages, and the functions that turn them into batches."""

    passages: list[Passage]
    sampler: Sampler
    collator: Collator
    weight: float | None = None


class Mixture(Dataset, TrainerCallback):
    """A dataset whose epoch is one pass over the main task, with the others mixed in by weight.

    A task without a weight gets its size over the main task's, to the power 1 / `temperature`.
    """

    def __init__(
        self, streams: dict[str, TaskStream], main_task: str, temperature: float, seed: int
    ) -> None:
        self.streams = streams
        self.seed = seed
        main_size = len(streams[main_task].passages)
        weights = {
            name: stream.weight or (len(stream.passages) / main_size) ** (1 / temperature)
            for name, stream in streams.items()
        }
        self.quotas = [
            max(round(main_size * weight / weights[main_task]), 1) for weight in weights.values()
        ]
        self.offsets = [0, *accumulate(self.quotas)]
        sizes = [len(stream.passages) for stream in streams.values()]
        self.permutations = [Random(seed).sample(range(size), size) for size in sizes]
        self.epoch = torch.zeros((), dtype=torch.long)
        # Gives each task's examples equal weight, however many labels they hold.
        self.loss_scales = {
            name: 1 / _estimate_labels_per_passage(stream) for name, stream in streams.items()
        }

    def on_epoch_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        if args.dataloader_persistent_workers:
            self.epoch.share_memory_()
        self.epoch.fill_(int(state.epoch or 0))

    def __len__(self) -> int:
        return self.offsets[-1]

    def __getitem__(self, index: int) -> Example:
        task_index = bisect_right(self.offsets, index) - 1
        epoch = int(self.epoch)
        name, stream = list(self.streams.items())[task_index]
        # Each epoch continues through the task's passages from where the previous one stopped.
        position = epoch * self.quotas[task_index] + index - self.offsets[task_index]
        passage = stream.passages[self.permutations[task_index][position % len(stream.passages)]]
        return Example(name, stream.sampler(passage, Random(f"{self.seed} {epoch} {index}")), epoch)

    def collate_examples(self, examples: Sequence[Example]) -> Mapping[str, object]:
        """Return the inputs of the single-head model, or of `FOFEForMultiTask`."""
        rows: dict[str, list[Document]] = {}
        for example in examples:
            rows.setdefault(example.task, []).extend(example.rows)
        batches = {
            name: self.streams[name].collator(rows[name], examples[0].epoch) for name in rows
        }
        if len(self.streams) == 1:
            return batches[examples[0].task]
        tasks = {name: {**batches[name], "loss_scale": self.loss_scales[name]} for name in batches}
        return {"tasks": tasks, "labels": torch.zeros(len(examples), dtype=torch.long)}


def _estimate_labels_per_passage(stream: TaskStream) -> float:
    passages = stream.passages[:: len(stream.passages) // LOSS_SCALE_SAMPLE_SIZE + 1]
    counts = [
        int((stream.collator(passage, 0)["labels"] != IGNORE_INDEX).sum()) for passage in passages
    ]
    return max(sum(counts) / len(counts), 1)
