"""YOLO labels: a line per box, in shares of the image, with the classes named in another file."""

import re

import numpy as np
import yaml

from tsrlab.data_modules.labels import checked_objects, decode
from tsrlab.errors import InputError
from tsrlab.sample import Objects

BOX_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+.,\deE]+){4}")
_NAMES_KEY = re.compile(r"\bnames\W?\s*:")
_SLACK = 0.05  # boxes drawn to an image's edge overshoot a little


def class_names(content: bytes, origin: str) -> dict[int, str]:
    """From classes.txt, obj.names or data.yaml. Any other YAML gives none."""
    text = decode(content)
    if not origin.lower().endswith((".yaml", ".yml")):
        return dict(enumerate(line.strip() for line in text.strip().splitlines()))
    if not _NAMES_KEY.search(text):
        return {}
    try:
        names = yaml.safe_load(text)["names"]
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): str(name) for number, name in numbered}
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{origin}: its names are unreadable ({error}). Write them as `names: [row, column]`."
        ) from error


def read_yolo(content: bytes, origin: str, image_size: tuple[int, int], classes: dict[int, str]) -> Objects:
    names, boxes = [], []
    for number, line in enumerate(decode(content).splitlines(), start=1):
        if not line.strip():
            continue
        try:
            category, *values = map(float, line.split())
            boxes.append(_box(np.array(values)) * (image_size * 2))
        except ValueError as error:
            raise InputError(
                f"{origin}: line {number} is no box ({error}). Write the class's number, then the centre's x and y, "
                "the width and the height, each from 0 to 1."
            ) from error
        if not category.is_integer() or int(category) not in classes:
            raise InputError(
                f"{origin}: class {category:g} on line {number} has no name. Add it to the class list."
            )
        names.append(classes[int(category)])
    return checked_objects(names, np.array(boxes).tolist(), (0, 0), image_size, origin)


def _box(values: np.ndarray) -> np.ndarray:
    """A centre and a size, perhaps with a score or a track after them, or a polygon's corners."""
    if len(values) < 4:
        raise ValueError("it has too few numbers")
    is_polygon = len(values) > 5
    points = (values if is_polygon else values[:4]).reshape(-1, 2)
    if not (abs(points - 0.5) <= 0.5 + _SLACK).all():
        raise ValueError("a number is out of range")
    if is_polygon:
        return np.concatenate([points.min(0), points.max(0)])
    centre, size = points
    return np.concatenate([centre - size / 2, centre + size / 2])
