"""Reads, splits, validates and summarises one task's data before training starts."""

from collections import Counter
from dataclasses import dataclass, replace
from random import Random
from unicodedata import normalize

from ..configuration_fofe import FOFEConfig
from ..core.document import Document
from ..core.errors import Diagnostics, InputError
from ..core.tokenization import Aligner
from ..data.cleaning import clean_document
from ..data.files import ReadOptions
from ..data.reading import Source, stream_documents
from ..tasks import TASKS
from ..tasks.hooks import HookOptions, TrainingHooks
from ..tasks.specification import Task
from .recipe import Labeller, Recipe, TaskData

# One document in this many is held out when there is no dev data.
HOLD_OUT_INTERVAL = 10


@dataclass
class Corpus:
    """One task's documents, with the hooks that prepare them for training."""

    name: str
    task: Task
    hooks: TrainingHooks
    data: TaskData
    train: list[Document]
    dev: list[Document]
    diagnostics: Diagnostics

    @classmethod
    def from_task_data(cls, data: TaskData, recipe: Recipe) -> Corpus:
        """Read the training and the dev documents."""
        if data.task not in TASKS:
            raise InputError(f"there is no task {data.task!r}; choose from {', '.join(TASKS)}")
        task = TASKS[data.task]
        name = data.name or data.task
        problem_type = recipe.settings.get("problem_type")
        hooks = task.hooks_class(
            task, HookOptions(problem_type, recipe.teacher, recipe.kb, recipe.device)
        )
        options = ReadOptions(
            **{**task.read_options, **data.read_options}, annotation=task.annotation
        )

        def read_split(source: Source, split: str, labeller: Labeller | None) -> list[Document]:
            split_options = replace(options, annotation=None) if labeller else options
            documents = list(stream_documents(source, split_options, split))
            if not any(document.text.strip() for document in documents):
                raise InputError(f"the {split} data of {name} holds no text")
            if labeller:
                return [clean_document(document, options) for document in labeller(documents)]
            task.check_documents(documents, options.diagnostics)
            return documents

        # The dev data is read first, so that its errors are raised before any slow labelling.
        dev = [] if data.dev is None else read_split(data.dev, "validation", None)
        train = read_split(data.train, "train", data.labeller)
        return cls(name, task, hooks, data, train, dev, options.diagnostics)

    def hold_out_dev(self, aligner: Aligner, seed: int) -> None:
        """If there is no dev data, move a tenth of the documents, or of their parts, to `dev`."""
        if self.dev:
            return
        documents = self.train
        if len(documents) < HOLD_OUT_INTERVAL:
            documents = self.hooks.split_documents(documents, aligner)
        if len(documents) < 2 and self.task.annotation not in ("label", "question", "trees"):
            documents = documents[0].split_lines()
        if len(documents) < 2:
            raise InputError(
                f"{documents[0].location}: too little data to hold any out; pass --dev"
            )
        labels = [set(self.hooks.get_labels(document)) for document in documents]
        remaining_counts = Counter(label for label_set in labels for label in label_set)
        dev_size = max(len(documents) // HOLD_OUT_INTERVAL, 1)
        dev_indices: set[int] = set()
        for index in Random(seed).sample(range(len(documents)), len(documents)):
            # The last document with a label stays in the training data.
            is_redundant = all(remaining_counts[label] > 1 for label in labels[index])
            if is_redundant and len(dev_indices) < dev_size:
                dev_indices.add(index)
                remaining_counts.subtract(labels[index])
        self.train, self.dev = partition_documents(documents, dev_indices or {len(documents) - 1})

    def build_dev_rows(self, aligner: Aligner, config: FOFEConfig) -> list[Document]:
        """Return the rows for the dev loss, without mentions whose label the model lacks."""
        parts = self.hooks.split_documents(self.hooks.prepare_documents(self.dev), aligner)
        return [
            replace(
                part,
                mentions=[mention for mention in part.mentions if mention.label in config.label2id],
            )
            for part in parts[: self.hooks.max_dev_rows]
        ]

    def format_summary(self, aligner: Aligner, config: FOFEConfig) -> str:
        """Return the counts of each split, then all that is changed, dropped or unlearnable."""
        dev_title = "dev (held out)" if self.data.dev is None else "dev"
        lines = self._describe_split("train", self.train, aligner, config)
        lines += self._describe_split(dev_title, self.dev, aligner, config)
        for document in self.dev:
            for label in self.hooks.get_labels(document):
                if label not in config.label2id:
                    kind = f'dev uses of the label "{label}", which training lacks, count as misses'
                    self.diagnostics.add(kind, document.location)
        labels_by_key: dict[str, str] = {}
        for label in config.label2id:
            key = "".join(filter(str.isalnum, normalize("NFKC", label))).casefold()
            if len(key) > 1 and labels_by_key.setdefault(key, label) != label:
                kind = "labels that are spelled nearly alike, which --rename-labels can merge"
                self.diagnostics.add(kind, f"{labels_by_key[key]} and {label}")
        return "\n".join(lines + [f"  {line}" for line in self.diagnostics.format_lines()])

    def _describe_split(
        self, title: str, documents: list[Document], aligner: Aligner, config: FOFEConfig
    ) -> list[str]:
        counts = [f"{len(documents):,} documents"]
        if self.task.annotation:
            word_count = sum(
                len(document.words or aligner(document.text).get_word_spans())
                for document in documents
            )
            counts.append(f"{word_count:,} words")
        else:  # Raw corpora are large, and splitting them into words is slow.
            counts.append(f"{sum(len(document.text) for document in documents):,} characters")
        label_counts = self.hooks.count_labels(documents)
        if label_counts:
            counts.append(f"{label_counts.total():,} {self.hooks.annotation_unit}")
        counts += self.hooks.describe_documents(documents, aligner, config, self.diagnostics)
        lines = [f"{self.name} {title}: {', '.join(counts)}"]
        if label_counts:
            entries = (f"{label} {count:,}" for label, count in label_counts.most_common())
            lines.append("  " + ", ".join(entries))
        return lines


def partition_documents(
    documents: list[Document], dev_indices: set[int]
) -> tuple[list[Document], list[Document]]:
    """Return the documents outside `dev_indices` and those at them, both in order."""
    train = [document for index, document in enumerate(documents) if index not in dev_indices]
    return train, [documents[index] for index in sorted(dev_indices)]
