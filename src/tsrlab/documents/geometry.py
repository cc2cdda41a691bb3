"""Maps between the coordinates of a page and those of a picture of it."""

from collections.abc import Iterable
from typing import NamedTuple

from tsrlab.words import Box, Word

Size = tuple[float, float]


class View(NamedTuple):
    """A `window` of a page, turned clockwise by `turns` quarter turns and stretched to `size`."""

    window: Box
    size: Size
    turns: int = 0

    def from_page(self, box: Box) -> Box:
        left, top, right, bottom = self.window
        width, height = right - left, bottom - top
        shares = (
            (box[0] - left) / width,
            (box[1] - top) / height,
            (box[2] - left) / width,
            (box[3] - top) / height,
        )
        return _stretch(_turn(shares, self.turns), (0, 0, *self.size))

    def to_page(self, box: Box) -> Box:
        width, height = self.size
        shares = box[0] / width, box[1] / height, box[2] / width, box[3] / height
        return _stretch(_turn(shares, -self.turns), self.window)

    def words(self, words: Iterable[Word]) -> tuple[Word, ...]:
        return tuple(Word(text, self.from_page(box)) for text, box in words)


def _turn(shares: Box, turns: int) -> Box:
    for _ in range(turns % 4):
        shares = 1 - shares[3], shares[0], 1 - shares[1], shares[2]
    return shares


def _stretch(shares: Box, window: Box) -> Box:
    left, top, right, bottom = window
    width, height = right - left, bottom - top
    return (
        left + shares[0] * width,
        top + shares[1] * height,
        left + shares[2] * width,
        top + shares[3] * height,
    )


def union(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def shared_area(one: Box, other: Box) -> float:
    return area((max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])))


def grown(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def turned_size(size: Size, turns: int) -> Size:
    return (size[1], size[0]) if turns % 2 else size


def words_inside(words: Iterable[Word], window: Box) -> tuple[Word, ...]:
    return tuple(word for word in words if holds_centre(window, word.box))


def holds_centre(window: Box, box: Box) -> bool:
    return window[0] <= (box[0] + box[2]) / 2 <= window[2] and window[1] <= (box[1] + box[3]) / 2 <= window[3]
