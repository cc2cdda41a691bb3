"""One folder per run, the same on every rank."""

import os
import secrets
import time
from pathlib import Path

from tsrlab.errors import InputError

_FOLDER_VARIABLE = "TSRLAB_RUN_FOLDER"


def choose_folder(command: str, out: str | None, checkpoint: str | None, label: str) -> Path:
    """`checkpoint` is the one that is resumed or scored."""
    if "LOCAL_RANK" in os.environ and _FOLDER_VARIABLE in os.environ:
        return Path(os.environ[_FOLDER_VARIABLE])  # Lightning started this rank from rank 0
    resumed = Path(checkpoint) if checkpoint and command == "fit" else None
    sweep, agent_run = os.environ.get("WANDB_SWEEP_ID"), os.environ.get("WANDB_RUN_ID")
    if command == "fit" and sweep and agent_run and not resumed:
        folder = Path(out or f"runs/sweep-{sweep}", agent_run)  # every run of a sweep gets the same --out
    elif out or resumed:
        folder = Path(out) if out else Path(checkpoint or "").parent
    elif max(int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "SLURM_NTASKS")) > 1:
        raise InputError("Ranks that torchrun or SLURM start cannot agree on a new folder. Give --out.")
    else:
        name = f"{label if command == 'fit' else command}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        folder = Path("runs", name)

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file. Give a folder as --out.")
    last = folder / "last.ckpt"
    holds_run = last.exists() or (folder / "best.ckpt").exists()
    if command == "fit" and holds_run and not (resumed and last.exists() and resumed.samefile(last)):
        raise InputError(
            f"{folder} holds a run already. Resume it with --ckpt_path {last}, or give another folder as --out."
        )
    os.environ[_FOLDER_VARIABLE] = str(folder)
    return folder
