"""Pictures of predictions beside the truth."""

from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from tsrlab.drawing import draw_tables
from tsrlab.lightning_modules.base import Evaluated


class Pictures(Callback):
    """Draws rank 0's share of tables spread evenly over the split, and its worst ones.

    Each evaluation replaces the files of the one before, and sends them to W&B.
    """

    def __init__(self, folder: Path, count: int) -> None:
        self.folder, self.count = folder, count
        self.spread: list[Evaluated] = []
        self.worst: list[Evaluated] = []

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        batches = (trainer.num_test_batches if trainer.testing else trainer.num_val_batches) or [1]
        if batch_idx % max(1, int(batches[0]) // self.count) == 0:
            self.spread = (self.spread + outputs[: -(-self.count // int(batches[0]))])[: self.count]
        self.worst = sorted(self.worst + outputs, key=lambda result: result.score.values["grits_con"])
        del self.worst[self.count :]

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        groups = {"sample": self.spread, "worst": self.worst}
        self.spread, self.worst = [], []
        if trainer.sanity_checking or not trainer.is_global_zero:
            return
        stage = "test" if trainer.testing else "val"
        self.folder.mkdir(parents=True, exist_ok=True)
        for group, results in groups.items():
            paths = [str(self.folder / f"{stage}-{group}-{number}.png") for number in range(len(results))]
            for path, (sample, pred, target, score) in zip(paths, results, strict=True):
                title = f"Predicted: GriTS-Con {score.values['grits_con']:.3f}"
                draw_tables(sample.image, {title: pred, f"True: {sample.id}": target}).save(
                    path, compress_level=1
                )
            for logger in trainer.loggers:
                if isinstance(logger, WandbLogger):
                    captions = [result.sample.id for result in results]
                    logger.log_image(
                        f"{stage}/{group}", paths, max(0, trainer.global_step - 1), caption=captions
                    )

    on_test_batch_end = on_validation_batch_end
    on_test_end = on_validation_end
