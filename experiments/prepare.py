"""`tsrlab prepare`: check and pack sources ahead of training, without torch."""

import argparse
import logging
from pathlib import Path

import numpy as np

from tsrlab.data_modules.cache import default_cache
from tsrlab.data_modules.files import SPLITS
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.mixing import Labelled
from tsrlab.data_modules.sample_page import sample_page
from tsrlab.data_modules.sources import GENERATED, open_source
from tsrlab.errors import InputError

log = logging.getLogger(__name__)
NAMED_IN_PRINT = 100


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tsrlab prepare",
        description="Check labelled tables, pack them into shards, and print the shards' folder.",
    )
    add = parser.add_argument
    add(
        "--data.source",
        dest="sources",
        action="extend",
        nargs="+",
        required=True,
        metavar="SOURCE",
        help="a folder, an archive, pubtables-1m or fintabnet.c",
    )
    add("--data.cache", dest="cache", type=Path, help="where shards are kept (default: as in fit)")
    add("--data.ocr", dest="ocr", choices=("true", "false"), type=str.lower, help="read missing words by OCR")
    add(
        "--samples",
        type=Path,
        metavar="FILE.html",
        help="draw some of the tables with their labels on this page",
    )
    add("--count", type=int, default=24, help="tables per source on that page (default: 24)")
    return parser


def run(args: list[str]) -> int:
    options = _parser().parse_args(args[1:])
    if options.samples and options.samples.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{options.samples}: the page of samples is HTML. Give a name that ends in .html.")
    cache = options.cache.expanduser() if options.cache else default_cache()
    samples, left_out = [], []
    for source in dict.fromkeys(options.sources):
        splits: list[Labelled]
        if source == GENERATED:
            splits = [GeneratedTables(split) for split in SPLITS]
        else:
            prepared = open_source(source, cache, options.ocr == "true", NAMED_IN_PRINT)
            splits = [prepared.tables(split) for split in SPLITS]
            left_out += prepared.left_out()
            print(prepared.folder)
        if options.samples:
            places = [(tables, index) for tables in splits for index in range(len(tables))]
            chosen = np.random.default_rng(0).permutation(len(places))[: max(0, options.count)]
            samples += [
                (tables.split, tables[index]) for tables, index in map(places.__getitem__, sorted(chosen))
            ]
    if options.samples:
        try:
            options.samples.parent.mkdir(parents=True, exist_ok=True)
            options.samples.write_text(sample_page(samples, left_out), "utf-8")
        except OSError as error:
            raise InputError(
                f"{options.samples}: {error.strerror}. Give another place as --samples."
            ) from error
        log.info("Drew %d tables in %s", len(samples), options.samples)
    return 0
