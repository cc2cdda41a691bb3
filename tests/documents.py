"""Small documents with known content, and a stand-in for a trained detector."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from tsrlab.grid import table_from_objects
from tsrlab.recognition import Recognition
from tsrlab.sample import Label, Objects

ROWS = [
    ["Item", "Count", "Price"],
    ["Green tea", "007", "-3.2"],
    ["Coffee", "12", "4.50"],
    ["Cocoa", "3", "9.10"],
]
MOST_ROWS = 20
_TEXT_MATRICES = {0: "1 0 0 1", 90: "0 1 -1 0", 180: "-1 0 0 -1", 270: "0 -1 1 0"}


def ruled_table(rows=ROWS, margin=10):
    """An image with slots of 100 x 24 px, and its word records."""
    width, height = 100 * len(rows[0]), 24 * len(rows)
    image = Image.new("RGB", (width + 1 + 2 * margin, height + 1 + 2 * margin), "white")
    draw, font, words = ImageDraw.Draw(image), ImageFont.load_default(14), []
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            x, y = margin + 100 * column, margin + 24 * row
            draw.rectangle((x, y, x + 100, y + 24), outline="black")
            for word in text.split():
                x += 6
                draw.text((x, y + 4), word, "black", font)
                words.append({"text": word, "bbox": [x, y + 4, x := x + round(font.getlength(word)), y + 20]})
    return image, words


def table_drawing(rows=ROWS, left=100, top=600, angle=0):
    """PDF operators for slots of 80 x 20 pt, turned anticlockwise about the top left corner."""
    parts = [f"q {_TEXT_MATRICES[angle]} {left} {top} cm"]
    for row, texts in enumerate(rows, start=1):
        for column, text in enumerate(texts):
            x, y = 80 * column, -20 * row
            parts.append(f"{x} {y} 80 20 re S BT /F 10 Tf {x + 5} {y + 6} Td ({text}) Tj ET")
    return " ".join([*parts, "Q"])


def write_pdf(path, *drawings, page_keys="", catalog_keys="", more=()):
    """One page of 600 x 800 pt per drawing. Objects in `more` are numbered from 4."""
    first = 4 + len(more)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(drawings)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog_keys} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(drawings)} /MediaBox [0 0 600 800] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        *more,
    ]
    for drawing in drawings:
        keys = f"/Resources << /Font << /F 3 0 R >> >> /Contents {len(objects) + 2} 0 R {page_keys}"
        objects += [
            f"<< /Type /Page /Parent 2 0 R {keys} >>",
            f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        ]
    content, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, start=1):
        index += f"{len(content):010} 00000 n \n"
        content += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(content)}\n%%EOF\n"
    path.write_bytes((content + index + trailer).encode("cp1252"))
    return path


def read_the_rules(pipeline, network, inputs, samples):
    """Sees only pixels, and like a detector it has queries for only so many rows."""
    (sample,) = samples
    dark = np.asarray(sample.image.convert("L")) < 160
    edges = []
    for counts in (dark.sum(0), dark.sum(1)):
        labels, count = ndimage.label(counts > 0.8 * counts.max())
        edges.append(
            [centre + 0.5 for (centre,) in ndimage.center_of_mass(counts, labels, range(1, count + 1))]
        )
    xs, ys = edges[0], edges[1][: MOST_ROWS + 1]
    boxes = [(Label.ROW, (xs[0], top, xs[-1], bottom)) for top, bottom in pairwise(ys)]
    boxes += [(Label.COLUMN, (left, ys[0], right, ys[-1])) for left, right in pairwise(xs)]
    boxes += [(Label.COLUMN_HEADER, boxes[0][1])]
    objects = Objects.annotated([box for _, box in boxes], [label for label, _ in boxes])
    return [Recognition(replace(table_from_objects(objects, sample.words), confidence=1.0), objects)]
