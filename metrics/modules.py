"""torchmetrics classes. Their states are sums, or one flat tensor, so uneven ranks give exact results."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from tsrlab.metrics.box_ap import average_precision, match_boxes
from tsrlab.metrics.edges import EDGE_TOTALS_SHAPE, summarize_edges, tally_edges
from tsrlab.metrics.protocols import ProtocolName, protocol_named
from tsrlab.metrics.scores import GROUPS, TOTALS_SHAPE, TableScore, score_table, summarize, tally
from tsrlab.sample import Label, Objects
from tsrlab.table import Table


def _tensors(values: dict[str, float]) -> dict[str, Tensor]:
    return {name: torch.tensor(value, dtype=torch.float64) for name, value in values.items()}


class TableScores(Metric):
    """GriTS, TEDS, exact tables and adjacency, over all tables and over simple and complex ones."""

    full_state_update = False
    totals: Tensor

    def __init__(self, protocol: ProtocolName = "default", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        protocol_named(protocol)
        self.protocol = protocol
        self.add_state("totals", torch.zeros(TOTALS_SHAPE, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, preds: Sequence[Table], targets: Sequence[Table]) -> None:
        self.add(
            score_table(pred, target, self.protocol) for pred, target in zip(preds, targets, strict=True)
        )

    def add(self, scores: Iterable[TableScore]) -> None:
        """Count tables that were scored already."""
        self.totals += torch.from_numpy(sum(map(tally, scores), np.zeros(TOTALS_SHAPE))).to(self.device)
        self._computed = None
        self._update_count += 1

    def compute(self) -> dict[str, Tensor]:
        return _tensors(summarize(self.totals.cpu().numpy()))


class BoxAP(Metric):
    """COCO's AP, AP50 and AP75, over all tables and over simple and complex ones."""

    full_state_update = False
    matches: list[Tensor]
    true_counts: Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("matches", [], dist_reduce_fx="cat")
        self.add_state("true_counts", torch.zeros(2, len(Label), dtype=torch.int64), dist_reduce_fx="sum")

    def update(
        self, preds: Sequence[Objects], targets: Sequence[Objects], is_complex: Sequence[bool]
    ) -> None:
        rows, counts = [np.zeros((0, 4), np.float32)], np.zeros((2, len(Label)), np.int64)
        for pred, target, group in zip(preds, targets, map(int, is_complex), strict=True):
            rows.append(np.insert(match_boxes(pred, target), 3, group, axis=1))
            counts[group] += np.bincount(target.labels, minlength=len(Label))
        # Flat float32, like the placeholder that torchmetrics gathers from a rank with no updates.
        self.matches.append(torch.from_numpy(np.concatenate(rows)).flatten().to(self.device))
        self.true_counts += torch.from_numpy(counts).to(self.device)

    def compute(self) -> dict[str, Tensor]:
        if not self.true_counts.any():
            return {}
        matches, counts = dim_zero_cat(self.matches).view(-1, 4).cpu().numpy(), self.true_counts.cpu().numpy()
        results: dict[str, float] = {}
        for suffix, group in GROUPS.items():
            found = average_precision(matches[np.isin(matches[:, 3], [0, 1][group])], counts[group].sum(0))
            results |= {name + suffix: value for name, value in found.items()}
        return _tensors(results)


class EdgeErrors(Metric):
    """The pixel errors of the edges of rows and columns that score `threshold` or more, pooled over tables."""

    full_state_update = False
    totals: Tensor

    def __init__(self, threshold: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.threshold = threshold
        self.add_state("totals", torch.zeros(EDGE_TOTALS_SHAPE, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, preds: Sequence[Objects], targets: Sequence[Objects]) -> None:
        for pred, target in zip(preds, targets, strict=True):
            self.totals += torch.from_numpy(tally_edges(pred, target, self.threshold)).to(self.device)

    def compute(self) -> dict[str, Tensor]:
        return _tensors(summarize_edges(self.totals.cpu().numpy()))
