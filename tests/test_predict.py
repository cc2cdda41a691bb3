"""From documents to files, through `predict` and `Recognizer`. A stand-in reads the ruled lines as the network."""

import csv
import json
import sys
import tarfile
import tempfile
from dataclasses import replace
from random import Random

import numpy as np
import openpyxl
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO

from documents import MOST_ROWS, ROWS, read_the_rules, ruled_table, table_drawing, write_pdf
from helpers import run_cli, texts
from tsrlab import InputError, Recognizer, Table
from tsrlab.conrtf.pipeline import Pipeline
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.voc import read_voc
from tsrlab.documents import detection
from tsrlab.documents.geometry import holds_centre
from tsrlab.documents.pdf import open_pdf
from tsrlab.documents.prelabels import write_voc
from tsrlab.grid import table_from_objects
from tsrlab.outlines import objects_from_table
from tsrlab.sample import Label, Objects
from tsrlab.words import words_from_json

pytestmark = pytest.mark.filterwarnings("error:the image:UserWarning")
BOX = (95, 195, 345, 285)


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setattr(Pipeline, "recognize", read_the_rules)
    monkeypatch.setattr(Pipeline, "capacity", lambda *_: (MOST_ROWS, 12))


@pytest.fixture
def recognize():
    return Recognizer(torch.nn.Identity(), Pipeline((64, 64), 0.5))


@pytest.fixture
def predict(trained, tmp_path):
    def run(*flags, out="out"):
        return run_cli("predict", "--weights", trained / "best.ckpt", "--out", tmp_path / out, *flags)

    return run


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def save(folder, name, image=None, words=None, **options):
    if image is None:
        image, words = ruled_table()
    image.save(folder / name, **options)
    if words is not None:
        (folder / f"{name.partition('.')[0]}_words.json").write_text(json.dumps(words))
    return folder / name


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_images_as_people_save_them(predict, inputs, tmp_path):
    image, words = ruled_table()
    grey = np.asarray(image.convert("L"))
    exif = Image.Exif()
    exif[0x0112] = 6
    save(inputs, "turned.JPG", image.rotate(90, expand=True), words, exif=exif, quality=95)
    forms = {
        "grey.webp": image.convert("L"),
        "palette.png": image.convert("P"),
        "deep.tiff": Image.fromarray(grey.astype(np.uint16) * 257),
        "clear.png": Image.fromarray(np.dstack([0 * grey, 255 - grey])),
        "print.jpeg": image.convert("CMYK"),
    }
    for name, form in forms.items():
        save(inputs, name, form, words)
    assert predict("--data.source", f"{inputs}/*", "--format", "csv") == 0
    assert [csv_rows(path) for path in (tmp_path / "out").glob("*.csv")] == [ROWS] * 6


