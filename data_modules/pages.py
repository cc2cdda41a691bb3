"""The tables on a labelled page: which boxes belong to each, and the window to cut out for it."""

import math

import numpy as np

from tsrlab.errors import InputError
from tsrlab.grid import Floats
from tsrlab.sample import Label, Objects

MARGIN_ROWS = 2  # around a table that is cut out, in row heights
WHOLE_ROWS, WHOLE_PIXELS = 4, 100  # an image with no wider margin than either is a table, not a page
MAX_OBJECTS = 5000


def tables_on(objects: Objects) -> list[Objects]:
    """From the top. A table box gathers what lies in it; without one, so do rows and columns that cross."""
    if len(objects) > MAX_OBJECTS:
        raise InputError(
            f"its {len(objects):,} boxes are past the limit of {MAX_OBJECTS:,}. Split the image."
        )
    outlines = objects.boxes[objects.labels == Label.TABLE]
    loose = _cover(objects.boxes, outlines).max(1, initial=0) == 0
    if len(outlines) == 1 and not loose.any():
        return [objects]
    outlines = np.concatenate([outlines, _crossings(objects.select(loose))])
    if not len(outlines):
        return [objects]
    outlines = outlines[np.lexsort(outlines.T[:2])]
    cover = _cover(objects.boxes, outlines)
    if (strays := np.flatnonzero(cover.max(1) == 0)).size:
        raise InputError(
            f"object {strays[0] + 1} lies in no table. Delete it, or draw a table box around it."
        )
    homes = cover.argmax(1)
    return [objects.select(homes == home) for home in np.unique(homes)]


def window(table: Objects, others: list[Objects], size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """Where to cut the table out, short of its neighbours. None if the image is of this table alone."""
    box = table.extent()
    margins = np.concatenate([box[:2], size - box[2:]])
    if not others and margins.max() <= WHOLE_PIXELS:
        return None
    row_height = table.row_height()
    if not others and margins.max() <= WHOLE_ROWS * row_height:
        return None
    margins = margins.clip(max=MARGIN_ROWS * row_height)
    for other in (table.extent() for table in others):
        gaps = np.concatenate([box[:2] - other[2:], other[:2] - box[2:]])
        side = gaps.argmax()
        margins[side] = min(margins[side], max(0, gaps[side]))
    left, top, right, bottom = box + margins * (-1, -1, 1, 1)
    return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)


def _cover(boxes: Floats, outlines: Floats) -> Floats:
    """The area that each box shares with each outline, [boxes, outlines]."""
    ends, starts = (
        np.minimum(boxes[:, None, 2:], outlines[:, 2:]),
        np.maximum(boxes[:, None, :2], outlines[:, :2]),
    )
    return np.maximum(ends - starts, 0).prod(-1)


def _crossings(objects: Objects) -> Floats:
    """The outline of each group of rows and columns that cross one another."""
    rows, columns = (objects.select(objects.labels == label) for label in (Label.ROW, Label.COLUMN))
    crosses = _cover(rows.boxes, columns.boxes) > 0
    outlines = []
    while crosses.any():
        group = np.arange(len(rows)) == crosses.any(1).argmax()
        while ((grown := crosses[:, crosses[group].any(0)].any(1)) != group).any():
            group = grown
        both = np.concatenate([rows.boxes[group], columns.boxes[crosses[group].any(0)]])
        outlines.append([*both[:, :2].min(0), *both[:, 2:].max(0)])
        crosses[group] = False
    return np.array(outlines).reshape(-1, 4)
