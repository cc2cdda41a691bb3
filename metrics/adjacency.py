"""Adjacency relations: each cell with text, paired with its nearest such neighbours right and below."""

from collections import Counter
from typing import NamedTuple

from tsrlab.table import Table


class Adjacency(NamedTuple):
    precision: float
    recall: float
    f1: float


def adjacency(pred: Table, target: Table) -> Adjacency:
    """A side with no relations has made no error, so its ratio is 1."""
    predicted, true = _relations(pred), _relations(target)
    if predicted == true:
        return Adjacency(1.0, 1.0, 1.0)
    correct = (Counter(predicted) & Counter(true)).total()
    precision, recall = (correct / len(side) if side else 1.0 for side in (predicted, true))
    return Adjacency(precision, recall, 2 * correct / (len(predicted) + len(true)))


def adjacency_precision(pred: Table, target: Table) -> float:
    return adjacency(pred, target).precision


def adjacency_recall(pred: Table, target: Table) -> float:
    return adjacency(pred, target).recall


def adjacency_f1(pred: Table, target: Table) -> float:
    return adjacency(pred, target).f1


def _relations(table: Table) -> list[tuple[str, str, str, int]]:
    """(text, neighbour's text, direction, blank slots between), once per pair of cells."""
    texts = [cell.text for cell in table.cells]
    pairs = {}
    for direction, lines in (("right", table.owners), ("below", table.owners.T)):
        for line in lines.tolist():
            previous, blanks = -1, 0
            for owner in line:
                if not texts[owner]:
                    blanks += 1
                elif owner != previous:
                    if previous >= 0:
                        pairs[previous, owner] = (texts[previous], texts[owner], direction, blanks)
                    previous, blanks = owner, 0
    return list(pairs.values())
