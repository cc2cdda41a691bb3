"""From a region to its table, for `predict` and `Recognizer` alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from tsrlab.documents.doubts import WHERE_WORDS_COME_FROM, doubts
from tsrlab.documents.geometry import View, turned_size
from tsrlab.documents.ink import ink_box, ink_phrases
from tsrlab.documents.pieces import in_pieces, text_bands
from tsrlab.documents.reading_order import in_reading_order, runs_sideways
from tsrlab.documents.regions import Region
from tsrlab.errors import InputError
from tsrlab.recognition import TablePipeline
from tsrlab.sample import Sample
from tsrlab.table import Cell, Table


@runtime_checkable
class Limited(Protocol):
    """A pipeline that cannot see from its input whether a table is too large for it."""

    def capacity(self, network: Any) -> tuple[int, int]:
        """The most lines of text and columns that one pass can be trusted with."""


class Result(NamedTuple):
    """The same table in the pixels of the region's picture and in the coordinates of its page."""

    region: Region
    in_picture: Table
    table: Table


def check_region(region: Region, pipeline: TablePipeline) -> None:
    if pipeline.needs_words and not region.sample.words:
        raise InputError(f"it has no words, and this model needs them. {WHERE_WORDS_COME_FROM}")
    pipeline.check(region.sample)


def recognize_regions(
    regions: Sequence[Region], pipeline: TablePipeline, network: nn.Module, device: torch.device
) -> list[Result]:
    """Those that need one pass share it. The caller checks them, chooses the precision and turns gradients off."""

    def run(*samples: Sample) -> list[Table]:
        inputs = tree_map_only(Tensor, lambda tensor: tensor.to(device), pipeline.inputs(samples))
        return [recognition.table for recognition in pipeline.recognize(network, inputs, samples)]

    most_lines, most_columns = pipeline.capacity(network) if isinstance(pipeline, Limited) else (None, None)
    tables: dict[int, Table] = {}
    whole: dict[int, Sample] = {}
    for index, region in enumerate(regions):
        # A detector finds some rows twice, and only what they hold tells those from blank ones.
        sample = replace(region.sample, words=region.sample.words or ink_phrases(region.sample.image))
        if not sample.words and not ink_box(sample.image):
            tables[index] = Table()
        elif most_lines and len(bands := text_bands(sample)) > most_lines:
            tables[index] = in_pieces(sample, bands, most_lines, lambda piece: run(piece)[0])
        else:
            whole[index] = sample
    if whole:
        tables.update(zip(whole, run(*whole.values()), strict=True))
    return [_result(tables[index], region, most_columns) for index, region in enumerate(regions)]


def _result(table: Table, region: Region, most_columns: int | None) -> Result:
    if not region.sample.words:
        table = replace(table, cells=tuple(cell._replace(words=()) for cell in table.cells), unassigned=())
    table = replace(table, warnings=(*table.warnings, *doubts(table, region, most_columns)))
    return Result(region, table, _on_page(table, region))


def _on_page(table: Table, region: Region) -> Table:
    view, originals = region.view, region.originals
    places = {word: place for place, word in enumerate(originals)}

    def cell_on_page(cell: Cell) -> Cell:
        ordered = list(cell.words)
        if len(ordered) > 1 and not region.numbered:
            ordered = (
                sorted(ordered, key=places.__getitem__)
                if runs_sideways(ordered)
                else in_reading_order(ordered)
            )
        return cell._replace(
            text=" ".join(word.text for word in ordered).strip(),
            box=cell.box and view.to_page(cell.box),
            words=tuple(originals[word] for word in ordered),
        )

    size = region.source.size
    upright = View((0, 0, *size), turned_size(size, view.turns), view.turns)
    window = View(upright.from_page(view.window), view.size)
    return replace(
        table,
        cells=tuple(map(cell_on_page, table.cells)),
        row_edges=tuple(window.to_page((0, edge, 0, edge))[1] for edge in table.row_edges),
        column_edges=tuple(window.to_page((edge, 0, edge, 0))[0] for edge in table.column_edges),
        unassigned=tuple(originals[word] for word in table.unassigned),
        source=region.source,
    )
