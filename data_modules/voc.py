"""PASCAL VOC annotations with PubTables-1M's classes."""

import re

import numpy as np
from lxml import etree

from tsrlab.errors import InputError
from tsrlab.sample import Label, Objects

_LABELS = {label.name.replace("_", "").lower(): label for label in Label}
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True)
_SIDES = ("xmin", "ymin", "xmax", "ymax")


def label_named(name: str, origin: str) -> Label:
    """Case, separators and the prefix "table" do not matter."""
    key = re.sub(r"[\W_]", "", name.lower()).removeprefix("table") or "table"
    if key not in _LABELS:
        known = ", ".join(label.name.replace("_", " ").lower() for label in Label)
        raise InputError(f"{origin}: unknown class {name!r}. Rename it to one of: {known}.")
    return _LABELS[key]


def read_voc(content: bytes, origin: str, image_size: tuple[int, int]) -> Objects:
    try:
        root = etree.fromstring(content, _PARSER)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{origin}: not well-formed XML ({error.msg}). Export it again.") from error
    labels, boxes = [], []
    for number, element in enumerate(root.iterchildren("object"), start=1):
        fields = {child.tag: child.text for child in element.iter("name", *_SIDES)}
        labels.append(label_named(fields.get("name") or "", origin))
        try:
            boxes.append([float(fields[side]) for side in _SIDES])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{origin}: object {number} lacks a number in its <bndbox>. Give xmin, ymin, xmax and ymax."
            ) from error
    objects = Objects.annotated(boxes, labels)
    sound = np.isfinite(objects.boxes).all(1) & (objects.boxes[:, 2:] > objects.boxes[:, :2]).all(1)
    if not sound.all():
        raise InputError(f"{origin}: object {sound.argmin() + 1} has no area. Redraw or delete it.")
    _check_fit(root, objects, image_size, origin)
    if Label.ROW not in labels or Label.COLUMN not in labels:
        raise InputError(f"{origin}: it has no rows or no columns. Label both.")
    if labels.count(Label.TABLE) > 1:
        raise InputError(f"{origin}: it holds several tables. Crop the image to one table per file.")
    return objects


def _check_fit(root: etree._Element, objects: Objects, image_size: tuple[int, int], origin: str) -> None:
    """Boxes drawn on an image that was later resized or turned would train the model on nonsense."""
    stated = np.array([root.xpath(f"number(size/{side})") for side in ("width", "height")])
    resized = (stated > 0) & (np.abs(stated - image_size) > 2)
    outside = (objects.boxes[:, :2] >= image_size) | (objects.boxes[:, 2:] <= 0)
    if resized.any() or outside.any():
        raise InputError(
            f"{origin}: its size or its boxes do not fit the image, of {image_size[0]} x {image_size[1]} pixels. "
            "Give the image that was labelled, at that size."
        )
