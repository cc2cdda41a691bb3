"""Contrastive denoising: noisy copies of the true boxes, which the decoder must restore or reject."""

from typing import NamedTuple

import torch
from torch import Tensor

from tsrlab.conrtf.boxes import Targets, to_centred, to_corners

LABEL_NOISE = 0.25


class NoisyQueries(NamedTuple):
    """D queries per table: in each group, T near copies of the true boxes, then T far ones.

    labels: [B, D], `classes` for padding. boxes: [B, D, 4], centred.
    assignment: [B, D] on the CPU, the true box that a near copy must restore, else -1.
    """

    labels: Tensor
    boxes: Tensor
    assignment: Tensor
    groups: int

    def visibility(self, queries: int) -> Tensor:
        """[D + queries, D + queries]: a group sees itself, and everything sees the ordinary queries."""
        noisy = self.labels.shape[1]
        index = torch.arange(noisy + queries, device=self.labels.device)
        group = index // (noisy // self.groups)
        return (index >= noisy) | (group[:, None] == group)


def noisy_queries(targets: Targets, classes: int, budget: int) -> NoisyQueries:
    """Make as many groups as fit in `budget` near copies, and at least one."""
    longest = targets.labels.shape[1]
    groups = max(1, budget // longest)
    slot = torch.arange(2 * groups * longest)
    source, far = slot % longest, slot // longest % 2 == 1
    real = source < torch.tensor(targets.counts)[:, None]
    assignment = torch.where(real & ~far, source, -1)

    device = targets.boxes.device
    real, far = real.to(device, non_blocking=True), far.to(device, non_blocking=True)
    labels, boxes = targets.labels.repeat(1, 2 * groups), targets.boxes.repeat(1, 2 * groups, 1)
    redraw = torch.rand(labels.shape, device=device) < LABEL_NOISE
    labels = torch.where(redraw, torch.randint_like(labels, classes), labels).masked_fill(~real, classes)

    signs = torch.randint_like(boxes, 2) * 2 - 1
    shifts = signs * (torch.rand_like(boxes) + far[:, None]) * boxes[..., 2:].repeat(1, 1, 2) / 2
    # Far copies often turn inside out; only their sizes can be negative.
    boxes = to_centred((to_corners(boxes) + shifts).clamp(0, 1)).abs()
    return NoisyQueries(labels, boxes, assignment, groups)
