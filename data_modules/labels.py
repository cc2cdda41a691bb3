"""What every label reader gives: boxes of known classes that fit their image."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tsrlab.errors import InputError
from tsrlab.sample import Label, Objects

_LABELS = {label.name.replace("_", "").lower(): label for label in Label} | {
    "col": Label.COLUMN,
    "header": Label.COLUMN_HEADER,
    "mergedcell": Label.SPANNING_CELL,
}


@lru_cache(maxsize=256)
def _label(name: str) -> Label | None:
    key = re.sub(r"[\W_]", "", name.lower()).removesuffix("s")
    return _LABELS.get(key.removeprefix("table") or key)


def label_named(name: str, origin: str) -> Label:
    """Case, separators, a plural and the prefix "table" do not matter."""
    if (label := _label(name)) is None:
        known = ", ".join(label.name.replace("_", " ").lower() for label in Label)
        raise InputError(f"{origin}: unknown class {name!r}. Rename it to one of: {known}.")
    return label


def decode(content: bytes) -> str:
    """UTF-8 or, as Windows also saves text, UTF-16."""
    return content.decode(json.detect_encoding(content), "replace")


def checked_objects(
    names: Sequence[str],
    boxes: Sequence[Sequence[float]],
    stated_size: Sequence[float],
    image_size: tuple[int, int],
    origin: str,
) -> Objects:
    objects = Objects.annotated(boxes, [label_named(name, origin) for name in names])
    sound = np.isfinite(objects.boxes).all(1) & (objects.boxes[:, 2:] > objects.boxes[:, :2]).all(1)
    if not sound.all():
        raise InputError(f"{origin}: object {sound.argmin() + 1} has no area. Redraw or delete it.")
    check_fit(objects, stated_size, image_size, origin)
    return objects


def check_fit(
    objects: Objects, stated_size: Sequence[float], image_size: tuple[int, int], origin: str
) -> None:
    """Boxes drawn on an image that was later resized or turned would train the model on nonsense.

    `stated_size` is the size that the labels give for their image, 0 or NaN where they give none.
    """
    resized = any(
        stated > 0 and abs(stated - real) > 2 for stated, real in zip(stated_size, image_size, strict=True)
    )
    if resized or ((objects.boxes[:, :2] >= image_size) | (objects.boxes[:, 2:] <= 0)).any():
        raise InputError(
            f"{origin}: its size or its boxes do not fit the image, of {image_size[0]} x {image_size[1]} pixels. "
            "Give the image that was labelled, at that size."
        )


def refuse_rotated(origin: str) -> InputError:
    return InputError(f"{origin}: a box is rotated. Straighten the image, and label it with upright boxes.")
