"""The comparison's tables, as plain text that each format escapes in its own way."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsrlab.experiments.comparison.groups import Comparison, Group
from tsrlab.metrics.differences import Floats, difference
from tsrlab.metrics.report import TITLES

Mask = NDArray[np.bool_]
HARD_BELOW = 0.99
BANDS = (0.7, 0.9)
SIZES = {"up to 40 slots": 40, "41 to 80 slots": 80, "81 to 160 slots": 160, "over 160 slots": np.inf}
FEWEST_TABLES = 10  # a bootstrap of fewer is far too narrow
TIE = 1e-9
NOTHING, CLEAR = "–", " *"
EDGES = {
    "edge_error_defining": ("Defining edges, px", 1),
    "edge_error_extent": ("Extent edges, px", 1),
    "edge_matched": ("Boxes matched, %", 100),
}
_CHANGE = ["Difference", "95% interval"]


class Section(NamedTuple):
    """rows: the header first. labels: how many leading columns are text. Only rows hold users' text."""

    title: str
    caption: str
    rows: list[list[str]]
    labels: int = 1


def sections(comparison: Comparison, slots: NDArray[np.int64] | None) -> Iterator[Section]:
    yield _scores(comparison)
    if len(comparison.groups) > 1:
        yield _differences(comparison)
    if any("edge_matched" in run.summary for run in comparison.runs):
        yield _edges(comparison)
    is_complex = np.array([comparison.runs[0].is_complex[id] for id in comparison.ids])
    parts = {"simple": ~is_complex, "complex": is_complex}
    yield _parts(comparison, "By complexity", "A complex table has a spanning cell in the truth.", parts)
    if slots is not None:
        sizes = np.searchsorted(list(SIZES.values()), slots)
        parts = {name: sizes == index for index, name in enumerate(SIZES)}
        yield _parts(comparison, "By size", "Slots are the true table's rows times its columns.", parts)
    yield _bands(comparison)
    if len(comparison.groups) > 1:
        yield _hard(comparison)
    yield _runs(comparison)


def _spread(by_run: Floats, scale: float = 100) -> str:
    deviation = f" ± {scale * by_run.std(ddof=1):.2f}" if len(by_run) > 1 else ""
    return f"{scale * by_run.mean():.2f}{deviation}"


def signed(value: float) -> str:
    return f"{round(value, 2) + 0:+.2f}".replace("-", "−")


def _interval(ends: Floats, scale: float = 100) -> str:
    low, high = scale * ends
    return f"[{signed(low)}, {signed(high)}]" + CLEAR * bool(low > TIE or high < -TIE)


def _change(runs: Floats, baseline: Floats) -> list[str]:
    """Of the first metric. Each is [runs, tables, metrics]."""
    found = difference(runs[..., :1], baseline[..., :1])
    is_enough = runs.shape[1] >= FEWEST_TABLES
    return [signed(100 * found.mean[0]), _interval(found.interval[:, 0]) if is_enough else NOTHING]


def _scores(comparison: Comparison) -> Section:
    rows = [["Group", "Runs", *map(TITLES.__getitem__, comparison.metrics)]]
    for group in comparison.groups:
        rows.append([group.name, str(len(group.runs)), *map(_spread, group.scores.mean(1).T)])
    caption = (
        f"Means in percent over the {len(comparison.ids):,} tables that all runs share, by the protocol "
        f"{comparison.runs[0].summary['protocol']}. ± is the standard deviation between a group's runs. "
        "The first group is the baseline."
    )
    return Section("Scores", caption, rows)


def _differences(comparison: Comparison) -> Section:
    baseline, *others = comparison.groups
    rows = [["Metric", "Group", *_CHANGE, "Tables alone", "Better", "Worse"]]
    differences = [difference(group.scores, baseline.scores) for group in others]
    for index, metric in enumerate(comparison.metrics):
        for group, found in zip(others, differences, strict=True):
            by_table = group.scores[..., index].mean(0) - baseline.scores[..., index].mean(0)
            intervals = [
                _interval(ends[:, index]) if len(by_table) >= FEWEST_TABLES else NOTHING
                for ends in (found.interval, found.over_tables)
            ]
            counts = (f"{(sign * by_table > TIE).sum():,}" for sign in (1, -1))
            rows.append([TITLES[metric], group.name, signed(100 * found.mean[index]), *intervals, *counts])
    caption = (
        "In points. The 95% interval allows for other tables, by a paired bootstrap, and for other seeds. "
        "The one for tables alone holds only for these very runs. A star marks an interval that excludes zero, "
        "with no correction for the number of rows. Better and Worse count tables."
    )
    return Section("Differences from the baseline", caption, rows, labels=2)


