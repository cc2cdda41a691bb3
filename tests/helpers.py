import csv
import json
import os
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from unittest import mock

import numpy as np

from tsrlab import Cell, Table
from tsrlab.data_modules.cache import default_cache
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.data_modules.prepare import prepare
from tsrlab.experiments.main import main
from tsrlab.sample import Label, Objects

CLASS_NAMES = [
    "table",
    "table column",
    "table row",
    "table column header",
    "table projected row header",
    "table spanning cell",
]
# The low threshold makes even an untrained network give tables, and scores that tell runs apart.
TINY_CONFIG = {
    "model": {
        "class_path": "tsrlab.lightning_modules.ConRTF",
        "init_args": {
            "init": "random",
            "image_size": [96, 128],
            "queries": 40,
            "denoising": 10,
            "threshold": 0.0,
            "lr": 0.001,
        },
    },
    "data": {"batch_size": 4, "max_device_batch": 2},
    "trainer": {
        "max_steps": 8,
        "val_check_interval": 5,
        "log_every_n_steps": 1,
        "logger": False,
        "precision": 32,
    },
}


def run_cli(*args):
    """The real entry point, in this process. Lightning leaves its seed and ranks in the environment."""
    with mock.patch.dict(os.environ):
        return main([str(arg) for arg in args])


def run_process(*args, launcher=(), env=None, **options):
    command = [sys.executable, *launcher, "-m", "tsrlab", *map(str, args)]
    env = os.environ if env is None else env
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, env=env, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result


def logged(folder, name):
    """A column of metrics.csv, by step."""
    with (folder / "metrics.csv").open() as file:
        return {int(row["step"]): float(row[name]) for row in csv.DictReader(file) if row[name]}


def voc_xml(objects):
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    entries = (
        f"<object>\n<name>{CLASS_NAMES[label]}</name>\n<bndbox>{sides.format(*box)}</bndbox></object>\n"
        for label, box in zip(objects.labels, objects.boxes.tolist(), strict=True)
    )
    return f"<annotation>\n{''.join(entries)}</annotation>\n"


def word_records(words):
    return [{"text": text, "bbox": list(box)} for text, box in words]


def write_source(folder, **counts):
    """Generated tables in PubTables-1M's extracted layout."""
    for name in ("images", "words", *counts):
        (folder / name).mkdir(parents=True)
    for split, count in counts.items():
        for index in range(count):
            sample = GeneratedTables(split)[index]
            sample.image.save(folder / "images" / f"{sample.id}.png")
            (folder / split / f"{sample.id}.xml").write_text(voc_xml(sample.objects))
            (folder / "words" / f"{sample.id}_words.json").write_text(json.dumps(word_records(sample.words)))
    return folder


def read_split(source, split, **options):
    from tsrlab.data_modules import TableDataModule

    tables = TableDataModule(str(source), **options).split(split)
    return [tables[index] for index in range(len(tables))]


def left_out(source):
    return (prepare(source, default_cache()) / "left-out.txt").read_text().splitlines()


@contextmanager
def serving(handler):
    """The URL of a server on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def pack_officially(tree, folder):
    """Flat members, in another order in each archive."""
    folder.mkdir()
    for name, archive_name in [
        ("images", "Images"),
        ("words", "Table_Words"),
        ("train", "Annotations_Train"),
        ("val", "Annotations_Val"),
    ]:
        with tarfile.open(folder / f"PubTables-1M-Structure_{archive_name}.tar.gz", "w:gz") as archive:
            for path in sorted((tree / name).iterdir(), reverse=name == "words"):
                archive.add(path, path.name)
    return folder


def grid_objects(rows, columns, *extra):
    """A grid of 100 x 20 px slots, plus (label, box, score) entries."""
    width, height = 100 * columns, 20 * rows
    entries = [(Label.TABLE, (0, 0, width, height), 1)]
    entries += [(Label.ROW, (0, 20 * row, width, 20 * row + 20), 1) for row in range(rows)]
    entries += [(Label.COLUMN, (100 * column, 0, 100 * column + 100, height), 1) for column in range(columns)]
    labels, boxes, scores = zip(*entries, *extra, strict=True)
    return Objects(np.array(boxes, float), np.array(labels), np.array(scores, float))


def golden_table(cells):
    return Table(
        tuple(
            Cell(
                min(cell["rows"]),
                min(cell["cols"]),
                len(cell["rows"]),
                len(cell["cols"]),
                cell["text"],
                cell["header"],
                cell["projected_row_header"],
                tuple(cell["bbox"]),
            )
            for cell in cells
        )
    )


def text_table(*rows, header_rows=0):
    return Table(
        tuple(
            Cell(r, c, text=text, header=r < header_rows)
            for r, row in enumerate(rows)
            for c, text in enumerate(row)
        )
    )


def texts(table):
    return [[cell.text for cell in row] for row in table.rows()]
