"""Own tables: the formats and layouts of labelling tools, pages, loose boxes, splits and words."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import globox
import lxml.html
import numpy as np
import pypdfium2
import pytest
from matplotlib.figure import Figure
from PIL import Image

from helpers import grid_objects, left_out, read_split, run_cli, texts, voc_xml, word_records
from tsrlab import InputError
from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.files import SPLITS, open_archive
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.splits import document_and_page, draw_splits
from tsrlab.data_modules.tiling import tile
from tsrlab.data_modules.voc import read_voc
from tsrlab.grid import table_from_objects
from tsrlab.sample import Label, Objects

SAMPLES = [GeneratedTables("train")[index] for index in range(4)]
NAMES = ["Table", "table-column", "Table_Row", "column header", "projectedRowHeader", "spanning-cells"]
LISTED = sorted(NAMES)  # so that the numbers are not PubTables-1M's
NUMBERS = {name: number for number, name in enumerate(LISTED)}


def cells(sample):
    return [cell[:7] for cell in table_from_objects(sample.objects, sample.words).cells]


def everything(source, **options):
    data = TableDataModule(str(source), **options)
    parts = {split: data._labelled(str(source), split) for split in SPLITS}
    return [(split, part[index]) for split, part in parts.items() for index in range(len(part))]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def export(form, labels, images, samples, name="{}.png", folder_in_labels=""):
    """The labels are written by globox."""
    annotations = globox.AnnotationSet()
    for folder in (labels.parent, images):
        folder.mkdir(parents=True, exist_ok=True)
    for sample in samples:
        file = images / name.format(sample.id)
        sample.image.save(file)
        write(file.with_name(f"{file.stem}_words.json"), word_records(sample.words))
        boxes = [
            globox.BoundingBox.create(label=NAMES[label], coords=box)
            for label, box in zip(sample.objects.labels, sample.objects.boxes.tolist(), strict=True)
        ]
        annotations.add(globox.Annotation(folder_in_labels + file.name, sample.image.size, boxes))
    if form == "voc":
        annotations.save_pascal_voc(labels)
    elif form == "coco":
        annotations.save_coco(labels, auto_ids=True)
    else:
        annotations.save_yolo_darknet(labels, label_to_id=NUMBERS)


def labelimg(form, root):
    for split, samples in (("train", SAMPLES[:3]), ("val", SAMPLES[3:])):
        export(form, root / split, root / split, samples)
        write(root / split / "classes.txt", "\r\n".join(LISTED) + "\r\n")


def cvat(form, root):
    for subset, samples in (("Train", SAMPLES[:3]), ("Validation", SAMPLES[3:])):
        if form == "voc":
            export(form, root / "Annotations", root / "JPEGImages", samples)
            for task in ("Main", "Action"):
                write(root / f"ImageSets/{task}/{subset}.txt", "\n".join(sample.id for sample in samples))
        elif form == "coco":
            export(form, root / f"annotations/instances_{subset}.json", root / "images" / subset, samples)
        else:
            export(form, root / f"obj_{subset}_data", root / f"obj_{subset}_data", samples)
            write(root / f"{subset}.txt", "".join(f"data/obj_{subset}_data/{s.id}.png\n" for s in samples))
            write(root / "obj.names", "\n".join(LISTED))
    attribute = "<attributes><attribute><name>rotation</name><value>0.0</value></attribute></attributes>"
    for path in root.glob("Annotations/*.xml"):
        write(path, path.read_text().replace("</object>", f"{attribute}</object>"))


def roboflow(form, root):
    for split, samples in (("train", SAMPLES[:3]), ("valid", SAMPLES[3:])):
        labels = {"voc": "", "coco": "_annotations.coco.json", "yolo": "labels"}[form]
        images = root / split / ("images" if form == "yolo" else "")
        export(form, root / split / labels, images, samples, "{}_png.rf.0f3a9c.png")
    write(root / "README.roboflow.txt", "Tables - v1\n")
    write(root / "data.yaml", f"train: ../train/images\nnc: 6\nnames: {LISTED}\n")
    for path in root.glob("*/*.coco.json"):
        dataset = json.loads(path.read_text())
        write(path, dataset | {"categories": [{"id": 99, "name": "my-project"}, *dataset["categories"]]})


def label_studio(form, root):
    labels = {"voc": "Annotations", "coco": "result.json", "yolo": "labels"}[form]
    export(form, root / labels, root / "images", SAMPLES, "3fa85f64-{}.png", "images\\1/" * (form == "coco"))
    for path in root.glob("images/*.json"):  # the words never went through the tool
        path.rename(root / path.name.removeprefix("3fa85f64-"))
    write(root / "classes.txt", "\n".join(LISTED))
    write(root / "notes.json", {"categories": [{"id": n, "name": name} for name, n in NUMBERS.items()]})


LAYOUTS = [
    (tool, form) for tool in (labelimg, cvat, roboflow, label_studio) for form in ("voc", "coco", "yolo")
]
LAYOUTS.remove((labelimg, "coco"))


@pytest.mark.parametrize(("tool", "form"), LAYOUTS)
def test_each_tools_export_gives_the_tables_that_were_labelled(tool, form, tmp_path):
    tool(form, tmp_path / "export")
    archive = Path(shutil.make_archive(tmp_path / "export", "zip", tmp_path / "export"))
    source = tmp_path / "export" if tool is labelimg else archive
    found = sorted(everything(source), key=lambda pair: pair[1].id)
    assert [(sample.document, cells(sample)) for _, sample in found] == [(s.id, cells(s)) for s in SAMPLES]
    for (_, sample), original in zip(found, SAMPLES, strict=True):
        np.testing.assert_allclose(sample.objects.boxes, original.objects.boxes, atol=0.01)
    splits = [split for split, _ in found]
    assert set(splits) == set(SPLITS) if tool is label_studio else splits == ["train"] * 3 + ["val"]
    assert left_out(source) == []


def test_images_of_one_name_in_several_folders_keep_their_own_labels(tmp_path):
    for split, sample in zip(SPLITS, SAMPLES, strict=False):
        export("yolo", tmp_path / "labels" / split, tmp_path / "images" / split, [replace(sample, id="0001")])
    write(tmp_path / "data.yaml", {"names": dict(enumerate(LISTED))})
    found = [(split, sample.id, cells(sample)) for split, sample in everything(tmp_path)]
    assert found == [
        (s, f"images-{s}-0001", cells(sample)) for s, sample in zip(SPLITS, SAMPLES, strict=False)
    ]


def test_an_export_beside_its_extracted_copy_is_refused(tmp_path):
    label_studio("voc", tmp_path / "both/export")
    shutil.make_archive(tmp_path / "both/export", "zip", tmp_path / "both/export")
    with pytest.raises(InputError, match="has the same name"):
        everything(tmp_path / "both")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("9 0.5 0.5 0.1 0.1", "class 9 on line 2 has no name"),
        ("1 120 30 240 20", "out of range"),
        ("1 0,5 0,5 0,1 0,1", "line 2 is no box"),
        ("1 0.5 0.5 0 0.1", "no area"),
    ],
)
def test_a_bad_yolo_line_is_named(line, cause, tmp_path):
    labelimg("yolo", tmp_path)
    path = tmp_path / "train/generated_train_0.txt"
    write(path, path.read_text().replace("\n", f"\n{line}\n", 1))
    (problem,) = left_out(tmp_path)
    assert problem.startswith(str(path)) and cause in problem


def test_yolo_polygons_and_windows_text_give_the_same_tables(tmp_path):
    labelimg("yolo", tmp_path)
    for path in tmp_path.glob("*/*.txt"):
        text = path.read_text()
        if path.name != "classes.txt":
            rows = np.loadtxt(path)
            text = "".join(
                f"{c:.0f} {x - w / 2} {y - h / 2} {x + w / 2} {y - h / 2} {x} {y + h / 2}\r\n"
                for c, x, y, w, h in rows
            )
        path.write_bytes(text.encode("utf-16" if path.parent.name == "val" else "utf-8-sig"))
    assert [cells(sample) for _, sample in everything(tmp_path)] == list(map(cells, SAMPLES))


@pytest.mark.parametrize(
    ("form", "spoil", "cause"),
    [
        ("yolo", lambda root: (root / "classes.txt").unlink(), "nothing names its classes"),
        ("yolo", lambda root: write(root / "obj.names", "\n".join(NAMES)), "name its classes differently"),
        ("coco", lambda root: write(root / "result.json", '{"images": [{"id'), "result.json: not whole COCO"),
        ("coco", lambda root: write(root / "result.json", [{"annotations": []}]), "tool's own format"),
        (
            "coco",
            lambda root: write(
                root / "result.json",
                (root / "result.json")
                .read_text()
                .replace('"bbox"', '"attributes": {"rotation": 30}, "bbox"'),
            ),
            "rotated",
        ),
    ],
)
def test_labels_that_would_have_to_be_guessed_are_refused(form, spoil, cause, tmp_path):
    label_studio(form, tmp_path)
    spoil(tmp_path)
    with pytest.raises(InputError, match=cause):
        everything(tmp_path)


def test_loosely_drawn_boxes_give_the_same_cells_and_tile():
    for index in range(60):
        annotation, random = GeneratedTables("train").annotated(index), np.random.default_rng(index)
        drawn = annotation.objects.select(annotation.objects.labels != Label.TABLE)
        shrink = random.choice([-3, 2]) * np.array([1, 1, -1, -1])  # overlapping, or tight
        drawn = replace(drawn, boxes=drawn.boxes + shrink + random.uniform(-0.5, 0.5, drawn.boxes.shape))
        tiled = tile(drawn.select(np.append(random.permutation(len(drawn)), 1)))  # one is drawn twice
        assert tile(tiled) is tiled
        assert cells(annotation._replace(objects=tiled)) == cells(annotation)
        np.testing.assert_allclose(
            tiled.boxes[tiled.labels == Label.ROW][1:, 1],
            annotation.objects.boxes[annotation.objects.labels == Label.ROW][1:, 1],
            atol=1,
        )


def test_boxes_around_short_texts_grow_to_their_slots():
    extra = [(Label.SPANNING_CELL, (170, 4, 230, 16), 1), (Label.PROJECTED_ROW_HEADER, (5, 44, 40, 56), 1)]
    headers = [(Label.COLUMN_HEADER, (5, top, 40, top + 12), 1) for top in (4, 24)]
    tiled = tile(grid_objects(4, 3, *extra, *headers))
    assert tiled.boxes[tiled.labels > Label.ROW].tolist() == [
        [0, 0, 300, 40],
        [100, 0, 300, 20],
        [0, 40, 300, 60],
    ]


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ([(Label.ROW, (0, 0, 300, 41), 1)], "lies within another"),
        ([(Label.SPANNING_CELL, (110, 4, 190, 16), 1)], "joins no two slots"),
        ([(Label.SPANNING_CELL, (x, 1, x + 200, 20), 1) for x in (0, 100)], "overlap in row 1"),
    ],
)
def test_boxes_that_make_no_grid_are_refused(extra, cause):
    with pytest.raises(InputError, match=cause):
        tile(grid_objects(4, 3, *extra))


def test_the_official_truth_is_stored_untouched(shared, real_test_samples):
    compared = 0
    for archive in [
        *shared.glob("data/pubtables-1m/*Annotations_Test*"),
        *shared.glob("data/fintabnet.c/*.gz"),
    ]:
        with open_archive(str(archive)) as members:
            for name, _, file in members:
                if name.endswith(".xml") and (sample := real_test_samples.get(Path(name).stem)):
                    objects = read_voc(file.read(), name, sample.image.size)  # which checks the image's size
                    np.testing.assert_array_equal(sample.objects.boxes, objects.boxes)
                    compared += 1
    assert compared == 733


def write_page(path, samples, keep=lambda labels: labels >= 0):
    page, words, parts, top = Image.new("RGB", (1500, 2000), "white"), [], [], 300
    for sample in samples:
        moved = sample.crop(-200, -top, 1300, 2000 - top)
        page.paste(sample.image, (200, top))
        words += moved.words
        parts.append(moved.objects.select(keep(moved.objects.labels)))
        top += sample.image.height
    objects = Objects.annotated(np.vstack([p.boxes for p in parts]), np.hstack([p.labels for p in parts]))
    write(path.with_suffix(".xml"), voc_xml(objects.select(slice(None, None, -1))))
    write(path.with_suffix(".json"), word_records(words))
    page.save(path, compress_level=1)
    return objects


@pytest.mark.parametrize("table_boxes", [True, False])
def test_tables_are_cut_from_their_pages(table_boxes, tmp_path):
    write_page(tmp_path / "train/a.png", SAMPLES[:3], lambda labels: (labels != Label.TABLE) | table_boxes)
    write_page(tmp_path / "train/b.png", SAMPLES[3:])
    found = read_split(tmp_path, "train")
    assert [(sample.id, sample.document) for sample in found] == [
        ("a#1", "a"),
        ("a#2", "a"),
        ("a#3", "a"),
        ("b", "b"),
    ]
    for sample, original in zip(found, SAMPLES, strict=True):
        assert cells(sample) == cells(original)
        ink = (s.image.crop(s.objects.extent().tolist()).tobytes() for s in (sample, original))
        assert len(set(ink)) == 1
        assert sample.objects.extent()[:2].max() <= 2 * sample.objects.row_height() + 1


def test_a_detectors_boxes_on_a_page_are_scored_where_they_lie(tmp_path):
    objects = write_page(tmp_path / "truth/page.png", SAMPLES[:1])
    boxes = [
        {"image_id": "page", "category_id": int(label), "bbox": [*box[:2], *(box[2:] - box[:2])], "score": 1}
        for label, box in zip(objects.labels, objects.boxes, strict=True)
    ]
    write(tmp_path / "boxes.json", boxes)
    flags = ["--split=all", "--first-category=0", "--out", tmp_path / "out"]
    assert run_cli("score", tmp_path / "boxes.json", tmp_path / "truth", *flags) == 0
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert (scores["grits_con"], scores["grits_loc"]) == (1, pytest.approx(1))


@pytest.mark.parametrize(
    "stem",
    [
        "report_page_3_table_1",
        "report-p3-t2",
        "report Page 3",
        "3fa85f64-report_p3",
        "report_page_3_jpg.rf.9b1c",
    ],
)
def test_a_name_tells_its_document_and_page(stem):
    assert document_and_page(stem) == ("report", 3)


def test_a_drawn_split_keeps_documents_whole(tmp_path):
    tree = tmp_path / "bills"
    for document in range(5):
        for page in range(2):
            write(tree / f"2024010{document}-bill_page_{page}.xml", voc_xml(grid_objects(2, 2)))
            Image.new("L", (200, 40)).save(tree / f"2024010{document}-bill_page_{page}.png")
    places = {(sample.id[:8], split) for split, sample in everything(tree)}
    assert len(places) == 5 and {split for _, split in places} == set(SPLITS)


def test_a_document_keeps_its_split_when_others_are_added():
    few, many = (draw_splits(map(str, range(count)), ("test", "val")) for count in (200, 5000))
    assert few == {document: split for document, split in many.items() if int(document) < 200}
    assert [list(many.values()).count(split) for split in ("test", "val")] == pytest.approx(
        [500, 500], abs=60
    )
    assert [len(draw_splits("abc"[:count], ("test", "val"))) for count in (1, 2, 3)] == [0, 1, 2]


def test_cvats_default_subset_is_no_split(tmp_path):
    export("yolo", tmp_path / "obj_train_data", tmp_path / "obj_train_data", SAMPLES)
    write(tmp_path / "obj.names", "\n".join(LISTED))
    write(tmp_path / "train.txt", "".join(f"data/obj_train_data/{sample.id}.png\n" for sample in SAMPLES))
    assert {split for split, _ in everything(tmp_path)} == set(SPLITS)


def test_real_pubtabnet_tables_come_back_with_their_structure_and_text(shared):
    folder = shared / "data/pubtabnet"
    records = sorted(
        map(json.loads, next(folder.glob("*.jsonl")).open()), key=lambda record: record["filename"]
    )
    for record, sample in zip(records, read_split(folder, "train"), strict=True):
        table = table_from_objects(sample.objects, sample.words)
        tokens = "".join(record["html"]["structure"]["tokens"])
        true, ours = (lxml.html.fromstring(html) for html in (f"<table>{tokens}</table>", table.to_html()))
        for path in ("//thead/tr", "//tbody/tr"):
            assert [[dict(td.attrib) for td in tr] for tr in ours.xpath(path)] == [
                [dict(td.attrib) for td in tr] for tr in true.xpath(path)
            ]
        letters = [
            "".join(t for t in cell["tokens"] if len(t) == 1).split() for cell in record["html"]["cells"]
        ]
        assert [cell.text.split() for cell in table.cells] == letters
        assert sample.document == record["filename"].partition("_")[0]


def test_pubtabnet_keeps_blank_lines_and_names_a_bad_record(tmp_path):
    row = ["<tr>", *["<td>", "</td>"] * 2, "</tr>"]
    structure = ["<thead>", "<tr>", "<td", ' colspan="2"', ">", "</td>", "</tr>", "</thead>", *row, *row]
    boxes = {"ab": [30, 2, 70, 12], "c": [2, 42, 20, 52], "d": [60, 42, 98, 52]}
    filled = [{"tokens": ["<b>", *text, "</b>"], "bbox": box} for text, box in boxes.items()]
    html = {
        "structure": {"tokens": structure},
        "cells": [filled[0], {"tokens": []}, {"tokens": [" "]}, *filled[1:]],
    }
    lines = [json.dumps({"filename": f"{name}.png", "split": "val", "html": html}) for name in "xy"]
    write(tmp_path / "labels.jsonl", "\n".join([*lines, lines[0][:40]]))
    for name in "xy":
        Image.new("L", (100, 54)).save(tmp_path / f"{name}.png")
    sample, _ = read_split(tmp_path, "val")
    table = table_from_objects(sample.objects, sample.words)
    assert (texts(table), table.header_rows) == ([["ab"], ["", ""], ["c", "d"]], 1)
    assert (table.column_edges, table.row_edges) == ((2, 40, 98), (2, 17, 37, 52))
    assert "labels.jsonl:3: not a PubTabNet record" in left_out(tmp_path)[0]


GRID = [["Item", "Price"], ["Paper", "25"], ["Cable", "25"]]


def write_pdf(path, *tops):
    """A page of 400 x 300 points per top, with GRID in slots of 100 x 20 from x = 100."""
    path.parent.mkdir(parents=True, exist_ok=True)
    document = pypdfium2.PdfDocument.new()
    for top in tops:
        figure = Figure((400 / 72, 300 / 72))
        for row, column in np.ndindex(3, 2):
            figure.text(
                (105 + 100 * column) / 400, 1 - (top + 14 + 20 * row) / 300, GRID[row][column], size=11
            )
        figure.savefig(path)
        document.import_pages(pypdfium2.PdfDocument(path.read_bytes()))
    document.save(path)
    return document


def write_rendered(document, number, top, path):
    objects = grid_objects(3, 2)
    write(path.with_suffix(".xml"), voc_xml(replace(objects, boxes=(objects.boxes + (100, top) * 2) * 2)))
    document[number - 1].render(2).to_pil().save(path)


def test_words_come_from_the_page_of_the_pdf_and_from_no_other(tmp_path):
    tree = tmp_path / "tree"
    document = write_pdf(tree / "pdfs/report.pdf", 40, 150, 150.5)  # the last two are nearly alike
    write_rendered(document, 1, 40, tree / "train/report_page_1.png")
    write_rendered(document, 2, 150, tree / "train/report-02.jpg")
    write_rendered(document, 2, 150, tree / "train/report_page_3.png")
    archive = Path(shutil.make_archive(tmp_path / "tree", "gztar", tree))
    for source in (tree, archive):
        found = [
            (s.document, texts(table_from_objects(s.objects, s.words))) for s in read_split(source, "train")
        ]
        assert found == [("report", GRID)] * 2
        (problem,) = left_out(source)
        assert "is not all of page 3" in problem


def test_words_come_from_ocr_when_asked(tmp_path):
    pytest.importorskip("rapidocr")
    write_rendered(write_pdf(tmp_path / "report.pdf", 40), 1, 40, tmp_path / "train/scan.png")
    assert read_split(tmp_path, "train")[0].words == ()
    (sample,) = read_split(tmp_path, "train", ocr=True)
    assert texts(table_from_objects(sample.objects, sample.words)) == GRID


def test_scitsr_is_cut_from_its_pdfs(tmp_path):
    places = list(np.ndindex(3, 2))
    chunks = [
        {"pos": [105 + 100 * c, 140 + 100 * c, 246 - 20 * r, 254 - 20 * r], "text": f"{GRID[r][c]} "}
        for r, c in places
    ]
    records = [
        {"id": id, "content": [GRID[r][c]], "start_row": r, "end_row": r, "start_col": c, "end_col": c}
        for id, (r, c) in enumerate(places)
    ]
    write_pdf(tmp_path / "page.pdf", 40)
    for name in ("0704.1v1.1", "0704.1v1.2", "0705.2v1.1"):
        write(tmp_path / f"train/structure/{name}.json", {"cells": records[::-1]})
        write(tmp_path / f"train/chunk/{name}.chunk", {"chunks": chunks})
        write(tmp_path / f"train/img/{name}.png", "")
        write(tmp_path / f"train/pdf/{name}.pdf", "")
        shutil.copy(tmp_path / "page.pdf", tmp_path / f"train/pdf/{name}.pdf")
    found = everything(tmp_path)
    assert len(found) == 3 and len({(split, sample.document) for split, sample in found}) == 2
    assert {split for split, _ in found} == {"train", "val"} and left_out(tmp_path) == []
    sample = found[0][1]
    assert texts(table_from_objects(sample.objects, sample.words)) == GRID
    assert all(np.asarray(sample.image.crop(box)).min() < 100 for _, box in sample.words)


def test_words_in_other_units_are_not_stored(tmp_path):
    labelimg("voc", tmp_path)
    write(tmp_path / "train/generated_train_0_words.json", [{"text": "a", "bbox": [0.1, 0.2, 0.3, 0.25]}])
    (problem,) = left_out(tmp_path)
    assert "generated_train_0_words.json lies in the table" in problem
