"""GriTS: align two tables' rows and columns, and sum the similarity of the slots that meet."""

from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist

from tsrlab.errors import InputError
from tsrlab.metrics.protocols import ProtocolName, check_scorable, protocol_named
from tsrlab.table import Table

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]
Item = TypeVar("Item", bound=Hashable)


def grits_top(pred: Table, target: Table, protocol: ProtocolName = "default") -> float:
    """Topology: each slot is compared by where its cell reaches from there."""
    return _grits(pred, target, protocol, *map(_relative_spans, (pred, target)))


def grits_loc(pred: Table, target: Table, protocol: ProtocolName = "default") -> float:
    """Location: each slot is compared by its cell's box."""
    if not (has_boxes(pred) and has_boxes(target)):
        raise InputError(
            "GriTS-Loc needs a box for every cell, and HTML has none. Use tables made from boxes."
        )
    return _grits(pred, target, protocol, *map(_cell_boxes, (pred, target)))


def grits_con(pred: Table, target: Table, protocol: ProtocolName = "default") -> float:
    """Content: each slot is compared by its cell's text."""
    return 1.0 if exact(pred, target) else _grits(pred, target, protocol, *map(_texts, (pred, target)))


def exact(pred: Table, target: Table) -> float:
    """1 if every slot holds the right text, which is when GriTS-Con is 1; else 0."""
    return float(pred.shape == target.shape and _slot_texts(pred) == _slot_texts(target))


def has_boxes(table: Table) -> bool:
    return all(cell.box is not None for cell in table.cells)


def _slot_texts(table: Table) -> list[str]:
    return [table.cells[owner].text for owner in table.owners.ravel().tolist()]


# A view of a table is its distinct items (texts, or boxes [N, 4]), and the item in each slot [rows, columns].
View = tuple[Any, Ids]


def distinct(items: Sequence[Item]) -> tuple[list[Item], Ids]:
    """The distinct items, and each item's index among them."""
    indices: dict[Item, int] = {}
    ids = [indices.setdefault(item, len(indices)) for item in items]
    return list(indices), np.array(ids, dtype=np.int64)


def _texts(table: Table) -> View:
    texts, ids = distinct([cell.text for cell in table.cells])
    return texts, ids[table.owners]


def _cell_boxes(table: Table) -> View:
    return np.array([cell.box for cell in table.cells], dtype=np.float64).reshape(-1, 4), table.owners


def _relative_spans(table: Table) -> View:
    boxes, ids = [(0, 0, 1, 1)], np.zeros(table.shape, dtype=np.int64)
    for cell in table.cells if table.has_spans else ():
        if cell.row_span > 1 or cell.column_span > 1:
            for down in range(cell.row_span):
                for across in range(cell.column_span):
                    ids[cell.row + down, cell.column + across] = len(boxes)
                    boxes.append((-across, -down, cell.column_span - across, cell.row_span - down))
    return np.array(boxes, dtype=np.float64), ids


def _grits(pred: Table, target: Table, protocol: ProtocolName, pred_view: View, true_view: View) -> float:
    original = protocol_named(protocol).original_grits
    check_scorable(pred, target)
    if not (pred.cells and target.cells):
        return float(not pred.cells and not target.cells)
    (pred_items, pred_ids), (true_items, true_ids) = pred_view, true_view
    if isinstance(true_items, list):
        similarity = _text_similarity(true_items, pred_items, original)
    else:
        similarity = box_similarity(true_items, pred_items, original)
    return (
        2
        * _aligned_similarity(similarity, true_ids, pred_ids, not original)
        / (true_ids.size + pred_ids.size)
    )


def _text_similarity(true: list[str], pred: list[str], matching_blocks: bool) -> Floats:
    """[true, pred]: twice the common characters over the summed lengths."""
    common = cdist(true, pred, scorer=LCSseq.similarity, dtype=np.int32)
    if matching_blocks:
        matcher = SequenceMatcher()
        for column, text in enumerate(pred):
            matcher.set_seq2(text)
            # difflib finds no more than the LCS, and finds a lone common character unless it calls it junk.
            for row in np.flatnonzero(common[:, column] > (len(text) < 200)).tolist():
                matcher.set_seq1(true[row])
                common[row, column] = sum(block.size for block in matcher.get_matching_blocks())
    return _common_share(
        common, np.array([len(text) for text in true]), np.array([len(text) for text in pred])
    )


