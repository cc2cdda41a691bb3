"""What every data source yields: an image, its words and its labelled boxes."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from statistics import median
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tsrlab.words import Word


class Label(IntEnum):
    """PubTables-1M's classes, in its order."""

    TABLE = 0
    COLUMN = 1
    ROW = 2
    COLUMN_HEADER = 3
    PROJECTED_ROW_HEADER = 4
    SPANNING_CELL = 5


@dataclass(frozen=True)
class Objects:
    """Labelled boxes, annotated or predicted.

    boxes: [N, 4] left, top, right, bottom in pixels. labels: [N] `Label` values. scores: [N].
    """

    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    scores: NDArray[np.float64]

    @classmethod
    def annotated(cls, boxes: object, labels: object) -> Self:
        label_array = np.asarray(labels, dtype=np.int64)
        return cls(np.asarray(boxes, dtype=np.float64).reshape(-1, 4), label_array, np.ones(len(label_array)))

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, which: Any) -> Self:
        return type(self)(self.boxes[which], self.labels[which], self.scores[which])

    def extent(self) -> NDArray[np.float64]:
        """The box [4] around all the objects."""
        return np.concatenate([self.boxes[:, :2].min(0), self.boxes[:, 2:].max(0)])

    def row_height(self) -> float:
        """The median."""
        rows = self.boxes[self.labels == Label.ROW]
        return median((rows[:, 3] - rows[:, 1]).tolist())


class Annotation(NamedTuple):
    """A `Sample` without its image."""

    id: str
    document: str
    words: tuple[Word, ...]
    objects: Objects


@dataclass(frozen=True)
class Sample:
    """One table. Its rows and columns tile it; `objects` is empty when it has no labels."""

    id: str
    document: str
    image: Image.Image
    words: tuple[Word, ...] = ()
    objects: Objects = field(default_factory=lambda: Objects.annotated([], []))

    def crop(self, left: int, top: int, right: int, bottom: int) -> Self:
        """Cut out a window, white where it leaves the image. Words and boxes move with it."""
        image = Image.new("RGB", (right - left, bottom - top), "white")
        image.paste(self.image, (-left, -top))
        words = tuple(
            Word(text, (x0 - left, y0 - top, x1 - left, y1 - top)) for text, (x0, y0, x1, y1) in self.words
        )
        objects = replace(self.objects, boxes=self.objects.boxes - np.array([left, top, left, top]))
        return replace(self, image=image, words=words, objects=objects)
