"""Muon, by Keller Jordan and others: momentum whose step is made orthogonal. It suits a network's inner matrices.

PyTorch's own works in bfloat16, which most laptop processors emulate slowly.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update of each matrix is orthogonalised."""

    def __init__(self, matrices: list[torch.nn.Parameter], lr: float, weight_decay: float) -> None:
        """Optimise `matrices` with learning rate `lr` and decoupled `weight_decay`."""
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update each matrix that has a gradient. `closure` is not used."""
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for (rows, columns), matrices in by_shape.items():
                directions = self._compute_directions(matrices)
                steps = _orthogonalize(directions.bfloat16() if directions.is_cuda else directions).float()
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
                step_size = group["lr"] * max(1, rows / columns) ** 0.5
                torch._foreach_sub_(matrices, steps.contiguous().unbind(), alpha=step_size)

    def _compute_directions(self, matrices: list[Any]) -> Tensor:
        """Update the momentum of `matrices`, which have one shape, and return their stacked Nesterov directions."""
        for matrix in matrices:
            if "average" not in self.state[matrix]:
                self.state[matrix]["average"] = torch.zeros_like(matrix)
        averages = [self.state[matrix]["average"] for matrix in matrices]
        gradients = [matrix.grad for matrix in matrices]
        torch._foreach_lerp_(averages, gradients, 1 - _MOMENTUM)
        return torch.stack(gradients).lerp_(torch.stack(averages), _MOMENTUM)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Return `matrices`, [matrix, row, column], with each singular value brought near 1 by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
