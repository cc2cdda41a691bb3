"""What every model's pipeline takes and gives, for training, testing and `Recognizer` alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tsrlab.sample import Objects, Sample
from tsrlab.table import Table


class Recognition(NamedTuple):
    """A table and, from a detector, the boxes that it was made from."""

    table: Table
    objects: Objects | None = None


class TablePipeline(Protocol):
    @property
    def needs_words(self) -> bool:
        """Whether a table without words is an error. Such a model's cost grows with the words."""

    def check(self, sample: Sample) -> None:
        """Raise `InputError` if the model cannot take this table."""

    def inputs(self, samples: Sequence[Sample]) -> Any:
        """The network's tensors, on the CPU, in a NamedTuple."""

    def recognize(self, network: Any, inputs: Any, samples: Sequence[Sample]) -> list[Recognition]: ...
