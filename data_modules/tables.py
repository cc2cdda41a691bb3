"""The DataModule: any sources in, batches for any model out."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from lightning import LightningDataModule, Trainer
from lightning.pytorch.utilities import move_data_to_device
from torch.utils.data import DataLoader, Dataset
from torch.utils.data._utils.pin_memory import pin_memory

from tsrlab.data_modules.augment import augment, crop_to_table
from tsrlab.data_modules.files import Split, is_archive, list_files
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.prepare import default_cache, prepare, report
from tsrlab.data_modules.sampler import Draw, TrainingDraws, accumulation, evaluation_draws
from tsrlab.data_modules.shards import ShardedTables, read_manifest
from tsrlab.data_modules.unlabelled import ImageFiles
from tsrlab.errors import InputError
from tsrlab.recognition import TablePipeline
from tsrlab.sample import Annotation, Sample

GENERATED = "generated"


class Tables(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Sample: ...


class Chained:
    def __init__(self, parts: Sequence[Tables]) -> None:
        self.parts = parts
        self.starts = [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: int) -> Sample:
        part = bisect_right(self.starts, index) - 1
        return self.parts[part][index - self.starts[part]]


@dataclass
class Batch:
    """inputs: the model's tensors, None without tables. samples: empty in training, which needs no images.

    failures: why files given to `predict` could not be read.
    """

    ids: list[str]
    inputs: Any
    samples: list[Sample]
    seed: int
    failures: list[str]

    def pin_memory(self) -> "Batch":
        self.inputs = pin_memory(self.inputs)
        return self


@dataclass
class Batches(Dataset[Batch]):
    tables: Tables
    pipeline: TablePipeline
    augment: bool = False
    margin: int | None = None
    tolerate_failures: bool = False

    def __getitem__(self, draw: Draw) -> Batch:
        samples, failures = [], []
        for position, index in enumerate(draw.indices):
            try:
                sample = self._checked(self.tables[index])
            except InputError as error:
                if not self.tolerate_failures:
                    raise
                failures.append(str(error))
                continue
            if self.augment and draw.seeds:
                sample = augment(sample, np.random.default_rng(draw.seeds[position]))
            elif self.margin is not None:
                sample = crop_to_table(sample, (self.margin,) * 4)
            samples.append(sample)
        inputs = self.pipeline.inputs(samples) if samples else None
        ids, seed = [sample.id for sample in samples], draw.seeds[0] if draw.seeds else 0
        return Batch(ids, inputs, [] if draw.seeds else samples, seed, failures)

    def _checked(self, sample: Sample) -> Sample:
        try:
            self.pipeline.check(sample)
        except InputError as error:
            raise InputError(f"{sample.id}: {error}") from error
        return sample


def _unchanged(batch: Any) -> Any:
    return batch


class TableDataModule(LightningDataModule):
    """Tables from one or more sources.

    Args:
        source: Folders or tar archives of tables, or "generated". Repeat the flag to add one.
        batch_size: Tables per optimiser step, over all devices.
        max_device_batch: The most tables that one device takes at once. Gradients accumulate past it.
        augment: Vary margins and colours in training.
        val_tables: Validation during `fit` uses a fixed subset of at most this many tables.
        eval_margin: Score on crops with this many pixels around the true table. Null keeps the images whole.
        workers: Loader processes per device. Null chooses by the cores that the model leaves free.
        cache: Where shards are kept. Null is $TSRLAB_CACHE, or tsrlab in the user's cache folder.
    """

    trainer: Trainer

    def __init__(
        self,
        source: list[str] | str | None = None,
        batch_size: int = 32,
        max_device_batch: int = 8,
        augment: bool = True,
        val_tables: int = 2000,
        eval_margin: int | None = None,
        workers: int | None = None,
        cache: str | None = None,
    ) -> None:
        super().__init__()
        if not source:
            raise InputError("No tables were given. Add --data.source PATH, or --data.source generated.")
        if min(batch_size, max_device_batch, val_tables) < 1 or min(eval_margin or 0, workers or 0) < 0:
            raise InputError(
                "Batch sizes and val_tables must be 1 or more, eval_margin and workers 0 or more."
            )
        self.sources = list(dict.fromkeys([source] if isinstance(source, str) else source))
        self.batch_size, self.max_device_batch = batch_size, max_device_batch
        self.augment, self.val_tables, self.eval_margin = augment, val_tables, eval_margin
        self.workers = workers
        self.cache = Path(cache).expanduser() if cache else default_cache()
        self._folders: dict[str, Path] = {}

    def split(self, split: Split) -> Tables:
        tables = Chained([self._labelled(source, split) for source in self.sources])
        if not len(tables):
            raise InputError(
                f"There are no {split} tables in {', '.join(self.sources)}. "
                f"Put their XML files in a folder named {split}, or add a source that has some."
            )
        return tables

    def annotations(self, split: Split) -> Iterator[Annotation]:
        """The ids, words and boxes of `split(split)`, in its order. No image is decoded."""
        for source in self.sources:
            tables = self._labelled(source, split)
            yield from map(tables.annotated, range(len(tables)))

    def _labelled(self, source: str, split: Split) -> GeneratedTables | ShardedTables:
        if source == GENERATED:
            return GeneratedTables(split)
        if source not in self._folders:
            self._folders[source] = prepare(Path(source), self.cache)
            report(source, self._folders[source])
        return ShardedTables(self._folders[source], split)

    def images(self) -> Tables:
        """What `predict` reads: every loose image, and the test split of archives and generated tables."""
        parts: list[Tables] = []
        loose: list[Path] = []
        for source in self.sources:
            files = [] if source == GENERATED else list_files(Path(source).expanduser())
            if source == GENERATED or (files and all(map(is_archive, files))):
                parts.append(self._labelled(source, "test"))
            elif len(ImageFiles(files)):
                loose += files
            else:
                raise InputError(f"{source}: it holds no images. Give PNG, JPEG, TIFF, WebP or BMP files.")
        tables = Chained([*parts, ImageFiles(loose)])
        return tables if len(tables) else self.split("test")

    def passes(self, ranks: int) -> int:
        return accumulation(self.batch_size, ranks, self.max_device_batch)

    def training_draws(self) -> TrainingDraws:
        trainer = self.trainer
        return TrainingDraws(
            len(self.split("train")),
            self.batch_size,
            trainer.accumulate_grad_batches,
            trainer.global_rank,
            trainer.world_size,
            seed=int(os.environ.get("PL_GLOBAL_SEED", 0)),
            current_step=lambda: trainer.global_step,
        )

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.trainer.accumulate_grad_batches = self.passes(self.trainer.world_size)
            model: Any = self.trainer.lightning_module
            if model.pipeline.needs_words:
                self._require_words()

    def _require_words(self) -> None:
        self.split("train")
        for source, folder in self._folders.items():
            if wordless := read_manifest(folder)["without_words"]:
                raise InputError(
                    f"{source}: {wordless} tables have no words, and this model needs them. "
                    "Put <name>_words.json beside each image."
                )

    def train_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self.split("train"), self.training_draws(), augment=self.augment)

    def val_dataloader(self) -> DataLoader[Batch]:
        tables = self.split("val")
        indices = list(range(len(tables)))
        if self.trainer.state.fn == "fit" and len(tables) > self.val_tables:
            indices = sorted(np.random.default_rng(0).choice(len(tables), self.val_tables, False).tolist())
        return self._loader(tables, self._once(indices), margin=self.eval_margin)

    def test_dataloader(self) -> DataLoader[Batch]:
        tables = self.split("test")
        return self._loader(tables, self._once(range(len(tables))), margin=self.eval_margin)

    def predict_dataloader(self) -> DataLoader[Batch]:
        tables = self.images()
        return self._loader(tables, self._once(range(len(tables))), tolerate_failures=True)

    def _once(self, indices: Iterable[int]) -> list[Draw]:
        trainer = self.trainer
        return evaluation_draws(list(indices), self.max_device_batch, trainer.global_rank, trainer.world_size)

    def _loader(self, tables: Tables, draws: Iterable[Draw], **options: Any) -> DataLoader[Batch]:
        on_cpu = self.trainer.strategy.root_device.type == "cpu"
        workers = self.workers
        if workers is None:
            workers = 0 if on_cpu else min(8, (os.cpu_count() or 1) // self.trainer.num_devices)
        model: Any = self.trainer.lightning_module
        return DataLoader(
            Batches(tables, model.pipeline, **options),
            batch_size=None,
            sampler=draws,
            collate_fn=_unchanged,
            num_workers=workers,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
        )

    def transfer_batch_to_device(self, batch: Batch, device: Any, dataloader_idx: int) -> Batch:
        batch.inputs = move_data_to_device(batch.inputs, device)
        return batch
