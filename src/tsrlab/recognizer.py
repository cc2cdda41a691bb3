"""One call from an image or a PDF to a `Table`."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Self

import torch
from PIL import Image
from torch import nn

from tsrlab.documents.regions import Reading, Region, read_regions
from tsrlab.documents.results import check_region, recognize_regions
from tsrlab.documents.word_files import WordSource, find_words
from tsrlab.errors import InputError
from tsrlab.hardware import has_fast_bfloat16
from tsrlab.models import build, for_inference
from tsrlab.recognition import TablePipeline
from tsrlab.table import Table
from tsrlab.weights import BASELINE, read_checkpoint
from tsrlab.words import Box

Document = str | Path | Image.Image
UNNAMED = "the image"
BATCH_SIZE = {"cpu": 1, "cuda": 16}  # a CPU gains nothing from batches


class Recognizer:
    def __init__(self, network: nn.Module, pipeline: TablePipeline, device: str | None = None) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        with self._autocast():
            self.network = for_inference(network.to(self.device).eval())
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
        image: Document,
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
        return self._tables([_only_region(image, words, reading)])[0]

    def batch(
        self,
        images: Sequence[Document],
        words: Sequence[WordSource | None] | None = None,
        *,
        ocr: bool = False,
        batch_size: int | None = None,
    ) -> list[Table]:
        """The one table of each image. `batch_size` go through the network at once: 16 on a GPU, else 1."""
        if isinstance(images, str) or (words is not None and len(words) != len(images)):
            raise InputError(
                "Give a list of images, and with it one list or file of words for each, or None."
            )
        if batch_size is not None and batch_size < 1:
            raise InputError(f"batch_size is {batch_size}. Give 1 or more.")

        def read(index: int) -> Region:
            with _naming(name := f"images[{index}]"):
                return _only_region(images[index], words[index] if words else None, Reading(ocr=ocr), name)

        return self._tables(map(read, range(len(images))), batch_size)

    def tables(
        self,
        document: Document,
        words: WordSource | None = None,
        *,
        pages: Sequence[int] | None = None,
        detect: bool | None = None,
        ocr: bool = False,
    ) -> list[Table]:
        """Every table, in the order of the pages. `detect` is on for PDFs and off for images unless it is set."""
        return self._tables(_regions(document, words, Reading(pages, None, detect, ocr)))

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, has_fast_bfloat16(self.device.type))

    def _tables(self, regions: Iterable[Region], batch_size: int | None = None) -> list[Table]:
        checked, tables = map(self._checked, regions), []
        while batch := list(islice(checked, batch_size or BATCH_SIZE.get(self.device.type, 1))):
            names = (region.sample.id for region in batch)
            with torch.inference_mode(), self._autocast(), _naming(" or ".join(names)):
                results = recognize_regions(batch, self.pipeline, self.network, self.device)
            for region, _, table in results:
                for warning in table.warnings:
                    warnings.warn(f"{region.sample.id}: {warning}", stacklevel=3)
                tables.append(table)
        return tables

    def _checked(self, region: Region) -> Region:
        with _naming(region.sample.id):
            check_region(region, self.pipeline)
        return region


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _only_region(image: Document, words: WordSource | None, reading: Reading, name: str = UNNAMED) -> Region:
    regions = list(islice(_regions(image, words, reading, name), 2))
    if len(regions) != 1:
        count = "several tables" if regions else "no table"
        raise InputError(f"{image}: it shows {count}. Give page= and box=, or call .tables() for a list.")
    return regions[0]


def _regions(
    document: Document, words: WordSource | None, reading: Reading, name: str = UNNAMED
) -> Iterator[Region]:
    """`name` stands for a document that is no file."""
    if not isinstance(document, Image.Image):
        name = Path(document).name
        words = find_words(Path(document)) if words is None else words
    for region in read_regions(document, name, words, reading):
        if isinstance(region, InputError):
            raise region
        yield region
