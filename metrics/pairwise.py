"""F1 of the relations between pairs of words."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchmetrics import Metric

NAMES = ("pair_f1_cell", "pair_f1_row", "pair_f1_column")


class PairF1(Metric):
    """Pooled over the pairs of distinct words of all tables. Without any link it is 1."""

    full_state_update = False
    counts: Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("counts", torch.zeros(2, len(NAMES), dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, preds: list[NDArray[np.bool_]], targets: list[NDArray[np.bool_]]) -> None:
        """Each is [3, N, N]: whether two words share a cell, a row, a column."""
        for pred, target in zip(preds, targets, strict=True):
            both, predicted, true = (np.triu(links, 1).sum((1, 2)) for links in (pred & target, pred, target))
            self.counts += torch.from_numpy(np.stack([2 * both, predicted + true])).to(self.device)

    def compute(self) -> dict[str, Tensor]:
        hits, links = self.counts.double()
        return dict(zip(NAMES, torch.where(links > 0, hits / links, 1), strict=True))
