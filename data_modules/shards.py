"""Parquet shards: tables packed for random access, with their image files as they came."""

import io
import json
import struct
from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, chain, islice
from os import getpid
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tsrlab.data_modules.files import Split
from tsrlab.errors import InputError
from tsrlab.images import open_image
from tsrlab.sample import Annotation, Objects, Sample
from tsrlab.words import Word

VERSION = 1
MANIFEST = "manifest.json"
GROUP_ROWS, SHARD_GROUPS = 8, 256
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "document": pa.string(),
        "image": pa.binary(),
        "word_texts": pa.list_(pa.string()),
        "word_boxes": pa.binary(),  # [words, 4], little-endian float64
        "boxes": pa.binary(),  # [objects, 4], the same
        "labels": pa.list_(pa.int8()),
    }
)


def pack_row(
    id: str, document: str, image: bytes, words: tuple[Word, ...], objects: Objects
) -> dict[str, Any]:
    return {
        "id": id,
        "document": document,
        "image": image,
        "word_texts": [word.text for word in words],
        "word_boxes": np.array([word.box for word in words], dtype="<f8").tobytes(),
        "boxes": objects.boxes.astype("<f8").tobytes(),
        "labels": objects.labels.tolist(),
    }


def write_shards(rows: Iterable[dict[str, Any]], folder: Path, split: Split) -> dict[str, int]:
    """Return each shard's name and its number of tables."""
    remaining = iter(rows)
    groups = iter(lambda: list(islice(remaining, GROUP_ROWS)), [])
    counts: dict[str, int] = {}
    for first in groups:
        name = f"{split}-{len(counts):05}.parquet"
        counts[name] = 0
        with pq.ParquetWriter(
            folder / name, SCHEMA, compression="none", use_dictionary=False, write_statistics=False
        ) as writer:
            for group in chain([first], islice(groups, SHARD_GROUPS - 1)):
                writer.write_table(pa.Table.from_pylist(group, SCHEMA))
                counts[name] += len(group)
    return counts


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["version"] != VERSION:
        raise InputError(f"{folder}: shard format version {manifest['version']} is unknown. Upgrade tsrlab.")
    return manifest


@lru_cache(maxsize=512)
def _open(path: Path, process: int) -> pq.ParquetFile:
    """Keyed by process, so that forked workers do not share a handle."""
    return pq.ParquetFile(path, pre_buffer=False)


class ShardedTables:
    """One split of a prepared source. It holds a count per shard and nothing per table."""

    def __init__(self, folder: Path, split: Split) -> None:
        counts = read_manifest(folder)["splits"][split]
        self.paths = [folder / name for name in counts]
        self.starts = [0, *accumulate(counts.values())]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: int) -> Sample:
        row = self._row(index)
        image = open_image(io.BytesIO(row["image"]), row["id"])
        return Sample(row["id"], row["document"], image, *_annotation(row))

    def annotation(self, index: int) -> tuple[tuple[Word, ...], Objects]:
        """A table's words and boxes, without reading its image."""
        return _annotation(self._row(index, ("word_texts", "word_boxes", "boxes", "labels")))

    def annotated(self, index: int) -> Annotation:
        row = self._row(index, tuple(name for name in SCHEMA.names if name != "image"))
        return Annotation(row["id"], row["document"], *_annotation(row))

    def ids(self) -> list[str]:
        return [
            id for path in self.paths for id in pq.ParquetFile(path).read(["id"], False)["id"].to_pylist()
        ]

    def _row(self, index: int, columns: tuple[str, ...] | None = None) -> dict[str, Any]:
        shard = bisect_right(self.starts, index) - 1
        group, offset = divmod(index - self.starts[shard], GROUP_ROWS)
        return _group(self.paths[shard], group, columns).slice(offset, 1).to_pylist()[0]


@lru_cache(maxsize=1)
def _group(path: Path, group: int, columns: tuple[str, ...] | None) -> pa.Table:
    """The last one is kept, for reading in order."""
    return _open(path, getpid()).read_row_group(group, columns, use_threads=False)


def _annotation(row: dict[str, Any]) -> tuple[tuple[Word, ...], Objects]:
    boxes = struct.iter_unpack("<4d", row["word_boxes"])
    words = tuple(map(Word, row["word_texts"], boxes))
    return words, Objects.annotated(np.frombuffer(row["boxes"], "<f8"), row["labels"])
