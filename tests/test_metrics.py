import contextlib
import io
import json
from random import Random

import grits as oracle
import numpy as np
import pytest
import torch
from apted import APTED, Config
from lxml import html
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from rapidfuzz.distance import Levenshtein

from helpers import golden_table, grid_objects, text_table
from tsrlab import Cell, InputError, Table
from tsrlab.metrics import (
    BoxAP,
    TableScores,
    adjacency_f1,
    adjacency_precision,
    adjacency_recall,
    exact,
    grits_con,
    grits_loc,
    grits_top,
    teds,
    teds_struct,
    tree_edit,
)
from tsrlab.sample import Label, Objects

GRITS = {"grits_top": grits_top, "grits_con": grits_con, "grits_loc": grits_loc}
TEXTS = ["", "", "a", "1", "12.5", "tide", "diet", "表格", "данные 7", "جدول", "😀é", "x y z"]


def test_golden_pairs(golden_pairs):
    assert len(golden_pairs) == 109
    for pair in golden_pairs:
        pred, true = golden_table(pair["pred"]), golden_table(pair["true"])
        found = {name: metric(pred, true) for name, metric in GRITS.items()}
        found |= {f"tatr_{name}": metric(pred, true, "tatr") for name, metric in GRITS.items()}
        found["adjacency_f1"] = adjacency_f1(pred, true)
        for sides, protocol in [
            ((pred, true), "default"),
            ((pair["pred_html"], pair["true_html"]), "pubtabnet"),
        ]:
            found |= {"teds": teds(*sides, protocol), "teds_struct": teds_struct(*sides, protocol)}
            assert found == pytest.approx(pair["expected"], abs=1e-6), pair["id"]


def test_pubtabnets_own_samples(shared):
    true, pred, expected = (
        json.loads((shared / f"golden/pubtabnet-{name}.json").read_text())
        for name in ("true", "pred", "expected")
    )
    assert len(expected) == 20
    for name, values in expected.items():
        sides = pred[name], true[name]["html"]
        found = {"teds": teds(*sides, "pubtabnet"), "teds_struct": teds_struct(*sides, "pubtabnet")}
        assert found == pytest.approx(values, abs=1e-6), name


def random_table(random, rows, columns):
    cells, held = [], set()
    header_rows = random.randint(0, min(rows, 2))
    for row, column in np.ndindex(rows, columns):
        if (row, column) in held:
            continue
        down, across = random.choice([(1, 1)] * 8 + [(1, 2), (2, 1), (2, 2), (1, 3)])
        slots = {(row + r, column + c) for r, c in np.ndindex(down, across)}
        if (
            slots & held
            or row + down > (header_rows if row < header_rows else rows)
            or column + across > columns
        ):
            down, across, slots = 1, 1, {(row, column)}
        held |= slots
        box = (
            column * 9 + random.random(),
            row * 5 + random.random(),
            (column + across) * 9,
            (row + down) * 5,
        )
        cells.append(Cell(row, column, down, across, random.choice(TEXTS), row < header_rows, box=box))
    return Table(tuple(cells))


def random_pairs(count):
    """Unrelated tables, and tables that start alike."""
    for seed in range(count):
        random = Random(seed)
        rows, columns = random.randint(1, 6), random.randint(1, 4)
        other_shape = max(1, rows + random.randint(-2, 2)), max(1, columns + random.choice([-1, 0, 0, 1]))
        yield random_table(Random(seed + seed % 2), *other_shape), random_table(Random(seed), rows, columns)


def oracle_grids(table):
    slots = [
        [(table.cells[owner], r, c) for c, owner in enumerate(row)] for r, row in enumerate(table.owners)
    ]
    views = {
        "grits_con": lambda cell, r, c: cell.text,
        "grits_loc": lambda cell, r, c: list(cell.box),
        "grits_top": lambda cell, r, c: [
            cell.column - c,
            cell.row - r,
            cell.column + cell.column_span - c,
            cell.row + cell.row_span - r,
        ],
    }
    return {name: [[view(*slot) for slot in row] for row in slots] for name, view in views.items()}


