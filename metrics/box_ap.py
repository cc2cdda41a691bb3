"""COCO's average precision, in two steps so that only matches, not boxes, travel between ranks."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tsrlab.metrics.grits import box_similarity
from tsrlab.sample import Label, Objects

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_DETECTIONS = 100  # per class and image, as in COCO


def match_boxes(pred: Objects, target: Objects) -> NDArray[np.float32]:
    """One row [N, 3] per detection: its class, its score, and a bit per IoU threshold at which it is a hit."""
    pred = pred.select(np.argsort(-pred.scores, kind="stable"))
    rows = []
    for label in Label:
        found = pred.select(np.flatnonzero(pred.labels == label)[:MAX_DETECTIONS])
        hits = _hits(box_similarity(found.boxes, target.boxes[target.labels == label], False))
        rows.append(np.column_stack([found.labels, found.scores, hits]))
    return np.concatenate(rows, dtype=np.float32)


@njit(cache=True)
def _hits(iou: NDArray[np.float64]) -> NDArray[np.int64]:
    hits = np.zeros(len(iou), dtype=np.int64)
    for bit, threshold in enumerate(IOU_THRESHOLDS):
        taken = np.zeros(iou.shape[1], dtype=np.bool_)
        for detection in range(len(iou)):
            best, best_iou = -1, threshold
            for truth in range(iou.shape[1]):
                if not taken[truth] and iou[detection, truth] >= best_iou:
                    best, best_iou = truth, iou[detection, truth]
            if best >= 0:
                taken[best] = True
                hits[detection] |= 1 << bit
    return hits


def average_precision(matches: NDArray[np.float32], true_counts: NDArray[np.int64]) -> dict[str, float]:
    """`ap`, `ap50` and `ap75` over the classes that have true boxes. true_counts: [classes]."""
    precisions = []
    for label in np.flatnonzero(true_counts):
        scores, hits = matches[matches[:, 0] == label, 1:3].T
        # Equal scores are ordered misses first, so that the order of tables and ranks cannot matter.
        ranked = hits[np.lexsort((hits, -scores))].astype(np.int64)
        precisions.append(
            [_area(ranked >> bit & 1, true_counts[label]) for bit in range(len(IOU_THRESHOLDS))]
        )
    if not precisions:
        return {}
    by_threshold = np.mean(precisions, axis=0)
    return {"ap": float(by_threshold.mean()), "ap50": float(by_threshold[0]), "ap75": float(by_threshold[5])}


def _area(hits: NDArray[np.int64], true_count: int) -> float:
    found = hits.cumsum()
    precision = np.append(found / np.arange(1, len(hits) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return envelope[np.searchsorted(found / true_count, RECALLS)].mean()
