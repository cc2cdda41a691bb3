"""ConRTF's edge weights: the edges that define a row or a column count more than those that bound it."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from tsrlab.errors import InputError
from tsrlab.sample import Label, Objects

ROW_LIKE = [Label.ROW, Label.COLUMN_HEADER, Label.PROJECTED_ROW_HEADER]


def edge_weights(ratio: float) -> Tensor:
    """[classes, 4] for left, top, right, bottom. Each class sums to 4, so ratio 1 gives all ones."""
    if not 0 < ratio < math.inf:
        raise InputError(f"efl_ratio is {ratio}. Give a positive number (1 is plain D-FINE) or 'aspect'.")
    high, low = 2 * ratio / (1 + ratio), 2 / (1 + ratio)
    weights = torch.ones(len(Label), 4)
    weights[ROW_LIKE, :] = torch.tensor([low, high, low, high])
    weights[Label.COLUMN] = torch.tensor([high, low, high, low])
    return weights


def ratio_from_aspects(tables: Iterable[Objects]) -> float:
    """The geometric mean of length over thickness among rows and columns.

    A pixel of error on a defining edge costs that many times the IoU of a pixel on an extent edge.
    """
    logs = []
    for objects in tables:
        width, height = (objects.boxes[:, 2:] - objects.boxes[:, :2]).T
        flatness = np.log(width / height)
        logs += [flatness[np.isin(objects.labels, ROW_LIKE)], -flatness[objects.labels == Label.COLUMN]]
    return float(np.exp(np.concatenate(logs).mean()))
