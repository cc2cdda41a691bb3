import csv
import json
import subprocess
import sys

import pytest

from helpers import CLASS_NAMES, run_cli, run_process, text_table
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.grid import table_from_objects

SAMPLES = [GeneratedTables("test")[index] for index in range(5)]
TABLES = {sample.id: table_from_objects(sample.objects, sample.words) for sample in SAMPLES}


def score(pred, truth, *flags):
    out = pred.parent / "scored"
    run_process("score", pred, truth, "--out", out, *flags)
    return json.loads((out / "scores.json").read_text())


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def coco_box(image, category, box, score):
    return {
        "image_id": image,
        "category_id": category,
        "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]],
        "score": score,
    }


def coco_results(image_id, category_id):
    return [
        coco_box(image_id(sample), category_id(label), box, 0.9)
        for sample in SAMPLES
        for box, label in zip(sample.objects.boxes.tolist(), sample.objects.labels.tolist(), strict=True)
    ]


@pytest.mark.parametrize("form", ["html", "ours", "mapping", "records", "jsonl", "coco", "named coco"])
def test_every_form_of_the_right_answer_scores_one(form, source, tmp_path):
    pred, flags = tmp_path / "pred.json", []
    records = [{"filename": f"{id}.png", "html": table.to_html()} for id, table in TABLES.items()]
    if form in ("html", "ours"):
        pred = tmp_path / "pred"
        pred.mkdir()
        for id, table in TABLES.items():
            name, text = (
                (f"{id}.html", table.to_html()) if form == "html" else (f"{id}.table.json", table.to_json())
            )
            (pred / name).write_text(text, "utf-8-sig")
    elif form == "jsonl":
        pred = tmp_path / "pred.jsonl"
        pred.write_text("\r\n\r\n".join(map(json.dumps, records)), "utf-8-sig")
    elif form == "coco":
        write_json(pred, coco_results(lambda sample: sample.id, int))
    elif form == "named coco":
        write_json(pred, coco_results(lambda sample: list(TABLES).index(sample.id), lambda label: 20 - label))
        images = [{"id": number, "file_name": f"images/{id}.jpg"} for number, id in enumerate(TABLES)]
        categories = [{"id": 20 - label, "name": name.title()} for label, name in enumerate(CLASS_NAMES)]
        flags = ["--coco", write_json(tmp_path / "coco.json", {"images": images, "categories": categories})]
    else:
        write_json(
            pred, records if form == "records" else {record["filename"]: record["html"] for record in records}
        )
    summary = score(pred, source, *flags)
    assert (summary["protocol"], summary["tables"], summary["missing"], summary["unreadable"]) == (
        "default",
        5,
        0,
        0,
    )
    assert {
        summary[name] for name in ("grits_top", "grits_con", "teds", "teds_struct", "exact", "adjacency_f1")
    } == {1}
    assert summary.get("grits_loc") == (1 if form in ("ours", "coco", "named coco") else None)


def test_missing_and_unreadable_predictions_score_zero_and_are_named(tmp_path):
    good = text_table(["a", "b"]).to_html()
    truth = write_json(
        tmp_path / "truth.json", dict.fromkeys(["good", "=gone", "prose", "huge", "null", "cut"], good)
    )
    records = {
        "good": good,
        "prose": "Sorry!",
        "huge": '<td rowspan="1000000000">',
        "null": None,
        "extra": good,
    }
    pred = tmp_path / "pred.jsonl"
    pred.write_text(
        "".join(json.dumps({"id": id, "html": html}) + "\n" for id, html in records.items())
        + '{"id": "cut", "ht'
    )
    summary = score(pred, truth)
    assert summary["tables"] == 6 and summary["teds"] == summary["grits_con"] == pytest.approx(1 / 6)
    assert (summary["missing_list"], summary["without_truth_list"]) == (["=gone"], ["extra"])
    assert sorted(problem.split(":")[1] for problem in summary["unreadable_list"]) == ["2", "3", "4", "6"]
    with (tmp_path / "scored/tables.csv").open() as file:
        assert {row["id"]: row["teds"] for row in csv.DictReader(file)}["'=gone"] == "0.0"


def test_leaders_and_accent_forms_in_html_count_only_under_the_published_protocols(tmp_path):
    (tmp_path / "pred.html").write_text(text_table(["Ne\u0301t . . . . .", ". . 7"]).to_html(), "utf-8")
    (tmp_path / "true.html").write_text(text_table(["Nét", "7"]).to_html(), "utf-8")
    assert score(tmp_path / "pred.html", tmp_path / "true.html")["exact"] == 1
    assert score(tmp_path / "pred.html", tmp_path / "true.html", "--protocol=tatr")["exact"] == 0


@pytest.mark.parametrize(
    ("pred", "cause"),
    [
        ([coco_box("generated_test_0", 2, [0, 0, 5, 5], 1)], "--first-category"),
        ({"other": "<td>a</td>"}, "no id matches"),
        ([{"id": "generated_test_0", "html": ""}] * 2, "Remove one"),
    ],
)
def test_what_is_ambiguous_is_refused(pred, cause, source, tmp_path, capsys):
    assert run_cli("score", write_json(tmp_path / "pred.json", pred), source) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("protocol", ["default", "tatr"])
def test_score_repeats_what_test_reported(protocol, trained, source, tmp_path):
    flags = ["--out", tmp_path, "--trainer.logger=false", "--protocol", protocol]
    assert run_cli("test", "--ckpt_path", trained / "best.ckpt", *flags) == 0
    tested = json.loads((tmp_path / "scores.json").read_text())
    scored = score(tmp_path / "predictions.jsonl", source, "--protocol", protocol)
    shared_names = tested.keys() & scored.keys()
    assert {"protocol", "grits_loc", "teds", "teds_low", "exact_high"} <= shared_names
    assert {name: scored[name] for name in shared_names} == pytest.approx(
        {name: tested[name] for name in shared_names}
    )


def test_score_loads_no_torch(source, tmp_path):
    pred = write_json(tmp_path / "pred.json", coco_results(lambda sample: sample.id, int))
    code = (
        "import sys; sys.modules['torch'] = None; from tsrlab.experiments.main import main; sys.exit(main())"
    )
    assert (
        subprocess.run([sys.executable, "-c", code, "score", pred, source], capture_output=True).returncode
        == 0
    )


@pytest.mark.parametrize(
    ("name", "grits_con", "exact"), [("pubtables-1m", 0.9869, 0.834), ("fintabnet.c", 0.9790, 0.713)]
)
def test_table_transformers_boxes_give_its_published_protocols_scores(
    name, grits_con, exact, golden_tables, shared, tmp_path
):
    boxes = [
        coco_box(golden["id"], CLASS_NAMES.index(found["label"]), found["bbox"], found["score"])
        for golden in golden_tables
        if golden["set"] == name
        for found in golden["pred_objects"]
    ]
    summary = score(write_json(tmp_path / "boxes.json", boxes), shared / "data" / name, "--protocol=tatr")
    assert (summary["grits_con"], summary["exact"]) == pytest.approx((grits_con, exact), abs=0.002)
