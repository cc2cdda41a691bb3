"""The robustness benchmark's conditions and its report."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from helpers import text_table, texts
from tsrlab import Cell, Table
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.grid import table_from_objects


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[1] / "benchmarks")
    return import_module


def test_changed_tables_keep_their_cells_and_their_pixels(benchmark_module):
    cases = benchmark_module("robustness_cases")
    for sample in map(GeneratedTables("val").__getitem__, range(6)):
        rows = texts(table_from_objects(sample.objects, sample.words))
        for changed in (cases.cut(sample, 0), cases.cut(sample, 40), cases.rescaled(sample, 0.5)):
            assert texts(cases.case_of(changed).truth) == rows
        if long := cases.lengthened(sample, 100):
            repeated = texts(cases.case_of(long).truth)
            assert len(repeated) >= 100 and (repeated[0], repeated[-1]) == (rows[0], rows[-1])
            assert all(row in rows for row in repeated)
            lowest = (max(table.words, key=lambda word: word.box[3]) for table in (sample, long))
            old, new = (
                table.image.crop(word.box) for table, word in zip((sample, long), lowest, strict=True)
            )
            assert old == new
            return
    pytest.fail("no table could be lengthened")


def test_conventions_do_not_count_and_structure_does(benchmark_module):
    plain = benchmark_module("other_sets").without_conventions
    titled = Table((Cell(0, 0, 1, 2, "Net sales:"), Cell(1, 0, text="a"), Cell(1, 1, text="1.5")))
    assert plain(titled) == plain(text_table(["Netsales", "", ""], ["", "", ""], ["a", "", "1 5"]))
    assert plain(titled) != plain(text_table(["Netsales", ""], ["a 1.5", ""]))


def test_icdar_tables_are_read_despite_their_typos(benchmark_module, shared):
    cases = {case.id: case for case in benchmark_module("other_sets").icdar_cases(shared / "data/icdar-2013")}
    assert len(cases) == 25
    assert texts(cases["eu-015-1"].truth)[:2] == [["Topic", "Enquiries"], ["EU Institutions", "3.597"]]


@pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is absent")
def test_the_table_is_printed_and_kept_scores_are_reused(
    benchmark_module, trained, source, tmp_path, monkeypatch, capsys
):
    robustness = benchmark_module("robustness")
    conditions = [
        "Margin of 0 px",
        "Margin of 2 px",
        "Margin of 40 px",
        "Half resolution",
        "Triple resolution",
    ]
    conditions += ["Tesseract's words", "100 rows"]
    kept = {
        f"{condition}: generated_val_{index}": [0.25, 0] for condition in conditions for index in range(3)
    }
    for name in ("tatr", "tiny-best"):
        (tmp_path / f"{name}.json").write_text(json.dumps(kept))
    flags = [f"--source={source}", "--tables=1", f"--out={tmp_path}", "--reuse=tatr"]
    monkeypatch.setattr(sys, "argv", ["robustness.py", str(trained / "best.ckpt"), *flags])
    robustness.main()
    head, _, *rows = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    assert head[2:] == ["tiny-best", "tatr"] and [row[0] for row in rows] == conditions
    assert {row[3] for row in rows} == {"0.2500 / 0.0%"}
    fresh = json.loads((tmp_path / "tiny-best.json").read_text()).values()
    assert [row[2][:6] for row in rows] == [f"{content:.4f}" for content, _ in fresh]
    assert all(0 < content != 0.25 for content, _ in fresh)
