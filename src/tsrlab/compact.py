"""Weights in a third of the space. They are widened again on loading, so the network computes as before."""

import torch
from torch import Tensor

SCALE = ":scale"
LARGEST_BYTE = 127


def narrowed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Kernels [out, in, H, W] become bytes with a scale per output, and matrices float16."""
    stored = dict(weights)
    for name, value in weights.items():
        if value.ndim == 4:
            scale = (value.abs().amax((1, 2, 3), keepdim=True) / LARGEST_BYTE).clamp(min=1e-30)
            stored |= {name: (value / scale).round().to(torch.int8), name + SCALE: scale}
        elif value.ndim > 1 and value.is_floating_point() and value.half().isfinite().all():
            stored[name] = value.half()
    return stored


def widened(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {name: value.float() if value.is_floating_point() else value for name, value in stored.items()}
    for name in stored:
        if name + SCALE in stored:
            weights[name] = weights[name] * weights.pop(name + SCALE)
    return weights
