"""A grid as the labelled boxes that tile it: the inverse of `tsrlab.grid`."""

from collections.abc import Sequence
from typing import NamedTuple

from tsrlab.grid import Span
from tsrlab.sample import Label, Objects
from tsrlab.table import Cell, Table
from tsrlab.words import Box


class Grid(NamedTuple):
    """spans: each with its label, a spanning cell or a projected row header."""

    xs: Sequence[float]
    ys: Sequence[float]
    header_rows: int
    spans: Sequence[tuple[Span, Label]]

    def box(self, top: int, bottom: int, left: int, right: int) -> Box:
        return self.xs[left], self.ys[top], self.xs[right], self.ys[bottom]

    def objects(self) -> Objects:
        rows, columns = len(self.ys) - 1, len(self.xs) - 1
        parts = [
            ((0, rows, 0, columns), Label.TABLE),
            *[((0, self.header_rows, 0, columns), Label.COLUMN_HEADER)] * (self.header_rows > 0),
            *(((row, row + 1, 0, columns), Label.ROW) for row in range(rows)),
            *(((0, rows, column, column + 1), Label.COLUMN) for column in range(columns)),
            *self.spans,
        ]
        return Objects.annotated([self.box(*span) for span, _ in parts], [label for _, label in parts])


def span_of(cell: Cell) -> Span:
    return cell.row, cell.row + cell.row_span, cell.column, cell.column + cell.column_span


def objects_from_table(table: Table) -> Objects:
    if not table.cells:
        return Objects.annotated([], [])
    spans = [
        (span_of(cell), Label.PROJECTED_ROW_HEADER if cell.projected_row_header else Label.SPANNING_CELL)
        for cell in table.cells
        if cell.row_span * cell.column_span > 1
    ]
    return Grid(table.column_edges, table.row_edges, table.header_rows, spans).objects()