def test_a_pdf_goes_to_every_format_and_its_labels_are_never_replaced(
    predict, inputs, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(detection, "_detect", lambda *_: [])  # ruled tables are found without it
    write_pdf(inputs / "a.pdf", "", table_drawing(ROWS[:3], top=300) + " " + table_drawing())
    write_pdf(inputs / "prose.pdf", "BT /F 10 Tf 100 700 Td (Dear reader) Tj ET")
    formats = [
        "--format",
        "csv,html",
        "markdown",
        "--format=json",
        "--format",
        "xlsx",
        "overlay",
        "voc",
        "coco",
    ]
    assert predict("--data.source", inputs, *formats) == 0
    assert "prose.pdf: No table was found" in capsys.readouterr().err
    out = tmp_path / "out"
    assert (csv_rows(out / "a-p2-t1.csv"), csv_rows(out / "a-p2-t2.csv")) == (ROWS, ROWS[:3])
    table = Table.from_json((out / "a-p2-t1.table.json").read_text())
    assert table.source == ("a.pdf", 2, (600, 800), "pt", 0)
    assert table.row_edges == pytest.approx([200, 220, 240, 260, 280], abs=1)
    assert texts(Table.from_html((out / "a-p2-t1.html").read_text())) == ROWS
    assert (out / "a-p2-t1.md").read_text().startswith("| Item | Count | Price |")
    assert list(openpyxl.load_workbook(out / "a-p2-t1.xlsx").active.values)[1] == ("Green tea", "007", -3.2)
    red, _, blue = np.asarray(Image.open(out / "a-p2-t1.overlay.png")).astype(int).T
    assert 0.1 < (blue > red + 20).mean() < 0.25  # the header, one row of four

    labels = out / "voc-labels"
    size = Image.open(labels / "a-p2-t1.png").size
    objects = read_voc((labels / "a-p2-t1.xml").read_bytes(), "", size)
    words = words_from_json((labels / "a-p2-t1_words.json").read_bytes(), "")
    assert texts(table_from_objects(objects, words)) == ROWS
    coco = COCO(out / "coco-labels/_annotations.coco.json")
    boxes = np.array([entry["bbox"] for entry in coco.imgToAnns[1]])
    np.testing.assert_allclose(np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], objects.boxes, atol=0.02)
    assert coco.cats[coco.imgToAnns[1][1]["category_id"]]["name"] == "table column header"

    assert predict("--data.source", inputs, "--format", "voc") == 1
    assert "may have been corrected" in capsys.readouterr().err


def test_pre_labels_give_back_the_table_that_they_were_made_from():
    for sample in map(GeneratedTables("val").__getitem__, range(20)):
        table = table_from_objects(sample.objects, sample.words)
        written = write_voc(objects_from_table(table), "a<b>.png", sample.image.size)
        again = table_from_objects(read_voc(written, "", sample.image.size), sample.words)
        assert [cell[:7] for cell in again.cells] == [cell[:7] for cell in table.cells]


def test_pages_and_a_box_choose_the_table(predict, inputs, tmp_path, capsys):
    write_pdf(inputs / "a.pdf", table_drawing(ROWS[::-1]), table_drawing() + " " + table_drawing(left=345))
    flags = ["--data.source", inputs, "--format=csv", "--data.box=[98,198,342,282]"]
    assert predict(*flags, "--data.pages=[9,2]") == 1
    assert "a.pdf: there is no page 9" in capsys.readouterr().err
    assert {path.name: csv_rows(path) for path in (tmp_path / "out").glob("*.csv")} == {"a-p2.csv": ROWS}


@pytest.mark.parametrize(("rotation", "angle"), [(0, 0), (90, 90), (0, 90), (0, 270), (180, 0), (270, 180)])
def test_turned_tables_come_out_upright_and_point_at_their_page(rotation, angle, recognize, inputs):
    drawing = table_drawing(left=300, top=400, angle=angle)
    path = write_pdf(inputs / "a.pdf", drawing, page_keys=f"/Rotate {rotation}")
    (table,) = recognize.tables(path, detect=False)
    assert texts(table) == ROWS and table.source.rotation == (angle - rotation) % 360
    assert np.diff(table.column_edges) == pytest.approx([80] * 3, abs=1)
    with open_pdf(path) as pdf:
        assert {word for cell in table.cells for word in cell.words} == set(pdf.page(1).words())
    assert all(holds_centre(cell.box, word.box) for cell in table.cells for word in cell.words)


def test_a_scan_is_read_by_ocr(recognize, inputs):
    pytest.importorskip("rapidocr")
    with open_pdf(write_pdf(inputs / "a.pdf", table_drawing())) as pdf:
        pdf.page(1).render((1800, 2400)).save(inputs / "scan.pdf", resolution=216, quality=95)
    table = recognize(inputs / "scan.pdf", box=BOX, ocr=True)
    assert texts(table) == ROWS
    assert holds_centre((100, 200, 140, 220), table.cells[0].words[0].box)


