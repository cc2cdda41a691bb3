"""`tsrlab score`: any system's predictions against the truth, on all cores and without torch."""

import argparse
import logging
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from tqdm import tqdm

from tsrlab.data_modules.coco_results import CocoNames
from tsrlab.data_modules.files import SPLITS
from tsrlab.data_modules.scored_files import HTML_SUFFIXES, Annotated, Entry, Line, find_tables, find_truth
from tsrlab.errors import InputError
from tsrlab.formats.json import table_from_record
from tsrlab.grid import table_from_objects
from tsrlab.metrics.protocols import PROTOCOLS, ProtocolName, check_scorable
from tsrlab.metrics.report import intervals, print_scores, write_scores
from tsrlab.metrics.scores import TOTALS_SHAPE, TableScore, score_table, summarize, tally, zero_score
from tsrlab.metrics.trees import markup_tree
from tsrlab.sample import Objects
from tsrlab.table import Table
from tsrlab.words import Word, without_leaders

log = logging.getLogger(__name__)
CHUNK = 128
NAMED_IN_PRINT = 10


class Side(NamedTuple):
    """markup: the HTML that the table was read from. words: all the image's words, if they are known."""

    table: Table
    markup: str | None = None
    words: tuple[Word, ...] | None = None


class Result(NamedTuple):
    score: TableScore
    problem: str | None = None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tsrlab score", description="Score predictions against the truth, by id."
    )
    add = parser.add_argument
    add("pred", type=Path, help="HTML files, JSON or JSONL of HTML, our JSON, or boxes as COCO results")
    add("truth", help="the same forms, or a labelled source, which boxes need for its words")
    add("--protocol", choices=PROTOCOLS, default="default")
    add("--split", choices=(*SPLITS, "all"), default="test", help="of a labelled source (default: test)")
    add("--out", type=Path, help="a folder for scores.json and tables.csv")
    add("--threshold", type=float, default=0.5, help="the score from which a box is used (default: 0.5)")
    add("--coco", type=Path, help="the COCO annotations that name the results' images and categories")
    add("--first-category", type=int, choices=(0, 1), help="the id of 'table', without --coco")
    add("--jobs", type=int, default=os.cpu_count(), help="processes (default: one per core)")
    return parser


