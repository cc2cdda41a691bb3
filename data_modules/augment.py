"""Augmentation that suits tables. Flips would mirror the text, and crops into the table would cut rows."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image

from tsrlab.sample import Sample

TIGHT_CHANCE = 0.35
TIGHT_ROWS, LOOSE_ROWS = 0.3, 3.0  # the widest margins, in row heights
RECOLOUR_CHANCE = 0.5


def crop_to_table(sample: Sample, margins: tuple[float, ...]) -> Sample:
    """Leave `margins` pixels to the left of, above, right of and below the labelled boxes."""
    left, top, right, bottom = sample.objects.extent() + np.array(margins) * (-1, -1, 1, 1)
    return sample.crop(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))


def augment(sample: Sample, random: np.random.Generator) -> Sample:
    """Redraw the margins, which are a shortcut while they are constant, and vary ink and paper."""
    widest = sample.objects.row_height() * (TIGHT_ROWS if random.random() < TIGHT_CHANCE else LOOSE_ROWS)
    sample = crop_to_table(sample, tuple(random.uniform(0, widest, 4)))
    if random.random() < RECOLOUR_CHANCE:
        sample = replace(sample, image=_recolour(sample.image, random))
    return sample


def _recolour(image: Image.Image, random: np.random.Generator) -> Image.Image:
    ink = random.uniform(0, 50) + random.uniform(0, 10, (3, 1))
    paper = random.uniform(225, 255) - random.uniform(0, 10, (3, 1))
    tones = np.linspace(0, 1, 256) ** random.uniform(0.7, 1.4)
    return image.point((ink + (paper - ink) * tones).round().astype(int).ravel().tolist())
