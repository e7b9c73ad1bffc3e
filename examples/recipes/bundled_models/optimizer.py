"""Muon and AdamW as in `fofe train`, with no host synchronisation, for use in a CUDA graph."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fofe_hf.training.optimizer import orthogonalize_matrix

MOMENTUM, WEIGHT_DECAY, UPDATE_SCALE = 0.95, 0.05, 0.2
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
# The scorers, which have fewer outputs than this, are trained by AdamW.
MIN_MUON_OUTPUTS = 32


def orthogonalize_batch(matrices: list[Tensor]) -> list[Tensor]:
    """Move the singular values of all matrices close to 1, in one zero-padded batch."""
    wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    height, width = (max(matrix.shape[axis] for matrix in wide) for axis in (0, 1))
    batch = torch.stack(
        [functional.pad(m, (0, width - m.shape[1], 0, height - len(m))) for m in wide]
    )
    batch = functional.normalize(batch, dim=(1, 2)).bfloat16()
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = batch @ batch.mT
        batch = batch.baddbmm(
            gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), batch, beta=linear
        )
    return [
        (padded.T if len(matrix) > matrix.shape[1] else padded)[: len(matrix), : matrix.shape[1]]
        for padded, matrix in zip(batch.float(), matrices, strict=True)
    ]


class StaticOptimizer:
    """Reads the learning rate from the tensor `learning_rate`, which the caller updates."""

    def __init__(self, module: nn.Module, device: torch.device, peak_rate: float) -> None:
        layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
        self.matrices = [layer.weight for layer in layers if layer.out_features >= MIN_MUON_OUTPUTS]
        self.momenta = list(map(torch.zeros_like, self.matrices))
        self.learning_rate = torch.zeros((), device=device)
        muon_parameters = set(self.matrices)
        others = [p for p in module.parameters() if p not in muon_parameters]
        groups = [
            {"params": [p for p in others if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
            {"params": [p for p in others if p.ndim < 2], "weight_decay": 0.0},
        ]
        # As with a scheduler, `initial_lr` keeps the model from warning about the warm-up's rates.
        groups = [group | {"initial_lr": peak_rate} for group in groups]
        self.adam = torch.optim.AdamW(
            groups, self.learning_rate, (0.9, 0.99), fused=True, capturable=device.type == "cuda"
        )

    @torch.no_grad()
    def step(self) -> None:
        directions = [
            weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            for weight, momentum in zip(self.matrices, self.momenta, strict=True)
        ]
        # On a CPU, the padding would cost more than the batching saves.
        is_cuda = self.learning_rate.is_cuda
        updates = (
            orthogonalize_batch(directions) if is_cuda else map(orthogonalize_matrix, directions)
        )
        for weight, update in zip(self.matrices, updates, strict=True):
            change = (WEIGHT_DECAY * weight).add_(
                update, alpha=UPDATE_SCALE * max(weight.shape) ** 0.5
            )
            weight.addcmul_(change, self.learning_rate, value=-1)
        self.adam.step()
