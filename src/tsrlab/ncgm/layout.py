"""Each node's place among its neighbours. Lengths are in text heights."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
FEATURES = 20
WORD_GAP, FAR, AS_NEAR, INDENT = 0.6, 30.0, 0.3, 1.5


def describe_layout(boxes: Floats, openings: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """boxes: [N, 4]. openings: [N], the part of each width that the first word takes.

    Returns the left and right of the run of close nodes that each stands in [N, 2], its features [N, FEATURES],
    and [4, N, N]: whether the second node is next to the first on its left, on its right, above and below.
    """
    left, top, right, bottom = boxes.T
    x, y = (left + right) / 2, (top + bottom) / 2
    drop = y - y[:, None]
    level = np.abs(drop) < 0.5
    gaps = np.where(level & (x > x[:, None]), left - right[:, None], np.float32(FAR))
    ones, nexts = np.nonzero(gaps < WORD_GAP)
    starts, ends = _runs(ones, nexts, left, right)
    spaces = np.array([gaps.min(0), gaps.min(1)]).clip(0, FAR)
    beside = _nearest(gaps.T), _nearest(gaps)
    del gaps

    drop[drop < 0.5] = FAR
    stacked = (starts < ends[:, None]) & (starts[:, None] < ends)
    lines = [drop.min(0), drop.min(1)]
    drop[~stacked] = FAR
    above, below = _nearest(drop.T), _nearest(drop)
    pitches = np.log(np.minimum([*lines, drop.min(0), drop.min(1)], FAR))
    del drop
    # Wrapped lines often stand only a little closer than rows do.
    pitch = np.median(pitches[2:])
    contrasts = np.tanh(6 * (pitches[2:] - pitch))
    aligned = [(np.abs(edge - edge[:, None]) < 0.15).sum(1) for edge in (starts, ends, (starts + ends) / 2)]
    counts = np.log([level.sum(1), *aligned]) - 1.5
    extents = np.log1p([left - starts, ends - right, np.full(len(boxes), abs(pitch))])

    # A line wraps only if the next word would not have fitted within its column.
    room = np.minimum(-_least(-ends, np.abs(starts - starts[:, None]) < INDENT) - ends, spaces[1])
    opening = openings * (right - left)
    overflows = np.tanh([opening - _least(room, above), _least(opening, below) - room])
    indent = np.tanh(2 * (left - _least(left, above)))
    wrapping = [*np.log1p([room, opening]) - 1, *overflows, indent]
    features = np.column_stack(
        [*np.log(spaces + 0.2) / 2, *pitches - 1, *contrasts, *counts, *extents, *wrapping]
    )
    return np.column_stack([starts, ends]), features.astype(np.float32), np.stack([*beside, above, below])


def _nearest(distances: Floats) -> NDArray[np.bool_]:
    return distances < np.minimum(distances.min(1, keepdims=True) + AS_NEAR, FAR)


def _least(values: Floats, among: NDArray[np.bool_]) -> Floats:
    """[N] and [N, N] -> each row's least value, and the node's own where it has none."""
    return np.where(among.any(1), np.where(among, values, np.float32(np.inf)).min(1), values)


def _runs(
    ones: NDArray[np.int64], nexts: NDArray[np.int64], left: Floats, right: Floats
) -> tuple[Floats, Floats]:
    """Hand the outer edges along from each word to the next, until none changes."""
    starts, ends = left.copy(), right.copy()
    while (starts[ones] < starts[nexts]).any() or (ends[nexts] > ends[ones]).any():
        np.minimum.at(starts, nexts, starts[ones])
        np.maximum.at(ends, ones, ends[nexts])
    return starts, ends
