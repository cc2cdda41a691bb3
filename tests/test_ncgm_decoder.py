import numpy as np
import pytest

from helpers import texts
from tsrlab import Word
from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.grid import table_from_objects
from tsrlab.metrics import grits_con
from tsrlab.ncgm.decoder import confidence, decode
from tsrlab.ncgm.nodes import node_words
from tsrlab.ncgm.relations import Relations, Role, true_links, true_places, with_stacked_headers


def relations_of(places, flipped=0.0, random=None):
    links = np.stack(true_links(places))
    if flipped:
        flips = np.triu(random.random(links.shape) < flipped, 1)
        links ^= flips | flips.transpose(0, 2, 1)
    roles = 6 * np.eye(len(Role), dtype="f4")[with_stacked_headers(places)[:, 4]]
    return Relations(np.where(links, 4, -4).astype("f4"), roles)


def decoded(relations, nodes, words=None):
    return table_from_objects(decode(relations, np.array([word.box for word in nodes])), words or nodes)


def score(sample, flipped, random):
    truth, nodes = table_from_objects(sample.objects, sample.words), node_words(sample.words)
    relations = relations_of(true_places(truth, nodes), flipped, random)
    return grits_con(decoded(relations, nodes, sample.words), truth)


def laid_out(*entries):
    """Words on 100 x 20 px slots, each given as (text, first row, last row, first column, last column, role)."""
    words = [
        Word(text, (100 * left + 10, 20 * top + 4, 100 * left + 60, 20 * top + 16))
        for text, top, _, left, _, _ in entries
    ]
    return words, np.array([entry[1:] for entry in entries])


def test_spans_blanks_headers_and_captions_come_back():
    words, places = laid_out(
        ("Caption", 0, -1, 0, -1, Role.OUTSIDE),
        ("Group", 1, 2, 0, 0, Role.HEADER),
        ("Dose", 1, 1, 1, 2, Role.HEADER),
        ("low", 2, 2, 1, 1, Role.HEADER),
        ("high", 2, 2, 2, 2, Role.HEADER),
        ("Adults", 3, 3, 0, 2, Role.PROJECTED_ROW_HEADER),
        ("men", 4, 4, 0, 0, Role.BODY),
        ("7", 4, 4, 2, 2, Role.BODY),
    )
    table = decoded(relations_of(places), words)
    assert texts(table) == [["Group", "Dose"], ["low", "high"], ["Adults"], ["men", "", "7"]]
    spans = [(cell.row_span, cell.column_span) for cell in table.cells]
    assert spans[:5] == [(2, 1), (1, 2), (1, 1), (1, 1), (1, 3)]
    assert table.header_rows == 2 and table.cells[4].projected_row_header
    assert [word.text for word in table.unassigned] == ["Caption"]


def spans(table):
    return {cell.text: (cell.row, cell.row_span) for cell in table.cells if cell.row_span > 1}


def test_cells_take_the_blanks_beside_them_unless_the_network_is_sure_that_they_do_not():
    words, places = laid_out(
        ("Dose", 0, 0, 1, 2, Role.HEADER),
        ("Group", 1, 1, 0, 0, Role.HEADER),
        ("low", 1, 1, 1, 1, Role.HEADER),
        ("high", 1, 1, 2, 2, Role.HEADER),
        ("men", 2, 2, 0, 0, Role.BODY),
        ("1", 2, 2, 1, 1, Role.BODY),
        ("2", 2, 2, 2, 2, Role.BODY),
        ("3", 3, 3, 1, 1, Role.BODY),
    )
    sure = relations_of(places)
    assert not spans(decoded(sure, words))
    assert spans(decoded(sure._replace(pairs=sure.pairs / 2), words)) == {"Group": (0, 2), "men": (2, 2)}


def test_header_rows_that_every_cell_spans_come_back():
    words, places = laid_out(
        *((text, 0, 1, column, column, Role.HEADER) for column, text in enumerate("ab")),
        *((text, 2, 2, column, column, Role.BODY) for column, text in enumerate("cd")),
    )
    table = decoded(relations_of(places), words)
    assert table.header_rows == 2 and spans(table) == {"a": (0, 2), "b": (0, 2)}


@pytest.mark.parametrize("columns", [2, 4])
def test_no_single_wrong_pair_fuses_two_rows(columns):
    words, places = laid_out(*((f"{r}{c}", r, r, c, c, Role.BODY) for r in range(4) for c in range(columns)))
    for one, other in zip(*np.triu_indices(len(words), 1), strict=True):
        relations = relations_of(places)
        relations.pairs[1, [one, other], [other, one]] = 1000
        table = decoded(relations, words)
        assert texts(table) == [[f"{r}{c}" for c in range(columns)] for r in range(4)]


def test_confidence_falls_with_a_relation_that_the_table_overrules():
    _, places = laid_out(*(("x", r, r, c, c, Role.BODY) for r in range(2) for c in range(2)))
    relations = relations_of(places)
    assert confidence(relations, places) == pytest.approx(1 / (1 + np.exp(-4)))
    relations.pairs[1, [0, 2], [2, 0]] = 1
    assert confidence(relations, places) == pytest.approx(1 / (1 + np.exp(1)))


def test_any_relations_give_a_valid_table_that_holds_each_word_once():
    random = np.random.default_rng(0)
    for _ in range(150):
        count = random.integers(1, 30)
        corners = random.integers(0, 8, (count, 2)) * 10.0  # many ties, overlaps and empty boxes
        boxes = np.hstack([corners, corners + random.integers(0, 3, (count, 2)) * 10])
        words = [Word(str(number), tuple(box)) for number, box in enumerate(boxes.tolist())]
        pairs = random.normal(0, 3, (3, count, count)).astype("f4")
        roles = random.normal(0, 2, (count, len(Role))).astype("f4")
        table = decoded(Relations(pairs + pairs.transpose(0, 2, 1), roles), words)
        assert sorted([*table.unassigned, *(word for cell in table.cells for word in cell.words)]) == sorted(
            words
        )


def test_generated_tables_survive_noise():
    random = np.random.default_rng(0)
    samples = [GeneratedTables("val")[index] for index in range(20)]
    assert np.mean([score(sample, 0, random) for sample in samples]) > 0.995
    assert np.mean([score(sample, 0.02, random) for sample in samples]) > 0.985


def test_real_validation_tables_reach_the_marks(shared):
    tables, random = TableDataModule(str(shared / "data/pubtables-1m")).split("val"), np.random.default_rng(0)
    samples = [tables[index] for index in range(len(tables))]
    means = [np.mean([score(sample, flipped, random) for sample in samples]) for flipped in (0, 0.02)]
    print("GriTS-Con from true relations, and with 2% flipped:", means)
    assert means[0] >= 0.998 and means[1] >= 0.99
