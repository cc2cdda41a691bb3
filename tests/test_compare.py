"""`tsrlab compare`, on folders that the real commands wrote and on scores whose answers are known."""

import json
import re
import shutil
import subprocess
import sys

import lxml.html
import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from helpers import read_split, run_cli, text_table, write_source
from tsrlab.metrics.differences import difference
from tsrlab.metrics.report import write_scores
from tsrlab.metrics.scores import NAMES, TableScore


def write_run(folder, values, protocol="default", ids=None, **summary):
    """Every metric of table n is values[n]. Odd tables are complex."""
    ids = ids or [f"t{number:03}" for number in range(len(values))]
    scores = [TableScore(dict.fromkeys(NAMES, value), number % 2, 1) for number, value in enumerate(values)]
    write_scores(
        folder, {"protocol": protocol, "tables": len(values)} | summary, zip(ids, scores, strict=True)
    )
    return folder


def tables_of(html):
    """By title: the rows' texts, without the header."""
    return {
        title.text: [[cell.text_content() for cell in row] for row in table.iter("tr")][1:]
        for title in lxml.html.fromstring(html).iter("h2")
        for table in title.xpath("following-sibling::*[2]/descendant-or-self::table")
    }


@pytest.fixture
def compare(tmp_path):
    def compare(*args):
        assert run_cli("compare", *args, "--out", tmp_path / "report") == 0
        compare.page = (tmp_path / "report/report.html").read_text()
        return tables_of(compare.page)

    return compare


def test_with_one_run_a_side_the_interval_is_scipys_paired_bootstrap():
    random = np.random.default_rng(0)
    baseline = random.beta(8, 1, 300)
    runs = baseline + random.exponential(0.02, 300)
    expected = stats.bootstrap(
        (runs, baseline), lambda a, b, axis: (a - b).mean(axis), paired=True, method="percentile", rng=0
    ).confidence_interval
    found = difference(runs[None, :, None], baseline[None, :, None])
    assert found.interval[:, 0] == pytest.approx(expected, abs=2e-4)


def test_without_noise_between_tables_the_interval_is_welchs():
    runs, baseline = np.array([0.91, 0.95, 0.92]), np.array([0.9, 0.905])
    found = difference(*(np.tile(side[:, None, None], (1, 20, 1)) for side in (runs, baseline)))
    assert found.interval[:, 0] == pytest.approx(
        stats.ttest_ind(runs, baseline, equal_var=False).confidence_interval()
    )


@pytest.mark.parametrize("seed_noise", [0, 0.15, 1])
def test_intervals_cover_the_truth_whichever_noise_is_larger(seed_noise):
    random, studies = np.random.default_rng(0), 1000
    runs, baseline = (
        random.normal(0, 1, (1, 100, studies))
        + random.normal(0, seed_noise, (3, 1, studies))
        + random.normal(0, 0.5, (3, 100, studies))
        for _ in range(2)
    )
    found = difference(runs, baseline)
    covered, by_tables = (((low < 0) & (high > 0)).mean() for low, high in found[1:])
    assert 0.93 < covered < 0.985
    assert by_tables < 0.9 or not seed_noise


def test_known_scores_give_known_tables(compare, tmp_path):
    write_run(tmp_path / "a0", [0.5] * 10 + [1.0] * 30 + [0.1], missing=1)
    write_run(tmp_path / "a1", [0.7] * 10 + [1.0] * 20 + [0.9] * 10)
    write_run(tmp_path / "b", [0.8] * 10 + [1.0] * 28 + [0.8, 1.0])
    found = compare(f"a={tmp_path}/a?", tmp_path / "b")

    assert [row[:3] for row in found["Scores"]] == [["a", "2", "88.75 ± 1.77"], ["b", "1", "94.50"]]
    assert "the 40 tables that all runs share" in compare.page
    cautions = " ".join(note for (note,) in found["Cautions"])
    assert "1 tables are not in every run" in cautions and "a0 has 1 missing" in cautions
    first = found["Differences from the baseline"][0]
    assert first[:3] + first[-2:] == ["GriTS-Con", "b", "+5.75", "19", "1"]
    (low, high), (tables_low, tables_high) = (map(float, re.findall(r"[\d.]+", text)) for text in first[3:5])
    assert low < tables_low < 5.75 < tables_high < high and first[3].endswith("*")
    assert [row[2:5] for row in found["By complexity"] if row[1] == "b"] == [
        ["20", "94.00", "+5.25"],
        ["20", "95.00", "+6.25"],
    ]
    assert found["Score bands"] == [
        ["a", "12.50 ± 17.68", "12.50 ± 17.68", "75.00 ± 0.00"],
        ["b", "0.00", "27.50", "72.50"],
    ]
    assert [[row[0], row[1], row[2], row[4]] for row in found["Hard subset"]] == [
        ["a: the chooser", "50.00", "–", "–"],
        ["a: the control", "70.00", "+20.00", "–"],
        ["b", "80.00", "+30.00", "+10.00"],
    ]
    compare(tmp_path / "a0", tmp_path / "b")
    assert "no second baseline seed" in compare.page