def test_grits_agrees_with_grits_metric_on_random_tables():
    for pred, true in random_pairs(300):
        pred_grids, true_grids = oracle_grids(pred), oracle_grids(true)
        for name, metric in GRITS.items():
            expected, _, _ = getattr(oracle, name)(true_grids[name], pred_grids[name])
            assert metric(pred, true) == pytest.approx(expected, abs=1e-9)
        assert exact(pred, true) == (grits_con(pred, true) == 1)


class PlainCosts(Config):
    fast_path = False
    valuecls = float

    def __init__(self, with_text):
        self.with_text = with_text

    def children(self, node):
        return node.children

    def rename(self, first, second):
        if first.label != second.label:
            return 1.0
        return Levenshtein.normalized_distance(first.text, second.text) if self.with_text else 0.0


class Node:
    def __init__(self, element):
        self.label, self.text = (element.tag, dict(element.attrib)), element.text or ""
        self.children = [Node(child) for child in element]


@pytest.mark.parametrize(("solver", "max_pairs"), [("APTED", 10**9), ("zhang_shasha", 0)])
def test_teds_agrees_with_plain_apted_on_random_tables(solver, max_pairs, monkeypatch):
    calls, solve = [], getattr(tree_edit, solver)
    monkeypatch.setattr(tree_edit, "MAX_APTED_PAIRS", max_pairs)
    monkeypatch.setattr(tree_edit, solver, lambda *args: calls.append(args) or solve(*args))
    for pred, true in random_pairs(150):
        assert [cell[:6] for cell in Table.from_html(true.to_html()).cells] == [
            cell[:6] for cell in true.cells
        ]
        roots = [html.fromstring(table.to_html()) for table in (pred, true)]
        size = max(len(root.xpath(".//*")) for root in roots)
        for metric, with_text in [(teds, True), (teds_struct, False)]:
            distance = APTED(*map(Node, roots), PlainCosts(with_text)).compute_edit_distance()
            assert metric(pred, true) == pytest.approx(max(0, 1 - distance / size), abs=1e-7)
    assert 20 < len(calls) < 280  # both the bound and the solver were tested


def test_markup_neither_costs_nor_earns_by_default():
    true = "<table><tr><td>a</td><td>b</td></tr></table>"
    assert teds("<html><body><table><tbody><tr><td>a<td><b>b</b></table>", true) == 1
    wrong, padded = (f"<table><tr><td>x{tags}</td><td>y</td></tr></table>" for tags in ("", "<br/>" * 100))
    assert teds(padded, true) == teds(wrong, true) == 0.5
    assert teds(padded, true, "pubtabnet") > 0.97 > 0.34 > teds(wrong, true, "pubtabnet")
    headers = "<table><tr><th>a</th></tr></table>", "<table><tr><th>z</th></tr></table>"
    assert teds(*headers) < 1 == teds(*headers, "pubtabnet")
    wide, tall = text_table(list("abcdefgh")), text_table(*"wxyz")
    assert teds(wide, tall, "pubtabnet") < 0 == teds(wide, tall)


def test_the_tatr_protocol_keeps_its_quirks():
    tide, diet = text_table(["tide"]), text_table(["diet"])
    assert (grits_con(diet, tide, "tatr"), grits_con(tide, diet, "tatr")) == (0.25, 0.5)
    assert grits_con(diet, tide) == grits_con(tide, diet) == 0.5
    long_pair = text_table(["ba" * 120]), text_table(["ab" * 120])
    assert grits_con(*long_pair, "tatr") == 0 and grits_con(*long_pair) == 239 / 240


@pytest.mark.parametrize("metric", [*GRITS.values(), teds, teds_struct, exact, adjacency_f1])
def test_empty_tables(metric):
    table = random_table(Random(0), 3, 3)
    assert (metric(Table(), Table()), metric(Table(), table), metric(table, table)) == (1, 0, 1)


