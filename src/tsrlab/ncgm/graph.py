"""A table as NCGM sees it: one node per word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsrlab.ncgm.rulings import Rulings
from tsrlab.words import Word, dot_leaders


class Graph(NamedTuple):
    """boxes: [N, 4] in pixels. keys: [N, SLOTS, 3], of the tokens. size: the image's width and height.

    The image is there as `pixels` [H, W, 3] with the `regions` [N, 4] of the words in them, as `rulings`, or
    not at all. places: [N, 5], from `true_places`, if the table has labels.
    """

    boxes: NDArray[np.float32]
    keys: NDArray[np.int64]
    size: tuple[float, float]
    pixels: NDArray[np.uint8] | None = None
    regions: NDArray[np.float32] | None = None
    rulings: Rulings | None = None
    places: NDArray[np.int64] | None = None

    def select(self, nodes: NDArray[np.bool_]) -> "Graph":
        rulings = self.rulings
        return self._replace(
            boxes=self.boxes[nodes],
            keys=self.keys[nodes],
            regions=None if self.regions is None else self.regions[nodes],
            rulings=rulings and Rulings(rulings.nodes[nodes], rulings.pairs[:, nodes][:, :, nodes]),
            places=None if self.places is None else self.places[nodes],
        )


def node_words(words: Sequence[Word]) -> list[Word]:
    """Dot leaders and blanks are no cell's text, and would be half of the nodes in financial tables."""
    return [
        word for word, leads in zip(words, dot_leaders(words), strict=True) if not leads and word.text.strip()
    ]


def text_height(boxes: NDArray[np.float32]) -> float:
    """The unit of length, in pixels."""
    return max(float(np.median(boxes[:, 3] - boxes[:, 1])), 1e-3) if len(boxes) else 1.0
