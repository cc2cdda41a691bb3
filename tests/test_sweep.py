"""`tsrlab sweep`, the shipped sweep files, and the make targets of the papers' experiments."""

import csv
import os
import shlex
import shutil
import signal
import subprocess
import sys
from glob import glob
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

from helpers import logged, run_cli
from tsrlab.experiments import trials
from tsrlab.experiments.sweep_file import read_sweep
from tsrlab.experiments.sweeps import SWEEPS
from tsrlab.lightning_modules.checkpoints import RunCheckpoints

SMALL = shlex.split(
    "--model.init=random --model.image_size=[64,64] --data.batch_size=2 --data.train_tables=4 --pictures=0 "
    "--trainer.max_steps=2 --trainer.limit_val_batches=1 --trainer.limit_test_batches=1 "
    "--data.max_device_batch=2 --trainer.precision=32 --trainer.logger=false --trainer.log_every_n_steps=1"
)
EXPERIMENTS = {
    "conrtf-pubtables": ("conrtf-x", 6, {"train_tables": None, "max_epochs": 12}),
    "conrtf-2k": ("conrtf-x", 6, {"train_tables": 2000, "max_epochs": 100}),
    "conrtf-3k": ("conrtf-x", 6, {"train_tables": 3000, "max_epochs": 100}),
    "ncgm-scitsr": ("ncgm-seeds", 3, {"max_steps": -1, "max_epochs": 60}),
    "ncgm-modalities": ("ncgm-modalities", 21, {"max_steps": -1, "max_epochs": 60}),
    "ncgm-fusion": ("ncgm-fusion", 18, {"max_steps": -1, "max_epochs": 60}),
}


@pytest.fixture
def started(monkeypatch):
    """The commands of the trials. They run in this process, which spares each the import of torch."""
    commands = []

    def run_here(args, lock):
        commands.append(args)
        sweeps_handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a process would not inherit it
        status = run_cli(*args)
        signal.signal(signal.SIGTERM, sweeps_handler)
        return status == 0

    monkeypatch.setattr(trials, "run_tsrlab", run_here)
    return commands


def write_sweep(folder, parameters, config="conrtf", **more):
    command = ["tsrlab", "fit", "--config", str(config), "${args}"]
    content = {
        "command": command,
        "method": "grid",
        "metric": {"name": "train/loss"},
        "parameters": parameters,
    }
    (folder / "sweep.yaml").write_text(yaml.safe_dump(content | more, sort_keys=False))
    return folder / "sweep.yaml"


def results(folder):
    with (folder / "trials.csv").open() as file:
        return list(csv.DictReader(file))


def made(target, *variables):
    """The tsrlab commands that make would run, without the program."""
    venv = [f"VENV={sys.prefix}", *(f"--old-file={sys.prefix}/.{name}installed" for name in ("", "ocr-"))]
    command = ["make", "--dry-run", *venv, target, *variables]
    script = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[1]).replace("\\\n", " ")
    parts = [part.split("||")[0] for line in script.splitlines() for part in line.split(";")]
    return [shlex.split(part.partition("/bin/tsrlab ")[2]) for part in parts if "/bin/tsrlab " in part]


def test_a_terminated_sweep_carries_on_and_can_grow(tiny_config, started, tmp_path, monkeypatch):
    sweep = write_sweep(tmp_path, {"model.lr": {"values": [1e-05, 0.001]}}, tiny_config)
    flags = [
        "--trainer.max_steps=2",
        "--save_every=1",
        "--trainer.limit_val_batches=0",
        "--data.batch_size=2",
    ]
    command = ["sweep", sweep, *flags, "--out", out := tmp_path / "out"]
    save = RunCheckpoints._save

    def save_and_stop(self, trainer, name):
        save(self, trainer, name)
        if self.folder.name.startswith("002"):
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(RunCheckpoints, "_save", save_and_stop)
        assert run_cli(*command) != 0
    assert [path.parent.name for path in out.glob("*/fit.done")] == ["001-lr-1e-05"]

    started.clear()
    write_sweep(tmp_path, {"model.lr": {"values": [0.01, 1e-05, 0.001]}}, tiny_config)
    assert run_cli(*command) == 0
    resumed, added = started
    assert f"--ckpt_path={out}/002-lr-0.001/last.ckpt" in resumed and f"--out={out}/003-lr-0.01" in added
    losses = [float(row["train/loss"]) for row in results(out)]
    assert len(set(losses)) == 3 and losses == sorted(losses)
    for row in results(out):
        assert logged(out / row["trial"], "train/lr")[1] == pytest.approx(float(row["model.lr"]))

    started.clear()
    assert run_cli(*command, "--model.queries=9") == 1
    assert run_cli(*command) == 0 and started == []


