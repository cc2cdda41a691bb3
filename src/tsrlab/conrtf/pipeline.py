"""From images to tensors and from the network's output to tables, for training and `Recognizer` alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchvision.transforms.v2.functional import pil_to_tensor, resize

from tsrlab.conrtf.boxes import Targets, to_centred, to_corners
from tsrlab.conrtf.network import DFine
from tsrlab.errors import InputError
from tsrlab.grid import GridRules, table_from_objects
from tsrlab.recognition import Recognition
from tsrlab.sample import Label, Objects, Sample

DETECTIONS = 300
LINE_PIXELS = 14  # of the network's input, per line of text; rows that are thinner than this run together


class Inputs(NamedTuple):
    """pixels: [B, 3, H, W], uint8."""

    pixels: Tensor
    targets: Targets


@dataclass(frozen=True)
class Pipeline:
    image_size: tuple[int, int]  # height, width
    threshold: float
    rules: GridRules | None = None
    needs_words = False

    def __post_init__(self) -> None:
        if min(self.image_size) < 64:
            raise InputError(f"image_size is {self.image_size}. Give a height and a width of 64 or more.")
        if not 0 <= self.threshold <= 1:
            raise InputError(f"threshold is {self.threshold}. Give a score between 0 and 1.")

    def check(self, sample: Sample) -> None:
        """Any image will do."""

    def inputs(self, samples: Sequence[Sample]) -> Inputs:
        """Stretch each image to `image_size`."""
        images = [resize(pil_to_tensor(sample.image), list(self.image_size)) for sample in samples]
        pixels = torch.stack([image.permute(1, 2, 0) for image in images]).permute(0, 3, 1, 2)
        corners = [(sample.objects.boxes / (sample.image.size * 2)).clip(0, 1) for sample in samples]
        boxes = pad_sequence([torch.from_numpy(boxes).float() for boxes in corners], batch_first=True)
        labels = pad_sequence([torch.tensor(sample.objects.labels) for sample in samples], batch_first=True)
        return Inputs(pixels, Targets(to_centred(boxes), labels, tuple(map(len, corners))))

    def recognize(self, network: DFine, inputs: Inputs, samples: Sequence[Sample]) -> list[Recognition]:
        predictions = network(inputs.pixels).predictions
        scores = predictions.logits[-1].sigmoid()
        # A query may stand for two classes: a one-row header has the same box as its row.
        best = scores.flatten(1).topk(min(DETECTIONS, scores[0].numel()))
        queries, labels = best.indices // scores.shape[-1], best.indices % scores.shape[-1]
        boxes = to_corners(predictions.boxes[-1]).clamp(0, 1).take_along_dim(queries[..., None], dim=1)
        found = (boxes.cpu().double().numpy(), labels.cpu().numpy(), best.values.cpu().double().numpy())

        recognitions = []
        for sample, *arrays in zip(samples, *found, strict=True):
            objects = Objects(*arrays)
            objects = replace(objects, boxes=objects.boxes * (sample.image.size * 2))
            table = table_from_objects(objects, sample.words, self.threshold, self.rules)
            recognitions.append(Recognition(replace(table, confidence=self._confidence(objects)), objects))
        return recognitions

    def capacity(self, network: DFine) -> tuple[int, int]:
        """The most lines of text and columns that one pass can be trusted with."""
        rows, columns = network.selection.lines
        queries = min(network.queries, DETECTIONS)
        return min(self.image_size[0] // LINE_PIXELS, rows or queries // 2), columns or queries // 4

    def _confidence(self, objects: Objects) -> float:
        """The score of the least sure box that the table rests on."""
        used = objects.scores[(objects.scores >= self.threshold) & (objects.labels != Label.TABLE)]
        return float(used.min()) if len(used) else 0.0
