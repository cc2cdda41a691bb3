"""W&B, which never prompts, and a CSV file that a resumed run continues."""

import csv
import logging
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.loggers.logger import rank_zero_experiment
from lightning.pytorch.utilities import rank_zero_only

log = logging.getLogger(__name__)
CONNECT_SECONDS = 15


class CsvLog(Logger):
    """Lightning's CSVLogger deletes the file that it finds."""

    name = "csv"
    version = ""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "metrics.csv"

    @property
    def save_dir(self) -> str:
        return str(self.path.parent)

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """They are in the run's config file."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        row = {"step": step, **metrics}
        with self.path.open("a+", newline="") as file:
            file.seek(0)
            reader = csv.DictReader(file)
            known = list(reader.fieldnames or [])
            if row.keys() <= set(known):
                file.seek(0, os.SEEK_END)
                csv.DictWriter(file, known).writerow(row)
                return
            rows: list[Mapping[str, Any]] = [*reader, row]
        partial = self.path.with_suffix(".partial")
        with partial.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys([*known, *row])))
            writer.writeheader()
            writer.writerows(rows)
        partial.replace(self.path)


class RunWandbLogger(WandbLogger):
    """Online for a user who is logged in and connected, else offline. A resumed fit keeps its W&B run."""

    def __init__(self, folder: Path, command: str, resumes: bool) -> None:
        project = os.environ.get("WANDB_PROJECT", "tsrlab")
        name = os.environ.get("WANDB_NAME", folder.resolve().name)
        super().__init__(name=name, save_dir=folder, project=project, job_type=command)
        self.folder, self.resumes = folder, resumes
        self.id_file = folder / f"wandb-{command}.id"

    @property
    @rank_zero_experiment
    def experiment(self) -> Any:
        if self._experiment is None:
            self._experiment = self._start()
            self._experiment.define_metric("*", step_metric="trainer/global_step")
        return self._experiment

    def _start(self) -> Any:
        import wandb

        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.resumes and self.id_file.exists()):
            self.id_file.write_text(os.environ.get("WANDB_RUN_ID") or secrets.token_hex(4))
        options: dict[str, Any] = self._wandb_init | {"id": self.id_file.read_text()}
        del options["anonymous"], options["resume"]
        mode = wandb.setup().settings.mode
        if mode not in ("offline", "dryrun", "disabled") and wandb.login(prompt=False, verify=False):
            try:
                settings = wandb.Settings(init_timeout=CONNECT_SECONDS)
                return wandb.init(**options, resume="allow", settings=settings)
            except wandb.Error as error:
                log.warning("W&B refused the run or is out of reach, so it is logged offline. (%s)", error)
                wandb.teardown()  # frees the run's id
        return wandb.init(**options, mode="disabled" if mode == "disabled" else "offline")

    def finalize(self, status: str) -> None:
        super().finalize(status)
        if self._experiment is not None:
            self._experiment.finish(exit_code=int(status != "success"))
            self._experiment = None