@pytest.mark.parametrize("interval", [1, 2])
def test_a_trial_stopped_in_its_final_validation_still_gets_it(
    interval, started, source, tmp_path, monkeypatch
):
    flags = [*SMALL, "--save_every=1", f"--trainer.val_check_interval={interval}", "--data.source", source]
    command = ["sweep", "ncgm-seeds", "--count=1", *flags, "--model.modalities=[geometry]", "--out", tmp_path]

    def stop(self, trainer, module):
        if trainer.global_step == 2:
            raise FloatingPointError

    with monkeypatch.context() as patch:
        patch.setattr(RunCheckpoints, "on_validation_start", stop)
        assert run_cli(*command) == 1
    assert run_cli(*command) == 0
    assert max(logged(tmp_path / "001-seed_everything-0", "val/grits_con")) == 1
    assert (tmp_path / "001-seed_everything-0/best.ckpt").exists()


def test_failures_do_not_stop_the_rest_and_a_busy_trial_is_left_alone(started, tiny_config, tmp_path, capsys):
    sweep = write_sweep(tmp_path, {"data.train_tables": {"values": [91, 92, 93, 94]}}, tiny_config)
    assert run_cli("sweep", sweep, "--out", tmp_path / "out", "--model.queries=9") == 1
    assert "None of the first 3" in capsys.readouterr().err
    started.clear()
    with trials.locked(tmp_path / "out/002-train_tables-92/trial.lock", wait=False):
        assert run_cli("sweep", sweep, "--out", tmp_path / "out") == 1
    assert [command[-2] for command in started] == [f"--data.train_tables={n}" for n in (91, 93, 94)]
    assert "001-train_tables-91, 003-train_tables-93, 004" in capsys.readouterr().err


def test_a_trials_process_reports_its_status(tmp_path):
    with trials.locked(tmp_path / "lock", wait=False) as lock:
        assert trials.run_tsrlab(["--help"], lock) and not trials.run_tsrlab(["unknown"], lock)


def test_random_values_follow_their_distributions_and_their_seed(tmp_path):
    parameters = {
        "log": {"distribution": "log_uniform_values", "min": "1e-5", "max": 0.1},
        "even": {"min": 2, "max": 5.0},
        "whole": {"min": 1, "max": 3},
    }
    sweep = read_sweep(write_sweep(tmp_path, parameters, method="random", run_cap=500))
    drawn = sweep.trials(None, 0)
    log, even, whole = np.array([list(values.values()) for values in drawn]).T
    assert stats.kstest(log, stats.loguniform(1e-5, 0.1).cdf).pvalue > 0.01
    assert stats.kstest(even, stats.uniform(2, 3).cdf).pvalue > 0.01
    assert len(drawn) == 500 and set(whole) == {1, 2, 3}
    assert sweep.trials(5, 0) == drawn[:5] != sweep.trials(5, 1)
    few = read_sweep(write_sweep(tmp_path, {"whole": parameters["whole"]}, method="random"))
    assert len(few.trials(10, 0)) == 3


