"""Scores as `test` and `score` leave them: a printed table, scores.json and a CSV with a row per table."""

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.table import Column, Table

from tsrlab.formats.flat import defuse
from tsrlab.metrics.intervals import mean_interval
from tsrlab.metrics.scores import GROUPS, NAMES, TableScore

TITLES = {
    "grits_top": "GriTS-Top",
    "grits_con": "GriTS-Con",
    "grits_loc": "GriTS-Loc",
    "teds": "TEDS",
    "teds_struct": "TEDS-Struct",
    "exact": "Exact tables",
    "adjacency_f1": "Adjacency F1",
    "pair_f1_cell": "Pair F1, cell",
    "pair_f1_row": "Pair F1, row",
    "pair_f1_column": "Pair F1, column",
    "ap": "COCO AP",
    "ap50": "COCO AP50",
    "ap75": "COCO AP75",
}


def intervals(scores: Iterable[tuple[str, TableScore]]) -> dict[str, float]:
    """The 95% interval of each mean that every table has, as `grits_con_low`, `grits_con_high` and so on."""
    tables = [score.values for _, score in sorted(scores, key=lambda pair: pair[0])]
    names = [name for name in NAMES if all(name in values for values in tables)]
    ends = mean_interval([[values[name] for name in names] for values in tables])
    return {
        f"{name}_{end}": value
        for name, pair in zip(names, ends.T.tolist(), strict=True)
        for end, value in zip(("low", "high"), pair, strict=True)
    }


def print_scores(summary: Mapping[str, Any]) -> None:
    table = _table(f"Protocol: {summary['protocol']}", ["All", "95% interval", "Simple", "Complex"])
    overall, *parts = (f"{summary['tables' + suffix]:,}" for suffix in GROUPS)
    table.add_row("Tables", overall, "", *parts)
    for name, title in TITLES.items():
        if name in summary:
            overall, *parts = (_score(summary, name + suffix) for suffix in GROUPS)
            table.add_row(title, overall, _interval(summary, name), *parts)
    Console().print(table)


def print_side_by_side(heading: str, summaries: Mapping[str, Mapping[str, Any]]) -> None:
    """A column for each summary, with the 95% interval under each score that has one."""
    table = _table(heading, summaries)
    table.add_row("Tables", *(f"{summary['tables']:,}" for summary in summaries.values()))
    for name, title in TITLES.items():
        if all(name in summary for summary in summaries.values()):
            cells = (f"{_score(summary, name)}\n{_interval(summary, name)}" for summary in summaries.values())
            table.add_row(title, *map(str.strip, cells))
    Console().print(table)


def _table(heading: str, columns: Iterable[str]) -> Table:
    return Table(heading, *(Column(escape(title), justify="right", overflow="fold") for title in columns))


def _score(summary: Mapping[str, Any], name: str) -> str:
    return f"{summary[name]:.4f}" if name in summary else "-"


def _interval(summary: Mapping[str, Any], name: str) -> str:
    low, high = f"{name}_low", f"{name}_high"
    return f"{_score(summary, low)}-{_score(summary, high)}" if low in summary else ""


def write_scores(folder: Path, summary: Mapping[str, Any], scores: Iterable[tuple[str, TableScore]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scores.json").write_text(json.dumps(summary, indent=1) + "\n")
    with (folder / "tables.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "complex", *NAMES])
        for id, score in sorted(scores, key=lambda pair: pair[0]):
            writer.writerow([defuse(id), int(score.complex), *map(score.values.get, NAMES)])
