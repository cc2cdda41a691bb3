"""Brings labels to one convention, PubTables-1M's: rows and columns tile the table, and all else follows them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from tsrlab.errors import InputError
from tsrlab.grid import Floats, Span, X, Y, edges_between, sort_lines
from tsrlab.outlines import Grid, span_of
from tsrlab.sample import Label, Objects
from tsrlab.table import Cell, check_size

TOLERANCE = 0.01  # pixels; PubTables-1M rounds each box by itself
NESTED, SAME = 0.7, 0.8  # shares of two lines' overlap: in the thinner one, and in the thicker one


def labelled_spans(cells: Iterable[Cell], columns: int) -> list[tuple[Span, Label]]:
    def label(cell: Cell) -> Label:
        is_section = not cell.header and (cell.row_span, cell.column_span) == (1, columns)
        return Label.PROJECTED_ROW_HEADER if is_section else Label.SPANNING_CELL

    return [(span_of(cell), label(cell)) for cell in cells if cell.row_span * cell.column_span > 1]


def tile(objects: Objects) -> Objects:
    """One table's boxes as a person drew them. Boxes that follow the convention come back as they are."""
    rows = sort_lines(objects.boxes[objects.labels == Label.ROW, Y])
    columns = sort_lines(objects.boxes[objects.labels == Label.COLUMN, X])
    if not (len(rows) and len(columns)):
        raise InputError("it has no rows or no columns. Label both.")
    check_size(len(rows), len(columns))
    if _follows_convention(objects, rows, columns):
        return objects

    rows, columns = _distinct(rows, "rows"), _distinct(columns, "columns")
    headers = objects.boxes[objects.labels == Label.COLUMN_HEADER]
    header_rows = (
        max((_covered(rows, box[Y], 0.5) or _covered(rows, box[Y], 0.1) or (0, 0))[1] for box in headers)
        if len(headers)
        else 0
    )
    spans: dict[Span, Label] = {}
    for box in objects.boxes[objects.labels == Label.SPANNING_CELL]:
        spans[_span(box, rows, columns)] = Label.SPANNING_CELL
    for box in objects.boxes[objects.labels == Label.PROJECTED_ROW_HEADER]:
        box = np.array([columns[0, 0], box[1], columns[-1, 1], box[3]])
        spans[_span(box, rows, columns)] = Label.PROJECTED_ROW_HEADER
    grid = Grid(
        edges_between(columns).tolist(), edges_between(rows).tolist(), header_rows, list(spans.items())
    )
    _check_spans(grid)
    return grid.objects()


def grid_from_text(cells: Sequence[Cell], size: tuple[int, int]) -> Grid:
    """The grid of cells whose `box` is around their text, or None. Blank lines share the room left for them."""
    spans = np.array([span_of(cell) for cell in cells]).reshape(-1, 4)
    boxed = [index for index, cell in enumerate(cells) if cell.box]
    if not boxed:
        raise InputError("no cell has a text box. Give boxes, or remove the table.")
    rows, columns = spans[:, 1].max(), spans[:, 3].max()
    check_size(rows, columns)
    boxes = np.array([cells[index].box for index in boxed], dtype=np.float64)
    grid = Grid(
        edges_between(_text_lines(spans[boxed, 2:], boxes[:, X], columns, size[0])).tolist(),
        edges_between(_text_lines(spans[boxed, :2], boxes[:, Y], rows, size[1])).tolist(),
        max((cell.row + 1 for cell in cells if cell.header), default=0),
        labelled_spans(cells, columns),
    )
    homes = np.array([grid.box(*span) for span in spans[boxed]])
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    at_home = ((homes[:, :2] < centres) & (centres < homes[:, 2:])).all()
    if not (at_home and all(start < end for edges in grid[:2] for start, end in pairwise(edges))):
        raise InputError("no straight rows and columns part its text boxes. Correct the boxes, or remove it.")
    _check_spans(grid)
    return grid


def _text_lines(places: np.ndarray, extents: Floats, count: int, length: int) -> Floats:
    """Each line's interval [count, 2], from the first and past-the-last lines of texts and their extents."""
    sides = np.full((count, 2), np.nan)
    np.fmin.at(sides[:, 0], places[:, 0], extents[:, 0])
    np.fmax.at(sides[:, 1], places[:, 1] - 1, extents[:, 1])
    known = np.concatenate([[min(0, extents.min() - 1)], sides.ravel(), [max(length, extents.max() + 1)]])
    found = np.flatnonzero(~np.isnan(known))
    return np.interp(np.arange(len(known)), found, known[found])[1:-1].reshape(-1, 2)


def _follows_convention(objects: Objects, rows: Floats, columns: Floats) -> bool:
    labels = objects.labels
    counts = np.bincount(labels, minlength=len(Label))
    if counts[Label.TABLE] != 1 or counts[Label.COLUMN_HEADER] > 1:
        return False
    for lines, axis, partial in (
        (rows, Y, (labels != Label.TABLE) & (labels != Label.COLUMN)),
        (columns, X, (labels == Label.COLUMN) | (labels == Label.SPANNING_CELL)),
    ):
        edges, sides = np.append(lines[:, 0], lines[-1, 1]), objects.boxes[:, axis]
        next_edges = edges.take(np.searchsorted(edges, sides - TOLERANCE), mode="clip")
        wanted = np.where(partial[:, None], next_edges, edges[[0, -1]])
        if max(abs(lines[:, 1] - edges[1:]).max(), abs(sides - wanted).max()) > TOLERANCE:
            return False
    return True


def _distinct(lines: Floats, name: str) -> Floats:
    """Sorted lines, of which one that was drawn twice counts once."""
    kept = [lines[0]]
    for line in lines[1:]:
        shared = min(line[1], kept[-1][1]) - max(line[0], kept[-1][0])
        thinner, thicker = sorted((line[1] - line[0], kept[-1][1] - kept[-1][0]))
        if shared > SAME * thicker:
            continue
        if shared > NESTED * thinner:
            raise InputError(
                f"one of its {name} lies within another, near {line.mean():.0f} px. "
                "Delete one, and label a cell that crosses several as a spanning cell."
            )
        kept.append(line)
    return np.array(kept)


def _covered(lines: Floats, extent: Floats, share: float) -> tuple[int, int] | None:
    """The first line that `extent` covers, and the one past the last."""
    shared = np.minimum(lines[:, 1], extent[1]) - np.maximum(lines[:, 0], extent[0])
    found = np.flatnonzero(shared >= share * np.minimum(lines[:, 1] - lines[:, 0], extent[1] - extent[0]))
    return (int(found[0]), int(found[-1]) + 1) if len(found) else None


def _span(box: Floats, rows: Floats, columns: Floats) -> Span:
    for share in (0.5, 0.1):  # a box that hugs a short text only reaches into its slots
        down, across = _covered(rows, box[Y], share), _covered(columns, box[X], share)
        if down and across and (down[1] - down[0]) * (across[1] - across[0]) > 1:
            return (*down, *across)
    raise InputError(
        f"the spanning cell at x {box[0]:.0f}, y {box[1]:.0f} joins no two slots. Draw it over all its slots."
    )


def _check_spans(grid: Grid) -> None:
    taken = np.zeros((len(grid.ys), len(grid.xs)), dtype=bool)
    for (top, bottom, left, right), _ in grid.spans:
        if taken[top:bottom, left:right].any():
            raise InputError(f"two spanning cells overlap in row {top + 1}, column {left + 1}. Redraw one.")
        taken[top:bottom, left:right] = True
