"""The config that a command leaves in its folder and gives to the loggers."""

from pathlib import Path
from typing import Any

import yaml
from lightning import LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, SaveConfigCallback


class SaveRunConfig(SaveConfigCallback):
    def __init__(
        self, parser: LightningArgumentParser, config: Any, path: Path, plain: dict[str, Any]
    ) -> None:
        super().__init__(parser, config, save_to_log_dir=False)
        self.path, self.plain = path, plain

    def save_config(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Without its folder and checkpoint, the file serves as the --config of a new run.
        reusable = {name: value for name, value in self.plain.items() if name not in ("out", "ckpt_path")}
        self.path.write_text(yaml.safe_dump(reusable if stage == "fit" else self.plain, sort_keys=False))
        resolved = {"ranks": trainer.world_size, "passes": trainer.accumulate_grad_batches}
        config = self.plain | {"resolved": resolved | {"precision": trainer.precision}}
        for logger in trainer.loggers:
            logger.log_hyperparams(config)
