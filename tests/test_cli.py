import csv
import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import pytest
import torch
import yaml
from PIL import Image

from helpers import logged, run_cli, word_records
from tsrlab import InputError, Recognizer, Table
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.experiments.recipes import RECIPES
from tsrlab.lightning_modules import ConRTF
from tsrlab.weights import read_checkpoint


def scores(folder):
    return json.loads((folder / "scores.json").read_text())


def test_fit_leaves_a_whole_run_folder(trained):
    assert {"config.yaml", "best.ckpt", "last.ckpt", "metrics.csv", "pictures"} == {
        p.name for p in trained.iterdir()
    }
    assert list(logged(trained, "train/loss")) == list(range(8))
    assert list(logged(trained, "val/grits_con")) == [4, 7]  # every five steps, and at the end
    assert min(logged(trained, "train/tables_per_second").values()) > 0
    assert Image.open(trained / "pictures/val-worst-0.png").width > 1000


def test_test_scores_every_table_with_the_best_weights(trained, tmp_path, capsys):
    assert (
        run_cli("test", "--ckpt_path", trained / "best.ckpt", "--out", tmp_path, "--trainer.logger=false")
        == 0
    )
    summary = scores(tmp_path)
    with (tmp_path / "tables.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [f"generated_test_{index}" for index in range(5)]
    assert summary["tables"] == 5 == summary["tables_simple"] + summary["tables_complex"]
    assert 0 < summary["grits_top"] == pytest.approx(sum(float(row["grits_top"]) for row in rows) / 5)
    assert (
        len([Table.from_json(line) for line in (tmp_path / "predictions.jsonl").read_text().splitlines()])
        == 5
    )
    printed = capsys.readouterr().out
    assert all(
        word in printed for word in ("GriTS-Con", "TEDS-Struct", "Exact", "COCO AP", "Simple", "Complex")
    )
    assert all(f"{summary[name]:.4f}" in printed for name in ("grits_top", "grits_top_low", "grits_top_high"))


def test_validate_repeats_the_score_that_chose_the_checkpoint(trained, tmp_path):
    assert (
        run_cli(
            "validate",
            "--trainer.precision=32",
            "--trainer.logger=false",
            "--weights",
            trained / "best.ckpt",
            "--out",
            tmp_path,
        )
        == 0
    )
    assert scores(tmp_path)["grits_con"] == pytest.approx(
        max(logged(trained, "val/grits_con").values()), abs=1e-6
    )


def test_a_runs_config_serves_the_other_commands_and_epoch_flags_beat_it(trained, tmp_path):
    config = ["--config", trained / "config.yaml"]
    assert run_cli("test", *config, "--ckpt_path", trained / "best.ckpt", "--out", tmp_path / "test") == 0
    assert scores(tmp_path / "test")["tables"] == 5
    epochs = ["--trainer.max_epochs=4", "--trainer.check_val_every_n_epoch=2"]
    assert run_cli("fit", *config, *epochs, "--out", tmp_path / "fit") == 0
    assert list(logged(tmp_path / "fit", "val/tables")) == [5, 11]


def test_a_flag_beside_a_checkpoint_wins(trained, tmp_path):
    args = ["--model.threshold", 1, "--ckpt_path", trained / "last.ckpt", "--trainer.logger=false"]
    assert run_cli("test", *args, "--model.image_size=[64,160]", "--out", tmp_path / "test") == 0
    assert scores(tmp_path / "test")["grits_top"] == 0
    assert run_cli("fit", *args, "--model.lr=0.125", "--trainer.max_steps=9", "--out", tmp_path / "fit") == 0
    assert logged(tmp_path / "fit", "train/lr") == {8: 0.125}
    groups = torch.load(tmp_path / "fit/last.ckpt")["optimizer_states"][0]["param_groups"]
    assert {group["lr"] for group in groups} == {0.125, 0.0125}


@pytest.mark.parametrize(
    ("command", "flags", "cause"),
    [
        ("test", ["--model.size=s"], "--model.size is s"),
        ("test", ["--config", "conrtf"], "--model.backbone is resnet18"),
        ("test", ["--model.line_queries=[8,4]"], "differ in selection.line_projections"),
        ("test", ["--model.init", "imagenet"], "both name weights"),
        ("test", ["--model.threshold=2"], "between 0 and 1"),
        ("fit", ["--model.freeze=backbone"], "--model.freeze"),
        ("fit", ["--data.batch_size=2"], "--data.batch_size"),
        ("fit", ["--trainer.accumulate_grad_batches=2"], "--data.max_device_batch"),
        ("fit", ["--config", "nonesuch"], "The recipes are"),
        ("test", ["--data.source", "nowhere"], "no such file or folder"),
    ],
)
def test_what_cannot_win_is_refused(command, flags, cause, trained, tmp_path, capsys):
    assert run_cli(command, "--ckpt_path", trained / "last.ckpt", *flags, "--out", tmp_path / "out") == 1
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_run_is_never_overwritten(trained, tiny_config, capsys):
    assert run_cli("fit", "--config", tiny_config, "--out", trained) == 1
    assert run_cli("fit", "--ckpt_path", trained / "best.ckpt") == 1
    assert capsys.readouterr().err.count("holds a run already") == 2


def test_each_run_gets_its_own_folder_and_sources_add_up(tiny_config, source, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        sources = ["--data.source", source, "--data.source=generated", "--data.val_tables=2"]
        assert run_cli("fit", "--config", tiny_config, *sources, "--trainer.max_steps=1") == 0
    first, _ = (tmp_path / "runs").iterdir()
    assert yaml.safe_load((first / "config.yaml").read_text())["data"]["source"] == [str(source), "generated"]
    assert logged(first, "val/tables") == {0: 2}


def test_fine_tuning_starts_from_the_weights_with_a_fresh_optimiser(trained, tiny_config, tmp_path):
    flags = ["--model.lr=0", "--model.efl_ratio=aspect", "--trainer.max_epochs=1", "--out", tmp_path]
    assert run_cli("fit", "--config", tiny_config, "--weights", trained / "best.ckpt", *flags) == 0
    assert list(logged(tmp_path, "train/loss")) == [0, 1, 2]
    assert logged(tmp_path, "train/efl_ratio")[0] > 3
    before, after = (
        read_checkpoint(path).weights for path in (trained / "best.ckpt", tmp_path / "last.ckpt")
    )
    assert torch.equal(before["decoder.position.layers.0.weight"], after["decoder.position.layers.0.weight"])


def test_fine_tuning_prints_the_score_before_and_after(trained, tiny_config, tmp_path, capsys):
    flags = ["--model.lr=0.02", "--trainer.max_steps=2", "--trainer.val_check_interval=1", "--out", tmp_path]
    assert run_cli("fit", "--config", tiny_config, "--weights", trained / "best.ckpt", *flags) == 0
    first, tuned = (f"{max(logged(run, 'val/grits_con').values()):.4f}" for run in (trained, tmp_path))
    printed = capsys.readouterr()
    assert first != tuned and ("lowered the score" in printed.err) == (tuned < first)
    assert re.search(rf"Before.*After.*GriTS-Con\W+{first}\W+{tuned}", printed.out, re.DOTALL)


@pytest.mark.parametrize("config", [[], ["--config", "conrtf"]])
def test_fine_tuning_is_short_and_slow_and_keeps_the_weights_shape(config, trained, source, capsys):
    flags = ["--weights", trained / "best.ckpt", "--data.source", source, "--print_config"]
    with pytest.raises(SystemExit):
        run_cli("fit", *config, *flags)
    chosen = yaml.safe_load(capsys.readouterr().out)
    assert (chosen["trainer"]["max_steps"], chosen["data"]["batch_size"]) == (2000, 8)
    assert (chosen["model"]["init_args"]["lr"], chosen["model"]["init_args"]["size"]) == (4e-4, "n")


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_trains(recipe, source, tmp_path):
    small = [
        "--model.init=random",
        "--model.image_size=[64,96]",
        "--data.batch_size=2",
        "--trainer.max_steps=1",
    ]
    quiet = [
        "--trainer.logger=false",
        "--trainer.enable_checkpointing=false",
        "--trainer.log_every_n_steps=1",
    ]
    assert run_cli("fit", "--config", recipe, "--data.source", source, *small, *quiet, "--out", tmp_path) == 0
    assert logged(tmp_path, "train/row_contrast" if "ncgm" in recipe else "train/efl")[0] > 0


def test_a_loss_that_is_not_finite_names_the_tables(tiny_config, tmp_path, capsys):
    assert run_cli("fit", "--config", tiny_config, "--model.lr=1e30", "--out", tmp_path) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert "not finite" in message and message.count("generated_train_") == 2


@pytest.mark.parametrize("init", ["ustc-community/dfine-nano-coco", "imagenet"])
def test_weights_that_cannot_be_downloaded_stop_the_run(init, tiny_config, tmp_path):
    command = [
        sys.executable,
        "-m",
        "tsrlab",
        "fit",
        "--config",
        tiny_config,
        "--model.init",
        init,
        "--out",
        tmp_path / "run",
    ]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    result = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert result.returncode == 1
    assert "--model.init random" in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_predict_and_recognizer_agree_and_one_bad_file_stops_nothing(trained, tmp_path, capsys):
    sample = GeneratedTables("test")[0]
    for folder in ("a", "b"):
        (tmp_path / "in" / folder).mkdir(parents=True)
        sample.image.save(tmp_path / "in" / folder / "same.png")
    (tmp_path / "in/a/same_words.json").write_text(json.dumps(word_records(sample.words)), "utf-8-sig")
    (tmp_path / "in/broken.jpg").write_bytes(b"\xff\xd8")
    flags = [
        "--data.source",
        tmp_path / "in",
        "--format=json",
        "--out",
        tmp_path / "out",
    ]
    assert run_cli("predict", "--ckpt_path", trained / "best.ckpt", *flags) == 1
    messages = capsys.readouterr().err
    assert "broken.jpg: not a readable image" in messages and "Check b/same.png: No words" in messages

    recognize = Recognizer.load(trained / "best.ckpt")
    table = recognize(tmp_path / "in/a/same.png", words=word_records(sample.words))
    assert any(cell.text for cell in table.cells)
    assert Table.from_json((tmp_path / "out/a/same.png.table.json").read_text()) == table
    with pytest.warns(UserWarning, match="No words"):
        assert Table.from_json((tmp_path / "out/b/same.png.table.json").read_text()) == recognize(
            sample.image
        )


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_checkpoint_runs_no_code(trained, tmp_path):
    torch.save({"state_dict": Trap(tmp_path / "ran")}, tmp_path / "trap.ckpt")
    (tmp_path / "plain.ckpt").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    for name in ("trap.ckpt", "plain.ckpt"):
        with pytest.raises(InputError, match=name):
            Recognizer.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()

    checkpoint = torch.load(trained / "last.ckpt")
    checkpoint["tsrlab"]["run"]["trainer"] |= {"profiler": {"class_path": "this.Zen"}, "max_steps": 9}
    torch.save(checkpoint, tmp_path / "last.ckpt")
    assert run_cli("fit", "--ckpt_path", tmp_path / "last.ckpt", "--trainer.logger=false") == 0
    assert "this" not in sys.modules


def test_lightning_can_load_the_checkpoint_too(trained, tmp_path):
    model = ConRTF.load_from_checkpoint(shutil.copy(trained / "best.ckpt", tmp_path), weights_only=True)
    torch.testing.assert_close(model.average.state_dict(), read_checkpoint(trained / "best.ckpt").weights)


START_CLI = "from tsrlab.experiments.quick_start import load; load('tsrlab.experiments.cli', True)"


def test_a_callback_of_the_user_still_finds_all_of_torchmetrics():
    code = "from torchmetrics import MeanMetric, Metric; import lightning.pytorch.core.module as lightning"
    check = "assert issubclass(MeanMetric, Metric) and lightning.Metric is Metric"
    subprocess.run([sys.executable, "-c", f"{START_CLI}; {code}; {check}"], check=True)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import tsrlab; tsrlab.Table.from_html('<td>a</td>').to_csv()", "torch"),
        ("from tsrlab.metrics import grits_con, teds, adjacency_f1", "torch"),
        ("import tsrlab.experiments.main", "torch"),
        ("from tsrlab import Recognizer", "lightning"),
        (f"{START_CLI}; import tsrlab.lightning_modules.ncgm", "torchvision"),
    ],
)
def test_light_imports_stay_light(code, absent):
    assert (
        subprocess.run(
            [sys.executable, "-c", f"{code}; import sys; sys.exit({absent!r} in sys.modules)"]
        ).returncode
        == 0
    )
