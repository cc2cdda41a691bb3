"""Checkpoints, read without Lightning and without running anything that they hold."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tsrlab.errors import InputError

KEY, VERSION = "tsrlab", 1


@dataclass(frozen=True)
class Stored:
    """model: a name such as "conrtf". settings: its arguments. run: the other sections of its config."""

    model: str
    settings: dict[str, Any]
    run: dict[str, Any]
    weights: dict[str, Tensor]


def read_checkpoint(path: str | Path) -> Stored:
    """Return the averaged weights, which are the ones that were validated."""
    if not Path(path).is_file():
        raise InputError(
            f"{path}: no such checkpoint. Give the best.ckpt or last.ckpt of a `tsrlab fit` run."
        )
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (OSError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(
            f"{path}: damaged, or not a checkpoint of plain tensors. Copy it again from its run folder."
        ) from error
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise InputError(f"{path}: not a tsrlab checkpoint. Give one that `tsrlab fit` wrote.")
    header = checkpoint[KEY]
    if header["version"] != VERSION:
        raise InputError(f"{path}: checkpoint format version {header['version']} is unknown. Upgrade tsrlab.")
    state = checkpoint["state_dict"].items()
    weights = {name.removeprefix("average."): value for name, value in state if name.startswith("average.")}
    return Stored(header["model"], header["settings"], header.get("run", {}), weights)
