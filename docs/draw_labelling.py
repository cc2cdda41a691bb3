"""Draws labelling.png, for own-tables.md: a generated table's loose labels, and the cells that they give."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ImageDraw, ImageFont

from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.tiling import tile
from tsrlab.drawing import PANEL_WIDTH, TITLE_HEIGHT, draw_tables
from tsrlab.grid import table_from_objects
from tsrlab.sample import Label
from tsrlab.table import Table

TABLE = 111
COLOURS = {
    Label.ROW: "crimson",
    Label.COLUMN: "dimgray",
    Label.COLUMN_HEADER: "royalblue",
    Label.SPANNING_CELL: "darkorange",
    Label.PROJECTED_ROW_HEADER: "seagreen",
}

sample = GeneratedTables("train")[TABLE]
drawn = sample.objects.select(sample.objects.labels != Label.TABLE)
insets = {Label.ROW: (-3, 2), Label.COLUMN: (3, -4), Label.COLUMN_HEADER: (-7, -1)}
shifts = np.array([(x, y, -x, -y) for x, y in (insets.get(label, (7, 4)) for label in drawn.labels)])
is_outer = drawn.boxes == drawn.extent()
shifts = np.where(is_outer, abs(shifts) * (-1, -1, 1, 1), shifts)  # so that no text is cut
drawn = replace(
    drawn, boxes=drawn.boxes + shifts + np.random.default_rng(0).uniform(-1, 1, drawn.boxes.shape)
)
panels = {
    "The boxes, as drawn": Table(),
    "The cells that they give": table_from_objects(tile(drawn), sample.words),
}
picture = draw_tables(sample.image, panels)
pen = ImageDraw.Draw(picture)
for label, box in zip(drawn.labels, drawn.boxes * PANEL_WIDTH / sample.image.width, strict=True):
    pen.rectangle((box + (0, TITLE_HEIGHT) * 2).tolist(), outline=COLOURS[label], width=2)
x, font = 200.0, ImageFont.load_default(16)
for label, colour in COLOURS.items():
    name = label.name.replace("_", " ").lower()
    pen.text((x, 3), name, colour, font)
    x += font.getlength(name) + 24
picture.quantize(128).save(Path(__file__).with_name("labelling.png"), optimize=True)
