"""The steps through which a task prepares its data and its model for training."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, ClassVar

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..configuration_fofe import FOFEConfig
from ..core.document import Document
from ..core.errors import Diagnostics, InputError
from ..core.tokenization import Aligner
from ..kb import KnowledgeBase
from ..kb.sources import KbSource
from ..modeling_fofe import FOFEHeadModel
from .passages import Passage, cut_documents, pack_passages

if TYPE_CHECKING:
    from .specification import Task

# Draws the rows of a batch from a passage.
type Sampler = Callable[[Passage, Random], list[Document]]
# Builds a model's inputs from rows and the epoch.
type Collator = Callable[[Sequence[Document], int], dict[str, Tensor]]
# Values of `FOFEConfig` or `TrainingArguments` fields, by name.
type Settings = dict[str, object]


@dataclass(frozen=True)
class HookOptions:
    """The settings of a run that some task's hooks need."""

    problem_type: str | None = None
    teacher: str | None = None
    kb: KnowledgeBase | KbSource | None = None
    device: str | None = None


class TrainingHooks(ABC):
    """The state and the steps of training one task in one run.

    A run calls the steps in this order, and each may use what an earlier one has stored:

    1. `infer_config`, on all training documents. Dev data is held out after it.
    2. `collect_statistics`, on the remaining training documents.
    3. `preserve_old_labels`, if the head of the initial model is reused.
    4. `describe_documents`, on each split. The model is built after it.
    5. `initialize_model`.
    6. `prepare_documents`, then `build_passages`, `build_sampler` and `build_collator`.
    7. `get_default_arguments`.

    `get_labels`, `count_labels` and `split_documents` may be called at any time.

    Attributes:
        main_metric: the score that selects the best checkpoint; final after step 1.
        annotation_unit: what the summary calls the labelled items.
        reuses_head: whether training continues the head of an initial model of the same kind.
        needs_vectors: whether it takes a bundled model's word vectors if none are named.
        presets: the presets that "default" and "paper" stand for, if the task is trained alone.
        min_epochs, max_epochs: bounds on the default number of epochs.
        max_dev_rows: a bound on the rows over which the dev loss is computed.
    """

    main_metric: str
    annotation_unit: ClassVar[str] = "labels"
    reuses_head: ClassVar[bool] = True
    needs_vectors: ClassVar[bool] = False
    presets: ClassVar[Mapping[str, str]] = {}
    min_epochs: ClassVar[int] = 8
    max_epochs: ClassVar[int] = 40
    max_dev_rows: ClassVar[int | None] = None

    def __init__(self, task: Task, options: HookOptions) -> None:
        self.task = task

    def get_labels(self, document: Document) -> Iterable[str]:
        """Return the labels of `document` that the model has a class for, once for each use."""
        return self.task.get_labels(document)

    def count_labels(self, documents: Iterable[Document]) -> Counter[str]:
        """Count the uses of each label."""
        return Counter(label for document in documents for label in self.get_labels(document))

    def split_documents(self, documents: Sequence[Document], aligner: Aligner) -> list[Document]:
        """Return `documents`, with the long ones split if the task allows that."""
        return cut_documents(documents, aligner)

    def infer_config(
        self, documents: Sequence[Document], aligner: Aligner, initial_config: FOFEConfig | None
    ) -> Settings:
        """Return the config fields that follow from the data, keeping the initial label ids."""
        labels = self.infer_labels(documents, initial_config)
        return {"id2label": dict(enumerate(labels))}

    def infer_labels(
        self, documents: Sequence[Document], initial_config: FOFEConfig | None
    ) -> list[str]:
        """Return the initial or reserved labels, followed by the new ones in sorted order."""
        labels = list(self.task.reserved_labels)
        if initial_config:
            labels = [label for _, label in sorted(initial_config.id2label.items())]
        data_labels = self.count_labels(documents)
        if not data_labels:
            location = documents[0].location
            raise InputError(f"{location}: the training data has no {self.task.annotation} at all")
        return list(dict.fromkeys([*labels, *sorted(data_labels)]))

    def collect_statistics(
        self, documents: Sequence[Document], initial_model: FOFEHeadModel | None
    ) -> Settings:
        """Store statistics that must exclude the dev data, and return config fields for them."""
        return {}

    def preserve_old_labels(
        self,
        documents: list[Document],
        initial_model: FOFEHeadModel,
        tokenizer: PreTrainedTokenizerBase,
        diagnostics: Diagnostics,
    ) -> list[Document]:
        """Return training documents on which `initial_model` will not forget its labels."""
        return documents

    def describe_documents(
        self,
        documents: Sequence[Document],
        aligner: Aligner,
        config: FOFEConfig,
        diagnostics: Diagnostics,
    ) -> list[str]:
        """Return further counts for the summary, and report annotations that cannot be learned."""
        return []

    def initialize_model(self, model: FOFEHeadModel, tokenizer: PreTrainedTokenizerBase) -> None:
        """Copy the results of `collect_statistics` into `model`."""
        return

    def prepare_documents(self, documents: Sequence[Document]) -> Sequence[Document]:
        """Return `documents` with whatever must be computed before they are split."""
        return documents

    def build_passages(self, documents: Sequence[Document], aligner: Aligner) -> list[Passage]:
        """Return the training examples."""
        return pack_passages(documents, aligner)

    def build_sampler(self, documents: Sequence[Document], config: FOFEConfig) -> Sampler:
        """Return the function that draws, and may augment, the rows of a passage."""
        return keep_passage

    @abstractmethod
    def build_collator(
        self, tokenizer: PreTrainedTokenizerBase, config: FOFEConfig, seed: int
    ) -> Collator:
        """Return the function that builds the model's inputs. Data loader workers may pickle it."""

    def get_default_arguments(self, passage_count: int, config: FOFEConfig) -> Settings:
        """Return the task's defaults for `TrainingArguments`, given the passages in an epoch."""
        return {}


def keep_passage(passage: Passage, random: Random) -> list[Document]:
    """The `Sampler` without augmentation."""
    return passage


def collate_ignoring_epoch(
    collator: Callable[[Sequence[Document]], dict[str, Tensor]],
    rows: Sequence[Document],
    epoch: int,
) -> dict[str, Tensor]:
    """With `collator` bound, a `Collator` whose batches are the same in every epoch."""
    return collator(rows)
