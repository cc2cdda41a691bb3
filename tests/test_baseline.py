"""Table Transformer as a baseline, and several weights in one run."""

import csv
import json
import sys

import numpy as np
import pytest
import torch

from helpers import CLASS_NAMES, run_cli, word_records, write_source
from tsrlab import InputError, Recognizer, tatr
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.grid import table_from_objects
from tsrlab.metrics import exact
from tsrlab.sample import Sample
from tsrlab.words import Word

QUIET = ["--trainer.logger=false", "--pictures=0"]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    backbone = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4] * 4, depths=[1] * 4, layer_type="basic", out_indices=[4]
    )
    sizes = {
        "d_model": 16,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 8,
        "decoder_ffn_dim": 8,
    }
    config = transformers.TableTransformerConfig(backbone_config=backbone, num_labels=6, **sizes)
    transformers.TableTransformerForObjectDetection(config).save_pretrained(tmp_path / "stand-in")
    monkeypatch.setattr(tatr, "MODEL", str(tmp_path / "stand-in"))
    monkeypatch.setattr(tatr, "LONG_SIDE", 128)


@pytest.fixture(scope="module")
def published():
    try:
        return Recognizer.load("tatr")
    except InputError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(
    "place", [0, 300]
)  # a FinTabNet.c table, whose crop leaves the image, and an article's
def test_it_gives_the_reference_boxes_even_under_autocast(place, published, golden_tables, real_test_samples):
    golden, pipeline = golden_tables[place], published.pipeline
    samples = [real_test_samples[golden["id"]]]
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        found = pipeline.recognize(published.network, pipeline.inputs(samples), samples)[0].objects
    assert (found.scores > 0.5).sum() == sum(box["score"] > 0.5 for box in golden["pred_objects"])
    for box in golden["pred_objects"]:
        same = found.select(np.abs(found.boxes - box["bbox"]).max(1) < 0.02)
        assert [CLASS_NAMES[label] for label in same.labels] == [box["label"]]
        assert same.scores[0] == pytest.approx(box["score"], abs=1e-3)


def test_without_labels_it_gets_the_crop_around_the_words(published):
    sample = GeneratedTables("val")[5]
    truth = table_from_objects(sample.objects, sample.words)
    words = [word for cell in truth.cells for word in cell.words]
    assert exact(published(sample.image, word_records(words)), truth)
    unlabelled = Sample("", "", sample.image, (Word("a", (10, 20, 30, 28)), Word("b", (50.2, 40, 70.2, 48))))
    assert published.pipeline.inputs([unlabelled]).windows == [(8, 18, 72, 50)]


def test_several_weights_are_scored_on_the_tables_that_none_has_met(stand_in, trained, tmp_path, capsys):
    source = write_source(tmp_path / "tables", train=1, test=3)
    (source / "train/generated_train_0.xml").rename(source / "test/generated_train_0.xml")
    weights = ["--weights", "tatr", "--weights", trained / "best.ckpt"]
    assert run_cli("test", *weights, "--data.source", source, *QUIET, "--out", tmp_path / "out") == 0
    printed = capsys.readouterr().out
    assert printed.count("GriTS-Con") == 1
    for name, margin in (("tatr", 2), ("tiny-best", None)):
        scores = json.loads((tmp_path / "out" / name / "scores.json").read_text())
        with (tmp_path / "out" / name / "tables.csv").open() as file:
            assert [row["id"] for row in csv.DictReader(file)] == [f"generated_test_{i}" for i in range(3)]
        assert (scores["tables_seen_in_training"], scores.get("model_margin")) == (1, margin)
        assert name in printed and f"{scores['grits_top_low']:.4f}-{scores['grits_top_high']:.4f}" in printed
    assert scores["grits_top_low"] < scores["grits_top"] < scores["grits_top_high"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["fit", "--weights", "tatr"], "cannot be trained"),
        (["export", "tatr"], "is not exported"),
        (["fit", "--weights", "ncgm", "--weights", "tatr"], "takes one --weights"),
        (["test", "--weights", "ncgm", "--weights", "tatr", "--model.margin=4"], "by itself"),
        (["test", "--weights", "tatr", "--data.source=generated"], ".[detect]"),
        (["test", "--weights", "ncgm", "--weights", "tatr", "--data.source=generated"], ".[detect]"),
    ],
)
def test_what_cannot_run_is_refused_before_any_work(args, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert run_cli(*args, "--out", tmp_path / "out.onnx") == 1
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())
