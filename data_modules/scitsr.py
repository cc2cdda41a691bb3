"""SciTSR: cells in one file, and their texts' boxes, in the points of a PDF page, in another."""

import json
from collections.abc import Sequence
from unicodedata import normalize

from PIL import Image

from tsrlab.documents.geometry import View, holds_centre, union
from tsrlab.documents.pdf import PdfPage
from tsrlab.errors import InputError
from tsrlab.table import MAX_SLOTS, Cell
from tsrlab.words import Box, Word

SCALE, MARGIN = 1.5, 15  # pixels per point, and points around the text


def read_scitsr(
    structure: bytes, chunks: bytes, page: PdfPage, origin: str
) -> tuple[Image.Image, tuple[Word, ...], list[Cell]]:
    """The page is rendered, since SciTSR does not say where on it its images were cut."""
    try:
        texts = [
            _chunk(chunk, page.size[1]) for chunk in json.loads(chunks)["chunks"] if chunk["text"].strip()
        ]
        cells = [
            _cell(record)
            for record in sorted(json.loads(structure)["cells"], key=lambda record: record["id"])
        ]
        left, top, right, bottom = union(box for _, box in texts)
        if (
            not all(holds_centre((0, 0, *page.size), box) for _, box in texts)
            or right - left > page.size[0]
            or bottom - top > page.size[1]
        ):
            raise ValueError("the chunks lie off the PDF's page")
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{origin}: it or its .chunk file is not SciTSR's ({type(error).__name__}: {error}). Download them again."
        ) from error
    window = left - MARGIN, top - MARGIN, right + MARGIN, bottom + MARGIN
    size = round((window[2] - window[0]) * SCALE), round((window[3] - window[1]) * SCALE)
    words = View(window, size).words(texts)

    unused = list(words)
    cells = [cell._replace(box=_take(unused, cell.text)) for cell in cells]
    if 2 * len(unused) > len(words):
        raise InputError(f"{origin}: most of its chunks match no cell's text. Correct or remove it.")
    first_row, first_column = min(cell.row for cell in cells), min(cell.column for cell in cells)
    cells = [cell._replace(row=cell.row - first_row, column=cell.column - first_column) for cell in cells]
    return page.render(size, window), words, cells


def _chunk(chunk: dict, page_height: float) -> Word:
    left, right, bottom, top = map(float, chunk["pos"])
    if not (left <= right and bottom <= top):
        raise ValueError("a chunk's pos is not left, right, bottom, top")
    return Word(chunk["text"].strip(), (left, page_height - top, right, page_height - bottom))


def _cell(record: dict) -> Cell:
    top, bottom, left, right = (int(record[key]) for key in ("start_row", "end_row", "start_col", "end_col"))
    if not (0 <= top <= bottom < MAX_SLOTS and 0 <= left <= right < MAX_SLOTS):
        raise ValueError("a cell's rows or columns are out of order or range")
    return Cell(top, left, bottom - top + 1, right - left + 1, " ".join(record["content"]))


def _take(unused: list[Word], text: str) -> Box | None:
    """Remove the first run of chunks that spells `text`, and return its box. Both come in reading order."""
    if wanted := _letters(text):
        for start in range(len(unused)):
            if end := _spells(unused, start, wanted):
                box = union(box for _, box in unused[start:end])
                del unused[start:end]
                return box
    return None


def _spells(words: Sequence[Word], start: int, wanted: str) -> int | None:
    for index in range(start, len(words)):
        letters = _letters(words[index].text)
        if not wanted.startswith(letters):
            return None
        if not (wanted := wanted[len(letters) :]):
            return index + 1
    return None


def _letters(text: str) -> str:
    return "".join(normalize("NFKC", text).split()).replace("−", "-")
