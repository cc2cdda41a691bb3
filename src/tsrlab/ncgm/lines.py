"""The rows, or the columns, that best explain noisy pairwise relations along one axis.

Cuts divide the words by their centres into lines. A word's range of lines starts at or before its own line
and ends at or after it, and two words are related if their ranges meet. The search maximises the summed
log-odds of the related pairs, less a cost per line and per crossed cut. Every decision thus rests on all the
pairs that it affects, and none on a single one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
LINE_COST = 0.5
# A span can explain a related pair, and only a cut can explain an unrelated one, so the search starts wary.
WARINESS = 10
ROUNDS = 2


class Ranges(NamedTuple):
    """Each word's first and last line, [N]."""

    first: Ints
    last: Ints


def find_lines(evidence: Floats, centres: NDArray[np.float64], weights: Floats, span_cost: float) -> Ranges:
    """evidence: [N, N] symmetric log-odds. centres: [N], along the axis. weights: [N]."""
    order = np.argsort(centres, kind="stable")
    weights = weights[order]
    evidence = evidence[order][:, order] * weights
    evidence *= weights[:, None]
    np.fill_diagonal(evidence, 0)
    tolls = span_cost * weights  # what each word pays per cut that it crosses
    wary = np.minimum(evidence, WARINESS * evidence)
    homes = _partition(wary, can_cut=np.diff(centres[order], prepend=-np.inf) > 0)
    first, last = _reach_back(wary, homes, homes, tolls), _reach(wary, homes, homes, tolls)
    del wary
    for _ in range(ROUNDS):
        last = _reach(evidence, homes, first, tolls)
        first = _reach_back(evidence, homes, last, tolls)
        homes, first, last = _drop_weak_cuts(evidence, tolls, np.stack([homes, first, last]))
    restore = np.argsort(order)
    return Ranges(first[restore], last[restore])


def _partition(evidence: Floats, can_cut: NDArray[np.bool_]) -> Ints:
    """The line of each of the sorted words, in the split into runs with the most evidence inside them."""
    count = len(evidence)
    totals = np.where(can_cut, 0.0, -np.inf)  # the best score so far if the open run starts at each word
    starts = np.zeros(count, dtype=np.int64)
    for word in range(count):
        totals[: word + 1] += evidence[word, word::-1].cumsum()[::-1]
        starts[word] = totals[: word + 1].argmax()
        if word + 1 < count:
            totals[word + 1] += totals[starts[word]]
    opens = np.zeros(count, dtype=np.int64)
    while count:
        count = starts[count - 1]
        opens[count] = 1
    return opens.cumsum() - 1


def _reach(evidence: Floats, homes: Ints, firsts: Ints, tolls: Floats) -> Ints:
    """The best last line of every word, given the first lines of all."""
    lines = np.arange(homes.max() + 1)
    gains = evidence @ (firsts[:, None] == lines).astype(np.float32) - tolls[:, None]
    gains[lines <= homes[:, None]] = 0
    return np.maximum(gains.cumsum(1).argmax(1), homes)


def _reach_back(evidence: Floats, homes: Ints, lasts: Ints, tolls: Floats) -> Ints:
    end = homes.max()
    return end - _reach(evidence, end - homes, end - lasts, tolls)


def _drop_weak_cuts(evidence: Floats, tolls: Floats, lines: Ints) -> Ints:
    """lines: [3, N], the own, first and last line of each word. Join neighbours while that gains."""

    def gain(cut: int) -> float:
        _, first, last = lines
        newly_related = evidence[last == cut][:, first == cut + 1].sum()
        return newly_related + tolls[(first <= cut) & (cut < last)].sum() + LINE_COST

    gains = [gain(cut) for cut in range(lines[0].max())]
    while gains and max(gains) > 0:
        cut = gains.index(max(gains))
        lines = lines - (lines > cut)
        del gains[cut]
        for neighbour in range(max(cut - 1, 0), min(cut + 1, len(gains))):
            gains[neighbour] = gain(neighbour)
    return lines
