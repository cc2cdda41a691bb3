"""Pictures of a table's cells over its image."""

from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFont

from tsrlab.table import Cell, Table

PANEL_WIDTH, TITLE_HEIGHT, OVERLAY_WIDTH = 800, 24, 2000
LINE, UNASSIGNED = (200, 30, 60, 200), (255, 0, 0, 70)


def _fill(cell: Cell) -> tuple[int, int, int, int]:
    if cell.projected_row_header:
        return 30, 170, 90, 60
    if cell.row_span * cell.column_span > 1:
        return 255, 160, 0, 80
    return (40, 110, 255, 50) if cell.header else (0, 0, 0, 0)


def draw_tables(image: Image.Image, tables: Mapping[str, Table]) -> Image.Image:
    """One titled panel per table, side by side.

    Headers are blue, spanning cells orange and projected row headers green.
    """
    scale = min(PANEL_WIDTH / image.width, 2 * PANEL_WIDTH / image.height)
    panel = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    pitch = PANEL_WIDTH + 8
    picture = Image.new("RGB", (pitch * len(tables), panel.height + TITLE_HEIGHT), (225, 225, 225))
    draw = ImageDraw.Draw(picture, "RGBA")
    for index, (title, table) in enumerate(tables.items()):
        picture.paste(panel, (index * pitch, TITLE_HEIGHT))
        draw.text((index * pitch + 4, 3), title, fill="black", font=ImageFont.load_default(16))
        _draw_cells(draw, table, scale, index * pitch, TITLE_HEIGHT)
    return picture


def draw_overlay(image: Image.Image, table: Table) -> Image.Image:
    """The table over its image, in the same colours. Words that are in no cell are red."""
    scale = min(1, OVERLAY_WIDTH / image.width) if max(image.size) > PANEL_WIDTH else 2
    picture = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    draw = ImageDraw.Draw(picture, "RGBA")
    _draw_cells(draw, table, scale, 0, 0)
    for word in table.unassigned:
        draw.rectangle([side * scale for side in word.box], fill=UNASSIGNED)
    return picture


def _draw_cells(draw: ImageDraw.ImageDraw, table: Table, scale: float, left: int, top: int) -> None:
    xs = [left + edge * scale for edge in table.column_edges]
    ys = [top + edge * scale for edge in table.row_edges]
    for cell in table.cells:
        far_corner = xs[cell.column + cell.column_span], ys[cell.row + cell.row_span]
        draw.rectangle([(xs[cell.column], ys[cell.row]), far_corner], fill=_fill(cell), outline=LINE)