def test_edge_errors_are_shown_for_the_groups_that_have_them(compare, tmp_path):
    errors = {"a0": 1.0, "a1": 1.2, "b0": 2.0, "b1": 2.4}
    for name, error in errors.items():
        write_run(tmp_path / name, [1.0], edge_error_defining=error, edge_matched=0.9)
    found = compare(f"a={tmp_path}/a0,{tmp_path}/a1", f"b={tmp_path}/b*", write_run(tmp_path / "c", [1.0]))
    low, high = stats.ttest_ind([2.0, 2.4], [1.0, 1.2], equal_var=False).confidence_interval()
    assert found["Edge errors"][:2] == [
        ["Defining edges, px", "a", "1.10 ± 0.14", "–", "–"],
        ["Defining edges, px", "b", "2.20 ± 0.28", "+1.10", f"[−{-low:.2f}, +{high:.2f}]"],
    ]
    assert [row[:3] for row in found["Edge errors"][2:]] == [
        ["Boxes matched, %", n, "90.00 ± 0.00"] for n in "ab"
    ]


def test_validated_checkpoints_are_grouped_by_how_they_were_trained(trained, compare, tmp_path, monkeypatch):
    config = (trained / "config.yaml").read_text()
    changes = {
        "first": {},
        "other": {"efl_ratio: 3.0": "efl_ratio: 1.0"},
        "second": {"seed_everything: 0": "seed_everything: 1", "devices: auto": "devices: 1"},
    }
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name, replacements in changes.items():
        (folder := tmp_path / "work" / name).mkdir()
        (folder / "best.ckpt").symlink_to(trained / "best.ckpt")
        changed = config
        for old, new in replacements.items():
            changed = changed.replace(old, new)
        (folder / "config.yaml").write_text(changed)
        flags = ["--pictures=0", "--trainer.logger=false", f"--out=scores/{name}"]
        flags += ["--model.efl_ratio=1", "--model.threshold=1"] * (name == "other")
        assert run_cli("validate", f"--ckpt_path={name}/best.ckpt", *flags) == 0
    monkeypatch.chdir(tmp_path)
    shutil.move("work", "moved")
    shutil.copytree("moved/scores/first", "moved/scores/twin")

    found = compare(*(f"moved/scores/{name}" for name in changes))
    assert [[row[0], row[2]] for row in found["Runs"]] == [
        ["efl_ratio=3, threshold=0", "0"],
        ["efl_ratio=3, threshold=0", "1"],
        ["efl_ratio=1, threshold=1", "0"],
    ]
    summary = json.loads((tmp_path / "moved/scores/first/scores.json").read_text())
    assert found["Scores"][0][2] == f"{100 * summary['grits_con']:.2f} ± 0.00"
    assert sum(int(row[2]) for row in found["By size"]) == 2 * 3
    assert "Edge errors" in found and "data:image/jpeg" in compare.page
    assert [row[1] for row in compare("moved/scores/first", "moved/scores/twin")["Scores"]] == ["1", "1"]


def test_a_source_that_was_only_trained_on_does_not_hide_the_truth(trained, source, compare, tmp_path):
    more = write_source(tmp_path / "more", train=2, val=0, test=0)
    flags = [f"--data.source={path}" for path in (source, more)] + ["--pictures=0", "--trainer.logger=false"]
    assert run_cli("validate", f"--ckpt_path={trained}/best.ckpt", *flags, f"--out={tmp_path}/a") == 0
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert sum(int(row[2]) for row in compare(tmp_path / "a", tmp_path / "b")["By size"]) == 2 * 3


