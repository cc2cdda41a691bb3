"""One split of several sources as one list of tables, each there once and under an id of its own."""

from bisect import bisect_right
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.shards import ShardedTables
from tsrlab.errors import InputError
from tsrlab.sample import Annotation, Sample

Labelled = GeneratedTables | ShardedTables


class Mixed:
    """A table whose id an earlier source has too gets "@" and its source's number, counted from 1."""

    def __init__(self, parts: Sequence[Labelled], held_out: Sequence[Labelled] = ()) -> None:
        """A table that is also in `held_out`, or in an earlier part, is skipped."""
        self.parts, self.with_words = parts, True
        self.starts = [0, *accumulate(map(len, parts))]
        self.positions = np.arange(self.starts[-1])
        self.renamed = np.zeros(self.starts[-1], dtype=bool)
        if len(parts) > 1:
            keys = _column(parts, "key")
            first = np.sort(np.unique(keys, return_index=True)[1])
            self.positions = first[~np.isin(keys[first], _column(held_out, "key"))]
            ids = [part.index("id")["id"] for part in parts]
            for number in range(1, len(parts)):
                earlier = pa.concat_arrays([column.combine_chunks() for column in ids[:number]])
                self.renamed[slice(*self.starts[number : number + 2])] = pc.is_in(ids[number], earlier)
        self.skipped = self.starts[-1] - len(self.positions)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: int) -> Sample:
        part, position, mark = self._locate(index)
        sample = part.sample(position, self.with_words)
        return replace(sample, id=sample.id + mark) if mark else sample

    def annotated(self, index: int) -> Annotation:
        part, position, mark = self._locate(index)
        annotation = part.annotated(position)
        return annotation._replace(id=annotation.id + mark)

    def without_words(self) -> Self:
        """The same tables, faster, for training a model that does not look at words."""
        tables = copy(self)
        tables.with_words = False
        return tables

    def column(self, name: str) -> NDArray[Any]:
        """One field of every table's `Summary`, such as its number of "words" or "boxes"."""
        return _column(self.parts, name)[self.positions]

    def keep_subset(self, count: int, seed: int) -> None:
        """A larger subset of the same seed holds a smaller one."""
        if count > len(self):
            raise InputError(
                f"train_tables is {count:,}, but there are only {len(self):,}. Lower it, or add a source."
            )
        self.positions = np.sort(np.random.default_rng(seed).permutation(self.positions)[:count])

    def _locate(self, index: int) -> tuple[Labelled, int, str]:
        position = int(self.positions[index])
        number = bisect_right(self.starts, position)
        return (
            self.parts[number - 1],
            position - self.starts[number - 1],
            f"@{number}" * bool(self.renamed[position]),
        )


def _column(parts: Sequence[Labelled], name: str) -> NDArray[Any]:
    return np.concatenate([np.empty(0, np.int64), *(part.index(name)[name].to_numpy() for part in parts)])
