import numpy as np
from PIL import Image

from helpers import grid_objects
from tsrlab.data_modules.splicing import splice
from tsrlab.grid import table_from_objects
from tsrlab.sample import Label, Sample

ROWS, COLUMNS = 9, 6
EXTRA = [
    (Label.COLUMN_HEADER, (0, 0, 600, 40), 1),
    (Label.SPANNING_CELL, (100, 0, 300, 20), 1),
    (Label.PROJECTED_ROW_HEADER, (0, 60, 600, 80), 1),
    (Label.SPANNING_CELL, (300, 120, 400, 160), 1),
]


def painted():
    """Each pixel's red is its row, and its green its column."""
    ys, xs = np.mgrid[: 20 * ROWS, : 100 * COLUMNS]
    image = Image.fromarray(np.dstack([ys // 20, xs // 100, xs * 0]).astype(np.uint8))
    return Sample("painted", "painted", image, objects=grid_objects(ROWS, COLUMNS, *EXTRA))


def test_labels_move_with_the_pixels():
    sample, seen = painted(), set()
    originals = table_from_objects(sample.objects, ())
    for seed in range(100):
        spliced = splice(sample, np.random.default_rng(seed))
        pixels, table = np.asarray(spliced.image), table_from_objects(spliced.objects, ())
        rows, columns = pixels[::20, 0, 0].tolist(), pixels[0, ::100, 1].tolist()
        assert table.row_edges == tuple(range(0, len(pixels) + 1, 20))
        assert table.column_edges == tuple(range(0, pixels.shape[1] + 1, 100))
        assert rows[:2] == [0, 1]
        for cell in table.cells:
            was = originals.cells[originals.owners[rows[cell.row], columns[cell.column]]]
            width = len(columns) if was.projected_row_header else was.column_span
            assert (cell.row_span, cell.column_span, cell.header) == (was.row_span, width, was.header)
            assert cell.projected_row_header == was.projected_row_header
        seen.add((np.sign(len(rows) - ROWS), np.sign(len(columns) - COLUMNS), rows == sorted(rows)))
    assert len(seen) > 10  # shorter and longer, narrower and wider, in and out of order


def test_a_table_with_nothing_to_move_stays_as_it_is():
    sample = Sample("small", "small", Image.new("RGB", (200, 40)), objects=grid_objects(2, 2))
    for seed in range(10):
        spliced = splice(sample, np.random.default_rng(seed))
        assert spliced.image.size == (200, 40) and (spliced.objects.boxes == sample.objects.boxes).all()
