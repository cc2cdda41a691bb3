"""What NCGM says about words, and the true answers that a `Table` gives."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tsrlab.table import Table
from tsrlab.words import Word

RELATIONS = ("cell", "row", "column")
Array = TypeVar("Array")


class Role(IntEnum):
    OUTSIDE = 0
    BODY = 1
    HEADER = 2
    PROJECTED_ROW_HEADER = 3
    STACKED_HEADER = 4  # in a header of two rows whose every cell covers both, which no relation shows


class Relations(NamedTuple):
    """pairs: [3, N, N] symmetric log-odds, in the order of `RELATIONS`. roles: [N, 5] logits of each `Role`."""

    pairs: NDArray[np.float32]
    roles: NDArray[np.float32]


def true_places(table: Table, words: Sequence[Word]) -> NDArray[np.int64]:
    """[N, 5]: each word's first and last row, first and last column, and `Role`."""
    places: dict[Word, tuple[int, ...]] = {}
    for cell in table.cells:
        role = Role.HEADER if cell.header else Role.BODY
        role = Role.PROJECTED_ROW_HEADER if cell.projected_row_header else role
        last_row, last_column = cell.row + cell.row_span - 1, cell.column + cell.column_span - 1
        places |= dict.fromkeys(cell.words, (cell.row, last_row, cell.column, last_column, role))
    outside = (0, -1, 0, -1, Role.OUTSIDE)
    return np.array([places.get(word, outside) for word in words], dtype=np.int64).reshape(-1, 5)


def with_stacked_headers(places: NDArray[np.int64]) -> NDArray[np.int64]:
    """Give that role to the header nodes that cross a row edge at which no node ends or none starts."""
    first, last, roles = places[:, 0], places[:, 1], places[:, 4]
    headers = roles == Role.HEADER
    edges = np.arange(last[headers].max(initial=0))[:, None]
    hidden = ~((last == edges).any(1) & (first == edges + 1).any(1))
    stacked = headers & ((first <= edges) & (edges < last))[hidden].any(0)
    return np.column_stack([places[:, :4], np.where(stacked, Role.STACKED_HEADER, roles)])


def true_links(places: Array) -> tuple[Array, Array, Array]:
    """Places [..., N, 5], in NumPy or torch -> whether two words share a cell, a row, a column [..., N, N]."""
    one, other = places[..., :, None, :], places[..., None, :, :]  # type: ignore[index]
    rows = (one[..., 0] <= other[..., 1]) & (other[..., 0] <= one[..., 1])
    columns = (one[..., 2] <= other[..., 3]) & (other[..., 2] <= one[..., 3])
    return rows & columns, rows, columns
