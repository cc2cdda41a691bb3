"""Puts runs that differ only in their seed together, on the tables that all of them share."""

import glob
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tsrlab.errors import InputError
from tsrlab.experiments.comparison.runs import Run, read_run
from tsrlab.metrics.protocols import protocol_named
from tsrlab.metrics.report import TITLES
from tsrlab.metrics.scores import NAMES

METRICS = [name for name in NAMES if name in TITLES]
SETTINGS_IN_A_NAME = 3


@dataclass(frozen=True, eq=False)
class Group:
    """scores: [runs, shared tables, metrics]."""

    name: str
    runs: list[Run]
    scores: NDArray[np.float64]


@dataclass(frozen=True)
class Comparison:
    """The first group is the baseline, and the first metric the main one."""

    groups: list[Group]
    ids: list[str]
    metrics: list[str]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]


def read_comparison(arguments: list[str], metric: str) -> Comparison:
    """Each argument is a folder, or NAME=FOLDER,FOLDER."""
    named = _grouped(arguments)
    runs = [run for members in named.values() for run in members]
    _check_comparable(runs, metric)
    ids = sorted(set.intersection(*(set(run.is_complex) for run in runs)))
    if not ids:
        examples = "; ".join(f"{run.folder} has {min(run.is_complex, default='none')}" for run in runs)
        raise InputError(
            f"No table is in all the runs ({examples}). Score them on the same source and split."
        )
    metrics = [name for name in dict.fromkeys([metric, *METRICS]) if all(name in run.scores for run in runs)]
    groups = [
        Group(name, members, np.stack([_on_tables(run, ids, metrics) for run in members]))
        for name, members in named.items()
    ]
    return Comparison(groups, ids, metrics)


def _on_tables(run: Run, ids: list[str], metrics: list[str]) -> NDArray[np.float64]:
    return np.array([[run.scores[name][id] for id in ids] for name in metrics]).T


def _check_comparable(runs: list[Run], metric: str) -> None:
    folder, count = Counter(run.folder.resolve() for run in runs).most_common(1)[0]
    if count > 1:
        raise InputError(f"{folder} is given twice. Give each run once.")
    protocol = runs[0].summary["protocol"]
    for run in runs:
        if run.summary["protocol"] != protocol:
            raise InputError(
                f"{runs[0].folder} was scored by the protocol {protocol}, and {run.folder} by "
                f"{run.summary['protocol']}. Their scores do not compare. Score both with one --protocol."
            )
        if metric not in run.scores:
            raise InputError(f"{run.folder}: not every table has {metric}. Choose another --metric.")
    protocol_named(protocol)


def _grouped(arguments: list[str]) -> dict[str, list[Run]]:
    groups: list[tuple[str | None, list[Run]]] = []
    for argument in arguments:
        name, equals, folders = argument.partition("=")
        if equals and not Path(argument).exists():
            if not name.strip() or name in dict(groups):
                raise InputError(f"{argument}: each group needs a name of its own. Write NAME=FOLDER,FOLDER.")
            groups.append((name, [read_run(folder) for folder in _folders(folders)]))
            continue
        run = read_run(Path(argument))
        if siblings := [runs for given, runs in groups if given is None and _is_another_seed(run, runs)]:
            siblings[0].append(run)
        else:
            groups.append((None, [run]))

    unnamed = [runs[0] for given, runs in groups if given is None]
    names = [given or _name(runs[0], unnamed) for given, runs in groups]
    return {
        name if given or names.count(name) == 1 else str(runs[0].folder): runs
        for name, (given, runs) in zip(names, groups, strict=True)
    }


def _folders(listed: str) -> list[Path]:
    """A shell expands neither patterns nor a tilde after NAME=."""
    paths = [Path(part).expanduser() for part in listed.split(",")]
    found = [[path] if path.exists() else sorted(glob.glob(str(path))) or [path] for path in paths]  # noqa: PTH207
    return [Path(folder) for folders in found for folder in folders]


def _is_another_seed(run: Run, group: list[Run]) -> bool:
    is_alike = bool(run.settings) and run.settings == group[0].settings
    return is_alike and all(run.seed != other.seed for other in group)


def _name(run: Run, rivals: list[Run]) -> str:
    """The few settings that tell it from all trained groups, or from the first, or else its folder's name."""
    trained = [rival.settings for rival in rivals if rival.settings]
    for others in (trained, trained[:1]):
        differing = {
            name.rpartition(".")[2]: value
            for name, value in run.settings.items()
            if any(other.get(name) != value for other in others)
        }
        if 0 < len(differing) <= SETTINGS_IN_A_NAME:
            return ", ".join(f"{name}={_short(value)}" for name, value in differing.items())
    folder = run.folder.resolve()
    return folder.parent.name if folder.name in ("test", "validate", "val") else folder.name


def _short(value: object) -> str:
    if isinstance(value, list):
        return "+".join(map(_short, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)
