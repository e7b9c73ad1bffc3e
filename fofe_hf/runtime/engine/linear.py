"""Matrix products in ONNX Runtime, which has tuned kernels for AVX2, VNNI and Arm."""

from collections.abc import Mapping
from threading import local
from typing import NamedTuple

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from ...core.quantization import ZERO_POINT, quantize_weight
from .arrays import Accumulators, Floats, Operands
from .compiler import Compiler
from .kernels import products

# Up to this many rows, ONNX Runtime's overhead per call matters, and is halved by reusing buffers.
MAX_BOUND_ROW_COUNT = 64


class Product(NamedTuple):
    """A matrix whose entries are `accumulators * row_scales[:, None] * column_scales`."""

    accumulators: Accumulators
    row_scales: Floats
    column_scales: Floats


def _create_session(
    operator: str, constants: Mapping[str, np.ndarray], input_type: np.dtype, output_type: np.dtype
) -> onnxruntime.InferenceSession:
    """Return a session that applies one operator to "input" and `constants`, on its caller."""
    graph = helper.make_graph(
        [helper.make_node(operator, ["input", *constants], ["output"])],
        "product",
        [helper.make_tensor_value_info("input", helper.np_dtype_to_tensor_dtype(input_type), None)],
        [
            helper.make_tensor_value_info(
                "output", helper.np_dtype_to_tensor_dtype(output_type), None
            )
        ],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Both keep memory for each input shape, and the arena's mutex is not fork-safe.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


class _BoundBuffers(local):
    """One thread's operands and product, and ONNX Runtime's bindings to their leading rows."""

    def __init__(self) -> None:
        self.arrays: tuple[Operands, Product] | None = None
        self.bindings: dict[int, tuple[onnxruntime.IOBinding, Operands, Product]] = {}


class Linear:
    """Multiplies (rows, inputs) by the transpose of an (outputs, inputs) weight.

    In int8 mode, the kernel that consumes the product applies the scales of `core.quantization`.
    """

    def __init__(self, weight: Floats, use_int8: bool, compiler: Compiler) -> None:
        self._quantize_rows = compiler(products.quantize_rows) if use_int8 else None
        self._buffers = _BoundBuffers()
        self._dtype: np.dtype = np.dtype(np.int32 if use_int8 else np.float32)
        if use_int8:
            integers, self.column_scales = quantize_weight(weight)
            zero_point = np.array(ZERO_POINT, np.uint8)
            constants = {"weight": integers.T, "zero_point": zero_point}
            input_type = np.dtype(np.uint8)
            self._session = _create_session("MatMulInteger", constants, input_type, self._dtype)
        else:
            self.column_scales = np.ones(len(weight), np.float32)
            self._session = _create_session(
                "MatMul", {"weight": weight.T}, self._dtype, self._dtype
            )

    def __call__(self, inputs: Floats) -> Product:
        """Return the product, which is valid until this thread calls the layer again."""
        row_count = len(inputs)
        if self._quantize_rows is None:
            return self._multiply(inputs, np.ones(row_count, np.float32))
        if row_count <= MAX_BOUND_ROW_COUNT:
            binding, operands, product = self._buffers.bindings.get(row_count) or self._bind(inputs)
            self._quantize_rows(inputs, operands, product.row_scales)
            self._session.run_with_iobinding(binding)
            return product
        operands = np.empty(inputs.shape, np.uint8)
        row_scales = np.empty(row_count, np.float32)
        self._quantize_rows(inputs, operands, row_scales)
        return self._multiply(operands, row_scales)

    def _multiply(self, operands: Operands, row_scales: Floats) -> Product:
        [accumulators] = self._session.run(["output"], {"input": operands})
        return Product(accumulators, row_scales, self.column_scales)

    def _bind(self, inputs: Floats) -> tuple[onnxruntime.IOBinding, Operands, Product]:
        buffers = self._buffers
        row_count, width = inputs.shape
        if buffers.arrays is None:
            buffers.arrays = (
                np.empty((MAX_BOUND_ROW_COUNT, width), np.uint8),
                self.allocate_product(MAX_BOUND_ROW_COUNT),
            )
        all_operands, (accumulators, row_scales, _) = buffers.arrays
        operands = all_operands[:row_count]
        outputs = accumulators[:row_count]
        binding = self._session.io_binding()
        binding.bind_input("input", "cpu", 0, np.uint8, operands.shape, operands.ctypes.data)
        binding.bind_output("output", "cpu", 0, np.int32, outputs.shape, outputs.ctypes.data)
        product = Product(outputs, row_scales[:row_count], self.column_scales)
        return buffers.bindings.setdefault(row_count, (binding, operands, product))

    def allocate_product(self, row_count: int) -> Product:
        """Return an uninitialized product with this layer's type and column scales."""
        accumulators = np.empty((row_count, len(self.column_scales)), self._dtype)
        return Product(accumulators, np.empty(row_count, np.float32), self.column_scales)


class Dense:
    """A linear layer with a bias and an optional ReLU, from floats to floats."""

    def __init__(
        self, weight: Floats, bias: Floats, use_int8: bool, compiler: Compiler, *, use_relu: bool
    ) -> None:
        self._linear = Linear(weight, use_int8, compiler)
        self._bias = bias
        self._minimum = np.float32(0 if use_relu else -np.inf)
        self._add_bias = compiler(products.add_bias)

    def __call__(self, inputs: Floats) -> Floats:
        outputs = np.empty((len(inputs), len(self._bias)), np.float32)
        self._add_bias(*self._linear(inputs), self._bias, self._minimum, outputs)
        return outputs
