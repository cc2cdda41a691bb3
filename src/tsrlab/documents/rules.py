"""Corrects a detector's rough boxes by the lines that are ruled on the page."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from tsrlab.documents.geometry import area, grown, shared_area, union
from tsrlab.words import Box

DARK = 200  # grey level; a hairline is drawn pale
REACH = 2.0  # line heights, from a box to the rule that closes its table


class Rules(NamedTuple):
    """grids: the boxes of lattices with at least two rows and columns. ink: [H, W]."""

    grids: list[Box]
    ink: NDArray[np.bool_]


def find_rules(picture: Image.Image, line: float) -> Rules:
    ink = np.asarray(picture.convert("L")) < DARK
    labels, _ = ndimage.label(ink)
    grids: list[Box] = []
    for label, (down, across) in enumerate(ndimage.find_objects(labels), start=1):
        if min(down.stop - down.start, across.stop - across.start) > 2 * line:
            shape = labels[down, across] == label
            if min(_runs(shape.mean(1) > 0.7), _runs(shape.mean(0) > 0.7)) >= 3:
                grids.append((across.start, down.start, across.stop, down.stop))
    return Rules(grids, ink)


def _runs(marks: NDArray[np.bool_]) -> int:
    return ndimage.label(marks)[1]


def corrected(box: Box, rules: Rules, line: float) -> list[Box]:
    """The detector often starts below a table's first line, and takes neighbouring tables for one."""
    grids = [grid for grid in rules.grids if shared_area(grid, box) > 0.25 * area(grid)]
    fills_box = sum(shared_area(grid, box) for grid in grids) > 0.7 * area(box)
    are_apart = not any(shared_area(grown(one, line / 2), other) for one, other in combinations(grids, 2))
    if len(grids) > 1 and fills_box and are_apart:
        return grids
    if grids := [grid for grid in grids if shared_area(grid, box) > 0.5 * area(grid)]:
        return [union([box, *grids])]
    ruled = np.flatnonzero(rules.ink[:, int(box[0]) : int(box[2]) + 1].mean(1) > 0.9)
    near = ruled[(box[1] - REACH * line <= ruled) & (ruled <= box[3] + REACH * line)].tolist()
    return [union([box, *((box[0], row, box[2], row + 1) for row in near)])]
