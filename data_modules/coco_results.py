"""A detector's boxes in COCO's results form: a list of image_id, category_id, bbox and score."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import numpy as np

from tsrlab.data_modules.labels import label_named
from tsrlab.errors import InputError
from tsrlab.sample import Label, Objects


@dataclass
class CocoNames:
    """What the numbers stand for. Without names, categories are PubTables-1M's from `first_category` on."""

    images: dict[Any, str] = field(default_factory=dict)
    categories: dict[int, str] = field(default_factory=dict)
    first_category: int | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            dataset = json.loads(path.read_bytes())
            images = {image["id"]: PureWindowsPath(image["file_name"]).name for image in dataset["images"]}
            return cls(images, {category["id"]: category["name"] for category in dataset["categories"]})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path}: not a COCO data set ({error!r}). Give its annotations file."
            ) from error

    def labels(self, used: set[int], origin: str) -> dict[int, Label]:
        if self.categories:
            return {number: label_named(self.categories.get(number, str(number)), origin) for number in used}
        fitting = [first for first in (0, 1) if used <= set(range(first, first + len(Label)))]
        if self.first_category is not None:
            fitting = [first for first in fitting if first == self.first_category]
        if len(fitting) != 1:
            raise InputError(
                f"{origin}: cannot tell which classes the category ids {sorted(used)} are. Give --coco with the "
                "data set's annotations, or --first-category 0 or 1 for PubTables-1M's order."
            )
        return {number: Label(number - fitting[0]) for number in used}


def read_coco_results(records: list[Any], names: CocoNames, origin: str) -> dict[Any, Objects | InputError]:
    """Each image's objects, or what is wrong with them."""
    by_image = defaultdict(list)
    try:
        for record in records:
            by_image[names.images.get(record["image_id"], record["image_id"])].append(record)
        used = {record["category_id"] for record in records}
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{origin}: a box lacks {error}. Give each an image_id and a category_id."
        ) from error
    labels = names.labels(used, origin)
    return {image: _objects(found, labels) for image, found in by_image.items()}


def _objects(records: list[Any], labels: dict[int, Label]) -> Objects | InputError:
    try:
        rows = np.array([(*record["bbox"], record["score"]) for record in records], dtype=np.float64)
        is_sound = rows.shape[1] == 5 and np.isfinite(rows).all()
    except (KeyError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        return InputError("a box is malformed. Give each a score and a bbox of [x, y, width, height].")
    rows[:, 2:4] += rows[:, :2]
    return Objects(rows[:, :4], np.array([labels[record["category_id"]] for record in records]), rows[:, 4])
