"""How far the edges of detected rows and columns lie from the true ones, in pixels."""

import numpy as np
import scipy  # loads its parts on first use
from numpy.typing import NDArray

from tsrlab.metrics.grits import box_similarity
from tsrlab.sample import Label, Objects

MIN_IOU = 0.5
# Each class's defining sides among left, top, right and bottom. The other two give its extent.
_HORIZONTAL, _VERTICAL = np.array([False, True, False, True]), np.array([True, False, True, False])
DEFINING = {
    Label.ROW: _HORIZONTAL,
    Label.COLUMN_HEADER: _HORIZONTAL,
    Label.PROJECTED_ROW_HEADER: _HORIZONTAL,
    Label.COLUMN: _VERTICAL,
}
EDGE_TOTALS_SHAPE = (2, 4)


def edge_errors(pred: Objects, target: Objects, threshold: float = 0.5) -> dict[str, float]:
    """The mean errors of defining and of extent edges, and the share of true boxes that they rest on."""
    return summarize_edges(tally_edges(pred, target, threshold))


def tally_edges(pred: Objects, target: Objects, threshold: float) -> NDArray[np.float64]:
    """[rows or columns, (defining error, extent error, matched boxes, true boxes)]. Tallies add up."""
    totals = np.zeros(EDGE_TOTALS_SHAPE)
    for label, defining in DEFINING.items():
        found = pred.boxes[(pred.labels == label) & (pred.scores >= threshold)]
        true = target.boxes[target.labels == label]
        iou = box_similarity(true, found, False)
        iou[iou < MIN_IOU] = 0
        true_order, found_order = scipy.optimize.linear_sum_assignment(iou, maximize=True)
        errors = np.abs(true[true_order] - found[found_order])[iou[true_order, found_order] > 0]
        sums = errors[:, defining].mean(1).sum(), errors[:, ~defining].mean(1).sum()
        totals[int(label == Label.COLUMN)] += (*sums, len(errors), len(true))
    return totals


def summarize_edges(totals: NDArray[np.float64]) -> dict[str, float]:
    """Without a matched box there is no error to give."""
    summary = {}
    for suffix, sums in {"": totals.sum(0), "_rows": totals[0], "_columns": totals[1]}.items():
        defining, extent, matched, true = sums.tolist()
        if matched:
            summary[f"edge_error_defining{suffix}"] = defining / matched
            summary[f"edge_error_extent{suffix}"] = extent / matched
        if true:
            summary[f"edge_matched{suffix}"] = matched / true
    return summary
