"""Installs from a wheel and from a git URL, and the manual's commands."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from helpers import run_cli

ROOT = Path(__file__).resolve().parents[1]
PACKAGED = [
    "pyproject.toml",
    "README.md",
    "src",
    "data_modules",
    "experiments",
    "lightning_modules",
    "metrics",
]


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_runs_fit_and_predict_from_another_folder(origin, source, tmp_path):
    repository, site, elsewhere = tmp_path / "repository", tmp_path / "site", tmp_path / "elsewhere"
    repository.mkdir(), elsewhere.mkdir()
    for name in PACKAGED:
        if (ROOT / name).is_file():
            shutil.copy(ROOT / name, repository)
        else:
            skipped = shutil.ignore_patterns("__pycache__", "*.egg-info")
            shutil.copytree(ROOT / name, repository / name, symlinks=True, ignore=skipped)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index", "--no-build-isolation"]
    if origin == "wheel":
        call(*pip, "wheel", *offline, "--wheel-dir", tmp_path, repository)
        (package,) = tmp_path.glob("*.whl")
        assert {name.split("/")[0] for name in zipfile.ZipFile(package).namelist()} == {
            "tsrlab",
            "tsrlab-0.1.0.dist-info",
        }
    else:
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            call("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *step, cwd=repository)
        package = f"git+{repository.as_uri()}"
    call(*pip, "install", *offline, "--target", site, package)

    # Without `site`, Python finds the dependencies but not the editable install.
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    tsrlab = [sys.executable, "-S", site / "bin/tsrlab"]
    small = [
        "--model.init=random",
        "--model.image_size=[64,64]",
        "--trainer.max_steps=1",
        "--trainer.logger=false",
    ]
    call(
        *tsrlab,
        "fit",
        "--config=conrtf",
        "--data.source",
        source,
        *small,
        "--out=run",
        cwd=elsewhere,
        env=env,
    )
    call(
        *tsrlab,
        "predict",
        "--weights=ncgm" if origin == "wheel" else "--ckpt_path=run/best.ckpt",
        "--data.source",
        source / "images",
        "--out=out",
        cwd=elsewhere,
        env=env,
    )
    assert len(list((elsewhere / "out").glob("*.html"))) == 20


def test_make_train_conrtf_fits_and_then_tests(source, tmp_path):
    small = "--model.init=random --model.image_size=[64,64] --trainer.max_steps=2"
    venv = Path(sys.prefix)
    make = ["make", f"--old-file={venv}/.installed", f"VENV={venv}", "train-conrtf"]
    assert "GriTS-Con" in call(*make, f"DATA={source}", f"ARGS={small}", f"OUT={tmp_path}", cwd=ROOT)
    assert list((tmp_path / "test/pictures").glob("*.png"))
    assert '"conrtf" --data.source generated' in call(*make, "--dry-run", cwd=ROOT)
    assert '"ncgm" --data.source generated' in call(*make[:-1], "train-ncgm", "--dry-run", cwd=ROOT)


def documented_commands():
    pages = sorted((ROOT / "docs").glob("*.md"))
    text = "\n".join(page.read_text() for page in pages).replace("\\\n", " ")
    return re.findall(r"^(?:.* -m )?tsrlab ((?:fit|validate|test|predict) .*)$", text, re.MULTILINE)


def test_the_documented_commands_parse(trained, capsys):
    assert len(documented_commands()) > 5
    for command in documented_commands():
        args = [arg.replace("RUN/", f"{trained}/") for arg in shlex.split(command, comments=True)]
        with pytest.raises(SystemExit) as stop:
            run_cli(*args, "--print_config")
        assert stop.value.code == 0, command
        assert "ema_decay" in capsys.readouterr().out
