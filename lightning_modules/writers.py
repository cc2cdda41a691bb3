"""What `validate`, `test` and `predict` leave in their folder."""

import json
import shutil
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch.distributed as dist
from lightning import Callback, LightningModule, Trainer

from tsrlab.data_modules.tables import Batch
from tsrlab.formats.json import table_to_record
from tsrlab.metrics.report import write_scores
from tsrlab.metrics.scores import TableScore
from tsrlab.table import Table

Format = Literal["html", "csv", "markdown", "json"]
Item = TypeVar("Item")
# ".table.json", because "<name>.json" beside an image is its words. The byte order mark tells
# spreadsheets that the text is UTF-8.
WRITERS = {
    "html": (".html", lambda table: f'<!DOCTYPE html>\n<meta charset="utf-8">\n{table.to_html()}\n', "utf-8"),
    "csv": (".csv", Table.to_csv, "utf-8-sig"),
    "markdown": (".md", Table.to_markdown, "utf-8"),
    "json": (".table.json", Table.to_json, "utf-8"),
}


def _from_all_ranks(trainer: Trainer, items: list[Item]) -> list[Item]:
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
        scores = _from_all_ranks(trainer, self.scores)
        self.summary = {"protocol": pl_module.table_scores.protocol} | self.about | pl_module.summary
        if trainer.is_global_zero:
            write_scores(self.folder, self.summary, scores)
            with (self.folder / "predictions.jsonl").open("wb") as merged:
                for part in map(self._part, range(trainer.world_size)):
                    with part.open("rb") as file:
                        shutil.copyfileobj(file, merged)
                    part.unlink()

    on_test_start = on_validation_start
    on_test_batch_end = on_validation_batch_end
    on_test_end = on_validation_end


class TableWriter(Callback):
    """Writes a file per predicted table, and notes the inputs that failed or came out empty."""

    def __init__(self, folder: Path, format: Format) -> None:
        self.folder, self.format = folder, format
        self.outcomes: list[tuple[str, str]] = []

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Batch, *_: Any, **__: Any
    ) -> None:
        suffix, write, encoding = WRITERS[self.format]
        self.outcomes += [("failed", failure) for failure in batch.failures]
        for sample, (table, *_) in zip(batch.samples, outputs, strict=True):
            path = self.folder / f"{sample.id}{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(write(table), encoding, errors="replace", newline="")
            outcome = "no table" if not table.cells else "done" if sample.words else "no words"
            self.outcomes.append((outcome, sample.id))

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.outcomes = _from_all_ranks(trainer, self.outcomes)
