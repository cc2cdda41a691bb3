"""Labelled tables as users meet them: cut otherwise, at other resolutions, read by OCR, and very long."""

import io
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, cycle, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from tsrlab.data_modules.augment import crop_to_table
from tsrlab.data_modules.shards import stable_hash
from tsrlab.documents.geometry import View, words_inside
from tsrlab.documents.word_files import read_tsv
from tsrlab.errors import InputError
from tsrlab.grid import table_from_objects
from tsrlab.outlines import objects_from_table
from tsrlab.sample import Sample
from tsrlab.table import Cell, Table
from tsrlab.words import Word, word_records

OCR_SCALE = 3  # Tesseract cannot read the public sets' lines of 10 pixels
FEWEST_REPEATED = 3


class Case(NamedTuple):
    """document, options: `Recognizer`'s arguments. plain: takes from both tables what should not count."""

    id: str
    document: Image.Image | Path
    options: dict[str, Any]
    truth: Table
    plain: Callable[[Table], Table] = lambda table: table


def case_of(sample: Sample) -> Case:
    """The words are numbered, so that a cell's text is in the truth's order."""
    records = [record | {"span_num": place} for place, record in enumerate(word_records(sample.words))]
    return Case(sample.id, sample.image, {"words": records}, table_from_objects(sample.objects, sample.words))


def cut(sample: Sample, margin: int) -> Sample:
    """Captions and notes stay, as far as the margin reaches."""
    sample = crop_to_table(sample, (margin,) * 4)
    return replace(sample, words=words_inside(sample.words, (0, 0, *sample.image.size)))


def rescaled(sample: Sample, factor: float) -> Sample:
    width, height = sample.image.size
    size = round(width * factor), round(height * factor)
    return replace(
        sample,
        image=sample.image.resize(size, Image.Resampling.LANCZOS),
        words=View((0, 0, width, height), size).words(sample.words),
        objects=replace(
            sample.objects, boxes=sample.objects.boxes * ((size[0] / width, size[1] / height) * 2)
        ),
    )


def read_by_tesseract(sample: Sample, folder: Path) -> Case:
    """The truth is the labelled grid with Tesseract's own words in it, so a misread word costs nothing."""
    tsv = folder / f"{stable_hash(sample.image.tobytes()):x}.tsv"
    if not tsv.exists():
        rescaled(sample, OCR_SCALE).image.save(picture := io.BytesIO(), "BMP")
        command = ["tesseract", "stdin", "stdout", "--psm", "6", "tsv"]
        env = os.environ | {"OMP_THREAD_LIMIT": "1"}  # its threads slow it down on small images
        try:
            done = subprocess.run(command, input=picture.getvalue(), env=env, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise InputError(f"{sample.id}: Tesseract failed ({error}). Install it, with English.") from error
        folder.mkdir(parents=True, exist_ok=True)
        tsv.write_bytes(done.stdout)
    truth = table_from_objects(sample.objects, read_tsv(tsv, sample.image.size, 1).words)
    return Case(sample.id, sample.image, {"words": tsv}, truth, _without_order)


def _without_order(table: Table) -> Table:
    return replace(table, cells=tuple(cell._replace(text=_bag(cell)) for cell in table.cells))


def _bag(cell: Cell) -> str:
    return "".join(sorted(letters(word.text) for word in cell.words))


def letters(text: str) -> str:
    """Only letters and digits. OCR reads ruled lines as punctuation, which belongs to no cell."""
    return re.sub(r"[\W_]", "", text)


def lengthened(sample: Sample, rows: int) -> Sample | None:
    """Repeats inner rows, pixels and all, until there are at least `rows`. None if too few can be repeated."""
    table = table_from_objects(sample.objects, sample.words)
    count = table.shape[0]
    # The body's first and last rows touch the table's rules, and no span may be cut.
    seams = [
        row
        for row in range(table.header_rows + 1, count)
        if (table.owners[row - 1] != table.owners[row]).all()
    ]
    if len(seams) <= FEWEST_REPEATED:
        return None
    blocks, inner = [(0, seams[-1]), (seams[-1], count)], cycle(pairwise(seams))
    while sum(end - start for start, end in blocks) < rows:
        blocks.insert(-1, next(inner))

    cuts = [0, *map(round, table.row_edges[1:-1]), sample.image.height]
    tops = [0, *accumulate(cuts[end] - cuts[start] for start, end in blocks)]
    image = Image.new("RGB", (sample.image.width, tops[-1]))
    cells: list[Cell] = []
    words: list[Word] = []
    edges = [table.row_edges[0]]
    for (start, end), top in zip(blocks, tops, strict=False):
        window, shift = (0, cuts[start], image.width, cuts[end]), top - cuts[start]
        image.paste(sample.image.crop(window), (0, top))
        for text, (x0, y0, x1, y1) in words_inside(sample.words, window):
            words.append(Word(text, (x0, y0 + shift, x1, y1 + shift)))
        moved = len(edges) - 1 - start
        cells += (cell._replace(row=cell.row + moved) for cell in table.cells if start <= cell.row < end)
        edges += (edge + shift for edge in table.row_edges[start + 1 : end + 1])
    objects = objects_from_table(Table(tuple(cells), tuple(edges), table.column_edges))
    return replace(sample, image=image, words=tuple(words), objects=objects)