def run(args: list[str]) -> int:
    options = _parser().parse_args(args[1:])
    coco = CocoNames.read(options.coco) if options.coco else CocoNames(first_category=options.first_category)
    preds, truth = find_tables(options.pred, coco), find_truth(options.truth, options.split).entries
    if {options.pred.suffix.lower(), Path(options.truth).suffix.lower()} <= set(
        HTML_SUFFIXES
    ):  # one pair, by any names
        preds.entries = dict(zip(truth, preds.entries.values(), strict=True))
    if not preds.entries.keys() & truth.keys():
        example = preds.unreadable[0] if preds.unreadable else f"It has {list(preds.entries)[:3]}."
        raise InputError(f"{options.pred}: no id matches the truth's, such as {list(truth)[:3]}. {example}")

    pairs = [(preds.entries.get(id), entry) for id, entry in truth.items()]
    score = partial(_score, protocol=options.protocol, threshold=options.threshold)
    with ProcessPoolExecutor(max(1, min(options.jobs, len(pairs) // CHUNK))) as pool:
        work = pool.map(score, pairs, chunksize=CHUNK)
        results = dict(zip(truth, tqdm(work, total=len(pairs), unit=" tables", disable=None), strict=True))

    named = {
        "missing": [id for id in truth if id not in preds.entries],
        "unreadable": preds.unreadable + [result.problem for result in results.values() if result.problem],
        "without_truth": [id for id in preds.entries if id not in truth],
    }
    totals = sum((tally(result.score) for result in results.values()), np.zeros(TOTALS_SHAPE))
    scores = [(id, result.score) for id, result in results.items()]
    summary: dict[str, Any] = {"protocol": options.protocol} | summarize(totals) | intervals(scores)
    for kind, names in named.items():
        summary |= {kind: len(names), f"{kind}_list": names}
        if names:
            fate = "not scored" if kind == "without_truth" else "scored as 0"
            shown = names[:NAMED_IN_PRINT] if options.out else names
            more = ["... and the rest in scores.json"] * (len(shown) < len(names))
            log.warning(
                "%d predictions %s, %s:\n  %s",
                len(names),
                kind.replace("_", " "),
                fate,
                "\n  ".join(shown + more),
            )
    if options.out:
        write_scores(options.out, summary, scores)
    print_scores(summary)
    return 0


def _score(pair: tuple[Entry | None, Entry], protocol: ProtocolName, threshold: float) -> Result:
    pred_entry, true_entry = pair
    truth = _load(true_entry, protocol, threshold, None)
    if pred_entry is None:
        return Result(zero_score(truth.table))
    if isinstance(pred_entry.content, Objects) and truth.words is None:
        raise InputError(f"{pred_entry.origin}: boxes need words. Give a labelled source as the truth.")
    if isinstance(boxes := pred_entry.content, Objects) and isinstance(true_entry.content, Annotated):
        in_crop = replace(
            boxes, boxes=boxes.boxes - true_entry.content.corner * 2
        )  # a detector saw the whole page
        pred_entry = pred_entry._replace(content=in_crop)
    try:
        pred = _load(pred_entry, protocol, threshold, truth.words)
        tables = pred.table, truth.table
        if not PROTOCOLS[protocol].grid.leaders_are_text and (pred.markup or truth.markup):
            tables = _as_read(pred.table), _as_read(truth.table)
        return Result(score_table(*tables, protocol, (pred.markup, truth.markup)))
    except InputError as error:
        return Result(zero_score(truth.table), str(error))


def _load(entry: Entry, protocol: ProtocolName, threshold: float, words: tuple[Word, ...] | None) -> Side:
    try:
        side = _side(entry.content, protocol, threshold, words)
        check_scorable(side.table)
        if side.markup and PROTOCOLS[protocol].original_teds:
            markup_tree(side.markup)  # its faults belong to this side
        return side
    except (InputError, OSError) as error:
        raise InputError(f"{entry.origin}: {error}") from error
    except UnicodeError as error:
        raise InputError(f"{entry.origin}: not UTF-8 ({error}). Save it as UTF-8.") from error


def _side(content: Any, protocol: ProtocolName, threshold: float, words: tuple[Word, ...] | None) -> Side:
    rules = PROTOCOLS[protocol].grid
    if isinstance(content, InputError):
        raise content
    if isinstance(content, Annotated):
        _, _, words, objects = content.tables.annotated(content.position)
        return Side(table_from_objects(objects, words, rules=rules), words=words)
    if isinstance(content, Objects):
        if words is None:
            raise InputError("boxes alone cannot be the truth. Give the labelled source.")
        return Side(table_from_objects(content, words, threshold, rules))
    if isinstance(content, Path):
        content = content.read_text("utf-8-sig")
    elif isinstance(content, Line):
        content = content.record()
    if isinstance(content, dict) and "format" in content:
        return Side(table_from_record(content))
    markup = content.get("html") if isinstance(content, dict) else content
    if not isinstance(markup, str):
        raise InputError('it holds no HTML text. Give a string, or {"html": "<table>...</table>"}.')
    return Side(Table.from_html(markup), markup)


def _as_read(table: Table) -> Table:
    """The text without what HTML does not keep or a reader does not see: spacing, accent forms, leaders."""
    texts = [cell.text for cell in table.cells]
    plain = without_leaders([" ".join(normalize("NFC", text).split()) for text in texts])
    if plain == texts:
        return table
    cells = tuple(cell._replace(text=text) for cell, text in zip(table.cells, plain, strict=True))
    return replace(table, cells=cells)
