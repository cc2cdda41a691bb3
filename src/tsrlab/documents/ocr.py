"""Words from pixels, by RapidOCR. Its models come inside its package, so nothing is downloaded."""

from functools import cache
from typing import Any

from PIL import Image

from tsrlab.documents.extras import require
from tsrlab.documents.geometry import union
from tsrlab.documents.ink import paper_colour
from tsrlab.words import Word

MOST_OBLONG = 4


@cache
def engine() -> Any:
    require("onnxruntime", "ocr", "OCR")
    settings = {
        "Global.log_level": "error",
        "Global.use_cls": False,  # it turns short numbers upside down
        "Global.return_word_box": True,
        "Global.max_side_len": 4000,
        "Det.limit_side_len": 320,  # enlarged to the default of 736, a lone word is missed
        "Det.max_candidates": 100_000,  # past its default of 1,000, cells would vanish
    }
    return require("rapidocr", "ocr", "OCR").RapidOCR(params=settings)


def read_words(image: Image.Image) -> tuple[Word, ...]:
    """The words of an upright RGB image, in its pixels."""
    # The engine enlarges an image until its short side is long enough, which a strip does not survive.
    canvas = Image.new(
        "RGB", [max(side, max(image.size) // MOST_OBLONG) for side in image.size], paper_colour(image)
    )
    canvas.paste(image)
    result = engine()(canvas)
    if not getattr(result, "txts", None):
        return ()
    lines = zip(result.txts, result.word_results, strict=True)
    return tuple(word for text, pieces in lines for word in _joined(text, pieces))


def _joined(line: str, pieces: Any) -> list[Word]:
    """The engine cuts inside words too: at wide letters, and everywhere in lines that are not all Latin."""
    words: list[Word] = []
    for text, _score, corners in pieces:
        box = union((float(x), float(y), float(x), float(y)) for x, y in corners)
        is_near = bool(words) and box[0] - words[-1].box[2] < (box[3] - box[1]) / 2
        if is_near and line.startswith(text):
            words[-1] = Word(words[-1].text + text, union([words[-1].box, box]))
        elif text.strip():
            words.append(Word(text, box))
        line = line.partition(text)[2]
    return words