def test_adjacency_skips_and_counts_blanks():
    true, pred = text_table(["a", "", "b"], ["c", "d", "e"]), text_table(["a", "b"], ["c", "d"])
    # True: a-b over a blank, c-d, d-e, a/c, b/e. Predicted: a-b, c-d, a/c, b/d.
    assert (adjacency_precision(pred, true), adjacency_recall(pred, true)) == (2 / 4, 2 / 5)


def test_what_cannot_be_scored_is_refused():
    huge, small = Table((Cell(0, 0, 100, 61),)), text_table(["a"])
    for metric in (grits_top, grits_con, teds):
        with pytest.raises(InputError, match="scoring limit"):
            metric(huge, small)
    with pytest.raises(InputError, match="needs a box"):
        grits_loc(small, small)


def test_table_scores_gives_means_and_micro_averages():
    preds, targets = zip(*random_pairs(12), strict=True)
    metric = TableScores()
    metric.update(preds[:5], targets[:5])
    metric(preds[5:], targets[5:])
    found = metric.compute()
    values = np.array([grits_con(*pair) for pair in zip(preds, targets, strict=True)])
    slots = [pred.owners.size + target.owners.size for pred, target in zip(preds, targets, strict=True)]
    assert found["tables"] == 12
    assert found["grits_con"] == pytest.approx(values.mean())
    assert found["grits_con_micro"] == pytest.approx(np.average(values, weights=slots))
    assert found["grits_con_complex"] == pytest.approx(
        values[[target.has_spans for target in targets]].mean()
    )


def random_detections(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        true = grid_objects(
            random.integers(1, 9), random.integers(1, 5), (Label.SPANNING_CELL, (0, 0, 100, 40), 1)
        )
        copies = true.select(random.integers(len(true), size=random.choice([0, 12, 260])))
        jitter = random.normal(0, 1.5, copies.boxes.shape)
        yield (
            Objects(copies.boxes + jitter, copies.labels, random.random(len(copies)).astype(np.float32)),
            true,
        )


def test_box_ap_agrees_with_pycocotools():
    preds, targets = zip(*random_detections(25), strict=True)

    def records(tables):
        return [
            {
                "image_id": image,
                "category_id": int(label),
                "bbox": [*box[:2], *box[2:] - box[:2]],
                "score": score,
            }
            for image, objects in enumerate(tables)
            for box, label, score in zip(objects.boxes, objects.labels, objects.scores, strict=True)
        ]

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": image} for image in range(25)],
            "categories": [{"id": int(label)} for label in Label],
            "annotations": [
                r | {"id": n, "iscrowd": 0, "area": 1} for n, r in enumerate(records(targets), 1)
            ],
        }
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(records(preds)), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    metric = BoxAP()
    metric.update(preds, targets, [False] * 25)
    found = metric.compute()
    assert 0.05 < found["ap"] < 0.9
    assert [float(found[name]) for name in ("ap", "ap50", "ap75")] == pytest.approx(
        evaluation.stats[:3], abs=1e-9
    )


def computed(part):
    scores, ap = TableScores(), BoxAP()
    for (pred, target), (found, true) in list(zip(random_pairs(7), random_detections(7), strict=True))[part]:
        scores.update([pred], [target])
        ap.update([found], [true], [target.has_spans])
    return scores.compute() | ap.compute()


def rank_main(rank, store, expected):
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    for split in (5, 7):  # the second leaves rank 1 with nothing
        torch.testing.assert_close(
            computed([slice(split), slice(split, None)][rank]), expected, rtol=0, atol=1e-12
        )
    torch.distributed.destroy_process_group()


def test_the_classes_are_exact_on_uneven_ranks(tmp_path):
    expected = computed(slice(None))
    assert expected["tables"] == 7
    torch.multiprocessing.spawn(rank_main, ((tmp_path / "store").as_uri(), expected), nprocs=2)
