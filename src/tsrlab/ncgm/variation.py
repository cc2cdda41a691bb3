"""Augmentation of a labelled graph: other tables of the same style, and other sources' word boxes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tsrlab.ncgm.graph import Graph, text_height
from tsrlab.ncgm.relations import Role
from tsrlab.ncgm.rulings import find_rulings

CHANCES = {
    "crop": 0.5,
    "rows": 0.5,
    "columns": 0.4,
    "loose boxes": 0.15,
    "unseen words": 0.5,
    "long": 0.1,
    "no header": 0.05,
    "no image": 0.05,
}
LONG_FACTOR = 3
MARGIN, WIDENING = 4.0, 3.0  # in text heights


def vary(graph: Graph, random: np.random.Generator) -> Graph:
    happens = {name: random.random() < chance for name, chance in CHANCES.items()}
    if happens["crop"]:
        graph = _crop(graph, random)
    if happens["no header"]:  # as on a table's second page
        assert graph.places is not None
        body = ~np.isin(graph.places[:, 4], (Role.OUTSIDE, Role.HEADER))
        graph = graph.select(body) if body.any() else graph
    if happens["no image"] and graph.rulings:
        graph = graph._replace(rulings=find_rulings(Image.new("L", (1, 1)), graph.boxes, 1))
    for name, axis in (("columns", 0), ("rows", 1)):
        if happens[name]:
            graph = _drop_lines(graph, axis, random.uniform(0.3, 1), random)
    unit = text_height(graph.boxes)
    boxes = graph.boxes * np.tile([random.uniform(0.85, 1.18), 1], 2)
    boxes += np.array([0, -1, 0, 1]) * (boxes[:, 3:] - boxes[:, 1:2]) * random.uniform(-0.1, 0.08)
    if happens["loose boxes"]:
        boxes += (
            random.uniform(-0.04, 0.2, boxes.shape)
            * np.array([0.4, 1, -0.4, -1])
            * np.minimum(unit, boxes[:, 3:] - boxes[:, 1:2])
        )
    keys = graph.keys.copy()
    if happens["unseen words"]:
        is_word = keys[:, :, 0] != keys[:, :, 1]
        keys[:, :, 0][is_word & (random.random((len(keys), 1)) < 0.3 * random.random())] = 0
    return graph._replace(boxes=boxes.astype(np.float32), keys=keys)


def shorten(graph: Graph, most_words: int, random: np.random.Generator) -> Graph:
    """Drop rows until about `most_words` are left, since a table's cost grows with their square.

    Some keep more, so that long tables are not new to the network.
    """
    most_words *= LONG_FACTOR if random.random() < CHANCES["long"] else 1
    if len(graph.boxes) <= most_words:
        return graph
    return _drop_lines(graph, 1, most_words / len(graph.boxes), random)


def _crop(graph: Graph, random: np.random.Generator) -> Graph:
    """Lose the captions and notes beyond a random margin."""
    assert graph.places is not None
    inside = graph.boxes[graph.places[:, 4] != Role.OUTSIDE]
    if not len(inside):
        return graph
    margins = random.uniform(0, MARGIN, (2, 2)) * text_height(graph.boxes) * (random.random() < 0.6)
    centres = (graph.boxes[:, :2] + graph.boxes[:, 2:]) / 2
    low, high = inside[:, :2].min(0) - margins[0], inside[:, 2:].max(0) + margins[1]
    return graph.select(((low <= centres) & (centres <= high)).all(1))


def _drop_lines(graph: Graph, axis: int, kept_share: float, random: np.random.Generator) -> Graph:
    """Cut out columns (axis 0) or rows, close the gaps, and move columns apart.

    Lines that a span joins go or stay together.
    """
    assert graph.places is not None
    roles, (first, last) = graph.places[:, 4], graph.places[:, 2 - 2 * axis : 4 - 2 * axis].T
    binding = (roles != Role.OUTSIDE) & ((axis == 1) | (roles != Role.PROJECTED_ROW_HEADER))
    blocks = _blocks(first[binding], last[binding])
    count = blocks.max(initial=-1) + 1
    if count < 3:
        return graph
    extents = graph.boxes[:, axis::2]
    starts, ends = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(starts, blocks, extents[binding, 0])
    np.maximum.at(ends, blocks, extents[binding, 1])

    keep = random.random(count) < kept_share
    fixed = blocks[roles[binding] == Role.HEADER] if axis == 1 else []
    keep[[0, *fixed, -1, min(max(fixed, default=0) + 1, count - 1)]] = True
    # A section's title and its first row stay together, or titles would stand over nothing.
    titles = np.unique(blocks[roles[binding] == Role.PROJECTED_ROW_HEADER])
    keep[np.minimum(titles + 1, count - 1)] |= keep[titles]
    edges = np.maximum.accumulate(np.concatenate([starts[:1], (ends[:-1] + starts[1:]) / 2, ends[-1:]]))
    homes = edges[1:-1].searchsorted(extents.mean(1))
    homes[binding] = blocks
    boxes = graph.boxes.copy()
    widened = random.uniform(0, WIDENING, count) * text_height(boxes) * random.random() * (axis == 0)
    boxes[:, axis::2] += (keep * widened - ~keep * np.diff(edges)).cumsum()[homes, None]
    return graph._replace(boxes=boxes).select(keep[homes])


def _blocks(first: NDArray[np.int64], last: NDArray[np.int64]) -> NDArray[np.int64]:
    """Number the runs of lines that no word leaves, and give each word's."""
    lines = np.arange(last.max(initial=0) + 1)
    joined = ((first[:, None] < lines) & (lines <= last[:, None])).any(0)
    return np.unique((~joined).cumsum()[first], return_inverse=True)[1]
