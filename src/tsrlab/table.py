"""`Table`: what the truth, every model and parsed HTML become, and all that metrics and writers know."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsrlab.errors import InputError
from tsrlab.words import Box, Word

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_SLOTS = 200_000


class Cell(NamedTuple):
    """`box` spans the words of the cell's rows and columns, so blank cells have one too."""

    row: int
    column: int
    row_span: int = 1
    column_span: int = 1
    text: str = ""
    header: bool = False
    projected_row_header: bool = False
    box: Box | None = None
    words: tuple[Word, ...] = ()


class Source(NamedTuple):
    """The page that a table is from. `size` and all coordinates are in `unit`: "px", or "pt" in a PDF.

    `rotation` is the clockwise turn, in degrees, that sets the table upright.
    """

    file: str
    page: int
    size: tuple[float, float]
    unit: str
    rotation: int = 0


def check_size(rows: int, columns: int) -> None:
    if max(rows, 1) * max(columns, 1) > MAX_SLOTS:
        raise InputError(
            f"a table of {rows:,} rows and {columns:,} columns is past the limit of {MAX_SLOTS:,} slots. "
            "Check its spans, or split it."
        )


@dataclass(frozen=True)
class Table:
    """A grid in which every slot belongs to exactly one cell. Cells are kept in reading order.

    There is one more edge than there are rows or columns, or none if there was no image. Boxes lie on the
    page as it is shown, and edges on the page once the source's rotation has set the table upright.
    `confidence` is a model's own estimate, from 0 to 1, and None for a table that no model made.
    `warnings` say what to check before trusting the table.
    """

    cells: tuple[Cell, ...] = ()
    row_edges: tuple[float, ...] = ()
    column_edges: tuple[float, ...] = ()
    unassigned: tuple[Word, ...] = ()
    confidence: float | None = None
    warnings: tuple[str, ...] = ()
    source: Source | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "cells", tuple(sorted(self.cells, key=lambda cell: cell[:2])))
        for edges, count in zip((self.row_edges, self.column_edges), self.owners.shape, strict=True):
            if edges and (len(edges) != count + 1 or list(edges) != sorted(edges)):
                raise InputError(f"{count} rows or columns need {count + 1} ascending edges, not {edges}.")

    @cached_property
    def owners(self) -> NDArray[np.int64]:
        """[rows, columns]: the index of the cell that holds each slot."""
        rows = max((cell.row + cell.row_span for cell in self.cells), default=0)
        columns = max((cell.column + cell.column_span for cell in self.cells), default=0)
        check_size(rows, columns)
        owners = [-1] * (rows * columns)
        for index, cell in enumerate(self.cells):
            row, column, row_span, column_span = cell[:4]
            if row < 0 or column < 0 or row_span < 1 or column_span < 1:
                raise InputError(f"the cell at row {row}, column {column} has a negative place or no extent.")
            for start in range(row * columns + column, (row + row_span) * columns, columns):
                for slot in range(start, start + column_span):
                    if owners[slot] >= 0:
                        raise InputError(f"the cell at row {row}, column {column} overlaps another.")
                    owners[slot] = index
        if -1 in owners:
            row, column = divmod(owners.index(-1), columns)
            raise InputError(f"no cell holds row {row}, column {column}. Add a blank one.")
        return np.array(owners, dtype=np.int64).reshape(rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.owners.shape
        return rows, columns

    @property
    def has_spans(self) -> bool:
        """Tables with spans are the "complex" ones of the literature."""
        return len(self.cells) < self.owners.size

    @cached_property
    def header_rows(self) -> int:
        """The leading rows that hold only header cells, none of which reaches into the body."""
        rows = next((cell.row for cell in self.cells if not cell.header), self.shape[0])
        while 0 < rows < self.shape[0] and (self.owners[rows - 1] == self.owners[rows]).any():
            rows -= 1
        return rows

    def rows(self) -> list[list[Cell]]:
        """The cells that start in each row. A row that spans cover from above is an empty list."""
        rows: list[list[Cell]] = [[] for _ in range(self.shape[0])]
        for cell in self.cells:
            rows[cell.row].append(cell)
        return rows

    # The formats import this module, so they are imported on use.

    @staticmethod
    def from_html(html: str) -> "Table":
        from tsrlab.formats.html import read_html

        return read_html(html)

    @staticmethod
    def from_json(text: str | bytes) -> "Table":
        from tsrlab.formats.json import read_json

        return read_json(text)

    def to_html(self) -> str:
        from tsrlab.formats.html import write_html

        return write_html(self)

    def to_json(self) -> str:
        from tsrlab.formats.json import write_json

        return write_json(self)

    def to_csv(self, repeat_spans: bool = False) -> str:
        from tsrlab.formats.flat import write_csv

        return write_csv(self, repeat_spans)

    def to_markdown(self, repeat_spans: bool = False) -> str:
        from tsrlab.formats.flat import write_markdown

        return write_markdown(self, repeat_spans)

    def to_dataframe(self, repeat_spans: bool = False) -> "DataFrame":
        from tsrlab.formats.flat import write_dataframe

        return write_dataframe(self, repeat_spans)

    def to_xlsx(self) -> bytes:
        from tsrlab.formats.xlsx import write_xlsx

        return write_xlsx(self)
