"""The README's commands and program, run as they stand."""

import re
import shlex
from pathlib import Path

import pytest

from helpers import run_cli, write_source
from tsrlab import Recognizer
from tsrlab.documents import detection

ROOT = Path(__file__).resolve().parents[1]
README = (ROOT / "README.md").read_text()
COMMANDS = [shlex.split(line) for line in re.findall(r"^tsrlab (.*)$", README, re.MULTILINE)]


def block(language):
    return re.search(rf"```{language}\n(.*?)```", README, re.DOTALL)[1]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_first_screen_turns_a_pdf_into_the_csv_that_it_shows(checkout):
    if isinstance(failure := detection._detector(), str):
        pytest.skip(failure)
    assert run_cli(*COMMANDS[0]) == 0
    assert (checkout / "tables/example-p1-t1.csv").read_text("utf-8-sig") == block("csv")
    assert (checkout / "tables/example-p1-t1.overlay.png").exists()
    exec(block("python"), names := {})
    assert names["table"].to_csv().splitlines() == block("csv").splitlines()


@pytest.mark.parametrize("weights", ["ncgm", "conrtf"])
def test_the_shipped_weights_read_the_example_without_the_detector(weights):
    table = Recognizer.load(weights)(ROOT / "docs/example.pdf", page=1, box=(88, 189, 507, 352))
    assert table.to_csv().splitlines() == block("csv").splitlines()


def test_fine_tuning_testing_and_exporting(checkout):
    write_source(checkout / "invoices", train=8, val=2, test=2)
    fit, test, export = COMMANDS[1:]
    assert run_cli(*fit, "--trainer.max_steps=2", "--trainer.logger=false") == 0
    assert run_cli(*test, "--trainer.logger=false") == run_cli(*export) == 0
    tuned, shipped = (Recognizer.load(name).network.state_dict() for name in ("invoices.safetensors", "ncgm"))
    change = (tuned["role_head.0.weight"] - shipped["role_head.0.weight"]).abs().max()
    assert 0 < change < 0.01
