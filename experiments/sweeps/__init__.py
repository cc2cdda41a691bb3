"""The shipped sweep files, which W&B's agents and `tsrlab sweep` both run."""

from pathlib import Path

from tsrlab.errors import InputError

SWEEPS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def find_sweep(name: str) -> Path:
    path = SWEEPS.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"{name}: no such sweep or file. The shipped sweeps are: {', '.join(SWEEPS)}.")
    return path
