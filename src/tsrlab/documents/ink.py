"""Where an image has ink, and whether word boxes lie on it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from tsrlab.documents.geometry import holds_centre, union
from tsrlab.errors import InputError
from tsrlab.words import Box, Word

CONTRAST = 32  # grey levels: more than paper's grain and JPEG's ringing
FEWEST_JUDGED, MOST_JUDGED = 8, 300
# The part of the boxes that may lie on blank paper, and the same where many others are off the image.
MOST_ASTRAY, MOST_ASTRAY_IF_OFF = 0.12, 0.03


def paper_colour(image: Image.Image) -> tuple[int, ...]:
    pixels = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST)).reshape(-1, 3)
    share = 0.9 if np.median(pixels) > 100 else 0.5  # shaded cells can outnumber the paper
    return tuple(np.quantile(pixels, share, axis=0).astype(int).tolist())


def ink_box(image: Image.Image) -> Box | None:
    """The box around all that differs from the paper, or None for a blank image."""
    grey = image.convert("L")
    paper = Image.new("RGB", (1, 1), paper_colour(image)).convert("L").resize(grey.size)
    return ImageChops.difference(grey, paper).point(lambda level: 255 * (level > CONTRAST)).getbbox()


def _strokes(image: Image.Image) -> NDArray[np.int64]:
    """Per pixel row, the sharp changes along it. Level rules and shading have next to none."""
    grey = np.asarray(image.convert("L"), dtype=np.int16)
    dark = grey < (grey.min(1, keepdims=True) + grey.max(1, keepdims=True)) // 2
    return (dark[:, 1:] != dark[:, :-1]).sum(1) * (np.ptp(grey, axis=1) > CONTRAST)


def ink_lines(image: Image.Image) -> list[tuple[int, int]]:
    """The top and bottom of each band of text, for an image without words."""
    strokes = _strokes(image)
    inked = np.flatnonzero(strokes)
    if not len(inked):
        return []
    rules = np.quantile(strokes[inked[0] : inked[-1] + 1], 0.1)  # upright rules cross every pixel row
    bands = np.flatnonzero(np.diff(np.r_[False, strokes > rules + 2, False])).reshape(-1, 2)
    return [(top, bottom) for top, bottom in bands.tolist() if bottom - top > 2]


def ink_phrases(image: Image.Image) -> tuple[Word, ...]:
    """A word without text for each stretch of ink along each band."""
    grey, phrases = np.asarray(image.convert("L")), []
    for top, bottom in ink_lines(image):
        # An upright rule does not change from above the band to below it.
        inked = np.flatnonzero(np.ptp(grey[max(top - 1, 0) : bottom + 1], axis=0) > CONTRAST)
        runs = np.split(inked, np.flatnonzero(np.diff(inked) > bottom - top) + 1)
        phrases += [Word("", (int(run[0]), top, int(run[-1]) + 1, bottom)) for run in runs if len(run)]
    return tuple(phrases)


def check_fit(words: Sequence[Word], image: Image.Image, origin: str) -> None:
    """Refuse boxes that are not in this image's pixels. A wrong scale would give a wrong table in silence."""
    if not words:
        return
    extent, (width, height) = union(word.box for word in words), image.size
    if max(extent) <= 1.5 < min(image.size):
        raise InputError(
            f"{origin}: the boxes run from 0 to 1. Multiply x by {width} and y by {height} to get pixels."
        )
    legible = [word.box for word in words if any(map(str.isalnum, word.text))]
    boxes = [box for box in legible if holds_centre((0, 0, width, height), box)]
    if len(legible) < FEWEST_JUDGED and (boxes or not legible):
        return
    areas = sum((right - left) * (bottom - top) for left, top, right, bottom in legible)
    if areas > 2 * (extent[2] - extent[0]) * (extent[3] - extent[1]):
        raise InputError(
            f"{origin}: the boxes lie over one another. Give [x0, y0, x1, y1], not a width and a height."
        )
    judged = boxes[:: len(boxes) // MOST_JUDGED + 1]
    grey = image.convert("L").tobytes()
    astray = sum(not _has_ink(grey, image.size, box) for box in judged)
    # A crop's words may reach beyond it, as in PubTables-1M, so only those on the image are judged.
    allowed = MOST_ASTRAY_IF_OFF if len(boxes) < 0.6 * len(legible) else MOST_ASTRAY
    is_off = len(boxes) < min(FEWEST_JUDGED, len(legible) / 3)
    if (is_off or astray > max(1, allowed * len(judged))) and (ink := ink_box(image)):
        raise InputError(
            f"{origin}: the boxes miss the image's text. They reach to ({extent[2]:.0f}, {extent[3]:.0f}) and its "
            f"ink to ({ink[2]}, {ink[3]}). Give pixels from the upright image's top left corner; "
            "multiply PDF points by dpi / 72."
        )


def _has_ink(grey: bytes, size: tuple[int, int], box: Box) -> bool:
    """Whether the grey changes sharply along any pixel row of the box. The middle one nearly always tells."""
    left, top = max(int(box[0]), 0), max(int(box[1]), 0)
    right, bottom = min(int(box[2]) + 1, size[0]), min(int(box[3]) + 1, size[1])
    if right <= left or bottom <= top:
        return False
    rows = (
        grey[y * size[0] + left : y * size[0] + right] for y in ((top + bottom) // 2, *range(top, bottom))
    )
    return any(max(row) - min(row) > CONTRAST for row in rows)
