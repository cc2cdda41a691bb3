"""The true tables behind a comparison, for their sizes and their pictures."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsrlab.data_modules.cache import default_cache
from tsrlab.data_modules.files import SPLITS
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.remote import is_url
from tsrlab.data_modules.scored_files import Annotated, Entry, find_truth
from tsrlab.data_modules.sources import GENERATED, is_path, open_source
from tsrlab.errors import InputError
from tsrlab.experiments.comparison.groups import Comparison
from tsrlab.experiments.score import _load
from tsrlab.sample import Label

Truth = dict[str, Entry]


def read_truth(comparison: Comparison, given: list[str]) -> Truth:
    """From the `given` sources, or else from those that a run names. Empty if there are none."""
    run = next((run for run in comparison.runs if run.evaluation), comparison.runs[0])
    split: Any = run.summary["split"] if run.summary.get("split") in SPLITS else "all"
    recorded = run.evaluation.get("data.source") or []
    # Only a source that is asked for is downloaded.
    is_here = all(source == GENERATED or (is_path(source) and Path(source).exists()) for source in recorded)
    sources = given or (recorded if is_here else [])

    cache, ocr = run.evaluation.get("data.cache"), bool(run.evaluation.get("data.ocr"))
    truth: Truth = {}
    for number, source in enumerate(sources, start=1):
        if source == GENERATED:
            entries = _generated(split)
        elif (cache or ocr) and not is_url(source) and source in recorded:  # packed as it was for the run
            shards = open_source(source, Path(cache or default_cache()).expanduser(), ocr).folder
            entries = find_truth(str(shards), split, may_be_empty=True).entries
        else:
            entries = find_truth(source, split, may_be_empty=True).entries  # it may only have been trained on
        truth |= {f"{id}@{number}" if id in truth else id: entry for id, entry in entries.items()}
    absent = [id for id in comparison.ids if id not in truth]
    if absent and given:
        raise InputError(
            f"--truth {', '.join(given)} lacks {len(absent):,} of the compared tables, such as {absent[0]}. "
            "Give the sources that the runs were scored on."
        )
    return {} if absent else truth


def _generated(split: Any) -> Truth:
    parts: Any = map(GeneratedTables, SPLITS if split == "all" else [split])
    return {
        tables.id(index): Entry(GENERATED, Annotated(tables, index, (0, 0)))
        for tables in parts
        for index in range(len(tables))
    }


def slot_counts(truth: Truth, ids: list[str]) -> NDArray[np.int64]:
    """Rows times columns of each table."""
    wanted = set(ids)
    slots = {id: _slots(entry) for id, entry in truth.items() if id in wanted}  # shards read fast in order
    return np.array([slots[id] for id in ids])


def _slots(entry: Entry) -> int:
    if isinstance(entry.content, Annotated):
        labels = entry.content.tables.annotated(entry.content.position).objects.labels
        return int((labels == Label.ROW).sum() * (labels == Label.COLUMN).sum())
    return _load(entry, "default", 0, None).table.owners.size
