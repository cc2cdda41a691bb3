"""Table Transformer v1.1-all, the baseline, with the preprocessing of its own evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torchvision.transforms.v2.functional import normalize, pil_to_tensor

from tsrlab.conrtf.boxes import to_corners
from tsrlab.errors import InputError
from tsrlab.grid import GridRules, table_from_objects
from tsrlab.recognition import Recognition
from tsrlab.sample import Objects, Sample

MODEL = "microsoft/table-transformer-structure-recognition-v1.1-all"
LONG_SIDE, THRESHOLD = 1000, 0.5
Window = tuple[int, int, int, int]


def pretrained_network() -> nn.Module:
    try:
        from transformers import TableTransformerForObjectDetection
    except ImportError as error:
        raise InputError(
            f'The baseline tatr needs transformers ({error}). Run `pip install ".[detect]"` in tsrlab\'s folder.'
        ) from error
    try:
        return TableTransformerForObjectDetection.from_pretrained(MODEL, use_safetensors=True)
    except OSError as error:
        raise InputError(
            f"Cannot download {MODEL}, the baseline tatr. Connect to huggingface.co once."
        ) from error


class Inputs(NamedTuple):
    """pixels: [3, H, W], uint8, of each table's window. They are never padded into a batch."""

    pixels: list[Tensor]
    windows: list[Window]


@dataclass(frozen=True)
class Pipeline:
    """The model learned from tight crops, so it gets `margin` pixels around the table. None keeps the image."""

    margin: int | None
    rules: GridRules | None = None
    needs_words = False

    def __post_init__(self) -> None:
        if self.margin is not None and self.margin < 0:
            raise InputError(f"margin is {self.margin}. Give 0 or more pixels, or null for the whole image.")

    def check(self, sample: Sample) -> None:
        """Any image will do."""

    def inputs(self, samples: Sequence[Sample]) -> Inputs:
        windows = [self._window(sample) for sample in samples]
        crops = (sample.image.crop(window) for sample, window in zip(samples, windows, strict=True))
        return Inputs([pil_to_tensor(_resized(crop)) for crop in crops], windows)

    def _window(self, sample: Sample) -> Window:
        """Around the labelled table or, in a document without labels, around the words."""
        boxes = sample.objects.boxes if len(sample.objects) else np.array([word.box for word in sample.words])
        if self.margin is not None and len(boxes):
            corners = np.r_[boxes[:, :2].min(0) - self.margin, boxes[:, 2:].max(0) + self.margin]
            left, top, right, bottom = map(round, corners.clip(0, sample.image.size * 2).tolist())
            if left < right and top < bottom:
                return left, top, right, bottom
        return 0, 0, *sample.image.size

    def recognize(self, network: nn.Module, inputs: Inputs, samples: Sequence[Sample]) -> list[Recognition]:
        recognitions = []
        for sample, pixels, window in zip(samples, inputs.pixels, inputs.windows, strict=True):
            objects = _detect(network, pixels, window)
            table = table_from_objects(objects, sample.words, THRESHOLD, self.rules)
            recognitions.append(Recognition(table, objects))
        return recognitions


def _resized(image: Image.Image) -> Image.Image:
    width, height = (max(1, round(LONG_SIDE / max(image.size) * side)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def _detect(network: nn.Module, pixels: Tensor, window: Window) -> Objects:
    """Every query with its best class, in the pixels of the whole image."""
    with torch.autocast(pixels.device.type, enabled=False):  # its published scores are in float32
        output = network(normalize(pixels[None] / 255, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    scores, labels = output.logits[0].softmax(-1)[:, :-1].max(-1)  # the last class is "nothing"
    left, top, right, bottom = window
    shares = to_corners(output.pred_boxes[0]).cpu().double().numpy()
    boxes = shares * ((right - left, bottom - top) * 2) + (left, top) * 2
    return Objects(boxes, labels.cpu().numpy(), scores.cpu().double().numpy())
