"""Muon (Jordan et al. 2024) for the hidden matrices and AdamW for the rest, as one optimizer.

`torch.optim.Muon` takes matrices only, and orthogonalizes each one whole and in bfloat16, which on
a CPU can cost more than the rest of a step.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..compatibility import disable_fused_unscaling
from ..layers.dense import Scorer

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
# Iterations in each round. More in one round would amplify the rounding errors of TF32 too far.
NEWTON_SCHULZ_ROUNDS = (2, 3)
# The cost is quadratic in the rows, so larger matrices are orthogonalized in blocks.
BLOCK_ROWS = 128
# Gives Muon's updates about the size of AdamW's, so that one learning rate serves both.
UPDATE_SCALE = 0.2


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with the singular values of each block moved close to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    block_count = -(-len(matrix) // BLOCK_ROWS)
    return torch.cat([_orthogonalize_block(block) for block in matrix.chunk(block_count)])


def _orthogonalize_block(block: Tensor) -> Tensor:
    block = block.float() / block.norm().clamp(min=1e-7)
    for iteration_count in NEWTON_SCHULZ_ROUNDS:
        # Each iteration multiplies by a polynomial of the small Gram matrix; accumulate those.
        gram = block @ block.T
        factor = _evaluate_polynomial(gram)
        product = factor
        for _ in range(iteration_count - 1):
            gram = factor @ gram @ factor
            factor = _evaluate_polynomial(gram)
            product = factor @ product
        block = product @ block
    return block


def _evaluate_polynomial(gram: Tensor) -> Tensor:
    constant, linear, quadratic = NEWTON_SCHULZ_COEFFICIENTS
    result = torch.addmm(gram, gram, gram, beta=linear, alpha=quadratic)
    result.diagonal().add_(constant)
    return result


class MuonAdamW(torch.optim.AdamW):
    """The optimizer of `fofe train`. For Trainer: `optimizers=(MuonAdamW(model), None)`."""

    def __init__(
        self, model: nn.Module, lr: float = 3e-3, weight_decay: float = 0.05, **adam_options: Any
    ) -> None:
        layers = [module for module in model.modules() if isinstance(module, nn.Linear)]
        hidden_weights = {layer.weight for layer in layers if not isinstance(layer, Scorer)}
        trainable = [weight for weight in model.parameters() if weight.requires_grad]
        others = [weight for weight in trainable if weight not in hidden_weights]
        groups: list[dict[str, object]] = [
            {"params": [weight for weight in trainable if weight in hidden_weights], "muon": True},
            {"params": [weight for weight in others if weight.ndim > 1]},
            {"params": [weight for weight in others if weight.ndim < 2], "weight_decay": 0.0},
        ]
        adam_options = {"betas": (0.9, 0.98), "fused": True, **adam_options}
        super().__init__(groups, lr, weight_decay=weight_decay, **adam_options)
        # Fused steps unscale float16 gradients themselves, which Muon's step does not.
        disable_fused_unscaling(self)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"] if group.get("muon") else ():
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:  # AdamW expects a step count in every saved state.
                    state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
                momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                direction = weight.grad.lerp(momentum, MOMENTUM)
                step_size = group["lr"] * UPDATE_SCALE * max(weight.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(orthogonalize_matrix(direction), alpha=step_size)
                weight.grad = None  # AdamW skips parameters without a gradient.
        return super().step(closure)
