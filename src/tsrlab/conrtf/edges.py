"""Box edges as distributions over offsets from a reference box.

Edges are in the order left, top, right, bottom. A positive offset moves an edge outward.
"""

import torch
from torch import Tensor, nn

from tsrlab.conrtf.boxes import to_centred, to_corners

BINS = 33


class EdgeBins(nn.Module):
    """The offsets that the bins stand for: dense near zero, and at most one box size."""

    offsets: Tensor

    def __init__(self, reg_scale: float) -> None:
        super().__init__()
        steps = BINS // 2 - 1
        growth = (reg_scale / 2 + 1) ** (1 / steps)
        outward = torch.tensor([growth**step - 1 for step in range(1, steps + 1)] + [reg_scale])
        offsets = torch.cat([-outward.flip(0), torch.zeros(1), outward]) / reg_scale
        self.register_buffer("offsets", offsets, persistent=False)

    def boxes(self, probabilities: Tensor, reference: Tensor) -> Tensor:
        """[..., 4, BINS] and centred references [..., 4] -> the expected centred boxes [..., 4]."""
        offsets = (probabilities * self.offsets).sum(-1)
        return to_centred(to_corners(reference) + offsets * _outward_sizes(reference))

    def encode(self, boxes: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """Split each edge of `boxes` between two neighbouring bins.

        Returns the lower bin [..., 4] and the share [..., 4] of the bin above it.
        """
        reference = torch.cat([reference[..., :2], reference[..., 2:].clamp(min=1e-9)], dim=-1)
        offsets = (to_corners(boxes) - to_corners(reference)) / _outward_sizes(reference)
        lower = (torch.bucketize(offsets, self.offsets, right=True) - 1).clamp(0, BINS - 2)
        below, above = self.offsets[lower], self.offsets[lower + 1]
        return lower, ((offsets - below) / (above - below)).clamp(0, 1)


def _outward_sizes(reference: Tensor) -> Tensor:
    return torch.cat([-reference[..., 2:], reference[..., 2:]], dim=-1)
