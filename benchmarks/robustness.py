"""GriTS-Con and exact tables through `Recognizer`, away from the benchmark's conditions, beside TATR.

    python benchmarks/robustness.py ncgm RUN/best.ckpt --source PATH [--icdar FOLDER] [--pubtabnet PATH]

Each model's score on each table goes to --out, from where --reuse takes it the next time.
"""

import argparse
import json
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from other_sets import icdar_cases, pubtabnet_cases
from robustness_cases import Case, case_of, cut, lengthened, read_by_tesseract, rescaled
from tqdm import tqdm

from tsrlab import InputError, Recognizer
from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.files import SPLITS
from tsrlab.hardware import reuse_freed_memory
from tsrlab.metrics import exact, grits_con
from tsrlab.sample import Sample
from tsrlab.weights import BASELINE, BASELINE_MARGIN, read_checkpoint, short_names

LONG_ROWS, LONG_SHARE = 100, 1 / 3  # long tables are slow, so there are fewer of them
Scores = tuple[float, float]  # GriTS-Con, exact
load = cache(Recognizer.load)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("weights", nargs="*", help="shipped names, weights files or checkpoints; tatr is always scored")
    add("--source", action="append", required=True, help="labelled tables with words; repeat it to add some")
    add("--split", choices=SPLITS, default="val")
    add("--tables", type=int, default=60, help="the most tables to draw from the split (default: 60)")
    add("--icdar", type=Path, help="a folder of ICDAR-2013's PDF and XML files")
    add("--pubtabnet", help="a source in PubTabNet's form")
    add("--out", type=Path, default=Path("runs/robustness"))
    add("--reuse", nargs="+", default=[], metavar="NAME", help="columns whose scores in --out still hold")
    options = parser.parse_args()
    if options.tables < 1:
        parser.error("--tables must be 1 or more")
    return options


def drawn_samples(options: argparse.Namespace) -> list[Sample]:
    """A larger draw holds a smaller one."""
    data = TableDataModule(options.source)
    tables = data.split(options.split)
    order = np.random.default_rng(0).permutation(len(tables))
    seen = np.concatenate([read_checkpoint(origin).seen for origin in [BASELINE, *options.weights]])
    if options.split == "test":
        order = order[np.isin(order, data.unseen_tests(seen))]
    return [tables[index] for index in order[: options.tables].tolist()]


def all_cases(options: argparse.Namespace) -> Iterator[tuple[str, Case]]:
    samples = drawn_samples(options)
    for margin in (0, 2, 40):
        yield from ((f"Margin of {margin} px", case_of(cut(sample, margin))) for sample in samples)
    tight = [
        cut(sample, BASELINE_MARGIN) for sample in samples
    ]  # so that the margin is not held against TATR
    for title, factor in (("Half resolution", 0.5), ("Triple resolution", 3)):
        yield from ((title, case_of(rescaled(sample, factor))) for sample in tight)
    yield from (("Tesseract's words", read_by_tesseract(sample, options.out / "ocr")) for sample in tight)
    long = filter(None, (lengthened(sample, LONG_ROWS) for sample in tight))
    for sample in islice(long, max(1, round(LONG_SHARE * len(samples)))):
        yield f"{LONG_ROWS} rows", case_of(sample)
    if options.icdar:
        yield from (("ICDAR-2013", case) for case in icdar_cases(options.icdar))
    if options.pubtabnet:
        yield from (("PubTabNet, a box per cell", case) for case in pubtabnet_cases(options.pubtabnet))


def score(origin: str, condition: str, case: Case) -> Scores:
    recognize = load(origin)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            pred, truth = case.plain(recognize(case.document, **case.options)), case.plain(case.truth)
        return grits_con(pred, truth), exact(pred, truth)
    except InputError as error:
        tqdm.write(f"{origin} scores 0 on {case.id} ({condition}): {error}", sys.stderr)
        return 0.0, 0.0


def main() -> None:
    options = parse_options()
    reuse_freed_memory()
    origins = list(dict.fromkeys([*options.weights, BASELINE]))
    names = short_names(origins)
    if strays := set(options.reuse) - set(names):
        raise InputError(f"--reuse {min(strays)}: no such column. They are: {', '.join(names)}.")
    files = {name: options.out / f"{name}.json" for name in names}
    kept = {
        name: json.loads(file.read_text()) if name in options.reuse and file.exists() else {}
        for name, file in files.items()
    }
    rows: dict[str, list[list[Scores]]] = defaultdict(list)
    options.out.mkdir(parents=True, exist_ok=True)
    try:
        for condition, case in tqdm(all_cases(options), unit=" tables", disable=None):
            key = f"{condition}: {case.id}"
            for name, origin in zip(names, origins, strict=True):
                if key not in kept[name]:
                    kept[name][key] = score(origin, condition, case)
            rows[condition].append([kept[name][key] for name in names])
    finally:
        for name in filter(kept.get, names):
            files[name].write_text(json.dumps(kept[name]))

    print(f"| GriTS-Con / exact | Tables | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
    for condition, scores in rows.items():
        cells = (f"{content:.4f} / {share:.1%}" for content, share in np.mean(scores, axis=0))
        print(f"| {condition} | {len(scores)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
