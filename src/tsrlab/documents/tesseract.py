"""The words of Tesseract's TSV files."""

import csv
import io
from statistics import quantiles

from tsrlab.documents.geometry import Size, View
from tsrlab.errors import InputError
from tsrlab.words import Box, Word

PAGE, LINE, WORD = "1", "4", "5"
LINE_HEIGHT = 1.2  # a font's, over the ink of a line with ascenders and descenders


def words_from_tsv(content: bytes, origin: str, size: Size, page: int = 1) -> tuple[Word, ...]:
    """One page's words, scaled to `size` from the size that Tesseract saw, and as high as their line."""
    seen: Size | None = None
    line = None
    words: list[tuple[Word, Box]] = []
    try:
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        for row in csv.DictReader(text, delimiter="\t", quoting=csv.QUOTE_NONE):
            if not (row["level"] or "").strip() or int(row["page_num"]) != page:
                continue
            left, top, width, height = (int(row[name]) for name in ("left", "top", "width", "height"))
            box = (left, top, left + width, top + height)
            level, word = row["level"].strip(), (row["text"] or "").strip()
            if level == PAGE:
                seen = width, height
            elif level == LINE:
                line = box
            elif level == WORD and word:
                words.append((Word(word, box), line or box))
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise InputError(
            f"{origin}: not Tesseract's TSV in UTF-8 ({type(error).__name__}: {error}). "
            "Write it with `tesseract IMAGE NAME tsv`."
        ) from error
    if not (seen or words):
        raise InputError(f"{origin}: it has no page {page}. Run Tesseract on the whole document.")
    seen = seen or size
    if min(seen) <= 0 or abs(seen[0] * size[1] / (seen[1] * size[0]) - 1) > 0.02:
        raise InputError(
            f"{origin}: it is of a page of {seen[0]} x {seen[1]} pixels, which is not the shape of this one, "
            f"{size[0]:.0f} x {size[1]:.0f}. Run Tesseract on the same upright image."
        )
    return View((0, 0, *seen), size).words(_at_line_height(words))


def _at_line_height(words: list[tuple[Word, Box]]) -> list[Word]:
    """Tesseract's boxes hug the ink, and the models learned from boxes as high as the font."""
    if len(words) < 2:
        return [word for word, _ in words]
    usual = quantiles((word.box[3] - word.box[1] for word, _ in words), n=10, method="inclusive")[-1]
    grown = []
    for (text, (left, top, right, bottom)), line in words:
        is_level = line[3] - line[1] < 1.5 * usual
        middle = (line[1] + line[3] if is_level else top + bottom) / 2
        half = LINE_HEIGHT * usual / 2
        grown.append(Word(text, (left, min(top, middle - half), right, max(bottom, middle + half))))
    return grown
