from random import Random

import numpy as np
import pytest

from tsrlab.data_modules import generated_image
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.generated_content import Shape
from tsrlab.data_modules.generated_layout import Layout
from tsrlab.grid import table_from_objects
from tsrlab.words import dot_leaders

TABLES = GeneratedTables("train")
EXTREMES = [Shape("financial", 150, 4), Shape("scientific", 20, 30), Shape("invoice", 4, 3)]
LAYOUTS = [
    Layout(Random(seed), shape) for seed, shape in enumerate([*map(TABLES.shape, range(120)), *EXTREMES])
]


def test_the_boxes_and_words_give_back_the_cells_that_were_meant():
    for layout in LAYOUTS:
        table = table_from_objects(layout.grid.objects(), [word for word, _ in layout.placed])
        meant = [(*e.cell[:4], f"{e.sign} {e.cell.text}".strip(), e.cell.header) for e in layout.entries]
        assert [cell[:6] for cell in table.cells] == meant
        for cell in table.cells:
            xs = table.column_edges[cell.column], table.column_edges[cell.column + cell.column_span]
            ys = table.row_edges[cell.row], table.row_edges[cell.row + cell.row_span]
            for _, (left, top, right, bottom) in cell.words:
                assert xs[0] <= left < right <= xs[1] and ys[0] <= top < bottom <= ys[1]


def test_every_word_has_ink_and_all_ink_is_in_a_word(monkeypatch):
    monkeypatch.setattr(generated_image, "SCAN_CHANCE", 0)
    unruled = [layout for layout in LAYOUTS if layout.style.ruling == "none"]
    assert len(unruled) > 10
    for layout in unruled:
        ink = np.asarray(generated_image.paint(Random(0), layout).convert("L")) < 215
        left_over = ink.copy()
        for (_, box), _ in layout.placed:
            left, top, right, bottom = map(round, box)
            assert ink[top:bottom, left:right].any()
            left_over[top:bottom, left - 1 : right + 2] = False
        assert not left_over.any()


@pytest.mark.parametrize(
    "has_feature",
    [
        lambda layout: layout.grid.header_rows == 3,
        lambda layout: layout.grid.header_rows == 0,
        lambda layout: any(e.cell.row_span > 1 and not e.cell.header for e in layout.entries),
        lambda layout: any(not e.cell.text and not e.cell.header for e in layout.entries),
        lambda layout: any(dot_leaders([word for word, _ in layout.placed])),
        lambda layout: layout.placed[0].word.box[3] < layout.grid.ys[0],
        lambda layout: (
            np.diff(layout.grid.ys)[-1] > 2 * layout.style.regular.height + layout.style.row_gap / 2
        ),
    ],
    ids=["stacked", "no header", "row spans", "blanks", "leaders", "caption", "wrapped"],
)
def test_some_tables_have_each_feature_and_some_lack_it(has_feature):
    assert set(map(bool, map(has_feature, LAYOUTS))) == {True, False}


def test_tables_are_seeded_and_reach_the_stated_sizes():
    first, second, annotation = TABLES[0], GeneratedTables("train")[0], TABLES.annotated(0)
    assert first.image.tobytes() == second.image.tobytes() and first.words == annotation.words
    kinds, rows, columns = zip(*map(TABLES.shape, range(len(TABLES))), strict=True)
    assert (len(set(kinds)), max(rows), max(columns)) == (3, 150, 30)
