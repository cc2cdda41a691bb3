"""COCO annotations: one file for many images."""

import json
from collections import defaultdict
from collections.abc import Iterator

from tsrlab.data_modules.labels import checked_objects, refuse_rotated
from tsrlab.errors import InputError
from tsrlab.sample import Objects


def coco_records(content: bytes, origin: str) -> Iterator[tuple[str, bytes]]:
    """Each image's file name, and a record for `read_coco`."""
    try:
        dataset = json.loads(content)
        classes = {str(category["id"]): str(category["name"]) for category in dataset["categories"]}
        by_image = defaultdict(list)
        for annotation in dataset["annotations"]:
            category = str(annotation["category_id"])
            rotation = (annotation.get("attributes") or {}).get("rotation")
            by_image[str(annotation["image_id"])].append(
                (classes.get(category, category), annotation.get("bbox"), rotation)
            )
        ids = [str(image["id"]) for image in dataset["images"]]
        if len(set(ids)) < len(ids) or by_image.keys() - ids:
            raise ValueError("image ids repeat, or a box names one that is not listed")
        records = [
            (str(image["file_name"]), [image.get("width") or 0, image.get("height") or 0, by_image[id]])
            for id, image in zip(ids, dataset["images"], strict=True)
        ]
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{origin}: not whole COCO annotations ({type(error).__name__}: {error}). Export it again."
        ) from error
    for name, record in records:
        yield name, json.dumps(record).encode()


def read_coco(record: bytes, origin: str, image_size: tuple[int, int]) -> Objects:
    width, height, annotations = json.loads(record)
    if any(rotation for _, _, rotation in annotations):
        raise refuse_rotated(origin)
    try:
        numbers = (map(float, bbox) for _, bbox, _ in annotations)
        boxes = [(x, y, x + across, y + down) for x, y, across, down in numbers]
        stated_size = float(width), float(height)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{origin}: a bbox is malformed. Give each as [x, y, width, height].") from error
    return checked_objects([name for name, _, _ in annotations], boxes, stated_size, image_size, origin)
