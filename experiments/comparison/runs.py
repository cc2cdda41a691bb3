"""Reads the folders that `test`, `validate` and `score` write."""

import csv
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tsrlab.errors import InputError
from tsrlab.formats.flat import defuse
from tsrlab.metrics.scores import NAMES

_REMEDY = "Give the folder as `tsrlab test`, `validate` or `score --out` wrote it."
# These say where and how loudly a run trained, not what it learned.
_INCIDENTAL = {
    *("save_every", "pictures", "data.cache", "data.workers"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy", "trainer.profiler"),
    *(
        "trainer.logger",
        "trainer.enable_progress_bar",
        "trainer.log_every_n_steps",
        "trainer.default_root_dir",
    ),
}
_SEEDS = ("seed_everything", "data.subset_seed")


@dataclass(frozen=True, eq=False)
class Run:
    """scores: by metric and then by table, for the metrics that every table has.

    evaluation: the flat config of `test` or `validate`. settings: what decided the scores, but for the seed.
    Both are empty where they are unknown.
    """

    folder: Path
    summary: dict[str, Any]
    is_complex: dict[str, bool]
    scores: dict[str, dict[str, float]]
    evaluation: dict[str, Any]
    settings: dict[str, Any]
    seed: tuple[Any, ...] | None


def read_run(folder: Path) -> Run:
    if not (folder / "scores.json").is_file():
        inside = sorted(path.parent for depth in ("*", "*/*") for path in folder.glob(f"{depth}/scores.json"))
        hint = f"Give a folder that does, such as {inside[0]}." if inside else _REMEDY
        raise InputError(f"{folder}: it holds no scores.json. {hint}")
    summary = _read_mapping(folder / "scores.json", json.loads)
    if not isinstance(summary.get("protocol"), str):
        raise InputError(f"{folder / 'scores.json'}: it names no protocol. {_REMEDY}")
    is_complex, scores = _read_tables(folder / "tables.csv")
    if summary.get("tables") != len(is_complex):
        raise InputError(
            f"{folder}: scores.json counts {summary.get('tables')!r} tables, and tables.csv has "
            f"{len(is_complex)}. {_REMEDY}"
        )
    command = {"test": "test", "val": "validate"}.get(str(summary.get("split")))
    config = folder / f"{command}.yaml"
    evaluation = _flat(_read_mapping(config, yaml.safe_load)) if config.is_file() else {}
    return Run(folder, summary, is_complex, scores, evaluation, *_training(folder, evaluation))


def _read_mapping(path: Path, parse: Callable[[bytes], Any]) -> dict[str, Any]:
    try:
        content = parse(path.read_bytes())
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path}: not readable ({error}). {_REMEDY}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: it holds no names and values. {_REMEDY}")
    return content


def _read_tables(path: Path) -> tuple[dict[str, bool], dict[str, dict[str, float]]]:
    is_complex: dict[str, bool] = {}
    scores: dict[str, dict[str, float]] = {name: {} for name in NAMES}
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file)
            if absent := {"id", "complex", *NAMES} - set(reader.fieldnames or ()):
                raise ValueError(f"the first line has no column {min(absent)} between commas")
            for row in reader:
                id = _table_id(row, is_complex, reader.line_num)
                is_complex[id] = row["complex"] == "1"
                for name in NAMES:
                    if row[name] or name != "grits_loc":  # HTML has no boxes
                        scores[name][id] = _score(row[name], f"line {reader.line_num}: {name}")
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}. {_REMEDY}") from error
    return is_complex, {name: values for name, values in scores.items() if len(values) == len(is_complex)}


def _table_id(row: dict[Any, Any], earlier: dict[str, bool], line: int) -> str:
    if None in row or None in row.values() or row["complex"] not in ("0", "1"):
        raise ValueError(f"line {line} does not fit the columns")
    written = row["id"]
    id = written[1:] if defuse(written[1:]) == written else written
    if id in earlier:
        raise ValueError(f"line {line} repeats the id {id!r}")
    return id


def _score(text: str, place: str) -> float:
    try:
        if -math.inf < (value := float(text)) <= 1 + 1e-9:  # PubTabNet's TEDS can be negative
            return value
    except ValueError:
        pass
    raise ValueError(f"{place} is {text!r}, not a score of at most 1")


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in config.items():
        nests = isinstance(value, dict) and f"{prefix}{name}" not in _INCIDENTAL
        flat |= _flat(value, f"{prefix}{name}.") if nests else {f"{prefix}{name}": value}
    return flat


def _training(folder: Path, evaluation: dict[str, Any]) -> tuple[dict[str, Any], tuple[Any, ...] | None]:
    """The settings and the seed, from the config.yaml beside the checkpoint that was scored."""
    checkpoint = Path(str(evaluation.get("ckpt_path") or evaluation.get("weights")))
    # The path is relative to a working folder that is not recorded, and the runs may have been moved since.
    above = folder.resolve().parents
    places = [place for place in above[:1] if place.name == checkpoint.parent.name]
    places += [base / checkpoint.parent for base in (*above, Path())]
    found = [place / "config.yaml" for place in places if (place / "config.yaml").is_file()]
    if checkpoint.suffix != ".ckpt" or not found:
        return {}, None
    settings = _flat(_read_mapping(found[0], yaml.safe_load)) | {"checkpoint": checkpoint.name}
    settings |= {name: value for name, value in evaluation.items() if name.startswith("model.")}
    settings |= {"data.eval_margin": evaluation.get("data.eval_margin")}
    seed = tuple(settings.pop(name, None) for name in _SEEDS)
    return {name: value for name, value in settings.items() if name not in _INCIDENTAL}, seed
