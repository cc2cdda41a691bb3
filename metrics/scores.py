"""Every metric of one table, and their means over many."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsrlab.metrics.adjacency import adjacency
from tsrlab.metrics.grits import exact, grits_con, grits_loc, grits_top, has_boxes
from tsrlab.metrics.protocols import ProtocolName, protocol_named
from tsrlab.metrics.tree_edit import tree_of, tree_similarity, without_contents
from tsrlab.table import Table

GRITS = ("grits_top", "grits_con", "grits_loc")
NAMES = (*GRITS, "teds", "teds_struct", "exact", "adjacency_precision", "adjacency_recall", "adjacency_f1")
GROUPS = {"": slice(None), "_simple": slice(0, 1), "_complex": slice(1, 2)}
TOTALS_SHAPE = (2, len(NAMES), 4)


class TableScore(NamedTuple):
    """values: by name, without GriTS-Loc if a side has no boxes. slots: of both tables together."""

    values: dict[str, float]
    complex: bool
    slots: int


def score_table(
    pred: Table,
    target: Table,
    protocol: ProtocolName = "default",
    markup: tuple[str | None, str | None] = (None, None),
) -> TableScore:
    """`markup` is the HTML that each side was read from, which the pubtabnet protocol scores as written."""
    sources = markup if protocol_named(protocol).original_teds else (None, None)
    trees = tree_of(sources[0] or pred, protocol), tree_of(sources[1] or target, protocol)
    values = {"grits_top": grits_top(pred, target, protocol), "grits_con": grits_con(pred, target, protocol)}
    if has_boxes(pred) and has_boxes(target):
        values["grits_loc"] = grits_loc(pred, target, protocol)
    values["teds"] = tree_similarity(*trees, protocol)
    values["teds_struct"] = tree_similarity(without_contents(trees[0]), without_contents(trees[1]), protocol)
    values["exact"] = exact(pred, target)
    relations = adjacency(pred, target)._asdict() if pred.cells or not target.cells else _NO_RELATIONS
    values |= {f"adjacency_{name}": value for name, value in relations.items()}
    return TableScore(values, target.has_spans, pred.owners.size + target.owners.size)


_NO_RELATIONS = {"precision": 0.0, "recall": 0.0, "f1": 0.0}


def zero_score(target: Table) -> TableScore:
    """The score of a prediction that is missing or cannot be scored."""
    return TableScore(dict.fromkeys(NAMES, 0.0), target.has_spans, target.owners.size)


def tally(score: TableScore) -> NDArray[np.float64]:
    """[simple or complex, metric, (sum, tables, sum weighted by slots, slots)]. Tallies add up."""
    totals = np.zeros(TOTALS_SHAPE)
    totals[int(score.complex)] = [
        (0, 0, 0, 0)
        if (value := score.values.get(name)) is None
        else (value, 1, value * score.slots, score.slots)
        for name in NAMES
    ]
    return totals


def summarize(totals: NDArray[np.float64]) -> dict[str, float]:
    """Flat means such as `grits_con`, `grits_con_micro` and `grits_con_complex`, with the counts of tables.

    A metric is given only if every table has it.
    """
    summary: dict[str, float] = {}
    complete = totals[:, :, 1].sum(0) == totals[:, 0, 1].sum()
    for suffix, group in GROUPS.items():
        sums = totals[group].sum(0)
        summary[f"tables{suffix}"] = int(sums[0, 1])
        for name, is_complete, (total, tables, weighted, slots) in zip(
            NAMES, complete, sums.tolist(), strict=True
        ):
            if tables and is_complete:
                summary[name + suffix] = total / tables
                if name in GRITS and slots:
                    summary[f"{name}_micro{suffix}"] = weighted / slots
    return summary
