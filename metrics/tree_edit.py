"""TEDS: one minus the tree edit distance over the larger tree's size."""

from typing import NamedTuple

import numpy as np
from apted import APTED, Config
from numba import njit
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from tsrlab.metrics.grits import Ids, distinct
from tsrlab.metrics.protocols import ProtocolName, protocol_named
from tsrlab.metrics.tree_shortcuts import UNIT, Costs, sequence_bound, zhang_shasha
from tsrlab.metrics.trees import Tree, markup_tree, table_tree
from tsrlab.table import Table

MAX_APTED_PAIRS = 10_000  # of nodes; past this apted takes most of the scoring time, and at last gigabytes


def teds(pred: Table | str, target: Table | str, protocol: ProtocolName = "default") -> float:
    """Each side is a `Table` or its HTML."""
    return tree_similarity(tree_of(pred, protocol), tree_of(target, protocol), protocol)


def teds_struct(pred: Table | str, target: Table | str, protocol: ProtocolName = "default") -> float:
    """TEDS with the cells' contents left out."""
    first, second = (without_contents(tree_of(side, protocol)) for side in (pred, target))
    return tree_similarity(first, second, protocol)


def tree_of(table: Table | str, protocol: ProtocolName) -> Tree:
    if isinstance(table, Table):
        return table_tree(table)
    return (
        markup_tree(table) if protocol_named(protocol).original_teds else table_tree(Table.from_html(table))
    )


def without_contents(tree: Tree) -> Tree:
    return tree._replace(contents=[""] * len(tree.contents))


def tree_similarity(pred: Tree, target: Tree, protocol: ProtocolName = "default") -> float:
    may_be_negative = protocol_named(protocol).original_teds
    if pred[:3] == target[:3]:
        return 1.0
    similarity = 1 - _distance(pred, target) / UNIT / max(pred.size, target.size)
    return similarity if may_be_negative else max(0.0, similarity)


def _distance(first: Tree, second: Tree) -> int:
    (labels, ids), (other_labels, other_ids) = (
        distinct(list(zip(tree.kinds, tree.contents, strict=True))) for tree in (first, second)
    )
    (kinds, contents), (other_kinds, other_contents) = (
        zip(*labels, strict=True),
        zip(*other_labels, strict=True),
    )
    _, kind_ids = distinct(kinds + other_kinds)
    costs = _rename_costs(
        cdist(contents, other_contents, scorer=Levenshtein.distance, dtype=np.int32),
        np.array([len(content) for content in contents + other_contents]),
        kind_ids,
    )
    arrays = costs, ids, other_ids, np.array(first.depths), np.array(second.depths)
    bound, is_reached = sequence_bound(*arrays)
    if is_reached:
        return bound
    if len(ids) * len(other_ids) > MAX_APTED_PAIRS:
        return zhang_shasha(*arrays)
    return APTED(_root(first, ids), _root(second, other_ids), _Config(costs)).compute_edit_distance()


@njit(cache=True)
def _rename_costs(edits: Costs, lengths: Ids, kinds: Ids) -> Costs:
    """Overwrite `edits` [N, M]. lengths, kinds: [N + M]."""
    for i, j in np.ndindex(edits.shape):
        other = len(edits) + j
        longer = max(1, int(lengths[i]), int(lengths[other]))
        share = int(edits[i, j]) / longer if kinds[i] == kinds[other] else 1.0
        edits[i, j] = round(share * UNIT)
    return edits


class _Node(NamedTuple):
    label: int
    depth: int
    children: list["_Node"]


def _root(tree: Tree, ids: Ids) -> _Node:
    stack: list[_Node] = []
    for label, depth in zip(ids.tolist(), tree.depths, strict=True):
        children = []
        while stack and stack[-1].depth > depth:
            children.append(stack.pop())
        stack.append(_Node(label, depth, children[::-1]))
    return stack[0]


class _Config(Config):
    def __init__(self, costs: Costs) -> None:
        self.cost = costs.item

    def delete(self, node: _Node) -> int:
        return UNIT

    insert = delete

    def rename(self, node1: _Node, node2: _Node) -> int:
        return self.cost(node1.label, node2.label)

    def cost_key(self, node: _Node) -> int:
        return node.label
