"""Packs a labelled source into shards in the cache, once, and says what it found."""

import hashlib
import io
import json
import logging
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock
from tqdm import tqdm

from tsrlab.data_modules import shards
from tsrlab.data_modules.files import SPLITS, Split, list_files, read_members
from tsrlab.data_modules.voc import read_voc
from tsrlab.errors import InputError
from tsrlab.images import open_image
from tsrlab.words import words_from_json

log = logging.getLogger(__name__)
LEFT_OUT = "left-out.txt"
_DOCUMENT = re.compile(r"(.+?)(_page_\d+)?_table_\d+")


def default_cache() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("TSRLAB_CACHE") or Path(base, "tsrlab"))


def prepare(source: Path, cache: Path) -> Path:
    """Return the folder of `source`'s shards. A changed source gets a new folder."""
    source = source.expanduser().resolve()
    files = list_files(source)
    fingerprint = hashlib.sha256(f"{shards.VERSION}".encode())
    for path in files:
        status = path.stat()
        fingerprint.update(os.fsencode(f"{path}\0{status.st_size}\0{status.st_mtime_ns}\0"))
    folder = cache / f"{source.name}-{fingerprint.hexdigest()[:16]}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)  # what a killed run left
                partial.mkdir()
                try:
                    _pack(source, files, partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def report(source: str, folder: Path) -> None:
    manifest = shards.read_manifest(folder)
    counts = ", ".join(f"{sum(manifest['splits'][split].values()):,} {split}" for split in SPLITS)
    log.info("%s: %s tables", source, counts)
    if problems := (folder / LEFT_OUT).read_text("utf-8").splitlines():
        shown = "\n  ".join(problems[:5])
        log.warning("Left out %d tables, all listed in %s:\n  %s", len(problems), folder / LEFT_OUT, shown)
    if wordless := manifest["without_words"]:
        log.warning("%d tables have no <name>_words.json, so their cells have no text to score.", wordless)


def _pack(source: Path, files: list[Path], folder: Path) -> None:
    # Images, labels and words come in any order and from different archives, so they are joined on disk.
    staging = folder / "staging.sqlite"
    with closing(sqlite3.connect(staging)) as database:
        database.executescript(
            "PRAGMA page_size = 32768; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TABLE files (id, kind, split, origin, content); CREATE INDEX by_id ON files (id, kind)"
        )
        members = (member for path in files for member in read_members(source, path))
        progress = tqdm(members, f"Reading {source.name}", unit=" files", disable=None, leave=False)
        database.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?)", progress)
        joiner = _Joiner(database)
        splits = {split: shards.write_shards(joiner.rows(split), folder, split) for split in SPLITS}
        joiner.note_unlabelled_images()
    staging.unlink()

    usable = sum(sum(counts.values()) for counts in splits.values())
    if usable <= len(joiner.problems):
        shown = "\n  ".join(joiner.problems[:5]) or "Give a folder or archives of images with PASCAL VOC XML."
        raise InputError(
            f"{source}: {usable} tables are usable and {len(joiner.problems)} are not.\n  {shown}"
        )
    (folder / LEFT_OUT).write_text("".join(f"{problem}\n" for problem in joiner.problems), "utf-8")
    manifest = {"version": shards.VERSION, "splits": splits, "without_words": joiner.without_words}
    (folder / shards.MANIFEST).write_text(json.dumps(manifest, indent=1))


class _Joiner:
    """Brings each table's files together and checks them."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.problems: list[str] = []
        self.without_words = 0

    def rows(self, split: Split) -> Iterator[dict[str, Any]]:
        labelled = self.database.execute(
            "SELECT DISTINCT id FROM files WHERE kind = 'labels' AND coalesce(split, 'train') = ? ORDER BY id",
            (split,),
        )
        for (id,) in tqdm(labelled, f"Packing {split}", unit=" tables", disable=None, leave=False):
            try:
                yield self._row(id)
            except InputError as error:
                self.problems.append(" ".join(str(error).splitlines()))

    def _row(self, id: str) -> dict[str, Any]:
        parts: dict[str, tuple[bytes, str]] = {}
        found = self.database.execute("SELECT kind, content, origin FROM files WHERE id = ?", (id,))
        for kind, content, origin in found:
            if kind in parts:
                raise InputError(f"{origin}: {parts[kind][1]} has the same name. Rename or remove one.")
            parts[kind] = content, origin
        if "image" not in parts:
            raise InputError(f"{parts['labels'][1]}: there is no image named {id}. Add it to the source.")
        content, origin = parts["image"]
        objects = read_voc(*parts["labels"], open_image(io.BytesIO(content), origin).size)
        words = words_from_json(*parts["words"]) if "words" in parts else ()
        self.without_words += "words" not in parts
        document = _DOCUMENT.fullmatch(id)
        return shards.pack_row(id, document[1] if document else id, content, words, objects)

    def note_unlabelled_images(self) -> None:
        unlabelled = self.database.execute(
            "SELECT origin FROM files AS image WHERE kind = 'image' AND NOT EXISTS "
            "(SELECT 1 FROM files WHERE id = image.id AND kind = 'labels')"
        )
        self.problems += [
            f"{origin}: it has no XML of the same name. Label or remove it." for (origin,) in unlabelled
        ]
