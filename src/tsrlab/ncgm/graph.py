"""A table as NCGM sees it: one node per word or phrase."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsrlab.ncgm.rulings import Rulings
from tsrlab.words import Word


class Graph(NamedTuple):
    """boxes: [N, 4] in pixels. keys: [N, SLOTS, 3], of the tokens. size: the image's width and height.
    openings: [N], the part of each box's width that its first word takes.

    The image is there as `pixels` [H, W, 3] with the `regions` [N, 4] of the words in them, as `rulings`, or
    not at all. places: [N, 5], from `true_places`, if the table has labels.
    """

    boxes: NDArray[np.float32]
    keys: NDArray[np.int64]
    size: tuple[float, float]
    first_words: Sequence[Word]
    openings: NDArray[np.float32]
    pixels: NDArray[np.uint8] | None = None
    regions: NDArray[np.float32] | None = None
    rulings: Rulings | None = None
    places: NDArray[np.int64] | None = None

    def select(self, nodes: NDArray[np.bool_]) -> "Graph":
        rulings = self.rulings
        return self._replace(
            boxes=self.boxes[nodes],
            keys=self.keys[nodes],
            first_words=list(compress(self.first_words, nodes)),
            openings=self.openings[nodes],
            regions=None if self.regions is None else self.regions[nodes],
            rulings=rulings and Rulings(rulings.nodes[nodes], rulings.pairs[:, nodes][:, :, nodes]),
            places=None if self.places is None else self.places[nodes],
        )


def text_height(boxes: NDArray[np.float32]) -> float:
    """The unit of length, in pixels."""
    return max(float(np.median(boxes[:, 3] - boxes[:, 1])), 1e-3) if len(boxes) else 1.0
