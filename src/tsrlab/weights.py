"""Checkpoints and weights files, read without Lightning and without running anything that they hold."""

import json
import pickle
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tsrlab.compact import narrowed, widened
from tsrlab.errors import InputError

KEY, VERSION, COMPACT_VERSION = "tsrlab", 1, 2
SEEN = f"{KEY}.seen"
SHIPPED = Path(__file__).parent / "trained"
BASELINE, BASELINE_MARGIN = "tatr", 2  # Table Transformer, and the pixels around its published test crops


@dataclass(frozen=True)
class Stored:
    """model: a name such as "conrtf". settings: its arguments. run: the other sections of its config.

    seen: [N] hashes of the tables and documents that the weights were trained or chosen on.
    """

    model: str
    settings: dict[str, Any]
    run: dict[str, Any]
    weights: dict[str, Tensor]
    seen: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))


def read_checkpoint(origin: str | Path) -> Stored:
    """Read a checkpoint, a weights file, or shipped weights by their name.

    A checkpoint gives its averaged weights, which are the ones that were validated. The baseline gives none:
    its network is built with them.
    """
    if origin == BASELINE:
        return Stored(BASELINE, {"margin": BASELINE_MARGIN}, {}, {})
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.safetensors"))}
    path = shipped.get(origin, Path(origin)) if isinstance(origin, str) else origin
    if not path.is_file():
        raise InputError(
            f"{origin}: no such checkpoint. Give the best.ckpt or last.ckpt of a `tsrlab fit` run, "
            f"a file from `tsrlab export`, {BASELINE}, or the name of shipped weights: {', '.join(shipped)}."
        )
    try:
        header, tensors = _checkpoint(path) if zipfile.is_zipfile(path) else _weights_file(path)
    except (OSError, RuntimeError, ValueError, pickle.UnpicklingError, SafetensorError) as error:
        raise InputError(
            f"{origin}: damaged, or not a checkpoint of plain tensors. Copy it again from where it was made."
        ) from error
    if not isinstance(header, dict):
        raise InputError(f"{origin}: not a tsrlab checkpoint. Give one that `tsrlab fit` or `export` wrote.")
    if header["version"] not in (VERSION, COMPACT_VERSION):
        raise InputError(
            f"{origin}: checkpoint format version {header['version']} is unknown. Upgrade tsrlab."
        )
    seen = {"seen": header["seen"]} if "seen" in header else {}
    return Stored(header["model"], header["settings"], header.get("run", {}), tensors, **seen)


def short_names(origins: Sequence[str]) -> list[str]:
    """Distinct names for columns and folders: `ncgm`, or `first-best` for runs/first/best.ckpt."""
    names: list[str] = []
    for path in map(Path, origins):
        name = f"{path.absolute().parent.name}-{path.stem}" if path.suffix == ".ckpt" else path.stem
        while name in names:
            name += f"-{len(names) + 1}"
        names.append(name)
    return names


def _checkpoint(path: Path) -> tuple[Any, dict[str, Tensor]]:
    checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        return None, {}
    state = checkpoint["state_dict"].items()
    return checkpoint[KEY], {
        name.removeprefix("average."): value for name, value in state if name.startswith("average.")
    }


def _weights_file(path: Path) -> tuple[Any, dict[str, Tensor]]:
    with safe_open(path, "pt") as file:
        if KEY not in (file.metadata() or {}):
            return None, {}
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
        return json.loads(file.metadata()[KEY]) | {"seen": tensors.pop(SEEN)}, widened(tensors)


def shareable_header(stored: Stored, version: int = VERSION) -> str:
    """The model and its settings as JSON, without those that name files on the machine that trained it."""
    anonymous = {
        name: value for name, value in (("init", "random"), ("vectors", None)) if name in stored.settings
    }
    return json.dumps({"version": version, "model": stored.model, "settings": stored.settings | anonymous})


def weights_file(stored: Stored, compact: bool = False) -> bytes:
    """A safetensors file that holds nothing of the run but the weights and the hashes of its tables."""
    weights, version = (narrowed(stored.weights), COMPACT_VERSION) if compact else (stored.weights, VERSION)
    tensors = {name: value.contiguous() for name, value in weights.items()}
    return save(tensors | {SEEN: stored.seen}, {KEY: shareable_header(stored, version)})
