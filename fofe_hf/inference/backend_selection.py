"""Runs a torch model in the CPU engine where possible, and keeps the engine's weights current."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from transformers.utils import ModelOutput

from ..compatibility import get_weights_cache_key
from ..core.constants import Span
from ..core.tokenization import FastTokenizer, Tokens
from ..linking.candidate_set import CandidateSet
from ..ops.packing import PackedWords
from ..runtime.backend import IndexedSpan
from .torch_backend import EncoderOutput, TorchBackend

if TYPE_CHECKING:
    from ..modeling_fofe import FOFEHeadModel
    from ..runtime.engine import EngineBackend

BACKENDS = ("auto", "onnx", "torch")
# The config fields that the engine copies, and that a user may change on a loaded model.
_get_settings = attrgetter(
    "max_span_width", "proposal_threshold", "use_coherence", "use_link_context"
)
# A checkpoint's copy of this module is in another package, without the engine.
_HAS_ENGINE = __package__ == "fofe_hf.inference" and all(
    map(find_spec, ("numba", "onnx", "onnxruntime"))
)


def validate_backend(name: str) -> None:
    """Raise `ValueError` unless `name` is one of `BACKENDS`."""
    if name not in BACKENDS:
        raise ValueError(f"backend is {name!r}; expected one of {', '.join(BACKENDS)}")


class AutoBackend(TorchBackend):
    """A `TorchBackend` that runs the tokenizer, encoder, span head and ranker in the engine.

    Args:
        name: one of `BACKENDS`, where "onnx" is the engine; None follows `model.backend`.
        use_reduced_precision: also compute in int8 in the engine.
        use_disk_cache: cache word vectors on disk, which suits weights that no longer change.
    """

    def __init__(
        self,
        model: "FOFEHeadModel",
        tokenizer: FastTokenizer,
        name: str | None = None,
        use_reduced_precision: bool = True,
        use_disk_cache: bool = False,
    ) -> None:
        super().__init__(model, tokenizer, use_reduced_precision)
        validate_backend(name or model.backend)
        self.name = name
        self.use_disk_cache = use_disk_cache
        self._cached: tuple[object, EngineBackend | None] = None, None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_cached": (None, None)}

    def get_engine(self) -> "EngineBackend | None":
        """Return the engine for the model's current weights, or None if torch runs the model."""
        model = self.model
        name = self.name or model.backend
        if name == "torch":
            return None
        cache_key = get_weights_cache_key(model), name, model.training, _get_settings(model.config)
        # Without a lock, which a fork could inherit: racing threads build equal engines.
        cached_key, engine = self._cached
        if cached_key != cache_key:
            engine = self._select_engine(name)
            self._cached = cache_key, engine
        if engine is not None:
            engine.threads = torch.get_num_threads()
        return engine

    def _get_unsupported_reason(self) -> str | None:
        model = self.model
        if not _HAS_ENGINE:
            return "it is remote code, or one of numba, onnx and onnxruntime is not installed"
        if (model.device.type, model.dtype) != ("cpu", torch.float32):
            return "its weights are not in float32 on the CPU"
        if model.training:
            return "it is in training mode"
        if any(hasattr(module, "base_layer") for module in model.modules()):
            return "it has PEFT adapters; merge them first"
        return import_module("fofe_hf.runtime.engine").get_unsupported_reason(
            self.config.to_dict(), span_head=model.head_name == "span_head"
        )

    def _select_engine(self, name: str) -> "EngineBackend | None":
        validate_backend(name)
        try:
            return self._build_engine()
        except ValueError as error:
            if name == "onnx":
                raise ValueError(f"backend='onnx' cannot run this model: {error}") from None
            return None

    def _build_engine(self) -> "EngineBackend":
        """Raise `ValueError` if the model is unsupported, or if pruning has renamed its weights."""
        if reason := self._get_unsupported_reason():
            raise ValueError(reason)
        # Not an import statement, which would copy the engine into checkpoints.
        package = import_module("fofe_hf.runtime.engine")
        engine = package.Engine(
            self.config.to_dict(),
            {
                name: value.numpy()
                for name, value in self.model.state_dict().items()
                if isinstance(value, Tensor)
            },
            self.aligner.tokenize.backend_tokenizer.to_str(),
            use_int8=None if self.use_reduced_precision else False,
            use_disk_cache=self.use_disk_cache,
        )
        return package.EngineBackend(engine)

    def reuse_states(self) -> AbstractContextManager[None]:
        engine = self.get_engine()
        return engine.reuse_states() if engine else super().reuse_states()

    def tokenize_texts(self, texts: Sequence[str]) -> list[Tokens]:
        engine = self.get_engine()
        return engine.tokenize_texts(texts) if engine else super().tokenize_texts(texts)

    def find_spans(self, texts: Sequence[str], threshold: float) -> Iterable[IndexedSpan]:
        if engine := self.get_engine():
            return engine.find_spans(texts, threshold)
        return super().find_spans(texts, threshold)

    def pool_spans(self, rows: Sequence[Tokens], spans: Sequence[Span]) -> np.ndarray:
        if engine := self.get_engine():
            return engine.pool_spans(rows, spans)
        return super().pool_spans(rows, spans)

    def encode_mentions(
        self, rows: Sequence[Tokens], mentions: Sequence[Sequence[Span]]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        if engine := self.get_engine():
            return engine.encode_mentions(rows, mentions)
        return super().encode_mentions(rows, mentions)

    def rank_candidates(
        self, contexts: np.ndarray, candidate_sets: Sequence[CandidateSet]
    ) -> np.ndarray:
        if engine := self.get_engine():
            return engine.rank_candidates(contexts, candidate_sets)
        return super().rank_candidates(contexts, candidate_sets)

    def _encode(
        self, member: "FOFEHeadModel", rows: Sequence[Tokens], inputs: dict[str, Tensor]
    ) -> EncoderOutput:
        engine = self.get_engine()
        if engine is None:
            return super()._encode(member, rows, inputs)
        states = np.concatenate(engine.encode_rows(rows))
        embedding = self.model.fofe.embedding
        continues = embedding.get_buffer("lexicon.continues")
        words = PackedWords.pack(inputs["input_ids"], inputs["attention_mask"], continues)
        return torch.from_numpy(states), words, embedding

    def _run_model(self, rows: Sequence[Tokens], inputs: dict[str, Tensor]) -> ModelOutput:
        if self.get_engine() is None:
            return super()._run_model(rows, inputs)
        head_inputs = {name: inputs[name] for name in inputs.keys() & {"pairs", "word_spans"}}
        return self.model.head(*self._encode(self.model, rows, inputs), **head_inputs)
