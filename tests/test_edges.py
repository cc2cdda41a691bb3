"""Edge errors, against sums done by hand and against the loss that they are there to judge."""

import json
from dataclasses import replace

import numpy as np
import pytest

from helpers import grid_objects, run_cli
from tsrlab.conrtf.efl import edge_weights
from tsrlab.metrics import EdgeErrors, edge_errors
from tsrlab.sample import Label, Objects


def moved(objects, by):
    return replace(objects, boxes=objects.boxes + by)


def test_errors_are_means_over_matched_boxes_in_any_order():
    true = grid_objects(3, 2)
    pred = moved(true, [4, 1, -6, 2]).select(np.arange(len(true))[::-1])
    assert edge_errors(pred, true) == pytest.approx(
        {
            "edge_error_defining": (3 * 1.5 + 2 * 5) / 5,
            "edge_error_extent": (3 * 5 + 2 * 1.5) / 5,
            "edge_matched": 1,
            "edge_error_defining_rows": 1.5,
            "edge_error_extent_rows": 5,
            "edge_matched_rows": 1,
            "edge_error_defining_columns": 5,
            "edge_error_extent_columns": 1.5,
            "edge_matched_columns": 1,
        }
    )


@pytest.mark.parametrize("label", Label)
def test_defining_edges_are_those_that_efl_favours(label):
    true = Objects.annotated([0, 0, 100, 100], [label])
    for side, weight in enumerate(edge_weights(3)[label].tolist()):
        errors = edge_errors(moved(true, 2 * np.eye(4)[side]), true)
        found = errors.get("edge_error_defining", 0), errors.get("edge_error_extent", 0)
        assert found == (weight > 1, weight < 1)


def test_unsure_far_and_mislabelled_boxes_find_no_partner_and_twins_find_one():
    true = grid_objects(4, 1).select(slice(1, 5))
    pred = Objects(
        np.array(
            [[0, 0, 100, 20], [0, 20, 100, 29], [0, 40, 100, 60], [0, 64, 100, 80], [0, 61, 100, 80]], float
        ),
        np.array([Label.ROW, Label.ROW, Label.COLUMN_HEADER, Label.ROW, Label.ROW]),
        np.array([0.3, 1, 1, 1, 0.6]),
    )
    errors = edge_errors(pred, true)
    assert (errors["edge_matched"], errors["edge_error_defining"]) == (0.25, 0.5)
    assert edge_errors(pred, true, threshold=0.3)["edge_matched"] == 0.5
    assert edge_errors(pred.select([]), true) == {"edge_matched": 0, "edge_matched_rows": 0}


def test_the_metric_pools_boxes_not_tables():
    small, large = grid_objects(1, 1), grid_objects(9, 1)
    metric = EdgeErrors()
    metric.update([moved(small, [0, 2, 0, 2])], [small])
    metric.update([large], [large])
    assert metric.compute()["edge_error_defining_rows"] == pytest.approx(0.2)


def test_validate_writes_them(trained, tmp_path):
    flags = ["--model.threshold=1", "--pictures=0", "--trainer.logger=false", "--out", tmp_path]
    assert run_cli("validate", "--ckpt_path", trained / "best.ckpt", *flags) == 0
    assert json.loads((tmp_path / "scores.json").read_text())["edge_matched"] == 0
