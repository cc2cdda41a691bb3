"""Boxes plus words become a `Table`: the same way for a detector's boxes and for an annotation's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tsrlab.sample import Label, Objects
from tsrlab.table import Cell, Table, check_size
from tsrlab.words import Word, dot_leaders

Floats = NDArray[np.float64]
Span = tuple[int, int, int, int]  # first row, row past the last, first column, column past the last
X, Y = slice(0, 4, 2), slice(1, 4, 2)
REPEAT_SHARE, BLANK_OVERLAP = 0.6, 0.2  # chosen on validation tables


@dataclass(frozen=True)
class GridRules:
    """Table Transformer's post-processing is these rules with every switch on."""

    drop_blank_lines: bool = False  # and pick among overlapping rows or columns by the words they hold
    header_spans_form_tree: bool = False
    leaders_are_text: bool = False
    table_box_bounds_words: bool = False  # and not the rows and columns, which are more exact


def table_from_objects(
    objects: Objects, words: Sequence[Word], threshold: float = 0.5, rules: GridRules | None = None
) -> Table:
    """Build the grid from the objects that score `threshold` or more, and put each word in one place."""
    rules = rules or GridRules()
    order = np.argsort(-objects.scores, kind="stable")
    objects = objects.select(order[objects.scores[order] >= threshold])
    objects = objects.select((objects.boxes[:, 2:] > objects.boxes[:, :2]).all(1))
    row_boxes, column_boxes, outline, headers = (
        objects.boxes[objects.labels == label]
        for label in (Label.ROW, Label.COLUMN, Label.TABLE, Label.COLUMN_HEADER)
    )
    if not (len(row_boxes) and len(column_boxes)):
        return Table(unassigned=tuple(words))

    word_boxes = np.array([word.box for word in words], dtype=np.float64).reshape(-1, 4)
    if not (rules.table_box_bounds_words and len(outline)):
        xs, ys = column_boxes[:, X], row_boxes[:, Y]
        outline = np.array([[xs.min(), ys.min(), xs.max(), ys.max()]])
    is_text = _area_shares(word_boxes, outline[:1])[:, 0] >= 0.5
    if not rules.leaders_are_text:
        is_text &= ~np.array(dot_leaders(words), dtype=bool)
    text_boxes = word_boxes[is_text]

    choose = _lines_with_words if rules.drop_blank_lines and len(text_boxes) else _distinct_lines
    rows, columns = choose(row_boxes, text_boxes, Y), choose(column_boxes, text_boxes, X)
    if not (len(rows) and len(columns)):
        return Table(unassigned=tuple(words))
    check_size(len(rows), len(columns))
    row_edges, column_edges = edges_between(rows), edges_between(columns)
    if not rules.drop_blank_lines:
        rows, columns = _intervals(row_edges), _intervals(column_edges)

    header_rows = _header_rows(rows, _distinct_lines(headers, text_boxes, Y))
    spans = _spans(objects, rows, columns, header_rows)
    if rules.header_spans_form_tree:
        spans = _prune_to_tree(spans, header_rows)
    places, owners = _places(spans, len(rows), len(columns))

    word_cells = np.full(len(words), -1)
    word_cells[is_text] = _assign(text_boxes, rows, columns, places, owners)
    cell_words: list[list[Word]] = [[] for _ in range(len(places) + 1)]
    for word, cell in zip(words, word_cells.tolist(), strict=True):
        cell_words[cell].append(word)
    unassigned = tuple(cell_words.pop())

    placed = word_cells >= 0
    boxes = _cell_boxes(places, rows, columns, word_boxes[placed], word_cells[placed])
    cells = tuple(
        Cell(
            top,
            left,
            bottom - top,
            right - left,
            " ".join([word.text for word in held]).strip(),
            top < header_rows,
            spans.get((top, bottom, left, right), False),
            tuple(box),
            tuple(held),
        )
        for (top, bottom, left, right), box, held in zip(
            places.tolist(), boxes.tolist(), cell_words, strict=True
        )
    )
    return Table(cells, tuple(row_edges.tolist()), tuple(column_edges.tolist()), unassigned)


