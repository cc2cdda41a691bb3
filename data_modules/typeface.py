"""Sets text from cached glyphs, which is many times faster than rendering each word."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

# Regular and bold. Matplotlib ships these, so every machine draws the same tables.
FAMILIES = {
    "times": ("STIXGeneral", "STIXGeneralBol"),
    "sans": ("DejaVuSans", "DejaVuSans-Bold"),
    "serif": ("DejaVuSerif", "DejaVuSerif-Bold"),
    "mono": ("DejaVuSansMono", "DejaVuSansMono-Bold"),
    "slanted": ("STIXGeneralItalic", "STIXGeneralBolIta"),
}
FINER = 3  # glyphs are drawn larger and shrunk, for smooth strokes and positions between pixels


class Typeface:
    def __init__(self, family: str, size: int, bold: bool) -> None:
        from matplotlib import get_data_path

        path = Path(get_data_path(), "fonts", "ttf", f"{FAMILIES[family][bold]}.ttf")
        self.size, self.height = size, round(size * 1.2)
        self._font = ImageFont.truetype(path, size * FINER, layout_engine=ImageFont.Layout.BASIC)
        self._advance = cache(lambda character: self._font.getlength(character) / FINER)
        self._glyph = cache(self._draw_glyph)

    def width(self, text: str) -> float:
        return sum(map(self._advance, text))

    def write(self, ink: NDArray[np.uint8], text: str, x: float, y: int) -> None:
        """Add the text's coverage to `ink`, as far as it lies inside."""
        for character in text:
            left, phase = divmod(round(x * FINER), FINER)
            glyph = self._glyph(character, phase)[max(0, -y) :, max(0, -left) :]
            place = ink[max(0, y) :, max(0, left) :][: glyph.shape[0], : glyph.shape[1]]
            np.maximum(place, glyph[: place.shape[0], : place.shape[1]], out=place)
            x += self._advance(character)

    def _draw_glyph(self, character: str, phase: int) -> NDArray[np.uint8]:
        mask = Image.new("L", (int(self._advance(character) + 3) * FINER, self.height * FINER))
        baseline = round(self.size * 0.92) * FINER
        ImageDraw.Draw(mask).text((phase, baseline), character, 255, self._font, anchor="ls")
        return np.asarray(mask.reduce(FINER))


typeface = cache(Typeface)
