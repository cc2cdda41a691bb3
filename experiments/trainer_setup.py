"""The Trainer's settings that follow from the machine and the data. They need no LightningCLI."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch
from lightning import Trainer

from tsrlab.data_modules.tables import TableDataModule
from tsrlab.hardware import has_fast_bfloat16

TRAINER_DEFAULTS = {
    "gradient_clip_val": 0.1,
    "check_val_every_n_epoch": None,  # so that val_check_interval counts across epochs
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 20,
    "use_distributed_sampler": False,
    "enable_model_summary": False,
}


def open_choices(given: Mapping[str, Any]) -> dict[str, Any]:
    """The Trainer's arguments that `given` leaves to us."""
    chosen: dict[str, Any] = {}
    accelerator = given.get("accelerator", "auto")
    if given.get("precision") is None:
        on_gpu = accelerator != "cpu" and torch.cuda.is_available()
        chosen["precision"] = "bf16-mixed" if has_fast_bfloat16("cuda" if on_gpu else "cpu") else "32-true"
    if accelerator == "auto" and not torch.cuda.is_available():
        chosen["accelerator"] = "cpu"  # Apple's GPUs have no float64, which the scores are kept in
    if given.get("check_val_every_n_epoch") is None and isinstance(
        given.get("val_check_interval"), float | None
    ):
        chosen["check_val_every_n_epoch"] = 1
    return chosen


def validate_by_optimiser_steps(trainer: Trainer, datamodule: TableDataModule) -> None:
    """Lightning's interval counts passes."""
    if isinstance(trainer.val_check_interval, int):
        trainer.val_check_interval *= datamodule.passes(trainer.num_devices * trainer.num_nodes)


def silence_advice() -> None:
    """Lightning's advice on workers, frozen modules and mid-epoch resuming does not apply to our loaders."""
    for advice in (
        "does not have many workers",
        "LeafSpec",
        "module\\(s\\) in eval mode",
        "ended before the epoch ended",
    ):
        warnings.filterwarnings("ignore", f".*{advice}")
