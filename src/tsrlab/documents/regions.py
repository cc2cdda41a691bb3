"""From a document to the regions that hold its tables, each as a `Sample` that a model can take."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from PIL import Image

from tsrlab.documents.geometry import View, grown, holds_centre, union, words_inside
from tsrlab.documents.ink import ink_box, ink_lines, paper_colour
from tsrlab.documents.ocr import read_words
from tsrlab.documents.pages import Page, is_pdf, open_document
from tsrlab.documents.reading_order import line_height, text_lines
from tsrlab.documents.word_files import WordSource
from tsrlab.errors import InputError
from tsrlab.sample import Sample
from tsrlab.table import Source
from tsrlab.words import Box, Word

MARGIN, MAX_MARGIN = 1.0, 200  # in line heights, and in the page's unit
PDF_LINE_PIXELS, SCAN_SCALE, MAX_PICTURE_PIXELS = 24, 200 / 72, 25_000_000
MAX_WORDS = 50_000


@dataclass(frozen=True)
class Reading:
    """Which parts of a document to read. `detect` is on for PDFs and off for images unless it is set."""

    pages: Sequence[int] | None = None
    box: Box | None = None
    detect: bool | None = None
    ocr: bool = False

    def __post_init__(self) -> None:
        if self.box and self.detect:
            raise InputError("A box and detection both say where the table is. Give one of them.")
        if self.box and not (
            len(self.box) == 4 and min(self.box[2] - self.box[0], self.box[3] - self.box[1]) > 1
        ):
            raise InputError(
                f"The box {self.box} holds nothing. Give left, top, right and bottom, in pixels or PDF points."
            )


@dataclass(frozen=True)
class Region:
    """`view` maps the page to `sample.image`. `picture` is the same view, with its surroundings left in.

    `originals` has each of the sample's words as it lay on the page, in the order that they came in.
    `boxed` regions were drawn around the table, so all their words should be in it.
    """

    sample: Sample
    picture: Image.Image
    view: View
    source: Source
    originals: dict[Word, Word]
    numbered: bool = False
    boxed: bool = False


def read_regions(
    document: str | Path | Image.Image, id: str, words: WordSource | None, reading: Reading
) -> Iterator[Region | InputError]:
    """A page that fails gives its error, and the next page follows."""
    origin = "the image" if isinstance(document, Image.Image) else str(document)
    detect = is_pdf(document) and not reading.box if reading.detect is None else reading.detect
    try:
        with open_document(document, words) as opened:
            for number in dict.fromkeys(reading.pages or range(1, opened.pages + 1)):
                page_id = f"{id}-p{number}" if is_pdf(document) or opened.pages > 1 else id
                try:
                    if not 1 <= number <= opened.pages:
                        raise InputError(
                            f"{origin}: there is no page {number}. Give one from 1 to {opened.pages}."
                        )
                    yield from _regions(opened.page(number), page_id, origin, reading, detect)
                except InputError as error:
                    yield error
    except InputError as error:
        yield error


def _regions(page: Page, id: str, origin: str, reading: Reading, detect: bool) -> Iterator[Region]:
    try:
        if len(page.words) > MAX_WORDS:
            raise InputError(f"page {page.source.page} has over {MAX_WORDS:,} words. Split it.")
        if detect:
            from tsrlab.documents.detection import find_tables

            for number, found in enumerate(find_tables(page, _main_turns(page, page.words, 0)), start=1):
                yield cut_region(page, f"{id}-t{number}", found.box, reading.ocr, found.turns)
        elif reading.box:
            if not holds_centre(page.box, reading.box):
                width, height = page.source.size
                raise InputError(
                    f"the box {reading.box} lies off page {page.source.page}, which is {width:.0f} x {height:.0f} "
                    f"{page.source.unit}. Give it in that unit, from the top left corner."
                )
            yield cut_region(page, id, reading.box, reading.ocr)
        else:
            yield cut_region(page, id, None, reading.ocr)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error


def cut_region(page: Page, id: str, box: Box | None, ocr: bool = False, turns: int = 0) -> Region:
    """Trim `box`, or the page, to its content and give it a set margin, so that the crop changes nothing."""
    boxed = box is not None
    words = words_inside(page.words, box) if box else page.words
    box = _on_page(page, box or page.box)
    turns = _main_turns(page, words, turns)
    line = _line_height(words, turns)
    scale = _scale(page, box, line)
    picture, view = page.picture(box, scale, turns)
    ink = ink_box(picture)
    if ink and ocr and not words:
        words = tuple(Word(text, view.to_page(place)) for text, place in read_words(picture))
        line = _line_height(words, turns)
    if not line:
        line = 1.3 * median([bottom - top for top, bottom in ink_lines(picture)] or [8]) / scale

    content = [word.box for word in words_inside(words, box)] + ([view.to_page(ink)] if ink else [])
    tight = _on_page(page, union(content or [box]))
    picture, view = page.picture(grown(tight, math.ceil(min(MARGIN * line, MAX_MARGIN))), scale, turns)
    image = Image.new("RGB", picture.size, paper_colour(picture))
    left, top, right, bottom = map(round, view.from_page(tight))
    image.paste(picture.crop((left, top, right, bottom)), (left, top))

    placed = view.words(words)
    ordered = placed if page.numbered else tuple(word for text in text_lines(placed) for word in text)
    source = page.source._replace(rotation=90 * turns)
    originals = dict(zip(placed, words, strict=True))
    return Region(Sample(id, id, image, ordered), picture, view, source, originals, page.numbered, boxed)


def _on_page(page: Page, box: Box) -> Box:
    """In whole units, so that an image is cut and never resampled."""
    width, height = map(math.ceil, page.source.size)
    left, top = max(0, math.floor(box[0] + 1e-6)), max(0, math.floor(box[1] + 1e-6))
    right, bottom = math.ceil(min(width, box[2] - 1e-6)), math.ceil(min(height, box[3] - 1e-6))
    return left, top, max(right, left + 1), max(bottom, top + 1)


def _main_turns(page: Page, words: Sequence[Word], default: int) -> int:
    counts = Counter(page.turns[word] for word in words if word in page.turns)
    return counts.most_common(1)[0][0] if counts else default


def _line_height(words: Sequence[Word], turns: int) -> float:
    return line_height(View((0, 0, 1, 1), (1, 1), turns).words(words))


def _scale(page: Page, box: Box, line: float) -> float:
    """Pixels of the picture per unit of the page."""
    if page.source.unit == "px":
        return 1
    area = (box[2] - box[0] + 2 * line + 2) * (box[3] - box[1] + 2 * line + 2)
    return min(PDF_LINE_PIXELS / line if line else SCAN_SCALE, math.sqrt(MAX_PICTURE_PIXELS / area))