@pytest.mark.parametrize(
    ("change", "flag", "cause"),
    [
        ({"method": "bayes"}, "", "wandb agent"),
        ({"method": "random"}, "", "run_cap"),
        ({"metric": "val/loss"}, "", "its metric"),
        ({"run_caps": 3}, "", "run_caps is not known"),
        ({"command": ["python", "train.py"]}, "", "must run fit"),
        ({"command": ["tsrlab", "fit", "${envvar:NO_SUCH}", "${args}"]}, "", "NO_SUCH"),
        ({"parameters": {"model.lr": [1, 2]}}, "", "model.lr: it is a bare"),
        ({"parameters": {"model.lr": {"min": 0.1, "max": 1}}}, "", "continuous"),
        ({"parameters": {"model": {"parameters": {"lr": {"value": 1}}}}}, "", "flat name"),
        ({"parameters": {"model.backbone": {"values": [None]}}}, "", "in quotes"),
        ({}, "--model.lr=1", "sweeps model.lr"),
        ({}, "--out=.", "other files"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_written(
    change, flag, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    sweep = write_sweep(tmp_path, **{"parameters": {"model.lr": {"value": 0.1}}} | change)
    assert run_cli("sweep", sweep, *flag.split()) == 1
    assert cause in capsys.readouterr().err and list(tmp_path.iterdir()) == [sweep]


@pytest.mark.parametrize("name", SWEEPS)
def test_every_sweep_file_trains_its_last_trial_and_logs_its_metric(name, started, source, tmp_path):
    content = yaml.safe_load(SWEEPS[name].read_text())
    for parameter in content["parameters"].values():
        parameter.get("values", []).reverse()  # the first values are often the recipe's own
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(content))
    size = ["--model.size=n"] * (name == "conrtf-x")  # test_cli trains every recipe at its own size
    flags = [*SMALL, *size, "--trainer.enable_checkpointing=false", "--data.source", source]
    assert run_cli("sweep", tmp_path / "sweep.yaml", *flags, "--count=1", "--out", tmp_path / "out") == 0

    (row,) = results(tmp_path / "out")
    assert 0 <= float(row[content["metric"]["name"]]) <= 1
    config = yaml.safe_load((tmp_path / "out" / row["trial"] / "config.yaml").read_text())
    settings = config | {f"model.{key}": value for key, value in config["model"]["init_args"].items()}
    assert all(settings[key] == yaml.safe_load(row[key]) for key in content["parameters"])


@pytest.mark.parametrize("target", EXPERIMENTS)
def test_each_experiment_starts_its_trials_at_full_scale(target, tmp_path, monkeypatch, capsys):
    name, count, expected = EXPERIMENTS[target]
    is_detector = target.startswith("conrtf")
    sweep, compare = made(target, f"OUT={tmp_path}", *["DATA=SciTSR"] * (not is_detector))
    commands = []
    monkeypatch.setattr(trials, "run_tsrlab", lambda args, lock: commands.append(args) or True)
    assert sweep[1] == name and run_cli(*sweep) == 0
    assert [command[0] for command in commands] == ["fit", "test"] * count
    assert len(glob(compare[1] + ".done")) == count  # noqa: PTH207

    capsys.readouterr()
    with pytest.raises(SystemExit):
        run_cli(*commands[0], "--print_config")
    config = yaml.safe_load(capsys.readouterr().out)
    baseline = {"size": "x", "efl_ratio": 1} if is_detector else {"fusion": "ccs", "context": "ece"}
    expected = expected | baseline | {"source": ["pubtables-1m" if is_detector else "SciTSR"]}
    settings = config["trainer"] | config["data"] | config["model"]["init_args"]
    assert {key: settings[key] for key in expected} == expected


def test_the_scitsr_experiments_run_from_training_to_both_reports(started, source, tmp_path):
    data, out = shutil.copytree(source, tmp_path / "data"), tmp_path / "out"
    (data / "test/img").mkdir()
    for path in data.glob("*/generated_test_0[._]*"):  # words beside the image stand in for slow OCR
        if path.suffix != ".xml":
            shutil.move(path, data / "test/img")
    commands = made("ncgm-scitsr-ocr", f"DATA={data}", f"OUT={out}", f"ARGS={' '.join(SMALL)} --count=1")
    assert [command[0] for command in commands] == ["sweep", "compare", "predict", "score", "compare"]
    trial = str(out / "001-seed_everything-0")
    for command in commands:
        args = [arg.replace("$trial", trial) for arg in command]
        assert run_cli(*(found for arg in args for found in glob(arg) or [arg])) == 0  # noqa: PTH207
    assert "## By size" in (out / "report/tables.md").read_text()
    assert "| Adjacency F1 | OCR |" in (out / "report-ocr/tables.md").read_text()
