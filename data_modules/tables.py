"""The DataModule: any sources in, batches for any model out."""

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from lightning import LightningDataModule, Trainer
from lightning.pytorch.utilities import move_data_to_device
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset
from torch.utils.data._utils.pin_memory import pin_memory

from tsrlab.data_modules.augment import augment, crop_to_table
from tsrlab.data_modules.cache import default_cache
from tsrlab.data_modules.files import SPLITS, Split
from tsrlab.data_modules.generated import COUNTS, GeneratedTables
from tsrlab.data_modules.mixing import Labelled, Mixed
from tsrlab.data_modules.provenance import marks, unseen
from tsrlab.data_modules.sampler import Draw, TrainingDraws, accumulation, evaluation_draws
from tsrlab.data_modules.sources import GENERATED, WORDS_REMEDY, Prepared, open_source
from tsrlab.data_modules.splicing import splice
from tsrlab.errors import InputError
from tsrlab.recognition import TablePipeline
from tsrlab.sample import Sample

log = logging.getLogger(__name__)


class Tables(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Sample: ...


@dataclass
class Batch:
    """inputs: the model's tensors, None without tables. samples: empty in training, which needs no images."""

    ids: list[str]
    inputs: Any
    samples: list[Sample]
    seed: int

    def pin_memory(self) -> "Batch":
        self.inputs = pin_memory(self.inputs)
        return self


@dataclass
class Batches(Dataset[Batch]):
    """splice: the chance of it per table. finish: from the pipeline's inputs and a seed to those of a step."""

    tables: Tables
    pipeline: TablePipeline
    augment: bool = False
    margin: int | None = None
    splice: float = 0.0
    finish: Callable[[Any, int], Any] | None = None

    def __getitem__(self, draw: Draw) -> Batch:
        samples = []
        for position, index in enumerate(draw.indices):
            sample = self._checked(self.tables[index])
            if self.augment and draw.seeds:
                random = np.random.default_rng(draw.seeds[position])
                if self.splice and random.random() < self.splice:
                    sample = splice(sample, random)
                sample = augment(sample, random)
            elif self.margin is not None:
                sample = crop_to_table(sample, (self.margin,) * 4)
            samples.append(sample)
        inputs = self.pipeline.inputs(samples) if samples else None
        ids, seed = [sample.id for sample in samples], draw.seeds[0] if draw.seeds else 0
        if self.finish:
            inputs = self.finish(inputs, seed)
        return Batch(ids, inputs, [] if draw.seeds else samples, seed)

    def _checked(self, sample: Sample) -> Sample:
        try:
            self.pipeline.check(sample)
        except InputError as error:
            raise InputError(f"{sample.id}: {error}") from error
        return sample


def unchanged(batch: Any) -> Any:
    return batch


class TableDataModule(LightningDataModule):
    """Tables from one or more sources.

    Args:
        source: A folder, an archive, a URL of shards, "pubtables-1m", "fintabnet.c" or "generated". Repeat the
            flag to add one.
        batch_size: Tables per optimiser step, over all devices.
        max_device_batch: The most tables that one device takes at once. Gradients accumulate past it.
        augment: Vary margins and colours in training.
        val_tables: Validation during `fit` uses a fixed subset of at most this many tables.
        eval_margin: Score on crops with this many pixels around the true table. Null keeps the images whole.
        workers: Loader processes per device. Null chooses by the cores that the model leaves free.
        cache: Where shards are kept. Null is $TSRLAB_CACHE, or tsrlab in the user's cache folder.
        group: Batch tables of like size together: by words if the model needs them, else by boxes.
        train_tables: Train on a random subset of this many tables. Null takes all.
        subset_seed: Chooses that subset, whatever the run's seed.
        ocr: Read the words of labelled tables that have none from their pixels.
        splice: The chance that augmenting drops, repeats and reorders a table's rows and columns in its image.
            A model that needs words ignores it.
        add_generated: Train on this many generated tables too, without validating or testing on any.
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
        group: bool = True,
        train_tables: int | None = None,
        subset_seed: int = 0,
        ocr: bool = False,
        splice: float = 0.0,
        add_generated: int = 0,
    ) -> None:
        super().__init__()
        if not source:
            raise InputError("No tables were given. Add --data.source PATH, or --data.source generated.")
        if min(batch_size, max_device_batch, val_tables) < 1 or min(eval_margin or 0, workers or 0) < 0:
            raise InputError(
                "Batch sizes and val_tables must be 1 or more, eval_margin and workers 0 or more."
            )
        if (train_tables is not None and train_tables < 1) or subset_seed < 0:
            raise InputError("train_tables must be 1 or more, and subset_seed 0 or more.")
        if not (0 <= splice <= 1 and 0 <= add_generated <= COUNTS["train"]):
            raise InputError(
                f"splice must lie between 0 and 1, and add_generated from 0 to {COUNTS['train']:,}."
            )
        self.splice, self.add_generated = splice, add_generated
        self.sources = list(dict.fromkeys([source] if isinstance(source, str) else source))
        self.batch_size, self.max_device_batch = batch_size, max_device_batch
        self.augment, self.val_tables, self.eval_margin = augment, val_tables, eval_margin
        self.workers = workers
        self.cache = Path(cache).expanduser() if cache else default_cache()
        self.group, self.train_tables, self.subset_seed, self.ocr = group, train_tables, subset_seed, ocr
        self.left_out = 0  # of the test tables, for having been seen in training
        self._prepared: dict[str, Prepared] = {}
        self._splits: dict[Split, Mixed] = {}

    def split(self, split: Split) -> Mixed:
        if split not in self._splits:
            self._splits[split] = self._mix(split)
        return self._splits[split]

    def _mix(self, split: Split) -> Mixed:
        held_out = [
            self._labelled(source, later)
            for later in SPLITS[SPLITS.index(split) + 1 :]
            for source in self.sources
        ]
        parts = [self._labelled(source, split) for source in self.sources]
        if split == "train" and self.add_generated and GENERATED not in self.sources:
            parts.append(GeneratedTables(split, self.add_generated))
        tables = Mixed(parts, held_out)
        if tables.skipped:
            log.warning(
                "Skipping %d %s tables that another source has too, in this split or a held-out one.",
                tables.skipped,
                split,
            )
        if not len(tables):
            raise InputError(
                f"There are no {split} tables in {', '.join(self.sources)}. Put some labels in a folder named "
                f"{split}. If no folder or archive is named after a split, one is drawn, given three documents "
                "or more; names that differ only in a page or table number are one document."
            )
        if split == "train" and self.train_tables:
            tables.keep_subset(self.train_tables, self.subset_seed)
        return tables

    def _labelled(self, source: str, split: Split) -> Labelled:
        if source == GENERATED:
            return GeneratedTables(split)
        if source not in self._prepared:
            self._prepared[source] = open_source(source, self.cache, self.ocr)
        return self._prepared[source].tables(split)

    def passes(self, ranks: int) -> int:
        return accumulation(self.batch_size, ranks, self.max_device_batch)

    def training_draws(self) -> TrainingDraws:
        trainer, tables = self.trainer, self.split("train")
        return TrainingDraws(
            len(tables),
            self.batch_size,
            trainer.accumulate_grad_batches,
            trainer.global_rank,
            trainer.world_size,
            seed=int(os.environ.get("PL_GLOBAL_SEED", 0)),
            current_step=lambda: trainer.global_step,
            sizes=tables.column("words" if self._pipeline.needs_words else "boxes") if self.group else None,
        )

    @property
    def _pipeline(self) -> TablePipeline:
        model: Any = self.trainer.lightning_module
        return model.pipeline

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.trainer.accumulate_grad_batches = self.passes(self.trainer.world_size)
        if stage != "predict" and self._pipeline.needs_words:
            if stage == "fit":
                self._require_words("train")
            if stage != "fit" or self.trainer.limit_val_batches:
                self._require_words("test" if stage == "test" else "val")

    def _require_words(self, split: Split) -> None:
        tables = self.split(split)
        if (wordless := np.flatnonzero(tables.column("words") == 0)).size:
            names = ", ".join(tables.annotated(index).id for index in wordless[:3])
            raise InputError(
                f"{len(wordless):,} {split} tables have no words, such as {names}, "
                f"and this model needs them. {WORDS_REMEDY}"
            )

    def train_dataloader(self) -> DataLoader[Batch]:
        model: Any = self.trainer.lightning_module
        tables, options = self.split("train"), {"augment": self.augment, "finish": model.batch_finisher()}
        if not self._pipeline.needs_words:
            tables, options["splice"] = tables.without_words(), self.splice
        return self._loader(tables, self.training_draws(), lasting=True, **options)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._scoring_loader(self.split("val"), self._validated())

    def _validated(self) -> NDArray[np.int64]:
        count = len(self.split("val"))
        if self.trainer.state.fn == "fit" and count > self.val_tables:
            return np.sort(np.random.default_rng(0).choice(count, self.val_tables, False))
        return np.arange(count)

    def fitted_marks(self) -> NDArray[np.int64]:
        """The hashes of the tables that `fit` trains and chooses on."""
        fitted = [marks(self.split("train"), self.cache)]
        if self.trainer.limit_val_batches:
            fitted.append(marks(self.split("val"), self.cache)[self._validated()])
        return np.concatenate(fitted).ravel()

    def test_dataloader(self) -> DataLoader[Batch]:
        model: Any = self.trainer.lightning_module
        return self._scoring_loader(self.split("test"), self.unseen_tests(model.seen.numpy()))

    def unseen_tests(self, seen: NDArray[np.int64]) -> NDArray[np.int64]:
        """The indices of the test tables that weights with the hashes `seen` can be scored on."""
        tables = self.split("test")
        indices = unseen(tables, seen, self.cache)
        if not len(indices):
            raise InputError(
                f"The weights were trained or chosen on all {len(tables):,} test tables of "
                f"{', '.join(self.sources)}, or on their documents. Test on other tables."
            )
        self.left_out = len(tables) - len(indices)
        if self.left_out:
            log.warning(
                "Leaving out %d test tables that the weights were trained or chosen on, or whose documents were.",
                self.left_out,
            )
        return indices

    def _scoring_loader(self, tables: Mixed, indices: NDArray[np.int64]) -> DataLoader[Batch]:
        if self.group and self._pipeline.needs_words:  # a detector's images are all of one size
            indices = indices[np.argsort(tables.column("words")[indices], kind="stable")]
        return self._loader(tables, self._once(indices.tolist()), margin=self.eval_margin)

    def _once(self, indices: Iterable[int]) -> list[Draw]:
        trainer = self.trainer
        return evaluation_draws(list(indices), self.max_device_batch, trainer.global_rank, trainer.world_size)

    def _loader(
        self, tables: Tables, draws: Iterable[Draw], lasting: bool = False, **options: Any
    ) -> DataLoader[Batch]:
        on_cpu = self.trainer.strategy.root_device.type == "cpu"
        workers = self.workers
        if workers is None:
            workers = 0 if on_cpu else min(8, (os.cpu_count() or 1) // self.trainer.num_devices)
        return DataLoader(
            Batches(tables, self._pipeline, **options),
            batch_size=None,
            sampler=draws,
            collate_fn=unchanged,
            num_workers=workers,
            persistent_workers=lasting and workers > 0,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
        )

    def transfer_batch_to_device(self, batch: Batch, device: Any, dataloader_idx: int) -> Batch:
        batch.inputs = move_data_to_device(batch.inputs, device)
        return batch
