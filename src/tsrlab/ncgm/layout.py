"""Each word's place among its neighbours. Lengths are in text heights."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
FEATURES = 15
WORD_GAP, FAR = 0.6, 30.0


def describe_layout(boxes: Floats) -> tuple[Floats, Floats]:
    """boxes: [N, 4] -> the left and right of each word's phrase [N, 2], and its features [N, FEATURES].

    A phrase is a run of words on a line with no more than spaces between them.
    """
    left, top, right, bottom = boxes.T
    x, y = (left + right) / 2, (top + bottom) / 2
    drop = y - y[:, None]
    level = np.abs(drop) < 0.5
    gaps = np.where(level & (x > x[:, None]), left - right[:, None], np.float32(FAR))
    ones, nexts = np.nonzero(gaps < WORD_GAP)
    starts, ends = _phrases(ones, nexts, left, right)
    spaces = np.array([gaps.min(0), gaps.min(1)]).clip(0, FAR)
    del gaps

    drop[drop < 0.5] = FAR
    stacked = (starts < ends[:, None]) & (starts[:, None] < ends)
    lines = [drop.min(0), drop.min(1)]
    drop[~stacked] = FAR
    pitches = np.log(np.minimum([*lines, drop.min(0), drop.min(1)], FAR))
    # Wrapped lines often stand only a little closer than rows do.
    contrasts = np.tanh(6 * (pitches[2:] - np.median(pitches[2:])))
    aligned = [(np.abs(edge - edge[:, None]) < 0.15).sum(1) for edge in (starts, ends, (starts + ends) / 2)]
    counts = np.log([level.sum(1), *aligned]) - 1.5
    extents = np.log1p([left - starts, ends - right, np.abs(np.median(pitches[2:])).repeat(len(boxes))])
    features = np.column_stack([*np.log(spaces + 0.2) / 2, *pitches - 1, *contrasts, *counts, *extents])
    return np.column_stack([starts, ends]), features.astype(np.float32)


def _phrases(
    ones: NDArray[np.int64], nexts: NDArray[np.int64], left: Floats, right: Floats
) -> tuple[Floats, Floats]:
    """Hand the outer edges along from each word to the next, until none changes."""
    starts, ends = left.copy(), right.copy()
    while (starts[ones] < starts[nexts]).any() or (ends[nexts] > ends[ones]).any():
        np.minimum.at(starts, nexts, starts[ones])
        np.maximum.at(ends, ones, ends[nexts])
    return starts, ends
