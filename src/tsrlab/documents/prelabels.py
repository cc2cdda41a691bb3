"""A table as PubTables-1M's boxes, in PASCAL VOC and COCO, to correct and train on."""

from collections.abc import Iterable
from typing import Any

from lxml import etree
from lxml.builder import E

from tsrlab.sample import Label, Objects

ORIGIN = "Model-labelled by tsrlab predict"
CLASS_NAMES = ["table", *(f"table {label.name.lower().replace('_', ' ')}" for label in list(Label)[1:])]


def _drawable(objects: Objects, size: tuple[int, int]) -> list[tuple[int, list[float]]]:
    """Labelling tools and our own readers refuse boxes that have no area on the image."""
    boxes = objects.boxes.clip(0, size * 2).round(2).tolist()
    pairs = zip(objects.labels.tolist(), boxes, strict=True)
    return [(label, box) for label, box in pairs if box[0] < box[2] and box[1] < box[3]]


def write_voc(objects: Objects, image_name: str, size: tuple[int, int]) -> bytes:
    entries = (
        E.object(
            E.name(CLASS_NAMES[label]),
            E.difficult("0"),
            E.bndbox(
                *(
                    E(side, str(value))
                    for side, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
                )
            ),
        )
        for label, box in _drawable(objects, size)
    )
    root = E.annotation(
        E.filename(image_name),
        E.source(E.annotation(ORIGIN)),
        E.size(E.width(str(size[0])), E.height(str(size[1])), E.depth("3")),
        *entries,
    )
    return etree.tostring(root, pretty_print=True, encoding="utf-8")


def coco_dataset(images: Iterable[tuple[Objects, str, tuple[int, int]]]) -> dict[str, Any]:
    """From each image's objects, file name and size."""
    listed: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for id, (objects, name, size) in enumerate(images, start=1):
        listed.append({"id": id, "file_name": name, "width": size[0], "height": size[1]})
        for label, (left, top, right, bottom) in _drawable(objects, size):
            width, height = round(right - left, 2), round(bottom - top, 2)
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": id,
                    "category_id": label + 1,
                    "bbox": [left, top, width, height],
                    "area": width * height,
                    "iscrowd": 0,
                }
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASS_NAMES, start=1)]
    return {
        "info": {"description": ORIGIN},
        "images": listed,
        "annotations": annotations,
        "categories": categories,
    }
