"""Exact tree distances for the two cases in which apted would waste time or memory.

Trees are in postorder: `ids` index the rows or columns of `costs`, and `depths` give the shape.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tsrlab.metrics.grits import Ids

UNIT = 2**30  # apted's fast path needs integer costs; this is the cost of one insertion
Costs = NDArray[np.int32]


@njit(cache=True)
def _subtree_starts(depths: Ids) -> Ids:
    starts = np.arange(len(depths))
    for node, depth in enumerate(depths):
        while starts[node] and depths[starts[node] - 1] > depth:
            starts[node] -= 1
    return starts


@njit(cache=True)
def sequence_bound(
    costs: Costs, ids: Ids, other_ids: Ids, depths: Ids, other_depths: Ids
) -> tuple[int, bool]:
    """The edit distance of the two postorder sequences, and whether the trees are that close too.

    Every tree mapping aligns the postorders, so this is a lower bound. It is the tree distance if the
    alignment also keeps the preorder, as it does for most errors in tables.
    """
    rename, delete, insert = 0, 1, 2
    moves = np.empty((len(ids), len(other_ids)), dtype=np.int8)
    line = np.arange(len(other_ids) + 1) * UNIT
    for i in range(len(ids)):
        diagonal, line[0] = line[0], line[0] + UNIT
        for j in range(len(other_ids)):
            best, move = diagonal + costs[ids[i], other_ids[j]], rename
            if line[j + 1] + UNIT < best:
                best, move = line[j + 1] + UNIT, delete
            if line[j] + UNIT < best:
                best, move = line[j] + UNIT, insert
            diagonal, line[j + 1], moves[i, j] = line[j + 1], best, move

    # Before a node in preorder come its ancestors, and all that precedes its subtree in postorder.
    ranks, other_ranks = _subtree_starts(depths) + depths, _subtree_starts(other_depths) + other_depths
    partners = np.full(len(ids), -1)
    i, j = len(ids) - 1, len(other_ids) - 1
    while i >= 0 and j >= 0:
        move = moves[i, j]
        if move == rename:
            partners[ranks[i]] = other_ranks[j]
        i, j = i - (move != insert), j - (move != delete)
    return line[-1], bool((np.diff(partners[partners >= 0]) > 0).all())


@njit(cache=True)
def zhang_shasha(costs: Costs, ids: Ids, other_ids: Ids, depths: Ids, other_depths: Ids) -> int:
    """The tree distance in 16 bytes per pair of nodes, where apted takes about 100."""
    starts, other_starts = _subtree_starts(depths), _subtree_starts(other_depths)
    trees = np.empty((len(ids), len(other_ids)), dtype=np.int64)
    forests = np.empty((len(ids) + 1, len(other_ids) + 1), dtype=np.int64)
    other_roots = _key_roots(other_depths, other_starts)
    for root in _key_roots(depths, starts):
        for other_root in other_roots:
            first, other_first = starts[root], other_starts[other_root]
            for j in range(other_first, other_root + 2):
                forests[first, j] = (j - other_first) * UNIT
            for i in range(first, root + 1):
                forests[i + 1, other_first] = forests[i, other_first] + UNIT
                for j in range(other_first, other_root + 1):
                    best = min(forests[i, j + 1], forests[i + 1, j]) + UNIT
                    if starts[i] == first and other_starts[j] == other_first:
                        best = trees[i, j] = min(best, forests[i, j] + costs[ids[i], other_ids[j]])
                    else:
                        best = min(best, forests[starts[i], other_starts[j]] + trees[i, j])
                    forests[i + 1, j + 1] = best
    return trees[-1, -1]


@njit(cache=True)
def _key_roots(depths: Ids, starts: Ids) -> list[int]:
    """The root, and every node with a sibling on its left."""
    return [
        node
        for node, depth in enumerate(depths)
        if depth == 0 or (starts[node] > 0 and depths[starts[node] - 1] == depth)
    ]
