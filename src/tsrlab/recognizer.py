"""One call from an image and its words to a `Table`."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from tsrlab.hardware import has_fast_bfloat16
from tsrlab.images import open_image, to_rgb
from tsrlab.models import build
from tsrlab.recognition import TablePipeline
from tsrlab.sample import Sample
from tsrlab.table import Table
from tsrlab.weights import read_checkpoint
from tsrlab.words import words_from_records


class Recognizer:
    def __init__(self, network: nn.Module, pipeline: TablePipeline, device: str | None = None) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.network = network.to(self.device).eval()
        self.pipeline = pipeline

    @classmethod
    def load(cls, checkpoint: str | Path, device: str | None = None) -> Self:
        """Needs neither the run's config nor the network. `device` defaults to the GPU if there is one."""
        stored = read_checkpoint(checkpoint)
        network, pipeline = build(stored.model, stored.settings)
        network.load_state_dict(stored.weights)
        return cls(network, pipeline, device)

    def __call__(
        self, image: str | Path | Image.Image, words: Iterable[Mapping[str, Any]] | None = None
    ) -> Table:
        """`words` are `{"text": str, "bbox": [x0, y0, x1, y1]}` in the image's pixels, in reading order."""
        if words is None:
            warnings.warn("No words were given, so the cells will be empty. Pass words=[...].", stacklevel=2)
        picture = to_rgb(image) if isinstance(image, Image.Image) else open_image(image, str(image))
        samples = [Sample("", "", picture, words_from_records(words or (), "words"))]
        self.pipeline.check(samples[0])
        inputs = tree_map_only(Tensor, lambda tensor: tensor.to(self.device), self.pipeline.inputs(samples))
        autocast = torch.autocast(self.device.type, torch.bfloat16, has_fast_bfloat16(self.device.type))
        with torch.inference_mode(), autocast:
            return self.pipeline.recognize(self.network, inputs, samples)[0].table
