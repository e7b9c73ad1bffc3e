"""Traces a model's own code into two ONNX graphs: tokens to word vectors, and those to scores."""

import io
import warnings
from collections.abc import Callable, Mapping
from threading import Lock
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ..core.scan_plan import ScanLevel
from ..core.spelling import MAX_WORD_LENGTH
from ..layers.dense import Scorer
from ..layers.mixing import Repeats
from ..layers.word_embedding import WordEmbedding
from ..modeling_fofe import FOFEHeadModel
from ..ops.packing import PackedWords
from .operators import OnnxOperators
from .runtime.graph_inputs import SCAN_LEVEL_COUNT, build_graph_inputs

# The lengths of the rows that are traced, which span several chunks of the scan.
EXAMPLE_ROW_LENGTHS = (70, 40, 3, 1)
# torch's exporter keeps its state in globals.
_EXPORT_LOCK = Lock()

type TracedFunction = Callable[..., tuple[Tensor, ...]]


class _InputWords(PackedWords):
    """Words whose indices are inputs of the graph."""

    def __init__(self, inputs: Mapping[str, Tensor]) -> None:
        vars(self).update({name: inputs[name] for name in ("rows", "positions", "remaining")})
        self.levels = [
            ScanLevel(inputs[f"sources_{level}"], inputs[f"slots_{level}"])
            for level in range(SCAN_LEVEL_COUNT)
        ]

    def get_scan_levels(self, groups: int, both_ways: bool = True) -> list[ScanLevel]:
        return self.levels

    def pool_spans(
        self, states: Tensor, starts: Tensor, ends: Tensor, mode: str = "mean"
    ) -> Tensor:
        sums = states.double().cumsum(0)
        totals = (sums[ends - 1] - sums[starts]).float() + states[starts]
        return totals / (ends - starts)[:, None]


def _create_operators(model: FOFEHeadModel, use_int8: bool) -> OnnxOperators:
    """Return operators that quantize the products that the CPU engine does, in the same way."""
    float_weights = [module.weight for module in model.modules() if isinstance(module, Scorer)]
    float_weights += [weight for name, weight in model.named_parameters() if ".filters." in name]
    if model.head_name != "span_head":
        float_weights += model.head.parameters()
    config = model.config
    input_splits = {}
    for layer in model.fofe.get_layers():
        widths = [config.hidden_size, 2 * config.code_size]
        if layer.use_repeats:
            widths.append(config.hidden_size)
        input_splits[layer.gates.weight.data_ptr()] = widths
    return OnnxOperators(use_int8, float_weights, input_splits)


class _TracedModule(nn.Module):
    def __init__(self, model: FOFEHeadModel, function: TracedFunction, use_int8: bool) -> None:
        super().__init__()
        self.model = model
        self.function = function
        self.operators = _create_operators(model, use_int8)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with self.operators:
            return self.function(*inputs)


def _trace_graph(module: _TracedModule, inputs: dict[str, Tensor], outputs: list[str]) -> bytes:
    file = io.BytesIO()
    dynamic_axes = {name: [0] for name in [*inputs, *outputs]}
    if "sources_0" in inputs:
        dynamic_axes |= {"sources_0": [2], "sources_1": [1, 2]}
    with _EXPORT_LOCK, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=dynamic_axes,
            opset_version=18,
            dynamo=False,
            autograd_inlining=False,
        )
    return file.getvalue()


def _embed_words(model: FOFEHeadModel, token_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the vectors and keys of words, given their concatenated tokens."""
    embedding = cast(WordEmbedding, model.fofe.embedding)
    words = PackedWords.pack_single_row(token_ids, embedding.lexicon.continues)
    starts = torch.arange(words.first_tokens.shape[0])
    spellings = embedding.lexicon.spell_ranges(words, starts, starts + 1, MAX_WORD_LENGTH)
    return embedding.embed_spellings(spellings)


def _select_example_tokens(model: FOFEHeadModel, count: int) -> Tensor:
    token_ids = (~model.get_buffer("fofe.embedding.lexicon.continues")).nonzero()[:, 0]
    return token_ids[np.random.default_rng(0).integers(len(token_ids), size=count)]


@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def trace_word_graph(model: FOFEHeadModel, use_int8: bool) -> bytes:
    """Return the graph from the `ids` of words' tokens to their `vectors` and `keys`."""
    module = _TracedModule(model, lambda token_ids: _embed_words(model, token_ids), use_int8)
    return _trace_graph(module, {"ids": _select_example_tokens(model, 3)}, ["vectors", "keys"])


@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def trace_context_graph(model: FOFEHeadModel, use_int8: bool) -> bytes:
    """Return the graph from `build_graph_inputs` to the head's scores.

    Its outputs are a tagger's `logits` of each word; or the `starts`, `ends` and `logits` of the
    candidate spans, and the `states` of the words.
    """
    head = model.head
    has_spans = model.head_name == "span_head"
    vectors, keys = _embed_words(model, _select_example_tokens(model, sum(EXAMPLE_ROW_LENGTHS)))
    example = build_graph_inputs(
        vectors.numpy(), keys.numpy(), EXAMPLE_ROW_LENGTHS, len(model.config.alphas)
    )

    def compute_scores(*values: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(example, values, strict=True))
        words = _InputWords(inputs)
        repeats = Repeats(inputs["repeats"], inputs["weights"])
        states = model.fofe.apply_mixing_layers(inputs["vectors"], inputs["keys"], words, repeats)
        if not has_spans:
            return (head.classify_words(states, words),)
        starts, ends = head.propose_spans(head.proposer(states), words)
        return starts, ends, head.classify_spans(states, words, None, starts, ends), states

    return _trace_graph(
        _TracedModule(model, compute_scores, use_int8),
        {name: torch.from_numpy(array) for name, array in example.items()},
        ["starts", "ends", "logits", "states"] if has_spans else ["logits"],
    )
