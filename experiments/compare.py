"""`tsrlab compare`: one report on several tested or scored runs, without torch."""

import argparse
import logging
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from tsrlab.errors import InputError
from tsrlab.experiments.comparison.cautions import cautions
from tsrlab.experiments.comparison.examples import Examples
from tsrlab.experiments.comparison.groups import METRICS, Comparison, read_comparison
from tsrlab.experiments.comparison.page import html_page
from tsrlab.experiments.comparison.sections import Section, sections
from tsrlab.experiments.comparison.text_formats import STAMP, latex, markdown
from tsrlab.experiments.comparison.truth import read_truth, slot_counts
from tsrlab.metrics.report import TITLES

log = logging.getLogger(__name__)
FILES = ("report.html", "tables.md", "tables.tex")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tsrlab compare", description="Compare runs on the tables that they share. The first is the baseline."
    )
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a folder of test, validate or score; or NAME=FOLDER,FOLDER for a group of seeds",
    )
    add("--out", type=Path, required=True, help=f"a folder for {', '.join(FILES)}")
    add("--metric", choices=METRICS, default="grits_con", help="the main one (default: grits_con)")
    add("--truth", action="append", default=[], help="what the runs were scored on, if none of them says")
    add(
        "--predictions",
        action="append",
        default=[],
        metavar="FOLDER=PRED",
        help="what was scored into that folder, to draw it",
    )
    add("--examples", type=int, default=3, help="better tables to draw per group, and worse (default: 3)")
    return parser


def run(args: list[str]) -> int:
    options = _parser().parse_intermixed_args(args[1:])
    comparison = read_comparison(options.runs, options.metric)
    files = _prediction_files(options.predictions, comparison)
    try:
        _refuse_to_replace(options.out)
        truth = read_truth(comparison, options.truth)
        tables = list(sections(comparison, slot_counts(truth, comparison.ids) if truth else None))
        _print(tables[: 1 + (len(comparison.groups) > 1)], comparison)
        if notes := list(cautions(comparison, bool(truth))):
            log.warning("%s", "\n".join(notes))
            rows = [[note] for note in ("Caution", *notes)]
            tables.insert(1, Section("Cautions", "These limit what the tables show.", rows))
        galleries = Examples(comparison, truth, files).galleries(max(0, options.examples)) if truth else ()
        contents = html_page(tables, galleries), markdown(tables), latex(tables)
        options.out.mkdir(parents=True, exist_ok=True)
        for name, content in zip(FILES, contents, strict=True):
            (options.out / name).write_text(content, "utf-8", errors="replace")
    except OSError as error:
        raise InputError(
            f"{error.filename or options.out}: {error.strerror}. Check its permissions, or give another --out."
        ) from error
    log.info("The report is %s", options.out / FILES[0])
    return 0


def _prediction_files(given: list[str], comparison: Comparison) -> dict[Path, Path]:
    files, folders = {}, {run.folder.resolve() for run in comparison.runs}
    for pair in given:
        folder, _, file = pair.partition("=")
        if Path(folder).resolve() not in folders or not (file and Path(file).expanduser().exists()):
            raise InputError(
                f"--predictions {pair}: give one of the compared folders, =, and the file or folder "
                "that `tsrlab score` read."
            )
        files[Path(folder).resolve()] = Path(file).expanduser()
    return files


def _refuse_to_replace(folder: Path) -> None:
    for path in (folder / name for name in FILES):
        if path.exists() and STAMP.encode() not in path.read_bytes().partition(b"\n")[0]:
            raise InputError(f"{path} is not from `tsrlab compare`, and would be lost. Give another --out.")


def _print(tables: list[Section], comparison: Comparison) -> None:
    """The main metric alone, from the scores and the differences."""
    scores, *differences = tables
    title = TITLES[comparison.metrics[0]]
    changes = {row[1]: row[2:4] for section in differences for row in section.rows if row[0] == title}
    columns = (Column(name, justify="right") for name in ("Runs", title, "Difference", "95% interval"))
    table = Table(
        Column("Group", overflow="fold"), *columns, caption=f"{len(comparison.ids):,} shared tables"
    )
    for row in scores.rows[1:]:
        table.add_row(*row[:3], *(text.replace("−", "-") for text in changes.get(row[0], ())))
    Console(markup=False, emoji=False).print(table)
