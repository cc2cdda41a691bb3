"""last.ckpt and best.ckpt."""

import math
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from tsrlab import weights

MONITOR = "val/grits_con"


class RunCheckpoints(Checkpoint):
    """Saves `last.ckpt` every so many steps and after each validation, and `best.ckpt` by GriTS-Con.

    `run` is the config to store in them.
    """

    def __init__(self, folder: Path, every_steps: int, run: dict[str, Any]) -> None:
        self.folder, self.every_steps, self.run = folder, every_steps, run
        self.best_score = -math.inf
        self.saved_step = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saved_step = trainer.global_step
        if trainer.strategy.broadcast(not (self.folder / "best.ckpt").exists()):
            self.best_score = -math.inf  # resumed into another folder

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # The loggers' step. After a resume Lightning's guess can be one short, which shifts every later line.
        trainer.fit_loop.epoch_loop._batches_that_stepped = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # A run that resumed from its last step would end without a validation.
        if trainer.global_step >= self.saved_step + self.every_steps and not trainer.should_stop:
            self._save(trainer, "last.ckpt")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        score = float(trainer.callback_metrics[MONITOR])
        if score >= self.best_score:
            self.best_score = score
            self._save(trainer, "best.ckpt")
        self._save(trainer, "last.ckpt")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best_score == -math.inf:  # nothing was validated
            self._save(trainer, "best.ckpt")
            self._save(trainer, "last.ckpt")
        elif trainer.global_step > self.saved_step:
            self._save(trainer, "last.ckpt")

    def _save(self, trainer: Trainer, name: str) -> None:
        """A kill during the write leaves the old file whole."""
        partial = self.folder / f"{name}.partial"
        trainer.save_checkpoint(partial, weights_only=False)  # with the optimiser and the loops
        if trainer.is_global_zero:
            partial.replace(self.folder / name)
        self.saved_step = trainer.global_step

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.setdefault(weights.KEY, {}).update(run=self.run, passes=trainer.accumulate_grad_batches)

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Lightning counts passes, and another number of devices takes another number of them per step."""
        before, now = checkpoint[weights.KEY].get("passes", 1), trainer.accumulate_grad_batches
        for counters in map(
            checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"].get, ("total", "current")
        ):
            ready = counters["ready"]
            counters.update(
                {name: ready // before * now - (ready - count) for name, count in counters.items()}
            )

    def state_dict(self) -> dict[str, Any]:
        tables = [self.run["data"][name] for name in ("source", "val_tables", "eval_margin")]
        return {"best_score": self.best_score, "tables": tables}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["tables"] == self.state_dict()["tables"]:  # scores on other tables do not compare
            self.best_score = state_dict["best_score"]
