"""DDP and resuming, with real processes."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port

from helpers import logged, run_cli, run_process

TWO_RANKS = ["--trainer.devices=2"]


def weights(folder):
    return torch.load(folder / "last.ckpt")["state_dict"]


@pytest.fixture(scope="module")
def two_rank_run(tiny_config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ddp")
    run_process("fit", "--config", tiny_config, *TWO_RANKS, cwd=folder)
    (run,) = (folder / "runs").iterdir()
    return run


def test_two_ranks_share_one_folder_and_learn_as_one_does(two_rank_run, trained):
    assert logged(two_rank_run, "val/tables") == {4: 3, 7: 3}
    assert logged(two_rank_run, "train/lr") == logged(trained, "train/lr")
    assert logged(two_rank_run, "train/loss") == pytest.approx(logged(trained, "train/loss"), rel=0.15)


@pytest.mark.parametrize("device_batch", [2, 8], ids=["uneven", "an empty rank"])
def test_two_ranks_give_the_scores_of_one(device_batch, trained, tmp_path):
    args = ["test", "--ckpt_path", trained / "best.ckpt", f"--data.max_device_batch={device_batch}"]
    args += ["--trainer.logger=false", "--trainer.precision=32"]
    assert run_cli(*args, "--out", tmp_path / "one") == 0
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={find_free_network_port()}",
    ]
    run_process(*args, *TWO_RANKS, "--out", tmp_path / "two", launcher=torchrun if device_batch == 2 else ())
    one, two = (json.loads((tmp_path / name / "scores.json").read_text()) for name in ("one", "two"))
    assert two == pytest.approx(one, abs=1e-5) and two["tables"] == 5
    assert len((tmp_path / "two/predictions.jsonl").read_text().splitlines()) == 5


def test_two_ranks_predict_each_image_once(trained, source, tmp_path):
    flags = ["--data.source", source / "images", "--out", tmp_path, *TWO_RANKS]
    assert "Wrote 20 tables" in run_process("predict", "--ckpt_path", trained / "best.ckpt", *flags).stderr
    assert len(list(tmp_path.glob("*.html"))) == 20


def test_a_run_resumes_on_another_number_of_devices(two_rank_run, tmp_path):
    flags = ["--trainer.max_steps=12", "--trainer.logger=false", "--out", tmp_path]
    assert run_cli("fit", "--ckpt_path", two_rank_run / "last.ckpt", *flags) == 0
    assert list(logged(tmp_path, "train/loss")) == [8, 9, 10, 11]
    assert list(logged(tmp_path, "val/tables")) == [9, 11]


@pytest.mark.parametrize("flags", [["--data.workers=1"], TWO_RANKS], ids=["workers", "two ranks"])
def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(flags, tiny_config, tmp_path):
    fit = ["fit", "--config", tiny_config, "--trainer.max_steps=14", "--save_every=2", *flags]
    run_process(*fit, "--out", tmp_path / "whole")
    command = [sys.executable, "-m", "tsrlab", *map(str, fit), "--out", tmp_path / "broken"]
    with subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "broken/last.ckpt").exists():
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    saved_steps = torch.load(tmp_path / "broken/last.ckpt")["global_step"]
    assert saved_steps < 14

    run_process("fit", "--ckpt_path", tmp_path / "broken/last.ckpt", *flags, "--trainer.logger=false")
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), rtol=0, atol=0)
    for name in ("train/loss", "val/grits_con"):
        # Lightning logs a step after its save, so the kill may have cost that one line.
        broken, whole = (
            logged(tmp_path / run, name) | {saved_steps - 1: None} for run in ("broken", "whole")
        )
        assert broken == whole
