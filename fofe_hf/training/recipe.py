"""The data and the settings of a training run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Protocol

from transformers import TrainingArguments

from ..bundled import default_model, resolve_model
from ..configuration_fofe import FOFEConfig
from ..core.document import Document
from ..core.errors import InputError
from ..data.reading import Source
from ..embeddings.vectors import WordVectors
from ..kb import KnowledgeBase
from ..kb.sources import KbSource

# Keyword arguments, whose values are validated by the class that receives them.
type Options = Mapping[str, Any]


class Labeller(Protocol):
    """A source of labels for raw text, such as those of `fofe_hf.labelling`."""

    task: str
    origin: str

    def __call__(self, documents: Sequence[Document]) -> list[Document]: ...


@dataclass
class TaskData:
    """One task of a training run.

    Attributes:
        task: a key of `fofe_hf.tasks.TASKS`, such as "ner".
        dev: if None, a seeded tenth of the training documents is held out.
        name: the task's name in the logs and directories of a multi-task run.
        weight: its share of the examples, relative to the other tasks' weights. Tasks without one
            are weighted by size, with the main task at 1.
        read_options: the fields of `ReadOptions`.
        labeller: labels `train`, of which only the text is then read.
    """

    task: str
    train: Source
    dev: Source | None = None
    name: str | None = None
    weight: float | None = None
    read_options: Options = field(default_factory=dict)
    labeller: Labeller | None = None


@dataclass
class Recipe:
    """The settings of a run. docs/training.md explains each under the flag of the same name.

    Attributes:
        kb: for linking, a `KnowledgeBase`, its file, or a source to build one from.
        device: a torch device name; by default CUDA if it is available, and otherwise the CPU.
        settings: fields of `FOFEConfig`.
        arguments: fields of `TrainingArguments`. `repr` omits them, because of `hub_token`.
    """

    output: str | Path
    preset: str | None = None
    init: str | Path | None = None
    vectors: Sequence[str | Path] | WordVectors = ()
    tokenizer: str | None = None
    teacher: str | None = None
    kb: KnowledgeBase | KbSource | None = None
    drop_old_labels: bool = False
    temperature: float = 2.0
    main_task: str | None = None
    overwrite: bool = False
    resume: bool = False
    license: str | None = None
    language: str | None = None
    device: str | None = None
    settings: Options = field(default_factory=dict)
    arguments: Options = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.init_model:
            self.init = (
                default_model() if self.init == "default" else resolve_model(self.init_model)
            )
        if isinstance(self.vectors, str | Path):
            self.vectors = [self.vectors]
        if not isinstance(self.vectors, WordVectors):
            self.vectors = [resolve_model(source) for source in self.vectors or ()]
        self.tokenizer = self.tokenizer and resolve_model(self.tokenizer)
        self.teacher = self.teacher and resolve_model(self.teacher)
        if self.arguments.get("use_cpu"):
            if str(self.device) not in ("None", "cpu"):
                raise InputError(f"--use_cpu contradicts --device {self.device}; pass only one")
            self.device = "cpu"
        if self.init_model and (self.preset or self.vectors or self.tokenizer):
            raise InputError(
                "--init brings its own preset, vectors and tokenizer; omit those flags"
            )
        if self.temperature <= 0:
            raise InputError(f"temperature={self.temperature} must be above 0")
        for values, schema in [(self.settings, FOFEConfig), (self.arguments, TrainingArguments)]:
            if unknown_names := set(values) - {declared.name for declared in fields(schema)}:
                raise InputError(f"{schema.__name__} has no field {min(unknown_names)!r}")

    @property
    def init_model(self) -> str | Path | None:
        """The checkpoint that `init` names, or None to train from scratch."""
        return None if self.init == "none" else self.init

    @property
    def seed(self) -> int:
        return self.arguments.get("seed", TrainingArguments.seed)

    @classmethod
    def from_options(cls, output: str | Path, options: Options) -> Recipe:
        """Return a recipe. Options that are not fields of `Recipe` go to `arguments`."""
        field_names = {declared.name for declared in fields(cls)}
        values = {name: value for name, value in options.items() if name in field_names}
        arguments = {name: value for name, value in options.items() if name not in field_names}
        values["arguments"] = {**values.get("arguments", {}), **arguments}
        return cls(output, **values)
