"""The files that a recognised table is written to."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from tsrlab.documents.prelabels import coco_dataset, write_voc
from tsrlab.documents.results import Result
from tsrlab.drawing import draw_overlay
from tsrlab.errors import InputError
from tsrlab.outlines import objects_from_table
from tsrlab.sample import Objects
from tsrlab.words import word_records

Format = Literal["html", "csv", "markdown", "json", "xlsx", "overlay", "voc", "coco"]
Labelled = tuple[Objects, str, tuple[int, int]]
OVERLAY_ENDING = ".overlay.png"
LABEL_FOLDERS = {"voc": "voc-labels", "coco": "coco-labels"}


class Outputs:
    """`labelled` gathers what `write_coco` needs, since COCO has one file for all images."""

    def __init__(self, folder: Path, formats: Sequence[Format], repeat_spans: bool = False) -> None:
        self.folder, self.formats, self.repeat_spans = folder, list(dict.fromkeys(formats)), repeat_spans
        self.labelled: list[Labelled] = []

    def refuse_to_replace_labels(self) -> None:
        for format in self.formats:
            if format in LABEL_FOLDERS and (folder := self.folder / LABEL_FOLDERS[format]).exists():
                raise InputError(
                    f"{folder} exists, and its labels may have been corrected. Give another --out."
                )

    def write(self, result: Result) -> None:
        id, table = result.region.sample.id, result.table
        for format in self.formats:
            match format:
                case "html":
                    self._save(f"{id}.html", f'<!DOCTYPE html>\n<meta charset="utf-8">\n{table.to_html()}\n')
                case "csv":  # the byte order mark tells spreadsheets that the text is UTF-8
                    self._save(f"{id}.csv", "\ufeff" + table.to_csv(self.repeat_spans))
                case "markdown":
                    self._save(f"{id}.md", table.to_markdown(self.repeat_spans))
                case "json":  # "<name>.json" beside an image is its words
                    self._save(f"{id}.table.json", table.to_json())
                case "xlsx":
                    self._save(f"{id}.xlsx", table.to_xlsx())
                case "overlay":
                    draw_overlay(result.region.picture, result.in_picture).save(
                        self._path(id + OVERLAY_ENDING)
                    )
                case _:
                    self._write_labels(result, format)

    def _write_labels(self, result: Result, format: Format) -> None:
        """With the image and the words, so that the folder is a source to train on."""
        sample, objects = result.region.sample, objects_from_table(result.in_picture)
        name = sample.id.replace("%", "%25").replace("/", "%2F")  # a source's names must be unique
        stem = f"{LABEL_FOLDERS[format]}/{name}"
        sample.image.save(self._path(f"{stem}.png"))
        if sample.words:
            self._save(f"{stem}_words.json", json.dumps(word_records(sample.words)))
        if format == "voc":
            self._save(f"{stem}.xml", write_voc(objects, f"{name}.png", sample.image.size))
        else:
            self.labelled.append((objects, f"{name}.png", sample.image.size))

    def write_coco(self, labelled: Sequence[Labelled]) -> None:
        if labelled:
            dataset = coco_dataset(sorted(labelled, key=lambda image: image[1]))
            self._save(f"{LABEL_FOLDERS['coco']}/_annotations.coco.json", json.dumps(dataset))

    def _path(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _save(self, name: str, content: str | bytes) -> None:
        self._path(name).write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )
