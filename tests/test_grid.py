from collections import Counter

import numpy as np
import pytest

from helpers import golden_table, grid_objects, texts
from tsrlab import Word
from tsrlab.grid import table_from_objects
from tsrlab.metrics.protocols import PROTOCOLS
from tsrlab.sample import Label, Objects
from tsrlab.words import dot_leaders

OVERLAPPING_IN_THE_REFERENCE = "PMC5111174_table_0"


def word(text, row, column, offset=10):
    return Word(text, (100 * column + offset, 20 * row + 5, 100 * column + offset + 8, 20 * row + 15))


def assert_same(ours, reference):
    assert [cell[:7] for cell in ours.cells] == [cell[:7] for cell in reference.cells]
    np.testing.assert_allclose([c.box for c in ours.cells], [c.box for c in reference.cells], atol=0.011)


def spans(table):
    return [cell[:4] for cell in table.cells if cell.row_span * cell.column_span > 1]


def test_with_the_references_faults_the_truth_is_the_references(golden_tables, real_test_samples):
    assert len(golden_tables) == len(real_test_samples) == 733
    for golden in golden_tables:
        if golden["id"] != OVERLAPPING_IN_THE_REFERENCE:
            sample = real_test_samples[golden["id"]]
            ours = table_from_objects(sample.objects, sample.words, rules=PROTOCOLS["tatr"].grid)
            assert_same(ours, golden_table(golden["true"]))


def test_the_truth_differs_from_the_references_only_by_its_faults(golden_tables, real_test_samples):
    untouched = 0
    for golden in golden_tables:
        sample = real_test_samples[golden["id"]]
        ours = table_from_objects(sample.objects, sample.words)
        labels = Counter(sample.objects.labels.tolist())
        assert ours.shape == (labels[Label.ROW], labels[Label.COLUMN])
        if golden["id"] == OVERLAPPING_IN_THE_REFERENCE:
            continue
        assert len(spans(ours)) == labels[Label.SPANNING_CELL] + labels[Label.PROJECTED_ROW_HEADER], sample.id
        reference = golden_table(golden["true"])
        dropped_lines, dropped_spans = reference.shape != ours.shape, len(spans(reference)) < len(spans(ours))
        if not (dropped_lines or dropped_spans or any(dot_leaders(sample.words))):
            assert_same(ours, reference)
            untouched += 1
    assert untouched > 550


def test_the_stronger_of_two_crossing_spans_wins():
    objects = grid_objects(
        2, 2, (Label.SPANNING_CELL, (0, 0, 100, 40), 0.8), (Label.SPANNING_CELL, (0, 0, 200, 20), 0.9)
    )
    table = table_from_objects(objects, [word("a", 0, 0), word("b", 0, 1), word("c", 1, 0), word("d", 1, 1)])
    assert texts(table) == [["a b"], ["c", "d"]]


def test_blank_lines_stay_and_repeated_or_weak_ones_go():
    objects = grid_objects(
        3,
        2,
        (Label.ROW, (0, 2, 200, 21), 0.7),
        (Label.ROW, (0, 54, 200, 70), 0.6),
        (Label.COLUMN, (200, 0, 260, 60), 0.3),
    )
    assert texts(table_from_objects(objects, [word("a", 0, 0), word("b", 2, 0)])) == [
        ["a", ""],
        ["", ""],
        ["b", ""],
    ]


def test_leaders_and_outside_words_are_unassigned_but_an_ellipsis_is_text():
    leaders = [word(".", 0, 0, 30 + 12 * index) for index in range(8)]
    table = table_from_objects(
        grid_objects(1, 2), [word("Net", 0, 0), *leaders, word("7", 0, 1, 50), word("Note", 3, 0)]
    )
    assert texts(table) == [["Net", "7"]]
    assert [w.text for w in table.unassigned] == ["."] * 8 + ["Note"]
    assert texts(table_from_objects(grid_objects(1, 5), [word("...", 0, c) for c in range(5)])) == [
        ["..."] * 5
    ]


def test_no_rows_give_an_empty_table_that_keeps_the_words():
    table = table_from_objects(Objects.annotated([], []), [word("a", 0, 0)])
    assert table.shape == (0, 0) and len(table.unassigned) == 1


@pytest.mark.parametrize("protocol", ["default", "tatr"])
def test_any_boxes_give_a_valid_table_with_each_word_in_one_place(protocol):
    random = np.random.default_rng(0)
    for _ in range(300):
        count = random.integers(0, 40)
        starts = random.uniform(0, 100, (count, 2))
        boxes = np.hstack([starts, starts + random.uniform(-2, 50, (count, 2))])
        objects = Objects(boxes, random.integers(6, size=count), random.uniform(0.3, 1, count))
        places = random.uniform(-10, 130, (30, 2)).tolist()
        words = [Word(str(n), (x, y, x + n % 9, y + n % 4)) for n, (x, y) in enumerate(places)]
        table = table_from_objects(objects, words, rules=PROTOCOLS[protocol].grid)
        assert sorted([*table.unassigned, *(w for cell in table.cells for w in cell.words)]) == sorted(words)
