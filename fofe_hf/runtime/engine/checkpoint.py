"""The engine's view of a checkpoint: the config fields that it reads, and its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats

# The newest checkpoint format that the kernels implement.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class EngineConfig:
    """Fields of `FOFEConfig` with its defaults, which an older `config.json` may rely on."""

    vocab_size: int = 65536
    num_characters: int = 0
    num_vectors: int = 0
    vector_size: int = 0
    num_learned_words: int = 0

    token_table: bool = False
    use_cased: bool = True
    use_uncased: bool = True
    use_title_case: bool = True
    use_affixes: bool = True
    use_char_fofe: bool = True
    use_char_cnn: bool = True
    spelling_of: str = "word"
    learned_word_size: int = 64
    num_affix_buckets: int = 16384
    affix_size: int = 64
    num_char_buckets: int = 8192
    char_size: int = 32
    char_alpha: float = 0.8
    char_cnn_widths: Sequence[int] = (3,)
    char_cnn_filters: int = 64
    word_hidden_size: int = 384

    num_bigram_buckets: int = 0
    hidden_size: int = 128
    num_hidden_layers: int = 2
    intermediate_size: int = 128
    code_size: int = 96
    alphas: Sequence[float] = (0.1, 0.4, 0.7, 0.9)
    use_right_context: bool = True
    document_context: bool = True

    head_hidden_sizes: Sequence[int] = (256,)
    use_context_with_span: bool = True
    use_context_without_span: bool = True
    use_bag_of_words: bool = True
    span_alpha: float = 0.0
    max_span_width: int = 16
    proposal_threshold: float = 0.02

    link_alphas: Sequence[float] = (0.5, 0.9)
    link_size: int = 32
    use_link_context: bool = True
    use_coherence: bool = True
    save_kb: bool = True

    architectures: Sequence[str] = field(default_factory=list)
    id2label: Mapping[int, str] = field(default_factory=lambda: {0: "LABEL_0", 1: "LABEL_1"})
    problem_type: str | None = None
    threshold: float = 0.5
    decoding: str = "highest-first"
    nested: bool = False

    format_version: int = FORMAT_VERSION
    members: Sequence[Mapping[str, object]] | None = None

    @property
    def num_labels(self) -> int:
        return len(self.id2label)

    @cached_property
    def label2id(self) -> dict[str, int]:
        return {label: index for index, label in self.id2label.items()}

    @classmethod
    def from_mapping(cls, config: Mapping[str, Any]) -> Self:
        """Select the fields from a parsed `config.json` or from `FOFEConfig.to_dict()`."""
        values = {item.name: config[item.name] for item in fields(cls) if item.name in config}
        if "id2label" in values:  # JSON has only strings as keys.
            values["id2label"] = {int(key): label for key, label in values["id2label"].items()}
        return cls(**values)


def get_unsupported_reason(config: Mapping[str, Any], *, span_head: bool = True) -> str | None:
    """Return why the engine cannot run a model, or None if it can.

    Args:
        span_head: whether the span head must run as well as the encoder.
    """
    settings = EngineConfig.from_mapping(config)
    if settings.format_version > FORMAT_VERSION:
        return f"it has format version {settings.format_version}; upgrade fofe-hf"
    if settings.members:
        return "it is an ensemble; distil it into one model first"
    if settings.token_table:
        return "it embeds tokens by a table, and not by their spelling"
    if not settings.use_right_context:
        return "it reads from left to right only"
    uses_paper_features = settings.spelling_of == "span" or settings.span_alpha
    if span_head and (uses_paper_features or not settings.proposal_threshold):
        return "it has the paper's span features, or no proposer"
    return None


@dataclass(frozen=True)
class Weights:
    """The arrays of a state dict whose names start with `prefix`."""

    arrays: Mapping[str, np.ndarray]
    prefix: str = ""

    def select(self, module: str) -> Self:
        """Return the weights of a submodule."""
        return type(self)(self.arrays, f"{self.prefix}{module}.")

    def get_array[T: np.generic](self, name: str, dtype: type[T], *shape: int) -> NDArray[T]:
        """Return an array for kernels, which rely on its shape and do not check bounds."""
        name = self.prefix + name
        if name not in self.arrays:
            raise ValueError(f"the checkpoint has no weight {name!r}")
        if self.arrays[name].shape != shape:
            raise ValueError(f"{name} has shape {self.arrays[name].shape}; expected {shape}")
        return np.require(self.arrays[name], dtype, ["C", "A", "W", "E"])

    def get_floats(self, name: str, *shape: int) -> Floats:
        """Return a float32 array."""
        return self.get_array(name, np.float32, *shape)

    def get_linear(self, module: str, outputs: int, inputs: int) -> tuple[Floats, Floats]:
        """Return the weight and the bias of a linear layer."""
        return (
            self.get_floats(f"{module}.weight", outputs, inputs),
            self.get_floats(f"{module}.bias", outputs),
        )

    def get_norm(self, width: int) -> tuple[Floats, Floats]:
        """Return the weight and the bias of the layer normalization `norm`."""
        return self.get_floats("norm.weight", width), self.get_floats("norm.bias", width)
