"""New tables from a labelled image: its rows and columns dropped, repeated and put in another order."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tsrlab.sample import Label, Objects, Sample

Ints = NDArray[np.int64]
AXIS_CHANCE, SHUFFLE_CHANCE, GROW_CHANCE = 0.7, 0.4, 0.3
MOST_LINES = (16, 45)  # columns and rows, past which a table is not grown


def splice(sample: Sample, random: np.random.Generator) -> Sample:
    """The result has no words, since a cut may go through one."""
    pixels, objects = np.asarray(sample.image), sample.objects
    for axis in (1, 0):
        if random.random() < AXIS_CHANCE:
            pixels, objects = _splice_axis(pixels, objects, axis, random)
    return replace(sample, image=Image.fromarray(pixels), objects=objects, words=())


def _splice_axis(
    pixels: NDArray[np.uint8], objects: Objects, axis: int, random: np.random.Generator
) -> tuple[NDArray[np.uint8], Objects]:
    """Axis 0 moves columns. The first and last block stay, and what crosses from one to the other stretches."""
    side = pixels.shape[1 - axis]
    cuts, lines = _cuts(objects, axis, side)
    if len(cuts) < 2:
        return pixels, objects
    order = np.array([0, *_middle_blocks(len(cuts) - 1, lines < MOST_LINES[axis], random), len(cuts)])
    starts, ends = np.array([0, *cuts])[order], np.array([*cuts, side])[order]
    shifts = np.cumsum(ends - starts) - ends

    extents = objects.boxes[:, axis::2]
    stretched = (extents[:, 0] < cuts[0] - 1) & (extents[:, 1] > cuts[-1] + 1)
    places, moved = np.nonzero((cuts.searchsorted(extents.mean(1)) == order[:, None]) & ~stretched)
    spliced = objects.select(np.concatenate([moved, np.flatnonzero(stretched)]))
    spliced.boxes[: len(moved), axis::2] += shifts[places, None]
    spliced.boxes[len(moved) :, axis + 2] += shifts[-1]
    taken = np.concatenate([np.arange(start, end) for start, end in zip(starts, ends, strict=True)])
    return pixels.take(taken, 1 - axis), spliced


def _cuts(objects: Objects, axis: int, side: int) -> tuple[Ints, int]:
    """The pixels between two lines that no span, header or section title binds, and the number of lines."""
    extents, labels = objects.boxes[:, axis::2], objects.labels
    ends = np.sort(extents[labels == (Label.ROW if axis else Label.COLUMN), 1])
    binding = extents[(labels == Label.SPANNING_CELL) | ((labels == Label.COLUMN_HEADER) & (axis == 1))]
    if axis:  # a title keeps its first row
        binding = np.concatenate([binding, extents[labels == Label.PROJECTED_ROW_HEADER] + (0, 3)])
    edges = ends[:-1, None]
    is_free = ~((binding[:, 0] + 1 < edges) & (edges < binding[:, 1] - 1)).any(1)
    cuts = np.unique(ends[:-1][is_free].round().astype(np.int64))
    return cuts[(cuts > 0) & (cuts < side)], len(ends)


def _middle_blocks(count: int, may_grow: bool, random: np.random.Generator) -> Ints:
    """Numbers from 1 to `count`, at least one."""
    blocks = np.arange(1, count + 1)
    if may_grow and random.random() < GROW_CHANCE:
        blocks = np.tile(blocks, 2)
    blocks = blocks[np.sort(random.permutation(len(blocks))[: round(len(blocks) * random.uniform(0.51, 1))])]
    return random.permutation(blocks) if random.random() < SHUFFLE_CHANCE else blocks
