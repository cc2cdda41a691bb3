"""The GPU check and its launcher, on a CPU that lacks what a bare GPU machine lacks."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

from helpers import logged, run_cli

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"
ABSENT = ("jsonargparse", "gensim", "wandb", "apted", "rapidfuzz", "pypdfium2", "xlsxwriter")


def run_bare(script, *args):
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({ABSENT})); sys.path[0] = {str(BENCHMARKS)!r}; "
        f"runpy.run_module({script!r}, run_name='__main__')"
    )
    command = ["env", "HF_HUB_OFFLINE=1", sys.executable, "-c", code, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr[-3000:]
    return result.stdout


def test_the_check_trains_resumes_and_compares_both_models(source):
    printed = " ".join(run_bare("gpu_check", "--source", source).split())
    assert printed.count("Resumed losses differ by 0.00%") == printed.count("Image and words to HTML") == 2
    assert "rehearsal" in printed and "ConRTF over D-FINE" in printed and "All checks passed" in printed


def test_the_launcher_trains_as_fit_does_and_fit_resumes_it(
    trained, tiny_config, source, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(BENCHMARKS)
    flags = [f"--source={source}", f"--out={tmp_path}", "--set", "trainer.max_steps=2", "model.lr=1e-3"]
    with mock.patch.dict(os.environ), mock.patch("sys.argv", ["bare_fit.py", str(tiny_config), *flags]):
        import_module("bare_fit").main()
    assert (
        run_cli(
            "fit", "--ckpt_path", tmp_path / "last.ckpt", "--trainer.max_steps=3", "--trainer.logger=false"
        )
        == 0
    )
    assert logged(tmp_path, "train/loss") == dict(list(logged(trained, "train/loss").items())[:3])