def test_each_page_of_a_tiff_gets_its_words_from_a_folder(predict, inputs, tmp_path):
    pages = [ruled_table(), ruled_table(ROWS[::-1])]
    pages[0][0].save(inputs / "fax.tif", save_all=True, append_images=[pages[1][0]])
    lines = ["level\tpage_num\tleft\ttop\twidth\theight\ttext"]
    for number, (_, words) in enumerate(pages, start=1):
        for text, (x0, y0, x1, y1) in (word.values() for word in words):
            lines.append(f"5\t{number}\t{x0}\t{y0}\t{x1 - x0}\t{y1 - y0}\t{text}")
    (tmp_path / "fax.tsv").write_text("\r\n".join(lines))
    assert predict("--data.source", inputs, "--data.words", tmp_path, "--format=csv", "--data.workers=1") == 0
    assert [csv_rows(tmp_path / f"out/fax-p{number}.csv") for number in (1, 2)] == [ROWS, ROWS[::-1]]


def test_the_margin_changes_nothing_but_the_offset(recognize, monkeypatch):
    seen = []
    monkeypatch.setattr(Pipeline, "inputs", lambda _, samples: seen.append(samples[0]))
    for margin in (0, 2, 40):
        table = recognize(*ruled_table(margin=margin))
        assert texts(table) == ROWS
        assert table.column_edges == pytest.approx(margin + 0.5 + 100 * np.arange(4))
    assert len({sample.image.tobytes() for sample in seen}) == 1


def test_shuffled_words_give_the_same_table_and_span_numbers_win(recognize):
    image, words = ruled_table()
    assert recognize(image, Random(0).sample(words, len(words))) == recognize(image, words)
    numbered = [word | {"span_num": -number} for number, word in enumerate(words)]
    assert texts(recognize(image, numbered))[1][0] == "tea Green"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x0, y0, x1, y1: [x0 / 321, y0 / 117, x1 / 321, y1 / 117], "from 0 to 1"),
        (lambda *box: [side * 72 / 150 for side in box], "miss the image's text"),
        (lambda *box: [side * 3 for side in box], "miss the image's text"),
        (lambda x0, y0, x1, y1: [x0, y0, x1 - x0, y1 - y0], "not a width"),
    ],
)
def test_boxes_in_other_units_are_refused(change, cause, recognize):
    image, words = ruled_table()
    with pytest.raises(InputError, match=cause):
        recognize(image, [word | {"bbox": change(*word["bbox"])} for word in words])


def test_words_outside_the_grid_are_returned_with_a_warning(recognize):
    image, words = ruled_table([["a", "b"]], margin=60)
    outside = [{"text": "*", "bbox": [10 * n, 5, 10 * n + 8, 21]} for n in range(28)]
    with pytest.warns(UserWarning, match="in no cell"):
        table = recognize(image, words + outside)
    assert texts(table) == [["a", "b"]]
    assert [list(word.box) for word in table.unassigned] == [word["bbox"] for word in outside]


def test_a_line_box_across_columns_is_flagged(recognize):
    image, words = ruled_table()
    words[-3:-1] = [{"text": "Cocoa 3", "bbox": [16, 86, 160, 102]}]
    with pytest.warns(UserWarning, match="across columns"):
        assert "Cocoa 3" in recognize(image, words).to_csv()


@pytest.mark.parametrize("rows", [MOST_ROWS + 1, 46, 150])
def test_a_long_table_comes_out_whole(rows, recognize):
    content = [[f"Row {row}", str(row * row), "" if row % 7 else "x"] for row in range(rows)]
    image, words = ruled_table(content)
    table = recognize(image, words)
    assert (texts(table), table.header_rows, table.unassigned) == (content, 1, ())
    with pytest.warns(UserWarning, match="No words"):
        grid = recognize(image)
    assert grid.shape == (rows, 3) and not any(cell.words for cell in grid.cells)


def test_rows_that_ran_together_are_flagged(recognize):
    image, words = ruled_table()
    image.paste("white", (11, 82, 310, 83))
    with pytest.warns(UserWarning, match="may be several rows"):
        assert texts(recognize(image, words))[-1] == ["Coffee Cocoa", "12 3", "4.50 9.10"]