def _edges(comparison: Comparison) -> Section:
    rows = [["Measure", "Group", "Mean", *_CHANGE]]
    for name, (title, scale) in EDGES.items():
        baseline = _summarized(comparison.groups[0], name)
        for group in comparison.groups:
            if (values := _summarized(group, name)) is None:
                continue
            change = [NOTHING, NOTHING]
            if baseline is not None and group is not comparison.groups[0]:
                found = difference(values[:, None, None], baseline[:, None, None])
                has_seeds = min(len(values), len(baseline)) > 1
                interval = _interval(found.interval[:, 0], scale) if has_seeds else NOTHING
                change = [signed(scale * found.mean[0]), interval]
            rows.append([title, group.name, _spread(values, scale), *change])
    caption = (
        "The mean distance of a matched box's edges from the true ones; lower is better. Each run is measured "
        "on all of its own tables, and the interval allows for other seeds only."
    )
    return Section("Edge errors", caption, rows, labels=2)


def _summarized(group: Group, name: str) -> Floats | None:
    values = [run.summary.get(name) for run in group.runs]
    return np.array(values, float) if all(isinstance(value, int | float) for value in values) else None


def _parts(comparison: Comparison, title: str, caption: str, parts: Mapping[str, Mask]) -> Section:
    baseline = comparison.groups[0]
    rows = [["Tables", "Group", "Count", TITLES[comparison.metrics[0]], *_CHANGE]]
    for name, chosen in parts.items():
        for group in comparison.groups if chosen.any() else ():
            scores = group.scores[:, chosen]
            change = [NOTHING] * 2 if group is baseline else _change(scores, baseline.scores[:, chosen])
            rows.append([name, group.name, f"{chosen.sum():,}", _spread(scores[..., 0].mean(1)), *change])
    return Section(title, f"{caption} Fewer than {FEWEST_TABLES} tables get no interval.", rows, labels=2)


def _bands(comparison: Comparison) -> Section:
    low, high = (f"{100 * edge:.0f}" for edge in BANDS)
    rows = [["Group", f"Low: under {low}", f"Moderate: {low} to under {high}", f"High: {high} and over"]]
    for group in comparison.groups:
        bands = np.digitize(group.scores[..., 0] + TIE, BANDS)
        rows.append([group.name, *(_spread((bands == band).mean(1)) for band in range(len(BANDS) + 1))])
    return Section("Score bands", f"The percentage of tables by their {TITLES[comparison.metrics[0]]}.", rows)


def _hard(comparison: Comparison) -> Section:
    column = [comparison.metrics.index("grits_con")]
    baseline, *others = comparison.groups
    is_hard = baseline.scores[0, :, column[0]] < HARD_BELOW
    on_hard = {group: group.scores[:, is_hard][..., column] for group in comparison.groups}
    chooser, control = on_hard[baseline][:1], on_hard[baseline][1:]
    rows = [["Runs", "GriTS-Con", "From the chooser", "95% interval", "From the control", "95% interval"]]

    def add(name: str, scores: Floats, *references: Floats) -> None:
        changes = [text for reference in references if len(reference) for text in _change(scores, reference)]
        rows.append([name, _spread(scores.mean((1, 2))), *(changes + [NOTHING] * 4)[:4]])

    if is_hard.any():
        add(f"{baseline.name}: the chooser", chooser)
        if len(control):
            add(f"{baseline.name}: the control", control, chooser)
        for group in others:
            add(group.name, on_hard[group], chooser, control)
    caption = (
        f"The {is_hard.sum():,} tables on which the baseline's first run, the chooser, has a GriTS-Con under "
        f"{100 * HARD_BELOW:.0f}. That choice favours every other run, even one of the same recipe. "
    ) + (
        "The control is the baseline's other seeds: only a gain over it is the method's."
        if len(control)
        else "There is no second baseline seed to serve as the control, so these gains are overstated."
    )
    return Section("Hard subset", caption, rows)


def _runs(comparison: Comparison) -> Section:
    rows = [["Group", "Folder", "Seed", "Own tables", TITLES[comparison.metrics[0]]]]
    for group in comparison.groups:
        for run, scores in zip(group.runs, group.scores, strict=True):
            seed = str(run.seed[0]) if run.seed else NOTHING
            mean = _spread(scores[:, 0].mean(keepdims=True))
            rows.append([group.name, str(run.folder), seed, f"{len(run.is_complex):,}", mean])
    return Section("Runs", "Each run's score on the shared tables.", rows, labels=2)
