"""One call from an image or a PDF to a `Table`."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Self

import torch
from PIL import Image
from torch import nn

from tsrlab.documents.regions import Reading, Region, read_regions
from tsrlab.documents.results import recognize_region
from tsrlab.documents.word_files import WordSource, find_words
from tsrlab.errors import InputError
from tsrlab.hardware import has_fast_bfloat16
from tsrlab.models import build
from tsrlab.recognition import TablePipeline
from tsrlab.table import Table
from tsrlab.weights import BASELINE, read_checkpoint
from tsrlab.words import Box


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
        if stored.model != BASELINE:
            network.load_state_dict(stored.weights)
        return cls(network, pipeline, device)

    def __call__(
        self,
        image: str | Path | Image.Image,
        words: WordSource | None = None,
        *,
        page: int | None = None,
        box: Box | None = None,
        ocr: bool = False,
    ) -> Table:
        """The one table of an image or a PDF, or of its `page`, counted from 1, or of a `box` on it.

        `words` are `{"text": str, "bbox": [x0, y0, x1, y1]}` in the image's pixels, or a JSON or TSV file.
        """
        reading = Reading(None if page is None else [page], box, ocr=ocr)
        regions = list(islice(_regions(image, words, reading), 2))
        if len(regions) != 1:
            count = "several tables" if regions else "no table"
            raise InputError(f"{image}: it shows {count}. Give page= and box=, or call .tables() for a list.")
        return self._table(regions[0])

    def tables(
        self,
        document: str | Path | Image.Image,
        words: WordSource | None = None,
        *,
        pages: Sequence[int] | None = None,
        detect: bool | None = None,
        ocr: bool = False,
    ) -> list[Table]:
        """Every table, in the order of the pages. `detect` is on for PDFs and off for images unless it is set."""
        return list(map(self._table, _regions(document, words, Reading(pages, None, detect, ocr))))

    def _table(self, region: Region) -> Table:
        name = region.sample.id
        autocast = torch.autocast(self.device.type, torch.bfloat16, has_fast_bfloat16(self.device.type))
        try:
            with torch.inference_mode(), autocast:
                table = recognize_region(region, self.pipeline, self.network, self.device).table
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        for warning in table.warnings:
            warnings.warn(f"{name}: {warning}", stacklevel=3)
        return table


def _regions(
    document: str | Path | Image.Image, words: WordSource | None, reading: Reading
) -> Iterator[Region]:
    name = "the image"
    if not isinstance(document, Image.Image):
        name = Path(document).name
        words = find_words(Path(document)) if words is None else words
    for region in read_regions(document, name, words, reading):
        if isinstance(region, InputError):
            raise region
        yield region