def test_scored_boxes_are_drawn_beside_the_truth_and_torch_stays_unloaded(source, tmp_path):
    samples = read_split(source, "test")
    for name, spoiled in (("old", samples[0]), ("new", samples[1])):
        boxes = [
            {"image_id": sample.id, "category_id": label, "score": 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for sample in samples
            for label, (x0, y0, x1, y1) in zip(
                sample.objects.labels.tolist(), sample.objects.boxes.tolist(), strict=True
            )
            if sample is not spoiled or label != 1 or x0 == sample.objects.extent()[0]
        ]
        (tmp_path / f"{name}.json").write_text(json.dumps(boxes))
        assert run_cli("score", tmp_path / f"{name}.json", source, "--out", tmp_path / name) == 0
    args = ["compare", "old", "new", f"--truth={source}", "--predictions=old=old.json", "--out=report"]
    program = f"import sys; from tsrlab.experiments.main import main; main({args}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)

    page = lxml.html.parse(tmp_path / "report/report.html")
    titles = page.xpath("//h2[starts-with(., 'Where')]/text() | //h3/text()")
    assert [title.partition(":")[0] for title in titles] == [
        *("Where new is better than old", samples[0].id),
        *("Where new is worse than old", samples[1].id),
    ]
    truth, old, new = page.xpath("//figure")[:3]
    assert truth.find("img").get("src") != old.find("img").get("src")
    assert "--predictions new=PRED" in new.text_content()
    assert all(address.startswith("data:") for address in page.xpath("//@src | //@href"))


def test_names_ids_and_cells_stay_text(compare, tmp_path):
    name = "<script>x</script> *a* | `b` [c](d) \\input{e} $f_1^2 & 5% #~ --"
    id = "=<img src=x>"
    for file, text in (("truth", "<script>1</script>"), ("pred", "<b>2</b>")):
        (tmp_path / f"{file}.json").write_text(json.dumps({id: text_table([text, "a"]).to_html()}))
        assert (
            run_cli("score", tmp_path / f"{file}.json", tmp_path / "truth.json", "--out", tmp_path / file)
            == 0
        )
    files = [f"--predictions={tmp_path / file}={tmp_path / file}.json" for file in ("truth", "pred")]
    found = compare(f"{name}={tmp_path}/truth", tmp_path / "pred", f"--truth={tmp_path}/truth.json", *files)

    page = lxml.html.fromstring(compare.page)
    assert found["Scores"][0][0] == name and not page.xpath("//script | //img | //b")
    assert page.xpath("//h3")[0].text.startswith(id)
    assert {"<script>1</script>", "<b>2</b>"} < set(page.xpath("//figure//td/text()"))
    rendered = (
        MarkdownIt().enable(["table", "strikethrough"]).render((tmp_path / "report/tables.md").read_text())
    )
    assert tables_of(rendered) == {title: rows for title, rows in found.items() if "Where" not in title}
    assert (
        r"\textless{}script\textgreater{}x\textless{}/script\textgreater{} {*}a{*} \textbar{} {`}b{`} {[}c{]}(d) "
        r"\textbackslash{}input\{e\} \$f\_1\textasciicircum{}2 \& 5\% \#\textasciitilde{} {-}{-} & 1 & 100.00"
    ) in (tmp_path / "report/tables.tex").read_text()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("a tatr", "protocol default, and tatr by tatr"),
        ("a elsewhere", "No table is in all"),
        ("a x=a", "given twice"),
        ("x=a x=b", "a name of its own"),
        ("a .", "such as a"),
        ("a b --predictions c=d", "one of the compared folders"),
        ("a b --truth truth.json", "lacks 2 of the compared tables"),
        ("a b --out mine", "would be lost"),
        ("a b --out truth.json", "another --out"),
    ],
)
def test_what_does_not_compare_is_refused(args, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, options in {"a": {}, "b": {}, "tatr": {"protocol": "tatr"}, "elsewhere": {"ids": "xy"}}.items():
        write_run(tmp_path / name, [1, 1], **options)
    (tmp_path / "truth.json").write_text(json.dumps({"z": "<table></table>"}))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/tables.tex").write_text("my own")
    assert run_cli("compare", "--out=report", *args.split()) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.glob("*/report.html")) and (tmp_path / "mine/tables.tex").read_text() == "my own"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",", ";", "no column"),
        ("0.5", "50", "line 2: grits_top is '50'"),
        ("0.5", "nan", "not a score"),
        ("t001", "t000", "repeats the id"),
        ("t001.*", "", "counts 2 tables"),
        ("t001,1,1", "t001,1", "line 3 does not fit"),
    ],
)
def test_changed_scores_are_refused(old, new, cause, tmp_path, capsys):
    path = write_run(tmp_path / "a", [0.5, 1]) / "tables.csv"
    path.write_text(re.sub(old, new, path.read_text()))
    assert run_cli("compare", tmp_path / "a", "--out", tmp_path / "report") == 1
    assert cause in (message := capsys.readouterr().err) and str(tmp_path / "a") in message
