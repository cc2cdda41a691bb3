"""Which words become nodes, alone or as phrases. Phrases halve the nodes, and so quarter the pairs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tsrlab.ncgm.graph import Graph, text_height
from tsrlab.ncgm.tokens import SLOTS, slot_keys
from tsrlab.words import Word, dot_leaders

SPACE, CLEAR_GAP, ALIGNED = 0.4, 0.6, 0.05  # in text heights
COLUMN_WORDS, COLUMN_SHARE = 3, 0.7  # so many aligned words, and for this part of the lines, may be a column


def node_words(words: Sequence[Word]) -> list[Word]:
    """Dot leaders and blanks are no cell's text, and would be half of the nodes in financial tables."""
    return [
        word for word, leads in zip(words, dot_leaders(words), strict=True) if not leads and word.text.strip()
    ]


def graph_of(words: Sequence[Word], size: tuple[float, float], as_phrases: bool) -> Graph:
    words = node_words(words)
    nodes = phrases(words) if as_phrases and words else [[word] for word in words]
    members = _boxes([word for node in nodes for word in node])
    starts = np.cumsum([0, *map(len, nodes)])[:-1]
    boxes = np.hstack(
        [np.minimum.reduceat(members[:, :2], starts), np.maximum.reduceat(members[:, 2:], starts)]
    )
    keys = np.array([slot_keys(" ".join([word.text for word in node])) for node in nodes], np.int64)
    openings = (members[starts, 2] - boxes[:, 0]) / (boxes[:, 2] - boxes[:, 0] + 1e-6)
    return Graph(boxes, keys.reshape(-1, SLOTS, 3), size, [node[0] for node in nodes], openings)


def phrases(words: Sequence[Word]) -> list[list[Word]]:
    """Runs of words that only a space parts. Where a column might start they stay apart, for the network to judge."""
    words = sorted(words, key=lambda word: (word.box, word.text))
    boxes = _boxes(words)
    left, top, right, bottom = (boxes / text_height(boxes)).T
    level = (top + bottom) / 2
    covers = (top[:, None] < level) & (level < bottom[:, None])
    gaps = np.where(np.tril(covers & covers.T, -1), left[:, None] - right, np.float32(np.inf))
    previous, gap = gaps.argmin(1), gaps.min(1)

    def aligned_with(edges: NDArray[np.float32]) -> NDArray[np.int64]:
        return edges.searchsorted(left + ALIGNED) - edges.searchsorted(left - ALIGNED)

    in_most_lines = aligned_with(left) >= max(COLUMN_WORDS, COLUMN_SHARE * np.isinf(gap).sum())
    joins = (gap < SPACE) & (aligned_with(left[gap > CLEAR_GAP]) == 0) & ~in_most_lines
    found: list[list[Word]] = []
    by_last_word: dict[int, list[Word]] = {}
    for index, (before, joined) in enumerate(zip(previous.tolist(), joins.tolist(), strict=True)):
        phrase = by_last_word.pop(before, []) if joined else []
        if not phrase:
            found.append(phrase)
        phrase.append(words[index])
        by_last_word[index] = phrase
    return found


def _boxes(words: Sequence[Word]) -> NDArray[np.float32]:
    return np.array([word.box for word in words], np.float32).reshape(-1, 4)
