"""Training speed."""

from time import perf_counter
from typing import Any

from lightning import Callback, LightningModule, Trainer


class Throughput(Callback):
    """Logs tables a second over all ranks, and the part of the time spent between batches.

    Both cover the steps since the last log line, without validation.
    """

    def __init__(self, every_steps: int) -> None:
        self.every_steps = every_steps
        self.mark = perf_counter()
        self.tables, self.waiting, self.working = 0, 0.0, 0.0

    def _lap(self) -> float:
        previous, self.mark = self.mark, perf_counter()
        return self.mark - previous

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._lap()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._lap()

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self.waiting += self._lap()
        self.tables += len(batch.ids) * trainer.world_size

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.working += self._lap()
        seconds = self.waiting + self.working
        pl_module.log("train/tables_per_second", self.tables / seconds)
        pl_module.log("train/data_wait_share", self.waiting / seconds)
        ends_step = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        if ends_step and trainer.global_step % max(1, self.every_steps) == 0:
            self.tables, self.waiting, self.working = 0, 0.0, 0.0
