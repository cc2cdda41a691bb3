"""Settings that stored weights, or the run that they resume, do not allow."""

from typing import Any

from tsrlab.errors import InputError
from tsrlab.lightning_modules.base import TableModule
from tsrlab.weights import Stored


def refuse_contradictions(stored: Stored, model: TableModule, options: Any, resumes: bool) -> None:
    before = {"optimizer": "adamw"} | stored.settings  # not every checkpoint names it
    fixed = model.fixed_settings + (model.start_settings if resumes else ())
    settings = {f"model.{name}": (model.hparams[name], before[name]) for name in fixed}
    if resumes and "data" in stored.run:
        settings["data.batch_size"] = (options.data.batch_size, stored.run["data"]["batch_size"])
        if options.trainer.callbacks is None and stored.run["trainer"].get("callbacks"):
            raise InputError(
                "This run had its own callbacks, and classes are never imported from a checkpoint. "
                "Add the run's --config config.yaml, or drop them with --trainer.callbacks '[]'."
            )
    for name, (wanted, kept) in settings.items():
        if wanted != kept:
            raise InputError(
                f"--{name} is {wanted}, but {options.ckpt_path or options.weights} was made with "
                f"{kept}, and that cannot change here. Drop the setting, or start a new run."
            )