def _shares(inner: Floats, outer: Floats) -> Floats:
    """[N, 2] and [M, 2] intervals -> [N, M], the part of each inner one that each outer one covers."""
    start = inner[:, :1]
    end = np.maximum(inner[:, 1:], start + 1e-6)  # a word with no width is still somewhere
    shared = np.minimum(end, outer[:, 1]) - np.maximum(start, outer[:, 0])
    return np.maximum(shared, 0) / (end - start)


def _area_shares(inner: Floats, outer: Floats) -> Floats:
    return _shares(inner[:, X], outer[:, X]) * _shares(inner[:, Y], outer[:, Y])


def _distinct_lines(boxes: Floats, words: Floats, axis: slice) -> Floats:
    """Rows or columns, best first -> sorted intervals [N, 2], without those that repeat a better one."""
    lines = boxes[:, axis]
    covered = _shares(lines, lines)
    repeats = np.tril(np.maximum(covered, covered.T) > REPEAT_SHARE, -1)
    keep = np.ones(len(lines), dtype=bool)
    for index in np.flatnonzero(repeats.any(1)):
        keep[index] = not (repeats[index] & keep).any()
    lines, overlap = lines[keep], covered[keep][:, keep].sum(1) - 1
    if len(words) and (overlap > BLANK_OVERLAP).any():
        # A blank line is real if it has room of its own; otherwise it is a neighbour found twice.
        homes = _shares(words[:, axis], lines).argmax(1)
        lines = lines[(overlap <= BLANK_OVERLAP) | (np.bincount(homes, minlength=len(lines)) > 0)]
    return sort_lines(lines)


def _lines_with_words(boxes: Floats, words: Floats, axis: slice) -> Floats:
    """Keep the lines that are some word's best home, and the top scorer if it covers any word."""
    shares = _area_shares(words, boxes)
    keep = np.zeros(len(boxes), dtype=bool)
    keep[shares.argmax(1)[shares.max(1) >= 0.5]] = True
    keep[0] = (shares[:, 0] >= 0.5).any()
    return sort_lines(boxes[keep][:, axis])


def sort_lines(lines: Floats) -> Floats:
    return lines[np.argsort(lines.sum(1), kind="stable")]


def edges_between(lines: Floats) -> Floats:
    """Neighbours meet halfway across their gap or overlap."""
    return np.maximum.accumulate(
        np.concatenate([lines[:1, 0], (lines[:-1, 1] + lines[1:, 0]) / 2, lines[-1:, 1]])
    )


def _intervals(edges: Floats) -> Floats:
    return np.column_stack([edges[:-1], edges[1:]])


def _header_rows(rows: Floats, headers: Floats) -> int:
    """The header runs from the top to the end of the first run of rows that a header box covers."""
    covered = [*map(any, (_shares(rows, headers) >= 0.5).tolist()), False]
    return covered.index(False, covered.index(True)) if any(covered) else 0


def _spans(objects: Objects, rows: Floats, columns: Floats, header_rows: int) -> dict[Span, bool]:
    """Spans that do not overlap, best first, each with whether it is a projected row header."""
    spanning = objects.select(objects.labels >= Label.PROJECTED_ROW_HEADER)
    spans: dict[Span, bool] = {}
    if not len(spanning):
        return spans
    in_rows = _shares(rows, spanning.boxes[:, Y]).T >= 0.5
    in_columns = _shares(columns, spanning.boxes[:, X]).T >= 0.5
    for label, row_mask, column_mask in zip(spanning.labels.tolist(), in_rows, in_columns, strict=True):
        down, across = row_mask.nonzero()[0].tolist(), column_mask.nonzero()[0].tolist()
        if not (down and across):
            continue
        top, bottom = down[0], down[-1] + 1
        if top < header_rows < bottom:  # keep the larger side of the header's border
            in_header = header_rows - top >= bottom - header_rows
            top, bottom = (top, header_rows) if in_header else (header_rows, bottom)
        span = (top, bottom, across[0], across[-1] + 1)
        for stronger in spans:
            span = _give_way(span, stronger)
        if (span[1] - span[0]) * (span[3] - span[2]) > 1:
            spans[span] = label == Label.PROJECTED_ROW_HEADER and top >= header_rows
    return spans


