"""A sweep's folder: which values each trial has, and how far it has come."""

import csv
import fcntl
import json
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tsrlab.errors import InputError
from tsrlab.experiments.sweep_file import Values

LEDGER = "sweep.json"
NAME_LENGTH = 80


@contextmanager
def locked(path: Path, wait: bool) -> Iterator[int]:
    """Yields the lock's descriptor. A child that inherits it holds the lock even if this process is killed."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield file.fileno()


def run_tsrlab(args: Sequence[str], lock: int) -> bool:
    """In a process of its own, since DDP starts the other ranks from its command line."""
    return subprocess.run([sys.executable, "-m", "tsrlab", *args], pass_fds=[lock]).returncode == 0


@dataclass(frozen=True)
class Trial:
    """Its stages are `fit`, and then any of `validate` and `test`."""

    folder: Path
    flags: list[str]
    values: Values

    def is_done(self, stage: str) -> bool:
        return (self.folder / f"{stage}.done").exists()

    def run(self, stages: Sequence[str]) -> bool:
        """Do the stages that are left. Raises BlockingIOError if another process is doing so."""
        self.folder.mkdir(exist_ok=True)
        with locked(self.folder / "trial.lock", wait=False) as lock:
            for stage in stages:
                if not self.is_done(stage):
                    if not (self._fit(lock) if stage == "fit" else self._score(stage, lock)):
                        return False
                    (self.folder / f"{stage}.done").touch()
        return True

    def _fit(self, lock: int) -> bool:
        best, last = self.folder / "best.ckpt", self.folder / "last.ckpt"
        if best.exists() and not last.exists():  # killed between the two saves
            last.hardlink_to(best)  # `fit` resumes in place only from this name
        if last.exists():
            return run_tsrlab(["fit", *self._from(last)], lock)
        swept = [f"--{name}={value}" for name, value in self.values.items()]  # as an agent spells them
        return run_tsrlab(["fit", *self.flags, *swept, f"--out={self.folder}"], lock)

    def _score(self, stage: str, lock: int) -> bool:
        return run_tsrlab(
            [stage, *self._from(self.folder / "best.ckpt"), f"--out={self.folder / stage}"], lock
        )

    def _from(self, checkpoint: Path) -> list[str]:
        """A checkpoint alone restores no devices or loggers."""
        return [f"--config={self.folder / 'config.yaml'}", f"--ckpt_path={checkpoint}"]

    def last_logged(self, metric: str) -> float | None:
        """W&B ranks a sweep's runs by the last value too."""
        if not self.is_done("fit") or not (log := self.folder / "metrics.csv").exists():
            return None
        with log.open(newline="") as file:
            values = [row[metric] for row in csv.DictReader(file) if row.get(metric)]
        return float(values[-1]) if values else None


def plan_trials(folder: Path, flags: list[str], wanted: list[Values]) -> list[Trial]:
    """Values that the folder knows keep their trial, so a sweep can grow without repeating any."""
    ledger, lock = folder / LEDGER, folder / "sweep.lock"
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (lock.exists() or ledger.exists()):
        raise InputError(f"{folder} holds other files than a sweep's. Give a new folder as --out.")
    with locked(lock, wait=True):
        known_flags, known = _read_ledger(ledger) if ledger.exists() else (flags, {})
        # Flags that never got as far as training, such as a mistyped path, may be corrected.
        if known_flags != flags and _has_results(folder):
            raise InputError(
                f"{folder} holds a sweep with other flags: {' '.join(known_flags)}. "
                "Give the same ones to carry on, or a new folder as --out."
            )
        for values in wanted:
            if values not in known.values():
                known[_name(len(known) + 1, values)] = values
        partial = ledger.with_suffix(".partial")
        partial.write_text(json.dumps({"flags": flags, "trials": known}, indent=1) + "\n")
        partial.replace(ledger)
    return [Trial(folder / name, flags, values) for name, values in known.items() if values in wanted]


def _has_results(folder: Path) -> bool:
    return any(folder.glob("*/*.ckpt")) or any(folder.glob("*/*.done"))


def _read_ledger(path: Path) -> tuple[list[str], dict[str, Values]]:
    try:
        content = json.loads(path.read_bytes())
        return list(content["flags"]), dict(content["trials"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: damaged ({error!r}). Restore it, or give a new folder as --out."
        ) from error


def shown(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _name(number: int, values: Values) -> str:
    words = " ".join(f"{name.rpartition('.')[2]} {shown(value)}" for name, value in values.items())
    return re.sub(r"[^\w.]+", "-", f"{number:03} {words}", flags=re.ASCII)[:NAME_LENGTH].strip("-.")
