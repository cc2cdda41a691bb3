"""What an image adds to its words' boxes: ruled lines, changes of shade, and the weight of the ink."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
NODE_FEATURES, PAIR_FEATURES = 10, 4
TEXT_PIXELS = 14  # images with taller text are reduced
CLEAR_STEP, FAINT_STEP = 16, 3  # grey levels between neighbouring pixels
FAR = 20.0  # text heights


class Rulings(NamedTuple):
    """nodes: [N, NODE_FEATURES]. pairs: [PAIR_FEATURES, N, N] in 0..255, from the first word to the second."""

    nodes: Floats
    pairs: NDArray[np.uint8]


def find_rulings(image: Image.Image, boxes: Floats, text_height: float) -> Rulings:
    grey = image.convert("L")
    if text_height > TEXT_PIXELS:
        scale = TEXT_PIXELS / text_height
        grey = grey.resize([max(1, round(side * scale)) for side in grey.size], Image.Resampling.BOX)
        boxes, text_height = boxes * scale, TEXT_PIXELS
    pixels = np.asarray(grey)
    ends = np.array(grey.size) - 1
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).clip(0, ends).astype(int).T
    run = max(4, round(1.4 * text_height))  # longer than any stroke of a letter
    across, upright = _edges(pixels, run), _edges(pixels.T, run)
    strips, bands = np.minimum(x // run, across.shape[1] - 1), np.minimum(y // run, upright.shape[1] - 1)

    above, below = _nearest(across, y, strips)
    before, after = _nearest(upright, x, bands)
    over, under = _same_rule(across, above, strips), _same_rule(across, below, strips)
    distances = [y - above, below - y, x - before, after - x]
    found = [above >= 0, below < len(across), before >= 0, after < len(upright)]
    lengths = [
        side.sum(1) * run
        for rule in (over, under)
        for side in (
            rule & (np.arange(rule.shape[1]) < strips[:, None]),
            rule & (np.arange(rule.shape[1]) > strips[:, None]),
        )
    ]
    reach = np.where(found, np.minimum(np.divide(distances, text_height), FAR), FAR)
    nodes = np.column_stack(
        [*np.log1p(reach) - 1.5, *np.log1p(np.divide(lengths, text_height)) / 2 - 1, *_tones(pixels, boxes)]
    )
    pairs = np.stack(
        [
            _crossed(across, y, strips),
            _crossed(upright, x, bands),
            under[:, strips] * np.uint8(255),
            over[:, strips] * np.uint8(255),
        ]
    )
    return Rulings(nodes.astype(np.float32), pairs)


def _edges(pixels: NDArray[np.uint8], run: int) -> NDArray[np.uint8]:
    """[H, W] -> [H, runs]: the step from the row above that holds along a whole run of pixels."""
    runs = max(1, pixels.shape[1] // run)
    kept = pixels[:, : runs * run].T.astype(np.int16, order="C")
    steps = np.zeros((runs * run, len(pixels)), np.int16)
    np.subtract(kept[:, 1:], kept[:, :-1], out=steps[: len(kept), 1:])
    steps = steps.reshape(runs, run, -1)
    weakest = np.maximum(steps.min(1), -steps.max(1)).T  # the steps of text change their sign
    return (np.minimum(weakest, CLEAR_STEP) * (weakest >= FAINT_STEP)).astype(np.uint8)


def _nearest(edges: NDArray[np.uint8], along: Ints, strips: Ints) -> tuple[Ints, Ints]:
    """The last clear edge before each word and the first after it; -1 and the image's end for none."""
    clear, places = edges >= CLEAR_STEP // 2, np.arange(len(edges))[:, None]
    before = np.maximum.accumulate(np.where(clear, places, -1))
    after = np.minimum.accumulate(np.where(clear, places, len(edges))[::-1])[::-1]
    return before[along, strips], after[along, strips]


def _same_rule(edges: NDArray[np.uint8], levels: Ints, strips: Ints) -> NDArray[np.bool_]:
    """[N, runs]: how far the edge at each word's level goes on unbroken."""
    ruled = np.pad(edges, ((0, 1), (0, 0)))[levels] > 0
    breaks = (~ruled).cumsum(1)
    return ruled & (breaks == np.take_along_axis(breaks, strips[:, None], 1))


def _crossed(edges: NDArray[np.uint8], along: Ints, strips: Ints) -> NDArray[np.uint8]:
    """[N, N]: the edges met on going straight from one word to the level of another."""
    met = edges.cumsum(0, dtype=np.int32).T[strips][:, along]
    met -= met.diagonal()[:, None].copy()
    return (np.abs(met, out=met).clip(max=2 * CLEAR_STEP - 1).astype(np.uint8)) * np.uint8(128 // CLEAR_STEP)


def _tones(pixels: NDArray[np.uint8], boxes: Floats) -> list[Floats]:
    """Each word's ink and paper against the table's, which show bold type and shaded cells."""
    ends = np.array(pixels.shape[::-1]) - 1
    xs, ys = (
        np.linspace(boxes[:, a], boxes[:, a + 2], n, axis=1).clip(0, ends[a]).astype(int)
        for a, n in ((0, 16), (1, 8))
    )
    patches = pixels[ys[:, :, None], xs[:, None]].reshape(len(boxes), -1)
    paper = patches.max(1).astype(np.float32)
    ink = paper - patches.mean(1)
    return [np.tanh(2 * (ink / (np.median(ink) + 1) - 1)), np.tanh((paper - np.median(paper)) / 20)]
