"""The tables that got most better and most worse, with the truth and both predictions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tsrlab.data_modules.augment import crop_to_table
from tsrlab.data_modules.coco_results import CocoNames
from tsrlab.data_modules.scored_files import Annotated, Entry, find_tables, table_id
from tsrlab.drawing import TITLE_HEIGHT, draw_tables
from tsrlab.errors import InputError
from tsrlab.experiments.comparison.groups import Comparison, Group
from tsrlab.experiments.comparison.runs import Run
from tsrlab.experiments.comparison.sections import TIE, signed
from tsrlab.experiments.comparison.truth import Truth
from tsrlab.experiments.score import Side, _load
from tsrlab.metrics.grits import grits_con
from tsrlab.metrics.report import TITLES
from tsrlab.sample import Objects, Sample
from tsrlab.table import Table

THRESHOLD = 0.5  # `score`'s default for boxes


class Panel(NamedTuple):
    """table: or why there is none. picture: None for a table without an image or without edges."""

    title: str
    table: Table | str
    picture: Image.Image | None = None


class Example(NamedTuple):
    title: str
    panels: list[Panel]


class Examples:
    """`files` holds the predictions of the runs whose folders have none, by resolved folder."""

    def __init__(self, comparison: Comparison, truth: Truth, files: Mapping[Path, Path]) -> None:
        self.comparison, self.truth, self.files = comparison, truth, files
        self.protocol = comparison.runs[0].summary["protocol"]
        self.found: dict[Run, dict[str, Entry]] = {}

    def galleries(self, count: int) -> Iterator[tuple[str, list[Example]]]:
        baseline, *others = self.comparison.groups
        for group in others:
            change = group.scores[..., 0].mean(0) - baseline.scores[..., 0].mean(0)
            for word, gain in (("better", change), ("worse", -change)):
                chosen = [index for index in np.argsort(-gain, kind="stable")[:count] if gain[index] > TIE]
                if chosen:
                    examples = [self._example(index, change[index], baseline, group) for index in chosen]
                    yield f"Where {group.name} is {word} than {baseline.name}", examples

    def _example(self, index: int, change: float, *groups: Group) -> Example:
        id, metric = self.comparison.ids[index], TITLES[self.comparison.metrics[0]]
        entry = self.truth[id]
        true = _load(entry, self.protocol, THRESHOLD, None)
        sample = (
            entry.content.tables[entry.content.position] if isinstance(entry.content, Annotated) else None
        )
        panels = [Panel("Truth", true.table, _picture(sample, true.table))]
        for group in groups:
            scores = group.scores[:, index, 0]
            typical = int(np.abs(scores - scores.mean()).argmin())
            run = group.runs[typical]
            title = f"{group.name}: {100 * scores[typical]:.2f}" + f" ({run.folder})" * (len(scores) > 1)
            try:
                table = self._predicted(run, id, true)
                panels.append(Panel(title, table, _picture(sample, table, run.summary.get("eval_margin"))))
            except InputError as error:
                panels.append(Panel(title, str(error)))
        return Example(f"{id}: {metric} {signed(100 * change)}", panels)

    def _predicted(self, run: Run, id: str, true: Side) -> Table:
        if run not in self.found:
            path = self.files.get(run.folder.resolve(), run.folder / "predictions.jsonl")
            if not path.exists():
                raise InputError(f"To see this table, add --predictions {run.folder}=PRED.")
            self.found[run] = find_tables(path, CocoNames()).entries
        entry = self.found[run].get(table_id(id))
        if entry is None:
            raise InputError("There is no prediction.")
        if not isinstance(boxes := entry.content, Objects):
            return _load(entry, self.protocol, THRESHOLD, None).table
        if isinstance(annotated := self.truth[id].content, Annotated):
            entry = entry._replace(content=replace(boxes, boxes=boxes.boxes - annotated.corner * 2))
        table = _load(entry, self.protocol, THRESHOLD, true.words).table
        if abs(grits_con(table, true.table, self.protocol) - run.scores["grits_con"][id]) > 1e-6:
            raise InputError("These boxes give another score. Only those scored with the defaults are drawn.")
        return table


def _picture(sample: Sample | None, table: Table, margin: int | None = None) -> Image.Image | None:
    if sample is None or not table.row_edges:
        return None
    if margin is not None:  # the prediction is in the crop's pixels
        sample = crop_to_table(sample, (margin,) * 4)
    picture = draw_tables(sample.image, {"": table})
    return picture.crop((0, TITLE_HEIGHT, *picture.size))  # the page sets the title, as text
