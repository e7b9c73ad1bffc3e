"""Replaces, while a model is traced, the torch operators that ONNX lacks or runs slowly."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ..core.quantization import MAX_MAGNITUDE, MIN_ROW_MAGNITUDE, ZERO_POINT, quantize_weight

# The exporter's graph context and values, which torch does not type publicly.
type Graph = Any
type Value = Any
type Shape = list[int | None]


class _CustomNode(torch.autograd.Function):
    """Runs `compute` in torch, and becomes `build` in the graph, with its first input's dtype."""

    @staticmethod
    def forward(context: object, compute: Callable[[], Tensor], *arguments: object) -> Tensor:
        return compute()

    @staticmethod
    def symbolic(
        graph: Graph,
        compute: object,
        get_shape: Callable[[], Shape],
        build: Callable[..., Value],
        *inputs: Value,
    ) -> Value:
        return build(graph, *inputs).setType(inputs[0].type().with_sizes(get_shape()))


def _add_node(
    compute: Callable[[], Tensor], shape: Shape, build: Callable[..., Value], *inputs: Tensor
) -> Tensor:
    return _CustomNode.apply(compute, lambda: shape, build, *inputs)


def _scatter(target: Tensor, index: Tensor, source: Tensor, reduction: str) -> Tensor:
    def compute() -> Tensor:
        expanded = index.view(-1, *[1] * (source.ndim - 1)).expand_as(source)
        return target.scatter_reduce(0, expanded, source, "sum" if reduction == "add" else "amax")

    def build(graph: Graph, *inputs: Value) -> Value:
        return graph.op("ScatterND", *inputs, reduction_s=reduction)

    shape = [None, *map(int, target.shape[1:])]
    return _add_node(compute, shape, build, target, index[:, None], source)


def _index_add(target: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _scatter(target, index, source, "add")


def _get_segment_indices(starts: Tensor, item_count: Tensor | int) -> Tensor:
    """Return the index of the segment that contains each item."""
    zeros = starts.new_zeros(item_count + 1)  # type: ignore[arg-type]
    return _scatter(zeros, starts, torch.ones_like(starts), "add").cumsum(0)[:-1] - 1


def _repeat_interleave(values: Tensor, counts: Tensor) -> Tensor:
    return values[_get_segment_indices(counts.cumsum(0) - counts, counts.sum())]


def _embedding_bag(
    index: Tensor,
    table: Tensor,
    offsets: Tensor,
    mode: str,
    per_sample_weights: Tensor | None = None,
    **defaults: object,
) -> Tensor:
    """Return the sum of each bag, or the maximum of each bag and zero."""
    rows = table.index_select(0, index)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    bags = table.new_zeros(offsets.shape[0], table.shape[1])
    reduction = {"sum": "add", "max": "max"}[mode]
    return _scatter(bags, _get_segment_indices(offsets, index.shape[0]), rows, reduction)


def _searchsorted(table: Tensor, keys: Tensor) -> Tensor:
    size = len(table)
    indices = torch.zeros_like(keys)
    for bit in reversed(range(size.bit_length())):
        advanced = (indices + (1 << bit)).clamp(max=size)
        indices = torch.where(table[advanced - 1] < keys, advanced, indices)
    return indices


def _sum(values: Tensor, *dims: int, **options: Any) -> Tensor:
    """Hashes need sums that wrap around, which those of ReduceSum do not."""
    if values.dtype == torch.long and dims == (-1,):
        return values.cumsum(-1)[..., -1]
    return values.sum(*dims, **options)


def _shift_right(values: Tensor, bit_count: int) -> Tensor:
    def build(graph: Graph, *inputs: Value) -> Value:
        return graph.op("Div", *inputs)

    multiples = values - values % (1 << bit_count)
    divisor = torch.tensor(1 << bit_count)
    return _add_node(lambda: multiples // divisor, [None] * values.ndim, build, multiples, divisor)


def _multiply_in_int8(inputs: Tensor, weight: Tensor) -> Tensor:
    """Return `inputs @ weight.T`, quantized as `core.quantization` describes."""
    integers, column_scales = map(torch.from_numpy, quantize_weight(weight.detach().numpy()))
    constants = [integers.T, torch.tensor(1.0), column_scales]
    constants += [torch.tensor(ZERO_POINT, dtype=torch.uint8), torch.tensor(0, dtype=torch.int8)]

    def build(graph: Graph, rows: Value) -> Value:
        matrix, one, scales, input_zero_point, weight_zero_point = (
            graph.op("Constant", value_t=tensor.contiguous()) for tensor in constants
        )
        operands = graph.op("QuantizeLinear", rows, one, input_zero_point)
        arguments = operands, matrix, one, scales, input_zero_point, weight_zero_point
        return graph.op("com.microsoft::MatMulIntegerToFloat", *arguments)

    row_scales = inputs.abs().amax(1, keepdim=True).clamp(min=MIN_ROW_MAGNITUDE) / MAX_MAGNITUDE
    scaled = inputs * row_scales.reciprocal()
    shape = [None, len(column_scales)]
    return _add_node(lambda: functional.linear(scaled, weight), shape, build, scaled) * row_scales


class OnnxOperators(TorchFunctionMode):
    """Replaces operators while it is active.

    Args:
        use_int8: quantize linear layers, except those with `float_weights`.
        input_splits: by the address of a weight, the widths of the inputs that are quantized
            separately.
    """

    def __init__(
        self,
        use_int8: bool,
        float_weights: Collection[Tensor],
        input_splits: Mapping[int, list[int]],
    ) -> None:
        super().__init__()
        self._float_addresses = {weight.data_ptr() for weight in float_weights}
        self._input_splits = input_splits
        self._replacements: dict[object, Callable[..., Tensor]] = {
            Tensor.index_add: _index_add,
            Tensor.repeat_interleave: _repeat_interleave,
            Tensor.sum: _sum,
            Tensor.__rshift__: _shift_right,
            functional.embedding_bag: _embedding_bag,
            torch.searchsorted: _searchsorted,
        }
        if use_int8:
            self._replacements[functional.linear] = self._apply_linear

    def _apply_linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if weight.data_ptr() in self._float_addresses:
            return functional.linear(inputs, weight, bias)
        if widths := self._input_splits.get(weight.data_ptr()):
            first, *others = map(
                _multiply_in_int8, inputs.split(widths, 1), weight.split(widths, 1)
            )
            outputs = sum(others, first)
        else:
            outputs = _multiply_in_int8(inputs, weight)
        return outputs if bias is None else outputs + bias

    def __torch_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        return self._replacements.get(function, function)(*args, **kwargs or {})
