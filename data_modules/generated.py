"""Seeded tables drawn on the fly, with exact boxes and words. They need no files and no network."""

from random import Random

from tsrlab.data_modules.generated_content import Shape, draw_shape
from tsrlab.data_modules.generated_image import paint
from tsrlab.data_modules.generated_layout import Layout

from tsrlab.data_modules.files import Split
from tsrlab.sample import Annotation, Sample

COUNTS: dict[Split, int] = {"train": 20_000, "val": 100, "test": 200}


class GeneratedTables:
    def __init__(self, split: Split) -> None:
        self.split = split

    def __len__(self) -> int:
        return COUNTS[self.split]

    def __getitem__(self, index: int) -> Sample:
        random, layout, (id, document, words, objects) = self._lay_out(index)
        return Sample(id, document, paint(random, layout), words, objects)

    def annotated(self, index: int) -> Annotation:
        return self._lay_out(index)[2]

    def shape(self, index: int) -> Shape:
        return draw_shape(Random(self._id(index)))

    def _id(self, index: int) -> str:
        return f"generated_{self.split}_{index}"

    def _lay_out(self, index: int) -> tuple[Random, Layout, Annotation]:
        id = self._id(index)
        random = Random(id)
        layout = Layout(random, draw_shape(random))
        words = tuple(word for word, _ in layout.placed)
        return random, layout, Annotation(id, id, words, layout.grid.objects())
