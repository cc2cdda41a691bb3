"""Seeded tables drawn on the fly, with exact boxes and words. They need no files and no network."""

from functools import cache
from random import Random

import pyarrow as pa

from tsrlab.data_modules.files import SPLITS, Split
from tsrlab.data_modules.generated_content import Shape, draw_shape
from tsrlab.data_modules.generated_image import paint
from tsrlab.data_modules.generated_layout import Layout
from tsrlab.data_modules.shards import Summary, index_of
from tsrlab.sample import Annotation, Sample

COUNTS: dict[Split, int] = {"train": 20_000, "val": 100, "test": 200}


class GeneratedTables:
    def __init__(self, split: Split, count: int | None = None) -> None:
        self.split, self.count = split, count or COUNTS[split]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        return self.sample(index, with_words=True)

    def sample(self, index: int, with_words: bool) -> Sample:
        random, layout, (id, document, words, objects) = self._lay_out(index)
        return Sample(id, document, paint(random, layout), words if with_words else (), objects)

    def annotated(self, index: int) -> Annotation:
        return self._lay_out(index)[2]

    def shape(self, index: int) -> Shape:
        return draw_shape(Random(self.id(index)))

    def index(self, *columns: str) -> pa.Table:
        """These fields of every table's `Summary`. Sizes are estimates, which take no laying out."""
        return _index(self.split).select(columns)[: self.count]

    def id(self, index: int) -> str:
        return f"generated_{self.split}_{index}"

    def _lay_out(self, index: int) -> tuple[Random, Layout, Annotation]:
        id = self.id(index)
        random = Random(id)
        layout = Layout(random, draw_shape(random))
        words = tuple(word for word, _ in layout.placed)
        return random, layout, Annotation(id, id, words, layout.grid.objects())


@cache
def _index(split: Split) -> pa.Table:
    tables = GeneratedTables(split)
    shapes = ((tables.id(index), *tables.shape(index)[1:]) for index in range(len(tables)))
    first_key = -1 - SPLITS.index(split) * max(COUNTS.values())  # real tables' keys are not negative
    return index_of(
        Summary(id, first_key - index, rows * (columns + 2), rows + columns + 2)
        for index, (id, rows, columns) in enumerate(shapes)
    )
