"""PDF pages as a viewer shows them: their picture, and the words of their text layer."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL import Image

from tsrlab.documents.geometry import Size, View, holds_centre, union
from tsrlab.errors import InputError
from tsrlab.words import DOTS, LEADER_DOTS, Box, Word

# In line heights. A raised character starts a word, or a footnote mark would turn 5.2 into 5.21.
WORD_GAP, RAISED, LOWERED = 0.25, 0.15, 0.35
_LEADER_OR_TEXT = re.compile(rf"[{DOTS}]{{{LEADER_DOTS},}}|.+?(?=[{DOTS}]{{{LEADER_DOTS}}}|$)")
_SOFT_HYPHENS = "\x02\xad\ufffe"  # PDFium's marks for a hyphen at the end of a line
_UNIT = (0.0, 0.0, 1.0, 1.0)


class _Character(NamedTuple):
    """`turns` clockwise quarter turns set it upright; `upright` and `baseline` are its place after them."""

    text: str
    box: Box
    turns: int
    upright: Box
    baseline: float


class PdfPage:
    """`size` and all boxes are in points, from the top left corner of the cropped and rotated page."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page = page
        self.size: Size = page.get_size()

    def render(self, size: tuple[int, int], window: Box | None = None) -> Image.Image:
        """The page, or a window of it, in `size` pixels. What lies beyond the page is white."""
        page = View(window or (0, 0, *self.size), size).from_page((0, 0, *self.size))
        left, top, right, bottom = map(round, page)
        bitmap = pdfium.PdfBitmap.new_native(*size, raw.FPDFBitmap_BGR)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, *size)
        raw.FPDF_RenderPageBitmap(
            bitmap, self._page, left, top, right - left, bottom - top, 0, raw.FPDF_ANNOT
        )
        return bitmap.to_pil()

    def words(self, size: Size | None = None) -> tuple[Word, ...]:
        """The text layer's words, in points or in the pixels of a rendering of `size`."""
        return View((0, 0, *self.size), size or self.size).words(word for word, _ in self.turned_words)

    @cached_property
    def turned_words(self) -> list[tuple[Word, int]]:
        """Each word, with the clockwise quarter turns that set it upright."""
        runs: list[list[_Character]] = [[]]
        for character in self._characters():
            if character is None or (runs[-1] and not _continues(runs[-1], character)):
                runs.append([])
            if character is not None:
                runs[-1].append(character)
        words = (
            (_word(run[slice(*part.span())]), run[0].turns)
            for run in runs
            for part in _LEADER_OR_TEXT.finditer("".join(character.text for character in run))
        )
        return [(word, turns) for word, turns in words if holds_centre((0, 0, *self.size), word.box)]

    def _characters(self) -> Iterator[_Character | None]:
        """None stands for white space."""
        left, bottom, right, top = self._page.get_bbox()
        rotation = self._page.get_rotation() // 90
        shown = View((left, -top, right, -bottom), self.size, rotation)
        text_page = self._page.get_textpage()
        x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
        for index in range(text_page.count_chars()):
            text = chr(min(raw.FPDFText_GetUnicode(text_page, index), 0x10FFFF))
            if text.isspace():
                yield None
                continue
            left, bottom, right, top = text_page.get_charbox(index, loose=True)
            raw.FPDFText_GetCharOrigin(text_page, index, x, y)
            raw.FPDFText_GetMatrix(text_page, index, matrix)
            turns = (2 * (matrix.a < 0)) if abs(matrix.a) >= abs(matrix.b) else (1 + 2 * (matrix.b < 0))
            box, upright = (left, -top, right, -bottom), View(_UNIT, (1, 1), turns)
            yield _Character(
                "-" if text in _SOFT_HYPHENS else text if text >= " " else "\ufffd",
                shown.from_page(box),
                (turns - rotation) % 4,
                upright.from_page(box),
                upright.from_page((x.value, -y.value) * 2)[1],
            )


def _continues(run: list[_Character], character: _Character) -> bool:
    first, last = run[0], run[-1]
    height = first.upright[3] - first.upright[1]
    return (
        character.turns == first.turns
        and last.upright[0] - WORD_GAP * height <= character.upright[0] <= last.upright[2] + WORD_GAP * height
        and -RAISED * height <= character.baseline - first.baseline <= LOWERED * height
    )


def _word(characters: list[_Character]) -> Word:
    units = "".join(character.text for character in characters).encode("utf-16", "surrogatepass")
    return Word(units.decode("utf-16", "replace"), union(character.box for character in characters))


class Pdf:
    def __init__(self, document: pdfium.PdfDocument, origin: str) -> None:
        self._document, self._origin = document, origin

    def __len__(self) -> int:
        return len(self._document)

    def page(self, number: int) -> PdfPage:
        """Pages count from 1."""
        if not 1 <= number <= len(self):
            raise InputError(f"{self._origin}: there is no page {number}. Give one from 1 to {len(self)}.")
        try:
            if self._document.formenv:  # what was typed into a form joins the text layer
                page = self._document[number - 1]
                page.flatten()
                page.close()
            return PdfPage(self._document[number - 1])
        except pdfium.PdfiumError as error:
            raise InputError(f"{self._origin}: page {number} is damaged. Print it to a new PDF.") from error


@contextmanager
def open_pdf(path: str | Path) -> Iterator[Pdf]:
    """Pages can be used until the block ends."""
    try:
        document = pdfium.PdfDocument(Path(path))
    except (pdfium.PdfiumError, OSError) as error:
        if getattr(error, "err_code", None) == raw.FPDF_ERR_PASSWORD:
            raise InputError(f"{path}: this PDF needs a password. Save a copy without one.") from error
        raise InputError(f"{path}: not a readable PDF ({error}). Download or export it again.") from error
    with document:
        document.init_forms()
        yield Pdf(document, str(path))
