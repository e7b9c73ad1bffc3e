"""Linear layers and dropout, optimized for CPUs."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.backends.cpu import get_cpu_capability
from torch.nn import functional

from ..compatibility import HAS_ONEDNN_LINEAR, compute_onednn_linear

# With fewer rows, oneDNN's setup costs more than its float32 product saves.
MIN_ONEDNN_ROWS = 128
_USE_ONEDNN = HAS_ONEDNN_LINEAR and get_cpu_capability() == "AVX512"


@cache
def has_fast_bfloat16(use_cpu: bool = False) -> bool:
    """Whether the GPU, or the CPU if there is none or `use_cpu` is set, has native bfloat16."""
    if torch.accelerator.is_available() and not use_cpu:
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def compute_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `functional.linear` of (rows, width) inputs, with the fastest kernel on a CPU."""
    if not inputs.is_cpu or torch.jit.is_tracing():
        return functional.linear(inputs, weight, bias)
    row_count = len(inputs)
    if torch.is_autocast_enabled("cpu"):
        inputs = inputs.to(torch.get_autocast_dtype("cpu"))
    if inputs.dtype == torch.bfloat16:
        return functional.linear(_pad_row_count(inputs), weight, bias)[:row_count]
    is_float32_inference = inputs.dtype == torch.float32 and not torch.is_grad_enabled()
    if _USE_ONEDNN and is_float32_inference and row_count >= MIN_ONEDNN_ROWS:
        # On AMD CPUs, torch's default float32 product runs at half the speed of oneDNN's.
        return compute_onednn_linear(_pad_row_count(inputs), weight, bias)[:row_count]
    return functional.linear(inputs, weight, bias)


def _pad_row_count(inputs: Tensor) -> Tensor:
    """Pad to one of a few row counts: oneDNN compiles a kernel for each new shape, slowly."""
    step = 1 << max(len(inputs).bit_length() - 4, 4)
    if padding := -len(inputs) % step:
        return torch.cat([inputs, inputs.new_zeros(padding, inputs.shape[1])])
    return inputs.contiguous()


class Linear(nn.Linear):
    """A linear layer over (rows, width) inputs, computed by `compute_linear`."""

    def forward(self, inputs: Tensor) -> Tensor:
        return compute_linear(inputs, self.weight, self.bias)


class Scorer(Linear):
    """A head's output layer, initialized with small weights and with `prior` as its bias."""

    def __init__(self, width: int, prior: Sequence[float]) -> None:
        super().__init__(width, len(prior))
        self.prior = prior


class Dropout(nn.Dropout):
    """Dropout that draws one random byte for each element, several times faster on a CPU."""

    def forward(self, states: Tensor) -> Tensor:
        threshold = round(self.p * 256)
        if not self.training or not threshold:
            return states
        bits = torch.empty(states.numel() // 8 + 1, dtype=torch.long, device=states.device)
        random_bytes = bits.random_(-(2**63), None).view(torch.uint8)[: states.numel()]
        keep_mask = random_bytes.view(states.shape) >= threshold
        return states * keep_mask.to(states.dtype).mul_(256 / (256 - threshold))


def build_feed_forward(
    sizes: Sequence[int], dropout: float, output_layer: nn.Module
) -> nn.Sequential:
    """Return ReLU layers with dropout from `sizes[0]` to `sizes[-1]`, then `output_layer`."""
    layers: list[nn.Module] = []
    for input_size, output_size in pairwise(sizes):
        layers += [Linear(input_size, output_size), nn.ReLU(), Dropout(dropout)]
    return nn.Sequential(*layers, output_layer)
