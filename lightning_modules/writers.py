"""What `validate` and `test` leave in their folder."""

import json
import shutil
from pathlib import Path
from typing import Any, TypeVar

import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer

from tsrlab.formats.json import table_to_record
from tsrlab.metrics.report import intervals, write_scores
from tsrlab.metrics.scores import TableScore

Item = TypeVar("Item")


def from_all_ranks(trainer: Trainer, items: list[Item]) -> list[Item]:
    if trainer.world_size == 1:
        return items
    gathered: list[Any] = [None] * trainer.world_size
    dist.all_gather_object(gathered, items)
    return [item for part in gathered for item in part]


class ScoreWriter(Callback):
    """Writes scores.json, tables.csv and predictions.jsonl. `about` goes into the first as it is."""

    def __init__(self, folder: Path, about: dict[str, Any]) -> None:
        self.folder, self.about = folder, about
        self.scores: list[tuple[str, TableScore]] = []
        self.summary: dict[str, Any] = {}

    def _part(self, rank: int) -> Path:
        return self.folder / f"predictions.{rank}.partial"

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._part(trainer.global_rank).write_bytes(b"")

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        with self._part(trainer.global_rank).open("a") as file:
            for sample, pred, _target, score in outputs:
                self.scores.append((sample.id, score))
                file.write(json.dumps({"id": sample.id} | table_to_record(pred)) + "\n")

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        scores = from_all_ranks(trainer, self.scores)
        self.summary = {"protocol": pl_module.table_scores.protocol} | self.about | pl_module.summary
        if trainer.is_global_zero:
            self.summary |= intervals(scores)
            write_scores(self.folder, self.summary, scores)
            with (self.folder / "predictions.jsonl").open("wb") as merged:
                for part in map(self._part, range(trainer.world_size)):
                    with part.open("rb") as file:
                        shutil.copyfileobj(file, merged)
                    part.unlink()

    on_test_start = on_validation_start
    on_test_batch_end = on_validation_batch_end
    on_test_end = on_validation_end
