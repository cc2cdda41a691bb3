"""Box arithmetic. Boxes are [..., 4], as corners (left, top, right, bottom) or centred (cx, cy, w, h)."""

from typing import NamedTuple

import torch
from torch import Tensor

TINY = 1e-9


class Targets(NamedTuple):
    """A batch's true boxes, padded to its longest table.

    boxes: [B, T, 4] centred, as fractions of the image. labels: [B, T]. counts: boxes per table.
    """

    boxes: Tensor
    labels: Tensor
    counts: tuple[int, ...]


def to_corners(centred: Tensor) -> Tensor:
    centre, size = centred.chunk(2, dim=-1)
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)


def to_centred(corners: Tensor) -> Tensor:
    start, end = corners.chunk(2, dim=-1)
    return torch.cat([(start + end) / 2, end - start], dim=-1)


def iou_and_giou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Compare centred boxes that broadcast against each other: [..., 4] twice -> [...] twice."""
    # One contiguous tensor per coordinate lets the broadcast operations vectorise.
    left, top, right, bottom = to_corners(first).movedim(-1, 0).contiguous()
    left2, top2, right2, bottom2 = to_corners(second).movedim(-1, 0).contiguous()
    width, height = (right - left).clamp(min=0), (bottom - top).clamp(min=0)
    width2, height2 = right2 - left2, bottom2 - top2
    shared_x = torch.minimum(right, right2) - torch.maximum(left, left2)
    shared_y = torch.minimum(bottom, bottom2) - torch.maximum(top, top2)
    shared = shared_x.clamp(min=0) * shared_y.clamp(min=0)
    union = width * height + width2 * height2 - shared + TINY
    hull = (width + width2 - shared_x) * (height + height2 - shared_y) + TINY
    iou = shared / union
    return iou, iou - 1 + union / hull


def logit(fractions: Tensor) -> Tensor:
    """The inverse of the sigmoid, finite at 0 and 1."""
    fractions = fractions.clamp(0, 1)
    return torch.log(fractions.clamp(min=1e-5) / (1 - fractions).clamp(min=1e-5))
