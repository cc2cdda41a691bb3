"""The second pass over a source: labelled pages are read, checked, cut into tables and written as a shard."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from tsrlab.data_modules.coco import read_coco
from tsrlab.data_modules.labels import check_fit
from tsrlab.data_modules.page_words import open_staged_pdf, page_words
from tsrlab.data_modules.pages import tables_on, window
from tsrlab.data_modules.pairing import Page
from tsrlab.data_modules.pubtabnet import read_pubtabnet
from tsrlab.data_modules.scitsr import read_scitsr
from tsrlab.data_modules.shards import Packed, Summary, summarize, write_shard
from tsrlab.data_modules.tiling import grid_from_text, tile
from tsrlab.data_modules.voc import read_voc
from tsrlab.data_modules.yolo import read_yolo
from tsrlab.documents.geometry import holds_centre
from tsrlab.documents.ocr import read_words
from tsrlab.errors import InputError
from tsrlab.images import open_image
from tsrlab.sample import Annotation, Objects, Sample
from tsrlab.words import Word


@dataclass
class Shard:
    """counts: how many of its tables came from each format, were cut out, had boxes moved, and so on."""

    path: Path
    ocr: bool
    tables: list[Summary] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def write(self, pages: list[Page]) -> "Shard":
        write_shard((table for page in pages for table in self._tables(page)), self.path)
        if not self.tables:
            self.path.unlink()
        return self

    def _tables(self, page: Page) -> Iterator[Packed]:
        try:
            sample, content = _read(page)
            with _naming(page.labels.origin):
                drawn = tables_on(sample.objects)
        except InputError as error:
            self.problems.append(str(error))
            return
        for number, objects in enumerate(drawn, start=1):
            others = [other for other in drawn if other is not objects]
            mark = f"#{number}" if others else ""
            try:
                with _naming(page.labels.origin + mark):
                    table = replace(sample, id=page.id + mark, objects=tile(objects))
                    packed, notes = self._cut_out(table, others, content, page)
            except InputError as error:
                self.problems.append(str(error))
                continue
            self.counts.update([page.labels.kind, *notes, *["tiled"] * (table.objects is not objects)])
            self.tables.append(summarize(packed))
            yield packed

    def _cut_out(
        self, table: Sample, others: list[Objects], content: bytes | None, page: Page
    ) -> tuple[Packed, list[str]]:
        notes = []
        extent = tuple(table.objects.extent().tolist())
        if not any(holds_centre(extent, box) for _, box in table.words):
            if table.words and page.words and not others:
                raise InputError(
                    f"no word of {page.words.origin} lies in the table. Give them in the image's pixels."
                )
            table = replace(table, words=())
        elif page.pdf and not page.words:
            notes.append("pdf")
        if box := window(table.objects, others, table.image.size):
            words = tuple(word for word in table.words if holds_centre(box, word.box))
            table, content = replace(table, words=words).crop(*box), None
            notes.append("cropped")
        if self.ocr and not table.words:
            table = replace(table, words=read_words(table.image))
            notes.append("ocr")
        annotation = Annotation(table.id, table.document, table.words, table.objects)
        return Packed(annotation, content or _png(table.image), box[:2] if box else (0, 0)), notes


def _read(page: Page) -> tuple[Sample, bytes | None]:
    """The whole page, and its image file if it has one."""
    labels, origin, content = page.labels.read(), page.labels.origin, None
    if page.image:
        content = page.image.read()
        image = open_image(io.BytesIO(content), page.image.origin)
    match page.labels.kind:
        case "scitsr":
            if not (page.pdf and page.words):
                raise InputError(f"{origin}: its .pdf or its .chunk file is missing. Add both to the source.")
            with open_staged_pdf(page.pdf) as pdf:
                image, words, cells = read_scitsr(labels, page.words.read(), pdf.page(1), origin)
        case "pubtabnet":
            cells = read_pubtabnet(labels, origin)
            words = tuple(Word(cell.text, cell.box) for cell in cells if cell.box)
        case _:
            objects = _boxes(page, labels, image.size)
            return Sample(page.id, page.document, image, page_words(page, image), objects), content
    with _naming(origin):
        objects = grid_from_text(cells, image.size).objects()
    check_fit(objects, (0, 0), image.size, origin)
    return Sample(page.id, page.document, image, words, objects), content


def _boxes(page: Page, labels: bytes, size: tuple[int, int]) -> Objects:
    if page.labels.kind == "yolo":
        return read_yolo(labels, page.labels.origin, size, page.classes)
    return (read_coco if page.labels.kind == "coco" else read_voc)(labels, page.labels.origin, size)


@contextmanager
def _naming(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error


def _png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()
