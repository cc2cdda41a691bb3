"""Images, TIFFs and PDFs as the same thing: pages that have words and can be pictured."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from tsrlab.documents.geometry import View, turned_size
from tsrlab.documents.ink import paper_colour
from tsrlab.documents.pdf import Pdf, open_pdf
from tsrlab.documents.word_files import GivenWords, WordSource, is_tsv, read_records, read_tsv
from tsrlab.errors import InputError
from tsrlab.images import count_pages, open_image, to_rgb
from tsrlab.table import Source
from tsrlab.words import Box, Word


@dataclass(frozen=True)
class Page:
    """`turns` has the quarter turns that set a word upright, where a text layer tells them."""

    source: Source
    render: Callable[[tuple[int, int], Box], Image.Image]
    words: tuple[Word, ...] = ()
    numbered: bool = False
    turns: Mapping[Word, int] = field(default_factory=dict)

    @property
    def box(self) -> Box:
        return 0, 0, *self.source.size

    def picture(self, window: Box, scale: float, turns: int = 0) -> tuple[Image.Image, View]:
        width, height = (
            max(1, round(side * scale)) for side in (window[2] - window[0], window[3] - window[1])
        )
        image = self.render((width, height), window).rotate(-90 * turns, expand=True)
        return image, View(window, turned_size((width, height), turns), turns)


class Document(NamedTuple):
    pages: int
    page: Callable[[int], Page]


def is_pdf(document: object) -> bool:
    return isinstance(document, str | Path) and Path(document).suffix.lower() == ".pdf"


@contextmanager
def open_document(document: str | Path | Image.Image, words: WordSource | None = None) -> Iterator[Document]:
    if isinstance(document, Image.Image):
        yield Document(1, lambda number: _with_words(to_rgb(document), "", number, words))
        return
    path = Path(document)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the path of an image or a PDF.")
    if is_pdf(path):
        _refuse_pageless(words, path)
        with open_pdf(path) as pdf:
            yield Document(len(pdf), partial(_pdf_page, pdf, path.name, words))
        return
    pages = count_pages(path)
    if pages > 1:
        _refuse_pageless(words, path)
    yield Document(
        pages, lambda number: _with_words(open_image(path, str(path), number), path.name, number, words)
    )


def _refuse_pageless(words: WordSource | None, path: Path) -> None:
    if words is not None and not is_tsv(words):
        raise InputError(
            f"{path}: a list of words does not say which page it is of. Give Tesseract's TSV, or none."
        )


def _pdf_page(pdf: Pdf, name: str, tsv: WordSource | None, number: int) -> Page:
    page = pdf.page(number)
    source, turns = Source(name, number, page.size, "pt"), dict(page.turned_words)
    if tsv is not None and not turns:
        return Page(source, page.render, *read_tsv(tsv, page.size, number))
    return Page(source, page.render, tuple(turns), turns=turns)


def _with_words(image: Image.Image, name: str, number: int, words: WordSource | None) -> Page:
    given = GivenWords()
    if words is not None:
        given = read_tsv(words, image.size, number) if is_tsv(words) else read_records(words, image)
    return image_page(image, name, number, *given)


def image_page(image: Image.Image, name: str, number: int, words: tuple[Word, ...], numbered: bool) -> Page:
    return Page(Source(name, number, image.size, "px"), partial(_cut_out, image), words, numbered)


def _cut_out(image: Image.Image, size: tuple[int, int], window: Box) -> Image.Image:
    left, top, right, bottom = map(round, window)
    cut = Image.new("RGB", (right - left, bottom - top), paper_colour(image))
    cut.paste(image, (-left, -top))
    return cut.resize(size, Image.Resampling.BILINEAR)
