"""What a reader should check before trusting a recognised table."""

import re
from bisect import bisect
from collections.abc import Iterator
from statistics import median

from tsrlab.documents.geometry import holds_centre
from tsrlab.documents.reading_order import height, phrases_per_line, text_lines
from tsrlab.documents.regions import Region
from tsrlab.table import Cell, Table
from tsrlab.words import Word, dot_leaders

WHERE_WORDS_COME_FROM = (
    "Give them as <name>_words.json or Tesseract's <name>.tsv beside the file, or turn on OCR with "
    "--data.ocr true (in Python: words=[...] or ocr=True)."
)
NO_WORDS = f"No words were found, so the cells are empty. {WHERE_WORDS_COME_FROM}"
NO_TABLE = "No table was seen. Crop the image to one table, give its box, or lower ConRTF's threshold."
STRAY_WORDS = (
    "Words that may belong to it are in no cell. They are `unassigned` in its JSON, and red in its overlay."
)
STRADDLING = "A box of text lies across columns. Give one box per word, not one per line."
TOO_WIDE = "It has more columns than the model can tell apart. Use NCGM, or give boxes around parts of it."
UNREADABLE = (
    "Some characters have no meaning in the text layer and stand as \ufffd. Compare them with the page."
)
STACKED_NUMBERS = "A row has numbers above one another in most of its cells. It may be several rows."
FAR_APART = "A spanning cell joins numbers, or text that stands far apart. It may be several cells."
UNSURE = "The model has little confidence in it. Compare its overlay with the page."
LEAST_CONFIDENCE = 0.1
_NUMBER = re.compile(r"[-−+]?[\d.,]*\d%?")
MOST_OUTSIDE = 1 / 3  # captions and notes make up a fifth of the words of a usual crop


def doubts(table: Table, region: Region, most_columns: int | None) -> Iterator[str]:
    words = region.sample.words
    if not table.cells:
        yield NO_TABLE
        return
    if not words:
        yield NO_WORDS
    leaders = {word for word, is_leader in zip(words, dot_leaders(words), strict=True) if is_leader}
    text = [word for word in words if word not in leaders]
    strays = [word for word in table.unassigned if word not in leaders]
    grid = table.column_edges[0], table.row_edges[0], table.column_edges[-1], table.row_edges[-1]
    beside = 0, grid[1], region.sample.image.width, grid[3]
    if len(strays) > MOST_OUTSIDE * len(text) or any(
        region.boxed or holds_centre(beside, box) for _, box in strays
    ):
        yield STRAY_WORDS
    if any(_straddles(word, cell, table) for cell in table.cells for word in cell.words):
        yield STRADDLING
    if any(sum(map(_stacks_numbers, row)) > max(1, len(row) / 2) for row in table.rows()):
        yield STACKED_NUMBERS
    if any(_joins_values(cell) for cell in table.cells if cell.column_span > 1):
        yield FAR_APART
    if table.confidence is not None and table.confidence < LEAST_CONFIDENCE:
        yield UNSURE
    if most_columns and max(table.shape[1], median(phrases_per_line(text) or [0])) >= most_columns:
        yield TOO_WIDE
    if any("\ufffd" in cell.text for cell in table.cells):
        yield UNREADABLE


def _holds_numbers(cell: Cell) -> bool:
    return len(cell.words) > 1 and all(_NUMBER.fullmatch(word.text) for word in cell.words)


def _stacks_numbers(cell: Cell) -> bool:
    return _holds_numbers(cell) and len(text_lines(cell.words)) > 1


def _joins_values(cell: Cell) -> bool:
    return _holds_numbers(cell) or max(phrases_per_line(cell.words), default=0) > 1


def _straddles(word: Word, cell: Cell, table: Table) -> bool:
    if " " not in word.text.strip() or (cell.column_span > 1 and (cell.header or cell.projected_row_header)):
        return False
    inner, slack = table.column_edges[1:-1], height(word.box)
    return bisect(inner, word.box[0] + slack) < bisect(inner, word.box[2] - slack)
