"""A table that is too long for one pass of a detector, read from the top in pieces."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from PIL import Image

from tsrlab.documents.geometry import words_inside
from tsrlab.documents.ink import paper_colour
from tsrlab.documents.reading_order import text_lines
from tsrlab.grid import table_from_objects
from tsrlab.outlines import objects_from_table
from tsrlab.sample import Label, Objects, Sample
from tsrlab.table import Table
from tsrlab.words import Word

Band = tuple[float, float]
FEWEST_LINES = 6
PIECE_SHARE = 0.75  # of the model's limit, which leaves room for the header


def text_bands(sample: Sample) -> list[Band]:
    """The top and bottom of each line of text. Lines that reach into each other's middle count as one."""
    words = words_inside(sample.words, (0, 0, *sample.image.size))
    bands: list[Band] = []
    for line in text_lines(words):
        top, bottom = np.median([word.box[1::2] for word in line], axis=0).tolist()
        if not bands or (top + bottom) / 2 > bands[-1][1]:
            bands.append((top, bottom))
    return bands


def in_pieces(
    sample: Sample, bands: Sequence[Band], most_lines: int, run: Callable[[Sample], Table]
) -> Table:
    """Each piece gets the table's header on top, so that it looks like a table and has the same columns.

    A piece's last row may be cut through, so the next piece starts with it.
    """
    middles = [(top + bottom) / 2 for top, bottom in bands]
    lines, margin = max(FEWEST_LINES, round(PIECE_SHARE * most_lines)), round(bands[0][1] - bands[0][0])
    height, start, head = sample.image.height, 0, 0
    rows: list[float] = []
    spans: list[Objects] = []
    pieces: list[Table] = []
    while start < height:
        first = bisect(middles, start)
        left = len(bands) - first
        taken = left if left <= lines else min(lines, left - FEWEST_LINES // 2)
        end = height if taken == left else round((middles[first + taken - 1] + middles[first + taken]) / 2)
        piece = run(_stacked(sample, head, start, end, 0 if end == height else margin))
        shift = start - head
        edges = [edge + shift for edge in piece.row_edges]
        if rows:
            edges = [edge for edge in edges if edge > middles[first]]
        if end < height:
            past_half = [
                edge for edge in edges if middles[first + taken // 2] < edge < middles[first + taken - 1]
            ]
            end = round(past_half[-1]) if past_half else end
            edges = [*(edge for edge in edges if edge < middles[bisect(middles, end) - 1]), end]
        if piece.cells:
            objects = objects_from_table(piece)
            objects = replace(objects, boxes=objects.boxes + np.array([0, shift, 0, shift]))
            centres = objects.boxes[:, 1::2].mean(1)
            kinds = objects.labels >= (Label.PROJECTED_ROW_HEADER if pieces else Label.COLUMN_HEADER)
            spans.append(objects.select(kinds & (start <= centres) & (centres < end)))
            if not pieces:
                header_end = piece.row_edges[min(max(piece.header_rows, 1), piece.shape[0])]
                head = round(header_end) if header_end < end / 2 else 0
            pieces.append(piece)
        rows += edges
        start = end
    return _joined(sample.words, pieces, rows, spans)


def _stacked(sample: Sample, head: int, start: int, end: int, margin: int) -> Sample:
    """The top `head` pixels, then those from `start` to `end`, then blank ones."""
    image = Image.new("RGB", (sample.image.width, head + end - start + margin), paper_colour(sample.image))
    words: list[Word] = []
    for top, bottom, place in ((0, head, 0), (start, end, head)):
        image.paste(sample.image.crop((0, top, image.width, bottom)), (0, place))
        words += (
            Word(text, (x0, y0 - top + place, x1, y1 - top + place))
            for text, (x0, y0, x1, y1) in sample.words
            if top <= (y0 + y1) / 2 < bottom
        )
    return replace(sample, image=image, words=tuple(words))


def _joined(words: Sequence[Word], pieces: list[Table], rows: list[float], spans: list[Objects]) -> Table:
    """The columns are those that most pieces agree on."""
    if not pieces or len(rows) < 2:
        return Table(unassigned=tuple(words), confidence=0.0)
    counts = Counter(piece.shape[1] for piece in pieces)
    count = max(counts, key=lambda count: (counts[count], count))
    edges = np.array([piece.column_edges for piece in pieces if piece.shape[1] == count])
    xs, ys = np.r_[edges[:, 0].min(), np.median(edges[:, 1:-1], axis=0), edges[:, -1].max()], np.array(rows)
    boxes = [(xs[0], top, xs[-1], bottom) for top, bottom in pairwise(ys)]
    boxes += [(left, ys[0], right, ys[-1]) for left, right in pairwise(xs)]
    labels = [Label.ROW] * (len(ys) - 1) + [Label.COLUMN] * count
    objects = Objects.annotated(
        np.concatenate([boxes, *(part.boxes for part in spans)]),
        np.concatenate([labels, *(part.labels for part in spans)]),
    )
    warnings = ("It was read in pieces, which disagree on its columns. Check them.",) * (len(counts) > 1)
    confidence = min(piece.confidence or 0.0 for piece in pieces)
    return replace(table_from_objects(objects, words), confidence=confidence, warnings=warnings)
