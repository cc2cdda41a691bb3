"""Augmentation that suits tables. Flips would mirror the text, and crops into the table would cut rows."""

import math
from dataclasses import replace
from itertools import compress

import numpy as np
from PIL import Image

from tsrlab.sample import Label, Sample
from tsrlab.words import Word

TIGHT_CHANCE = 0.35
TIGHT_ROWS, LOOSE_ROWS = 0.3, 3.0  # the widest margins, in row heights
RECOLOUR_CHANCE, OCR_CHANCE = 0.5, 0.12
MISREAD_RULES = ("|", "|", "|", "[", "]", "I", "_")


def crop_to_table(sample: Sample, margins: tuple[float, ...]) -> Sample:
    """Leave `margins` pixels to the left of, above, right of and below the labelled boxes."""
    left, top, right, bottom = sample.objects.extent() + np.array(margins) * (-1, -1, 1, 1)
    return sample.crop(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))


def augment(sample: Sample, random: np.random.Generator) -> Sample:
    """Redraw the margins, which are a shortcut while they are constant, and vary ink, paper and words."""
    widest = sample.objects.row_height() * (TIGHT_ROWS if random.random() < TIGHT_CHANCE else LOOSE_ROWS)
    sample = crop_to_table(sample, tuple(random.uniform(0, widest, 4)))
    if random.random() < RECOLOUR_CHANCE:
        sample = replace(sample, image=_recolour(sample.image, random))
    if sample.words and random.random() < OCR_CHANCE:
        sample = replace(sample, words=_as_read_by_ocr(sample, random))
    return sample


def _as_read_by_ocr(sample: Sample, random: np.random.Generator) -> tuple[Word, ...]:
    """Boxes that hug the ink, some that are too tall, words that are missed, and ruled lines read as text."""
    boxes = np.array([word.box for word in sample.words])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    inset = np.minimum(heights * random.uniform(0, 0.15), widths / 4)
    boxes[:, ::2] += inset[:, None] * (1, -1)
    tall = random.random(len(boxes)) < 0.06 * random.random()
    boxes[:, 1::2] += (tall * heights)[:, None] * random.uniform(0, 0.7, (len(boxes), 2)) * (-1, 1)
    kept = random.random(len(boxes)) >= 0.1 * random.random()
    kept[0] = True
    words = [
        Word(word.text, tuple(box))
        for word, box in compress(zip(sample.words, boxes.tolist(), strict=True), kept)
    ]
    edges = sample.objects.boxes[sample.objects.labels == Label.COLUMN, 2]
    if len(edges) and random.random() < 0.5:
        unit = float(np.median(heights))
        for _, top, _, bottom in random.choice(boxes, int(len(boxes) * 0.15 * random.random())).tolist():
            x = float(random.choice(edges) + unit * random.uniform(-0.2, 0.2))
            if not (
                (boxes[:, 0] < x) & (x < boxes[:, 2]) & (boxes[:, 1] < bottom) & (top < boxes[:, 3])
            ).any():
                words.append(
                    Word(str(random.choice(MISREAD_RULES)), (x - unit / 10, top, x + unit / 10, bottom))
                )
    return tuple(words)


def _recolour(image: Image.Image, random: np.random.Generator) -> Image.Image:
    ink = random.uniform(0, 50) + random.uniform(0, 10, (3, 1))
    paper = random.uniform(225, 255) - random.uniform(0, 10, (3, 1))
    tones = np.linspace(0, 1, 256) ** random.uniform(0.7, 1.4)
    return image.point((ink + (paper - ink) * tones).round().astype(int).ravel().tolist())
