"""The DataModule of `predict`: documents, read in place, one table at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tsrlab.data_modules.files import is_archive
from tsrlab.data_modules.tables import GENERATED, TableDataModule, Tables, unchanged
from tsrlab.documents.listing import Listed, files_of, is_document, list_documents
from tsrlab.documents.pages import image_page
from tsrlab.documents.regions import Reading, Region, cut_region, read_regions
from tsrlab.errors import InputError


@dataclass
class Item:
    """A region, or the failure that stands in its place. With neither, the document has no table."""

    origin: str
    region: Region | None = None
    failure: str | None = None


@dataclass
class Items(IterableDataset[Item]):
    """Ranks and their workers share out whole documents, since reading one tells how many tables it has."""

    documents: Sequence[Listed]
    labelled: Tables | Sequence[Any]
    reading: Reading
    rank: int
    ranks: int

    def __iter__(self) -> Iterator[Item]:
        worker = get_worker_info()
        first, step = self.rank, self.ranks
        if worker:
            first, step = first + step * worker.id, step * worker.num_workers
        for id, path, words in self.documents[first::step]:
            found = None
            for found in read_regions(path, id, words, self.reading):
                yield (
                    Item(str(path), found) if isinstance(found, Region) else Item(str(path), None, str(found))
                )
            if found is None:
                yield Item(str(path))
        for index in range(first, len(self.labelled), step):
            sample = self.labelled[index]
            page = image_page(sample.image, sample.id, 1, sample.words, numbered=True)
            yield Item(sample.id, cut_region(page, sample.id, None, self.reading.ocr))


class DocumentDataModule(TableDataModule):
    """Images and PDFs to find tables in. A source is a file, a folder or a glob.

    Args:
        pages: The pages to read, from 1, such as 3 or [1,4]. Null reads all.
        box: Where the table is: [left,top,right,bottom] from the top left corner, in pixels or PDF points.
        detect: Find the tables on each page. Null does so for PDFs, and takes an image to be one table.
        ocr: Read the words from the pixels where there are no others.
        words: A folder of words files, named as the documents are.
    """

    def __init__(
        self,
        pages: int | list[int] | None = None,
        box: tuple[float, float, float, float] | None = None,
        detect: bool | None = None,
        ocr: bool = False,
        words: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.reading = Reading([pages] if isinstance(pages, int) else pages, box, detect, ocr)
        folder = Path(words).expanduser() if words else None
        if folder and not folder.is_dir():
            raise InputError(f"{folder}: no such folder. Give the one that holds the words files.")
        self._own_cache = kwargs.get("cache")
        self._scratch: TemporaryDirectory[str] | None = None
        self.packed: list[str] = []
        self.failures: list[str] = []
        loose: list[Path] = []
        for source in self.sources:
            try:
                loose += self._loose_files(source)
            except InputError as error:
                self.failures.append(str(error))
        self.documents = list_documents(loose, folder)
        if not (self.documents or self.packed):
            raise InputError(
                "\n".join(self.failures) or "No document was given. Add PDFs or images to the words."
            )

    def _loose_files(self, source: str) -> list[Path]:
        files = [] if source == GENERATED else files_of(source)
        has_documents = any(map(is_document, files))
        if source == GENERATED or (not has_documents and any(map(is_archive, files))):
            self.packed.append(source)
            return []
        if not (has_documents or (files and all(file.suffix in (".json", ".tsv") for file in files))):
            raise InputError(
                f"{source}: it holds no documents. Give PDF, PNG, JPEG, TIFF, WebP or BMP files."
            )
        return files

    def _test_split(self) -> Tables | Sequence[Any]:
        """Archives can be read only by packing them, and that copy goes when the command ends."""
        if not self.packed:
            return []
        self._scratch = TemporaryDirectory(prefix="tsrlab-")
        return TableDataModule(self.packed, cache=self._own_cache or self._scratch.name).split("test")

    def predict_dataloader(self) -> DataLoader[Any]:
        trainer = self.trainer
        items = Items(
            self.documents, self._test_split(), self.reading, trainer.global_rank, trainer.world_size
        )
        workers = self.workers
        if workers is None:
            workers = 0 if trainer.strategy.root_device.type == "cpu" else 2
        return DataLoader(items, batch_size=None, collate_fn=unchanged, num_workers=workers)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch

    def teardown(self, stage: str) -> None:
        if self._scratch:
            self._scratch.cleanup()
