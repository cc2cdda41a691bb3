"""DDP and resuming, with real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port

from helpers import logged, run_cli, run_process, write_source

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
    # Each logs one pass of a step, and not the same one, so single steps differ by their tables.
    two, one = (sum(logged(run, "train/loss").values()) for run in (two_rank_run, trained))
    assert two == pytest.approx(one, rel=0.1)


def test_two_nodes_with_a_cache_each_train_as_two_ranks_of_one_do(two_rank_run, tiny_config, tmp_path):
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port())}

    def node(rank):
        env = os.environ | meeting | {"NODE_RANK": str(rank), "TSRLAB_CACHE": str(tmp_path / f"cache{rank}")}
        flags = [
            "--trainer.num_nodes=2",
            "--trainer.devices=1",
            "--trainer.strategy=ddp",
            "--out",
            tmp_path / "run",
        ]
        run_process("fit", "--config", tiny_config, *flags, env=env)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(node, range(2)))
    assert logged(tmp_path / "run", "val/tables") == {4: 3, 7: 3}
    assert logged(tmp_path / "run", "train/loss")[0] == pytest.approx(
        logged(two_rank_run, "train/loss")[0], rel=1e-4
    )


@pytest.mark.parametrize("count", [5, 1], ids=["uneven", "fewer tables than ranks"])
def test_two_ranks_give_the_scores_of_one(count, trained, tmp_path):
    tables = write_source(tmp_path / "tables", test=count)
    args = ["test", "--ckpt_path", trained / "best.ckpt", "--data.source", tables]
    args += ["--trainer.logger=false", "--trainer.precision=32"]
    assert run_cli(*args, "--out", tmp_path / "one") == 0
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={find_free_network_port()}",
    ]
    run_process(*args, *TWO_RANKS, "--out", tmp_path / "two", launcher=torchrun if count == 5 else ())
    one, two = (json.loads((tmp_path / name / "scores.json").read_text()) for name in ("one", "two"))
    assert two == pytest.approx(one, abs=1e-5) and two["tables"] == count
    assert len((tmp_path / "two/predictions.jsonl").read_text().splitlines()) == count


def test_two_ranks_predict_each_image_once(trained, source, tmp_path):
    flags = ["--data.source", source / "images", "--out", tmp_path, *TWO_RANKS]
    assert "Wrote 20 tables" in run_process("predict", "--ckpt_path", trained / "best.ckpt", *flags).stderr
    assert len(list(tmp_path.glob("*.html"))) == 20


def test_a_run_resumes_on_another_number_of_devices(two_rank_run, tmp_path):
    flags = ["--trainer.max_steps=12", "--trainer.logger=false", "--out", tmp_path]
    assert run_cli("fit", "--ckpt_path", two_rank_run / "last.ckpt", *flags) == 0
    assert list(logged(tmp_path, "train/loss")) == [8, 9, 10, 11]
    assert list(logged(tmp_path, "val/tables")) == [9, 11]


@pytest.mark.parametrize(
    "flags", [["--data.workers=2"], ["--data.workers=1", *TWO_RANKS]], ids=["workers", "two ranks"]
)
def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(flags, tiny_config, tmp_path):
    fit = ["fit", "--config", tiny_config, "--trainer.max_steps=14", "--save_every=2", *flags]
    run_process(*fit, "--out", tmp_path / "whole")
    command = [
        sys.executable,
        "-m",
        "tsrlab",
        *map(str, fit),
        "--out",
        tmp_path / "broken",
        "--trainer.logger=true",
    ]
    with subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "broken/last.ckpt").exists():
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    saved_steps = torch.load(tmp_path / "broken/last.ckpt")["global_step"]
    assert saved_steps < 14

    run_process("fit", "--ckpt_path", tmp_path / "broken/last.ckpt", *flags)
    sittings = [run.name.rpartition("-")[2] for run in tmp_path.glob("broken/wandb/offline-run-*")]
    assert sittings == [(tmp_path / "broken/wandb-fit.id").read_text()] * 2
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "whole"), rtol=0, atol=0)
    for name in ("train/loss", "val/grits_con"):
        # Lightning logs a step after its save, so the kill may have cost that one line.
        broken, whole = (
            logged(tmp_path / run, name) | {saved_steps - 1: None} for run in ("broken", "whole")
        )
        assert broken == whole


def test_a_kill_during_a_save_leaves_the_last_checkpoint_whole(trained, tmp_path):
    last = shutil.copytree(trained, tmp_path / "run") / "last.ckpt"
    before = last.read_bytes()
    # The system kills a process at the moment that it writes past this size.
    limited = (
        "import resource, signal, sys; from tsrlab.experiments.main import main;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) // 2},) * 2); main(sys.argv[1:])"
    )
    resume = [
        "fit",
        f"--ckpt_path={last}",
        "--trainer.max_steps=10",
        "--save_every=1",
        "--trainer.logger=false",
    ]
    killed = subprocess.run(
        [sys.executable, "-c", limited, *resume], env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert killed.returncode == -signal.SIGXFSZ and last.read_bytes() == before
    assert run_cli(*resume) == 0
    assert torch.load(last)["global_step"] == 10
