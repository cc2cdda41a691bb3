"""What every model's pipeline takes and gives, for training, testing and `Recognizer` alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tsrlab.sample import Objects, Sample
from tsrlab.table import Table


class Recognition(NamedTuple):
    """A table, and what it was made from.

    links: [3, N, N], from a graph network: whether two of its words share a cell, a row, a column.
    """

    table: Table
    objects: Objects
    links: NDArray[np.bool_] | None = None


class TablePipeline(Protocol):
    @property
    def needs_words(self) -> bool:
        """Whether a table without words is an error. Such a model's cost grows with the words."""

    def check(self, sample: Sample) -> None:
        """Raise `InputError` if the model cannot take this table."""

    def inputs(self, samples: Sequence[Sample]) -> Any:
        """What the network takes, in a NamedTuple. The caller moves any tensors in it to the device."""

    def recognize(self, network: Any, inputs: Any, samples: Sequence[Sample]) -> list[Recognition]: ...