def _give_way(span: Span, stronger: Span) -> Span:
    """Shorten `span` along its longer side until it is clear of `stronger`, or gone."""
    top, bottom, left, right = span
    while max(top, stronger[0]) < min(bottom, stronger[1]) and max(left, stronger[2]) < min(
        right, stronger[3]
    ):
        if bottom - top < right - left:
            left, right = _shorten(left, right, stronger[2], stronger[3])
        else:
            top, bottom = _shorten(top, bottom, stronger[0], stronger[1])
    return top, bottom, left, right


def _shorten(start: int, end: int, other_start: int, other_end: int) -> tuple[int, int]:
    if end <= other_end:
        return start, end - 1
    return (start + 1, end) if start >= other_start else (start, start)


def _prune_to_tree(spans: dict[Span, bool], header_rows: int) -> dict[Span, bool]:
    """Drop each header span that lacks a span over all its columns in some row above it."""

    def has_parents(top: int, left: int, right: int) -> bool:
        parents = [span for span in spans if span[1] <= top and span[2] <= left and right <= span[3]]
        return sum(span[1] - span[0] for span in parents) == top

    return {
        span: projected
        for span, projected in spans.items()
        if span[0] >= header_rows or has_parents(span[0], span[2], span[3])
    }


def _places(spans: dict[Span, bool], rows: int, columns: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Every cell as a `Span` [cells, 4], and each slot's cell [rows, columns]."""
    owners = np.full((rows, columns), -1)
    for index, (top, bottom, left, right) in enumerate(spans):
        owners[top:bottom, left:right] = index
    row, column = np.nonzero(owners < 0)
    owners[row, column] = len(spans) + np.arange(len(row))
    single = np.column_stack([row, row + 1, column, column + 1])
    return np.concatenate([np.array(list(spans), dtype=np.int64).reshape(-1, 4), single]), owners


def _assign(
    words: Floats, rows: Floats, columns: Floats, places: NDArray[np.int64], owners: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The cell that covers most of each word [N], or -1 if none touches it."""
    down, across = _shares(words[:, Y], rows), _shares(words[:, X], columns)
    cells = owners[down.argmax(1), across.argmax(1)]
    best = down.max(1) * across.max(1)
    # A word that straddles slots can lie more in a span than in the cell of its best slot.
    for index in range(int((places[:, 1] - places[:, 0] + places[:, 3] - places[:, 2] > 2).sum())):
        top, bottom, left, right = places[index]
        share = down[:, top:bottom].sum(1) * across[:, left:right].sum(1)
        cells[share > best] = index
        best = np.maximum(best, share)
    return np.where(best >= 0.001, cells, -1)


def _cell_boxes(
    places: NDArray[np.int64], rows: Floats, columns: Floats, words: Floats, word_cells: NDArray[np.int64]
) -> Floats:
    """[cells, 4], after each row and column has shrunk to its words: the boxes that GriTS-Loc compares."""
    sides = []
    for lines, axis, first, last in (
        (columns, X, places[:, 2], places[:, 3] - 1),
        (rows, Y, places[:, 0], places[:, 1] - 1),
    ):
        starts, ends = np.full((2, len(lines)), np.nan)
        np.fmin.at(starts, first[word_cells], words[:, axis][:, 0])
        np.fmax.at(ends, last[word_cells], words[:, axis][:, 1])
        starts, ends = (
            np.where(np.isnan(starts), lines[:, 0], starts),
            np.where(np.isnan(ends), lines[:, 1], ends),
        )
        sides.append((starts[first], np.maximum(starts[first], ends[last])))
    (left, right), (top, bottom) = sides
    return np.column_stack([left, top, right, bottom])