@njit(cache=True)
def _common_share(common: NDArray[np.int32], true_lengths: Ids, pred_lengths: Ids) -> Floats:
    shares = np.ones(common.shape)
    for i, j in np.ndindex(common.shape):
        length = true_lengths[i] + pred_lengths[j]
        if length:
            shares[i, j] = 2 * common[i, j] / length
    return shares


@njit(cache=True)
def box_similarity(true: Floats, pred: Floats, over_hull: bool) -> Floats:
    """[true, pred]: the shared area over the union, or over the box that encloses both."""
    similarity = np.zeros((len(true), len(pred)))
    for i, j in np.ndindex(similarity.shape):
        a, b = true[i], pred[j]
        width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
        if width > 0 and height > 0:
            if over_hull:
                whole = (max(a[2], b[2]) - min(a[0], b[0])) * (max(a[3], b[3]) - min(a[1], b[1]))
            else:
                whole = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height
            similarity[i, j] = width * height / whole
    return similarity


@njit(cache=True)
def _aligned_similarity(similarity: Floats, true: Ids, pred: Ids, early_exits: bool) -> float:
    """The early exits take an obvious alignment when it loses at most what skipping a line would."""
    rows, columns = true.shape
    same_rows, same_columns = _same(rows), _same(columns)
    if early_exits and true.shape == pred.shape:
        total = _total(similarity, true, pred, same_rows, same_columns)
        if total >= rows * columns - min(rows, columns):
            return total
    row_pairs = _align_rows(similarity, true, pred)
    if early_exits and columns == pred.shape[1]:
        total = _total(similarity, true, pred, row_pairs, same_columns)
        if total >= len(row_pairs) * columns - 1:
            return total
    return _total(similarity, true, pred, row_pairs, _align_rows(similarity, true.T.copy(), pred.T.copy()))


@njit(cache=True)
def _same(count: int) -> list[tuple[int, int]]:
    return [(index, index) for index in range(count)]


@njit(cache=True)
def _total(
    similarity: Floats, true: Ids, pred: Ids, rows: list[tuple[int, int]], columns: list[tuple[int, int]]
) -> float:
    total = 0.0
    for true_row, pred_row in rows:
        for true_column, pred_column in columns:
            total += similarity[true[true_row, true_column], pred[pred_row, pred_column]]
    return total


@njit(cache=True)
def _align_rows(similarity: Floats, true: Ids, pred: Ids) -> list[tuple[int, int]]:
    """Order-keeping (true, predicted) row pairs, each rewarded with the best alignment of its slots."""
    rewards = np.empty((len(true), len(pred)))
    best = np.zeros((len(true) + 1, len(pred) + 1))
    line = np.empty(pred.shape[1] + 1)
    for i, j in np.ndindex(rewards.shape):
        line[:] = 0
        for item in true[i]:
            diagonal = left = 0.0
            for k in range(pred.shape[1]):
                left = max(diagonal + similarity[item, pred[j, k]], line[k + 1], left)
                diagonal, line[k + 1] = line[k + 1], left
        rewards[i, j] = line[-1]
        best[i + 1, j + 1] = max(best[i, j] + rewards[i, j], best[i, j + 1], best[i + 1, j])

    # Ties go as in the references: pair the rows, else skip the true one, else the predicted one.
    pairs = []
    i, j = rewards.shape
    while i and j:
        if best[i, j] == best[i - 1, j - 1] + rewards[i - 1, j - 1]:
            i, j = i - 1, j - 1
            pairs.append((i, j))
        elif best[i, j] == best[i - 1, j]:
            i -= 1
        else:
            j -= 1
    return pairs[::-1]
