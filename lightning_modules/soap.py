"""SOAP (Vyas et al., arXiv 2409.11321): AdamW in the eigenbasis of each weight matrix's gradients."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

OptimizerName = Literal["adamw", "soap"]
MOMENTUM, MEMORY, EPSILON = 0.95, 0.99, 1e-9
MAX_SIDE = 512  # a longer side keeps its basis, since the cost grows with its cube
REFRESH_GAP, GPU_REFRESH_GAP = 40, 100  # the longest; a GPU factorises one matrix at a time


class Soap(torch.optim.Optimizer):
    """Weights of one shape are updated as one batch, whose state the first of them holds.

    In a group with `stacks`, a weight of three axes is a stack of matrices; otherwise it is a kernel.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 1e-3, "weight_decay": 0.0, "stacks": False})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            batches = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    batches[_matrix_shape(weight, group["stacks"])].append(weight)
            for shape, weights in batches.items():
                self._update(weights, shape, group["lr"], group["weight_decay"])
        return loss

    @torch.no_grad()
    def _update(self, weights: list[Any], shape: tuple[int, int], lr: float, weight_decay: float) -> None:
        gradients = [weight.grad.reshape(-1, *shape) for weight in weights]
        steps = _direction(torch.cat(gradients), self.state[weights[0]]).split(list(map(len, gradients)))
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        shaped = [step.view(weight.shape) for step, weight in zip(steps, weights, strict=True)]
        torch._foreach_add_(weights, shaped, alpha=-lr)


def _matrix_shape(weight: Tensor, stacks: bool) -> tuple[int, int]:
    if stacks and weight.ndim == 3:
        return weight.shape[1], weight.shape[2]
    rows = len(weight) if weight.ndim > 1 else 1
    return rows, weight.numel() // rows


def _direction(gradients: Tensor, state: dict[str, Any]) -> Tensor:
    """gradients: [count, rows, columns] -> the step per unit of rate, alike in shape."""
    if not state:
        state.update(step=0, mean=torch.zeros_like(gradients), square=torch.zeros_like(gradients))
        state.update(bases={}, products={})
        for axis in (1, 2) if gradients.shape[1] > 1 else ():
            if (side := gradients.shape[axis]) <= MAX_SIDE:
                state["bases"][axis] = torch.eye(side, device=gradients.device).repeat(len(gradients), 1, 1)
                state["products"][axis] = torch.zeros_like(state["bases"][axis])
    step = state["step"] = state["step"] + 1
    bases = state["bases"]

    state["mean"].lerp_(gradients, 1 - MOMENTUM)
    state["square"].lerp_(_rotate(gradients, bases).square(), 1 - MEMORY)
    scale = (state["square"] / (1 - MEMORY**step)).sqrt_().add_(EPSILON).mul_(1 - MOMENTUM**step)
    # Just after a basis turns, the squares still describe the old one, and a step could be huge.
    steps = (_rotate(state["mean"], bases) / scale).clamp_(-1, 1)
    steps = _rotate(steps, {axis: basis.mT for axis, basis in bases.items()})

    gap = min(GPU_REFRESH_GAP if gradients.is_cuda else REFRESH_GAP, 1 + step // 10)
    for axis, products in state["products"].items():
        lines = gradients.transpose(1, axis)
        products.baddbmm_(lines, lines.mT, beta=MEMORY)
        if step % gap == 0:
            _refresh(state, axis)
    return steps


def _rotate(matrices: Tensor, bases: dict[int, Tensor]) -> Tensor:
    for axis, basis in bases.items():
        matrices = basis.mT @ matrices if axis == 1 else matrices @ basis
    return matrices


def _refresh(state: dict[str, Any], axis: int) -> None:
    """One step of orthogonal iteration, with the largest eigenvalues first."""
    basis = state["bases"][axis]
    moved = state["products"][axis] @ basis
    order = (basis * moved).sum(1).argsort(dim=1, descending=True, stable=True)
    state["square"] = state["square"].take_along_dim(order.unsqueeze(3 - axis), axis)
    state["bases"][axis] = torch.linalg.qr(moved.take_along_dim(order[:, None], 2)).Q
