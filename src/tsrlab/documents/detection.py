"""Finds the tables of a page with Table Transformer's detector."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from tsrlab.documents.extras import require
from tsrlab.documents.geometry import grown, holds_centre, words_inside
from tsrlab.documents.ink import ink_lines
from tsrlab.documents.pages import Page
from tsrlab.documents.reading_order import line_height, phrases_per_line
from tsrlab.documents.rules import corrected, find_rules
from tsrlab.errors import InputError
from tsrlab.words import Box, Word

MODEL = "microsoft/table-transformer-detection"
LONG_SIDE, SHORTEST_SIDE, SIDEWAYS = 800, 64, 1
THRESHOLD, SURE = 0.5, 0.98
USUAL_LINE = 20  # pixels, on a page without words
SLACK = 0.3  # line heights


class Found(NamedTuple):
    """`turns` are the clockwise quarter turns that set the table upright."""

    box: Box
    turns: int
    score: float


@cache
def _detector() -> Any:
    """The model, or why there is none: a batch should not wait for the same failed download on every page."""
    try:
        transformers = require("transformers", "detect", "Finding tables on a page without a given box")
        network = transformers.TableTransformerForObjectDetection
        # The file has batch norm counters that the class lacks, which is reported at length.
        network._keys_to_ignore_on_load_unexpected = ["num_batches_tracked"]
        return network.from_pretrained(MODEL, use_safetensors=True)
    except InputError as error:
        return str(error)
    except OSError:
        return f"Cannot download {MODEL}. Connect to huggingface.co once, or give the table's box."


def _detect(picture: Image.Image, size: tuple[int, int]) -> list[Found]:
    """Best first, in the pixels of the picture at `size`."""
    if isinstance(detector := _detector(), str):
        raise InputError(detector)
    pixels = (np.asarray(picture) / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    with torch.inference_mode():
        output = detector(torch.from_numpy(pixels).float().permute(2, 0, 1)[None])
    scores, labels = output.logits[0].softmax(-1)[:, :-1].max(-1)
    centres, sizes = output.pred_boxes[0].split(2, dim=-1)
    boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1).clamp(0, 1) * torch.tensor(size * 2)
    best = scores.argsort(descending=True)[: int((scores >= THRESHOLD).sum())]
    return [Found(tuple(boxes[i].tolist()), int(labels[i] == SIDEWAYS), float(scores[i])) for i in best]


def find_tables(page: Page, turns: int = 0) -> list[Found]:
    """From the top, and from the left where they stand side by side, once `turns` set the page upright."""
    scale = LONG_SIDE / max(page.source.size)
    picture, view = page.picture(page.box, 2 * scale, turns)
    if min(picture.size) < SHORTEST_SIDE:
        return []
    words = view.words(word for word in page.words if page.turns.get(word, turns) == turns)
    line = line_height(words) or USUAL_LINE
    rules = find_rules(picture, line)
    candidates = [
        found._replace(box=box)
        for found in _detect(page.picture(page.box, scale, turns)[0], picture.size)
        if _is_table(found, picture, words)
        for box in corrected(found.box, rules, line)
    ]
    # The detector misses some of a page's several tables. Ruled ones with words need no detector.
    candidates += [Found(grid, 0, 0.0) for grid in rules.grids if _has_columns(words_inside(words, grid))]
    kept: list[Found] = []
    for found in candidates:
        if not any(
            holds_centre(other.box, found.box) or holds_centre(found.box, other.box) for other in kept
        ):
            kept.append(found)
    return [
        Found(view.to_page(grown(box, SLACK * line)), (turns + sideways) % 4, score)
        for box, sideways, score in _in_order(kept)
    ]


def _is_table(found: Found, picture: Image.Image, words: Sequence[Word]) -> bool:
    """The detector learned from pages that all have a table, so it sees one in margins and in prose."""
    if found.score >= SURE or found.turns:
        return True
    inside = words_inside(words, found.box)
    return _has_columns(inside) if inside else len(ink_lines(picture.crop(found.box))) > 1


def _has_columns(words: Sequence[Word]) -> bool:
    return sum(count > 1 for count in phrases_per_line(words)) > 1


def _in_order(tables: list[Found]) -> list[Found]:
    def place(table: Found) -> tuple[float, float]:
        beside = (other.box[1] for other in tables if other.box[1] <= table.box[1] < other.box[3])
        return min(beside, default=table.box[1]), table.box[0]

    return sorted(tables, key=place)