def test_a_span_over_separate_values_is_flagged(recognize, monkeypatch):
    def with_a_span(*args):
        (found,) = read_the_rules(*args)
        boxes, labels = found.objects.boxes, found.objects.labels
        objects = Objects.annotated([*boxes, boxes[2]], [*labels, Label.PROJECTED_ROW_HEADER])
        return [found._replace(table=table_from_objects(objects, args[-1][0].words))]

    monkeypatch.setattr(Pipeline, "recognize", with_a_span)
    assert texts(recognize(*ruled_table([*ROWS[:2], ["Hot drinks", "", ""], ROWS[2]])))[2] == ["Hot drinks"]
    for row in (ROWS[2], ["12 34", "", ""]):
        with pytest.warns(UserWarning, match="may be several cells"):
            recognize(*ruled_table([*ROWS[:2], row, ROWS[3]]))


def test_low_confidence_is_flagged(recognize, monkeypatch):
    def unsure(*args):
        return [
            found._replace(table=replace(found.table, confidence=0.05)) for found in read_the_rules(*args)
        ]

    monkeypatch.setattr(Pipeline, "recognize", unsure)
    with pytest.warns(UserWarning, match="little confidence"):
        recognize(*ruled_table())


def test_a_wide_table_is_flagged(recognize):
    with pytest.warns(UserWarning, match="more columns than"):
        recognize(*ruled_table([list("abcdefghijklm")] * 3))


def test_a_batch_goes_on_past_every_kind_of_bad_input(predict, inputs, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setattr(detection, "_detector", detection._detector.__wrapped__)
    save(inputs, "good.png")
    save(inputs, "grid.png", ruled_table([[""] * 5] * 5)[0])
    save(inputs, "blank.png", Image.new("RGB", (300, 200), "white"))
    save(inputs, "dot.png", Image.new("RGB", (1, 1), "black"))
    save(inputs, "muddled.png", ruled_table()[0], [{"text": "a"}])
    (inputs / "cut.png").write_bytes((inputs / "good.png").read_bytes()[:500])
    (inputs / "empty.pdf").touch()
    write_pdf(inputs / "report.pdf", table_drawing())
    assert predict("--data.source", inputs, "--data.source", tmp_path / "missing", "--format=csv") == 1
    messages = capsys.readouterr().err
    for cause in (
        "Check grid: No words",
        "Check blank, dot: No table",
        "muddled_words.json: not a list of words",
        "cut.png: not a readable image",
        "empty.pdf: not a readable PDF",
        "report.pdf: Finding tables",
        'pip install ".[detect]"',
        "missing: no such file",
    ):
        assert cause in messages
    written = {path.stem: csv_rows(path) for path in (tmp_path / "out").glob("*.csv")}
    assert written == {"good": ROWS, "grid": [[""] * 5] * 5, "blank": [], "dot": []}


def test_a_model_that_needs_words_says_so_and_the_batch_goes_on(
    predict, inputs, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(Pipeline, "needs_words", True)
    save(inputs, "a.png", ruled_table()[0])
    save(inputs, "b.png")
    assert predict("--data.source", inputs, "--format=csv") == 1
    assert "a.png (a): it has no words" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").glob("*.csv")] == ["b.csv"]


def test_an_archives_test_split_is_predicted_and_no_copy_stays(predict, source, tmp_path, monkeypatch):
    monkeypatch.undo()  # the real network
    for name in ("cache", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("TSRLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    with tarfile.open(tmp_path / "tables.tar", "w") as archive:
        archive.add(source, "tables")
    assert predict("--data.source", tmp_path / "tables.tar", "--format=json") == 0
    tables = [Table.from_json(path.read_text()) for path in (tmp_path / "out").glob("generated_test_*")]
    assert len(tables) == 5 and all(0 < table.confidence < 1 for table in tables)
    assert not [
        path for name in ("cache", "scratch") for path in (tmp_path / name).rglob("*") if path.is_file()
    ]
