"""The order in which words are read, from their boxes alone."""

import unicodedata
from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from statistics import median

from tsrlab.words import Box, Word

SAME_LINE = 0.4  # the overlap, as a part of the smaller height, that joins a word to a line


def height(box: Box) -> float:
    return box[3] - box[1]


def line_height(words: Iterable[Word]) -> float:
    """The median, which is 0 without words."""
    return median([height(word.box) for word in words] or [0])


def text_lines(words: Sequence[Word]) -> list[list[Word]]:
    """Lines from the top, each from the left.

    Words of the usual height found the lines, so that a superscript or a tall bracket only joins one.
    """
    usual = line_height(words)
    middles: list[float] = []
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: (abs(height(word.box) - 1.1 * usual), word.box, word.text)):
        middle = (word.box[1] + word.box[3]) / 2
        place = bisect(middles, middle)
        nearby = lines[max(place - 1, 0) : place + 1]
        home = max(nearby, key=lambda line: _overlap(word.box, line[0].box), default=None)
        if home and _overlap(word.box, home[0].box) >= SAME_LINE:
            home.append(word)
        else:
            middles.insert(place, middle)
            lines.insert(place, [word])
    return [sorted(line, key=lambda word: (word.box, word.text)) for line in lines]


def phrases_per_line(words: Sequence[Word]) -> list[int]:
    """A phrase ends at a gap that is wider than a space."""
    return [
        1 + sum(after.box[0] - before.box[2] > 0.7 * height(before.box) for before, after in pairwise(line))
        for line in text_lines(words)
    ]


def _overlap(first: Box, second: Box) -> float:
    shared = min(first[3], second[3]) - max(first[1], second[1])
    return (shared + 1e-6) / (min(height(first), height(second)) + 1e-6)


def in_reading_order(words: Sequence[Word]) -> list[Word]:
    """For the words of one cell. Arabic and Hebrew run from the right."""
    return [word for line in text_lines(words) for word in _along_line(line)]


def _along_line(line: list[Word]) -> list[Word]:
    directions = [_direction(word) for word in line]
    main = -1 if any(directions) and sum(directions) <= 0 else 1
    runs = [list(run)[::step] for step, run in groupby(line, lambda word: _direction(word) or main)]
    return [word for run in runs[::main] for word in run]


def _direction(word: Word) -> int:
    """By the first letter: 1 from the left, -1 from the right, and 0 without one."""
    classes = map(unicodedata.bidirectional, word.text)
    return next((1 if kind == "L" else -1 for kind in classes if kind in ("L", "R", "AL")), 0)


def runs_sideways(words: Iterable[Word]) -> bool:
    """Boxes cannot tell whether such text runs up or down."""
    return any(len(text) > 3 and height(box) > 1.5 * (box[2] - box[0]) for text, box in words)
