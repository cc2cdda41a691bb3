"""From noisy relations between words to a table's rows, columns, header and spans."""

import numpy as np
from numpy.typing import NDArray

from tsrlab.grid import Span
from tsrlab.ncgm.conventions import with_cells_grown, with_row_doubled
from tsrlab.ncgm.lines import Ranges, find_lines
from tsrlab.ncgm.relations import Relations, Role, true_links
from tsrlab.outlines import Grid
from tsrlab.sample import Label, Objects

Boxes = NDArray[np.float64]
SURE = 4.0  # log-odds are capped here, so that no single pair outweighs many
OVERLAP_BONUS = 4.0
ROW_SPAN_COST, COLUMN_SPAN_COST = 0.7, 1.5


def decode(relations: Relations, boxes: Boxes) -> Objects:
    """boxes: [N, 4], those of the words. The objects tile the table, as an annotation's do."""
    inside = _inside(_log_odds(relations.roles, Role.OUTSIDE), boxes)
    if not len(inside):
        return Objects.annotated([], [])
    boxes, roles = boxes[inside], relations.roles[inside]
    same_cell, same_row, same_column = (
        pairs[inside][:, inside].clip(-SURE, SURE) for pairs in relations.pairs
    )
    mates = (same_cell > 0) & (same_row > 0) & (same_column > 0)
    np.fill_diagonal(mates, True)
    # A long cell is one witness, not one per word.
    weights = 1 / mates.sum(1, dtype=np.float32)

    # Within a column, to share a row is to share a cell, so the cell head is a second witness; and vice versa.
    same_row, same_column = same_row + same_cell * (same_column > 0), same_column + same_cell * (same_row > 0)
    rows = _lines(same_row, boxes[:, 1::2], weights, ROW_SPAN_COST)
    columns = _lines(same_column, boxes[:, ::2], weights, COLUMN_SPAN_COST)
    ys, xs = _edges(rows, boxes[:, 1::2]), _edges(columns, boxes[:, ::2])
    row_count, column_count = len(ys) - 1, len(xs) - 1
    in_header = _log_odds(roles, Role.HEADER, Role.STACKED_HEADER)
    header_rows = _best_prefix(np.bincount(rows.first, weights * in_header, row_count))
    projected = np.bincount(rows.first, weights * _log_odds(roles, Role.PROJECTED_ROW_HEADER), row_count) > 0

    sections = [row for row in np.flatnonzero(projected).tolist() if row >= header_rows]
    homes = np.column_stack(
        [edges[1:-1].searchsorted(boxes[:, axis::2].mean(1)) for edges, axis in ((ys, 1), (xs, 0))]
    )
    voted = _spans(rows, columns, homes, weights)
    spans = [((row, row + 1, 0, column_count), Label.PROJECTED_ROW_HEADER) for row in sections]
    spans += [(span, Label.SPANNING_CELL) for span in voted if span[0] not in sections]
    grid = with_cells_grown(
        Grid(xs.tolist(), ys.tolist(), header_rows, spans), homes, relations.pairs[:2, inside][:, :, inside]
    )
    stacked = weights * _log_odds(roles, Role.STACKED_HEADER)
    for row in reversed(range(header_rows)):
        if stacked[(rows.first <= row) & (row <= rows.last)].sum() > 0:
            grid = with_row_doubled(grid, row)
    return grid.objects()


def confidence(relations: Relations, places: NDArray[np.int64]) -> float:
    """The network's probability for the least sure relation in the finished table, whose `places` are [N, 5]."""
    inside = places[:, 4] != Role.OUTSIDE
    weakest = np.where(inside, -1, 1) * _log_odds(relations.roles, Role.OUTSIDE)
    counted = inside & inside[:, None] & ~np.eye(len(inside), dtype=bool)
    for odds, linked in zip(relations.pairs, true_links(places.astype(np.int32)), strict=True):
        weakest = np.minimum(weakest, np.where(linked, odds, -odds).min(1, initial=SURE, where=counted))
    return float(np.exp(-np.logaddexp(0, -weakest.min())))


def _log_odds(roles: NDArray[np.float32], *wanted: Role) -> NDArray[np.float32]:
    inside, outside = (
        np.logaddexp.reduce(part, 1) for part in (roles[:, wanted], np.delete(roles, wanted, 1))
    )
    return (inside - outside).clip(-SURE, SURE)


def _best_prefix(gains: NDArray[np.number]) -> int:
    return int(np.append(0, gains.cumsum()).argmax())


def _inside(outside_odds: NDArray[np.float32], boxes: Boxes) -> NDArray[np.int64]:
    """The words in the rectangle that best agrees with their roles, in an order that the input's cannot affect."""
    inside = np.lexsort(boxes.T)
    for axis in (1, 0):
        _, bands = np.unique(boxes[inside, axis::2].sum(1).round(), return_inverse=True)
        totals = np.append(0, np.bincount(bands, -outside_odds[inside]).cumsum())
        end = (totals - np.minimum.accumulate(totals)).argmax()
        inside = inside[(totals[: end + 1].argmin() <= bands) & (bands < end)]
    return inside


def _lines(
    evidence: NDArray[np.float32], extents: Boxes, weights: NDArray[np.float32], span_cost: float
) -> Ranges:
    """extents: [N, 2]. No line's edge can part two words if each covers the other's centre."""
    centres = extents.mean(1)
    covers = (extents[:, :1] < centres) & (centres < extents[:, 1:])
    evidence[covers & covers.T] += OVERLAP_BONUS
    return find_lines(evidence, centres, weights, span_cost)


def _edges(ranges: Ranges, extents: Boxes) -> Boxes:
    """[lines + 1]: the middles of the gaps, but never past a word's centre."""
    count = ranges.last.max() + 1
    marks = np.column_stack([extents[:, 1], extents.mean(1), -extents[:, 0], -extents.mean(1)])
    before, after = np.full((2, count, 2), -np.inf)
    np.maximum.at(before, ranges.last, marks[:, :2])
    np.maximum.at(after, ranges.first, marks[:, 2:])
    (end, last_centre), (start, first_centre) = before[:-1].T, -after[1:].T
    room = (first_centre - last_centre) / 100
    inner = ((end + start) / 2).clip(last_centre + room, first_centre - room)
    return np.concatenate([[extents.min()], inner, [extents.max() + 1e-3]])


def _spans(
    rows: Ranges, columns: Ranges, homes: NDArray[np.int64], weights: NDArray[np.float32]
) -> list[Span]:
    """Top, bottom, left and right of the spans that most words within them vote for, the best first."""
    votes = np.column_stack([rows.first, rows.last + 1, columns.first, columns.last + 1])
    candidates = np.unique(votes[(rows.last > rows.first) | (columns.last > columns.first)], axis=0)
    within = ((candidates[:, None, ::2] <= homes) & (homes < candidates[:, None, 1::2])).all(2)
    support = (candidates[:, None] == votes).all(2) @ weights / np.maximum(within @ weights, 1e-6)
    best_first = candidates[np.argsort(-support, kind="stable")]
    return list(map(tuple, best_first[: (support >= 0.5).sum()].tolist()))
