"""What `predict` adds to the command line: its flags and its closing report."""

import argparse
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lightning.pytorch.cli import LightningArgumentParser

from tsrlab.documents.outputs import Format
from tsrlab.lightning_modules.predictor import Outcome

log = logging.getLogger(__name__)
NAMES_SHOWN = 10


def add_arguments(parser: LightningArgumentParser) -> None:
    parser.add_argument("--format", type=Format | list[Format], default="html", help="One or several forms.")
    parser.add_argument(
        "--repeat_spans",
        type=bool,
        default=False,
        help="In CSV and Markdown, repeat a spanning cell's text in all its slots.",
    )


def join_formats(args: list[str]) -> list[str]:
    """Stock parsing takes one value, and silently keeps the last of a repeated flag."""
    parser = argparse.ArgumentParser("tsrlab predict", add_help=False, allow_abbrev=False)
    parser.add_argument("--format", action="extend", nargs="+", default=[])
    known, others = parser.parse_known_args(args)
    names = [name.strip("[]\"' ") for value in known.format for name in value.split(",")]
    return [*others, f"--format=[{','.join(names)}]"] if names else others


def report(outcomes: Sequence[Outcome], failures: Sequence[str], folder: Path) -> int:
    """Return the exit status."""
    log.info("Wrote %d tables to %s", sum(outcome.written for outcome in outcomes), folder)
    if unassigned := sum(outcome.unassigned for outcome in outcomes):
        log.info(
            "%d words, such as captions and dot leaders, are in no cell; --format json keeps them.",
            unassigned,
        )
    warned = defaultdict(list)
    for outcome in outcomes:
        for warning in outcome.warnings:
            warned[warning].append(outcome.name)
    for warning, names in warned.items():
        more = f" and {len(names) - NAMES_SHOWN} more" * (len(names) > NAMES_SHOWN)
        log.warning("Check %s%s: %s", ", ".join(names[:NAMES_SHOWN]), more, warning)
    failures = [*failures, *(outcome.failure for outcome in outcomes if outcome.failure)]
    for failure in dict.fromkeys(failures):
        log.error("Failed: %s", failure)
    return int(bool(failures))
