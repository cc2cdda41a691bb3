"""Paints a generated table: shading, rules, text and the marks of a scanner."""

import io
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tsrlab.data_modules.generated_layout import Layout
from tsrlab.outlines import span_of

SCAN_CHANCE = 0.25
TINTS = [(228, 232, 238), (204, 238, 255), (235, 235, 235), (232, 242, 228)]
BANDS = [(30, 60, 110), (60, 60, 60), (20, 100, 90)]
OVERHANG = 3  # of the outer rules, beyond the text


def paint(random: Random, layout: Layout) -> Image.Image:
    image = Image.new("RGB", layout.size, "white")
    grid, ruling = layout.grid, layout.style.ruling
    xs, ys = ([edges[0] - OVERHANG, *edges[1:-1], edges[-1] + OVERHANG] for edges in (grid.xs, grid.ys))
    outer = grid._replace(xs=xs, ys=ys)
    draw, tint = ImageDraw.Draw(image), random.choice(TINTS)
    header = xs[0], ys[0], xs[-1], ys[grid.header_rows]
    if ruling == "banded":
        draw.rectangle(header, random.choice(BANDS))
    elif grid.header_rows and ruling != "sums" and random.random() < 0.2:
        draw.rectangle(header, tint)

    shade = (random.choice([0, 0, 90, 160]),) * 3
    for entry in layout.entries:
        cell = entry.cell
        left, top, right, bottom = outer.box(*span_of(cell))
        if ruling == "striped" and not cell.header and (cell.row - grid.header_rows) % 2 == 0:
            draw.rectangle((left, top + 1, right, bottom), tint)
        if ruling in ("grid", "rows", "banded"):
            draw.line((left, bottom, right, bottom), shade)
        if ruling in ("grid", "columns"):
            draw.line((left, top, left, bottom), shade)
            draw.line((right, top, right, bottom), shade)
        start, end = (
            layout.lefts[cell.column],
            layout.lefts[cell.column + cell.column_span] - layout.style.column_gap,
        )
        is_figure = ruling == "sums" and cell.column > 0
        if (cell.header or entry.total) and (is_figure or (ruling == "open" and cell.column_span > 1)):
            for y in (bottom,) if cell.header else (top, bottom):
                draw.line((start, y, end, y), "black")
    if ruling not in ("none", "sums"):
        for y in (ys[0], header[3], ys[-1]):
            draw.line((xs[0], y, xs[-1], y), shade)

    dark, light = np.zeros((2, image.height, image.width), np.uint8)
    for (text, (x, y, _, _)), face in layout.placed:
        face.write(light if ruling == "banded" and header[1] < y < header[3] else dark, text, x, int(y))
    image.paste((random.randint(0, 35),) * 3, mask=Image.fromarray(dark))
    if ruling == "banded":
        image.paste("white", mask=Image.fromarray(light))
    return _scanned(random, image) if random.random() < SCAN_CHANCE else image


def _scanned(random: Random, image: Image.Image) -> Image.Image:
    """Nothing is turned or warped, so the boxes stay exact."""
    noise = np.random.default_rng(random.getrandbits(32))
    grey = np.asarray(
        image.convert("L").filter(ImageFilter.GaussianBlur(random.uniform(0, 0.5)))
    ) / np.float32(255)
    light = np.linspace(noise.uniform(220, 255), noise.uniform(220, 255), image.width, dtype=np.float32)
    grey = grey ** random.uniform(1, 1.8) * light + random.uniform(2, 9) * noise.standard_normal(
        grey.shape, np.float32
    )
    grey.flat[noise.integers(grey.size, size=int(grey.size * random.uniform(0, 0.0005)))] = 70
    file = io.BytesIO()
    Image.fromarray(grey.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=random.randint(45, 90))
    return Image.open(file).convert("RGB")
