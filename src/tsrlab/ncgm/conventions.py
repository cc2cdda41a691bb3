"""How PubTables-1M and FinTabNet.c write a table, where its look leaves a choice."""

import numpy as np
from numpy.typing import NDArray

from tsrlab.outlines import Grid
from tsrlab.sample import Label

# Below these log-odds the network wins, as it does after training on labels of another convention.
VETO = -3.5


def with_cells_grown(grid: Grid, homes: NDArray[np.int64], pairs: NDArray[np.float32]) -> Grid:
    """A header cell takes the blanks above and below it, and the cell below if that has the same columns.
    A cell of the first column takes the blanks below it.

    homes: [N, 2], each node's row and column. pairs: [2, N, N], the log-odds of sharing a cell and a row.
    """
    slots = np.full((len(grid.ys) - 1, len(grid.xs) - 1), -1)
    cells = [(list(span), label) for span, label in grid.spans]
    for index, ((top, bottom, left, right), _) in reversed(list(enumerate(cells))):
        slots[top:bottom, left:right] = index
    for row, column in homes[(homes[:, 0] < grid.header_rows) | (homes[:, 1] == 0)].tolist():
        if slots[row, column] < 0:
            slots[row, column] = len(cells)
            cells.append(([row, row + 1, column, column + 1], Label.SPANNING_CELL))
    filled = np.zeros(slots.shape, bool)
    filled[*homes.T] = True

    def takes(index: int, row: int) -> bool:
        span = cells[index][0]
        columns, owners = slice(*span[2:]), slots[*homes.T]
        other = slots[row, span[2]]
        if (slots[row, columns] < 0).all() and not filled[row, columns].any():
            witnesses = pairs[1][owners == index][:, homes[:, 0] == row]
            taken = [row, row + 1]
        elif other >= 0 and span[1] == row < grid.header_rows and cells[other][0][2:] == span[2:]:
            witnesses = pairs[0][owners == index][:, owners == other]
            taken = cells[other][0][:2]
        else:
            return False
        if not witnesses.size or witnesses.mean() < VETO:
            return False
        span[:2] = min(span[0], taken[0]), max(span[1], taken[1])
        slots[slice(*span[:2]), columns] = index
        return True

    for index, (span, label) in sorted(enumerate(cells), key=lambda entry: entry[1]):
        in_header = span[0] < grid.header_rows
        if label == Label.SPANNING_CELL and slots[span[0], span[2]] == index and (in_header or span[2] == 0):
            while span[1] < (grid.header_rows if in_header else len(slots)) and takes(index, span[1]):
                pass
            while in_header and span[0] > 0 and takes(index, span[0] - 1):
                pass
    left_over = set(slots.ravel().tolist())
    return grid._replace(
        spans=[
            ((top, bottom, left, right), label)
            for index, ((top, bottom, left, right), label) in enumerate(cells)
            if index in left_over and (bottom - top) * (right - left) > 1
        ]
    )


def with_row_doubled(grid: Grid, row: int) -> Grid:
    """Two rows in place of a header row, with each of its cells across both."""
    spans = [
        ((top + (top > row), bottom + (bottom > row), left, right), label)
        for (top, bottom, left, right), label in grid.spans
    ]
    covered = {
        column
        for (top, bottom, left, right), _ in spans
        if top <= row < bottom
        for column in range(left, right)
    }
    free = sorted(set(range(len(grid.xs) - 1)) - covered)
    spans += [((row, row + 2, column, column + 1), Label.SPANNING_CELL) for column in free]
    ys = [*grid.ys[: row + 1], (grid.ys[row] + grid.ys[row + 1]) / 2, *grid.ys[row + 1 :]]
    return Grid(grid.xs, ys, grid.header_rows + 1, spans)
