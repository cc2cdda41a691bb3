"""Finds the tables in what `tsrlab score` is given. Parsing each is left to the worker that scores it."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tsrlab.data_modules.cache import default_cache
from tsrlab.data_modules.coco_results import CocoNames, read_coco_results
from tsrlab.data_modules.files import SPLITS, Split, is_archive, walk
from tsrlab.data_modules.shards import ShardedTables, is_prepared
from tsrlab.data_modules.sources import GENERATED, is_path, open_source
from tsrlab.data_modules.staging import HEAD_BYTES, LABEL_KINDS, kind_by_content, kind_by_name
from tsrlab.errors import InputError
from tsrlab.images import IMAGE_SUFFIXES
from tsrlab.sample import Objects

ID_KEYS = ("id", "filename", "file_name", "image_id", "name")
HTML_SUFFIXES = (".html", ".htm")
SUFFIXES = (*HTML_SUFFIXES, ".json", ".jsonl")
_LABEL_SUFFIXES = (".xml", ".json", ".jsonl", ".txt")
_LEADING_ID = re.compile(rb'\{"id": ?("[^"\\]*"),')
_ONE_PER_LINE = "Write one UTF-8 record per line."


class Annotated(NamedTuple):
    """corner: where the table was cut from its page."""

    tables: ShardedTables
    position: int
    corner: tuple[int, int]


class Line(NamedTuple):
    """A record of a JSONL file, which may be larger than memory."""

    path: Path
    offset: int

    def record(self) -> Any:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            line = file.readline()
        try:
            return json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON ({error}). {_ONE_PER_LINE}") from error


class Entry(NamedTuple):
    """content: an HTML file, a `Line`, a JSON value, detected `Objects`, an `Annotated` table, or an error."""

    origin: str
    content: Path | Line | Objects | Annotated | InputError | Any


@dataclass
class Found:
    entries: dict[str, Entry] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)  # files and lines that name no table

    def add(self, name: object, origin: str, content: object) -> None:
        id = table_id(name)
        if id in self.entries:
            raise InputError(
                f"{origin}: {self.entries[id].origin} has the id {id!r} too. Remove one of them."
            )
        self.entries[id] = Entry(origin, content)


def table_id(name: object) -> str:
    """An image's file name stands for its stem."""
    text = str(name)
    return text.rpartition(".")[0] if text.lower().endswith(IMAGE_SUFFIXES) else text


def find_truth(source: str, split: Split | Literal["all"], may_be_empty: bool = False) -> Found:
    if source != GENERATED and (not is_path(source) or _is_labelled(Path(source))):
        prepared, found = open_source(source, default_cache()), Found()
        for tables in map(prepared.tables, SPLITS if split == "all" else [split]):
            for position, row in enumerate(tables.index("id", "left", "top").to_pylist()):
                found.entries[row["id"]] = Entry(
                    row["id"], Annotated(tables, position, (row["left"], row["top"]))
                )
    else:
        found = find_tables(Path(source), CocoNames())
        if found.unreadable:
            raise InputError(found.unreadable[0])
    if not (found.entries or may_be_empty):
        raise InputError(
            f"{source}: it holds no {split} tables. Give HTML, JSON or JSONL, or another --split."
        )
    return found


def _is_labelled(source: Path) -> bool:
    def holds_labels(path: Path) -> bool:
        with path.open("rb") as file:
            return (
                kind_by_name(path.name) or kind_by_content(path.name, file.read(HEAD_BYTES))
            ) in LABEL_KINDS

    paths = (path for path in map(Path, walk(source)) if path.is_file())
    return is_prepared(source) or any(
        is_archive(path) or (path.suffix.lower() in _LABEL_SUFFIXES and holds_labels(path)) for path in paths
    )


def find_tables(path: Path, coco: CocoNames) -> Found:
    found = Found()
    if path.is_file() and path.suffix.lower() in SUFFIXES:
        _add_file(found, path, coco, alone=True)
    elif path.is_dir():
        for file in sorted(path.rglob("*")):
            if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and file.is_file():
                _add_file(found, file, coco, alone=False)
    else:
        raise InputError(f"{path}: not a folder, nor an HTML, JSON or JSONL file. Check the path.")
    return found


def _add_file(found: Found, path: Path, coco: CocoNames, alone: bool) -> None:
    if path.suffix.lower() in HTML_SUFFIXES:
        return found.add(path.stem, str(path), path)
    if path.suffix.lower() == ".jsonl":
        return _add_lines(found, path)
    if not alone and (path.name == "scores.json" or path.name.endswith("_words.json")):
        return None
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        return found.unreadable.append(f"{path}: not readable JSON ({error}). Write it again.")

    if isinstance(value, dict) and value.keys() & {"html", "format"}:
        found.add(_name(value) or path.stem.removesuffix(".table"), str(path), value)
    elif isinstance(value, dict):
        for name, content in value.items():
            found.add(name, f"{path}: {name}", content)
    elif isinstance(value, list) and value and isinstance(value[0], dict) and "bbox" in value[0]:
        for name, objects in read_coco_results(value, coco, str(path)).items():
            found.add(name, f"{path}: {name}", objects)
    else:
        for number, record in enumerate(value if isinstance(value, list) else [value], start=1):
            _add_record(found, record, f"{path}: record {number}", record)
    return None


def _add_lines(found: Found, path: Path) -> None:
    with path.open("rb") as file:
        offset = 0
        for number, line in enumerate(file, start=1):
            origin = f"{path}:{number}"
            try:
                if leading_id := _LEADING_ID.match(line):  # spares parsing every record twice
                    found.add(json.loads(leading_id[1]), origin, Line(path, offset))
                elif line.strip():
                    _add_record(found, json.loads(line), origin, Line(path, offset))
            except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
                found.unreadable.append(f"{origin}: not valid JSON ({error}). {_ONE_PER_LINE}")
            offset += len(line)


def _name(record: Any) -> str | None:
    return (
        next((str(record[key]) for key in ID_KEYS if key in record), None)
        if isinstance(record, dict)
        else None
    )


def _add_record(found: Found, record: Any, origin: str, content: object) -> None:
    if (name := _name(record)) is None:
        found.unreadable.append(f'{origin}: it has no id. Write {{"id": ..., "html": ...}}.')
    else:
        found.add(name, origin, content)
