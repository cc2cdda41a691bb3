"""Scores as `test` and `score` leave them: a printed table, scores.json and a CSV with a row per table."""

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from tsrlab.formats.flat import defuse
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


def print_scores(summary: Mapping[str, Any]) -> None:
    table = Table(f"Protocol: {summary['protocol']}")
    for title in ("All", "Simple", "Complex"):
        table.add_column(title, justify="right")
    table.add_row("Tables", *(f"{summary['tables' + suffix]:,}" for suffix in GROUPS))
    for name, title in TITLES.items():
        if name in summary:
            values = (summary.get(name + suffix) for suffix in GROUPS)
            table.add_row(title, *("-" if value is None else f"{value:.4f}" for value in values))
    Console().print(table)


def write_scores(folder: Path, summary: Mapping[str, Any], scores: Iterable[tuple[str, TableScore]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scores.json").write_text(json.dumps(summary, indent=1) + "\n")
    with (folder / "tables.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "complex", *NAMES])
        for id, score in sorted(scores, key=lambda pair: pair[0]):
            writer.writerow([defuse(id), int(score.complex), *map(score.values.get, NAMES)])
