"""Parquet shards: tables packed for random access, with their image files as they came."""

import io
import json
import re
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from hashlib import blake2b
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tsrlab.data_modules.files import SPLITS, Split
from tsrlab.data_modules.remote import fetch
from tsrlab.errors import InputError
from tsrlab.images import open_image
from tsrlab.sample import Annotation, Objects, Sample
from tsrlab.words import Word

VERSION = 1
MANIFEST, LEFT_OUT = "manifest.json", "left-out.txt"
GROUP_ROWS = 8
KEPT_FOOTERS = 256  # of 0.4 MB each
FEWEST_HASHED_WORDS = 10  # different tables may well share a shorter text
_BOX = struct.Struct("<4d")
_SHARD_NAME = re.compile(r"[\w-]+\.parquet")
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


class Packed(NamedTuple):
    """image: a file's bytes. corner: where the table was cut from its page."""

    annotation: Annotation
    image: bytes
    corner: tuple[int, int]


class Summary(NamedTuple):
    """A table's line in its split's index. key: a hash of its id and boxes, the same in any source.

    image_hash, text_hash: of its content, whatever its name.
    """

    id: str
    key: int
    words: int
    boxes: int
    left: int = 0
    top: int = 0
    image_hash: int = 0
    text_hash: int = 0


CONTENT_COLUMNS = ("image_hash", "text_hash")
INDEX_SCHEMA = pa.schema(
    dict.fromkeys(Summary._fields, pa.int32())
    | dict.fromkeys(("key", *CONTENT_COLUMNS), pa.int64())
    | {"id": pa.string()}
)


def stable_hash(content: bytes) -> int:
    """Fits an int64. Indexes and weights store these, so it must never change."""
    return int.from_bytes(blake2b(content, digest_size=7).digest())


def hash_content(image: bytes, texts: list[str]) -> tuple[int, int]:
    """The image's hash survives relabelling, and the text's survives rescaling and recompressing."""
    of_image = stable_hash(image)
    is_telling = len(texts) >= FEWEST_HASHED_WORDS
    return of_image, stable_hash(" ".join(texts).encode(errors="replace")) if is_telling else of_image


def summarize(table: Packed) -> Summary:
    id, _, words, objects = table.annotation
    key = stable_hash(id.encode() + objects.boxes.astype("<f8").tobytes())
    content = hash_content(table.image, [word.text for word in words])
    return Summary(id, key, len(words), len(objects), *table.corner, *content)


def index_of(tables: Iterable[Summary]) -> pa.Table:
    return pa.Table.from_pylist([table._asdict() for table in tables], INDEX_SCHEMA)


def index_writer(folder: Path, split: Split) -> pq.ParquetWriter:
    return pq.ParquetWriter(folder / _index_name(split), INDEX_SCHEMA)


def _index_name(split: Split) -> str:
    return f"index-{split}.parquet"


def write_shard(tables: Iterable[Packed], path: Path) -> None:
    rows = map(_row, tables)
    with pq.ParquetWriter(
        path, SCHEMA, compression="none", use_dictionary=False, write_statistics=False
    ) as writer:
        while group := list(islice(rows, GROUP_ROWS)):
            writer.write_table(pa.Table.from_pylist(group, SCHEMA))


def _row(table: Packed) -> dict[str, Any]:
    id, document, words, objects = table.annotation
    return {
        "id": id,
        "document": document,
        "image": table.image,
        "word_texts": [word.text.encode(errors="replace") for word in words],  # JSON allows lone surrogates
        "word_boxes": b"".join(_BOX.pack(*word.box) for word in words),
        "boxes": objects.boxes.astype("<f8").tobytes(),
        "labels": objects.labels.tolist(),
    }


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if (version := manifest["version"]) == VERSION:
            if all(_SHARD_NAME.fullmatch(name) for split in SPLITS for name in manifest["splits"][split]):
                return manifest
            raise ValueError("a shard's name is not a plain file name")
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / MANIFEST}: not a manifest of shards ({error!r}). Prepare the source again."
        ) from error
    raise InputError(f"{folder}: shard format version {version} is unknown. Upgrade tsrlab.")


def is_prepared(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and any(folder.glob("*.parquet"))


class ShardedTables:
    """One split of a prepared source. It holds a count per shard and nothing per table.

    With a `url`, each file is fetched from there into `folder` when it is first needed.
    """

    def __init__(self, folder: Path, split: Split, url: str | None = None) -> None:
        manifest = read_manifest(folder)
        self.split, self.url = split, url
        self.paths = [folder / name for name in manifest["splits"][split]]
        self.starts = [0, *accumulate(manifest["splits"][split].values())]
        self._index = folder / _index_name(split) if manifest.get("indexed") else None
        self.is_hashed = bool(self._index and manifest.get("hashed"))  # else it has no CONTENT_COLUMNS

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: int) -> Sample:
        return self.sample(index, with_words=True)

    def sample(self, index: int, with_words: bool) -> Sample:
        row = self._row(index, None if with_words else _columns_but("word_texts", "word_boxes"))
        image = open_image(io.BytesIO(row["image"]), row["id"])
        return Sample(row["id"], row["document"], image, *_annotation(row))

    def annotated(self, index: int) -> Annotation:
        """A table's words and boxes, without reading its image."""
        row = self._row(index, _columns_but("image"))
        return Annotation(row["id"], row["document"], *_annotation(row))

    def index(self, *columns: str) -> pa.Table:
        """These fields of every table's `Summary`. The first shards had no index, and are read for it."""
        if not self._index:
            tables = (Packed(self.annotated(index), b"", (0, 0)) for index in range(len(self)))
            return index_of(map(summarize, tables)).select(columns)
        with _open(self._index, self.url) as file:
            return file.read(columns, use_threads=False)

    def content_hashes(self) -> Iterator[tuple[int, int]]:
        """What a newer index holds, from a pass over all the shards."""
        for index in range(len(self)):
            row = self._row(index, ("image", "word_texts"))
            yield hash_content(row["image"], row["word_texts"])

    def _row(self, index: int, columns: tuple[str, ...] | None = None) -> dict[str, Any]:
        shard = bisect_right(self.starts, index) - 1
        group, offset = divmod(index - self.starts[shard], GROUP_ROWS)
        return _group(self.paths[shard], self.url, group, columns).slice(offset, 1).to_pylist()[0]


@cache
def _columns_but(*left_out: str) -> tuple[str, ...]:
    return tuple(name for name in SCHEMA.names if name not in left_out)


@contextmanager
def _open(path: Path, url: str | None) -> Iterator[pq.ParquetFile]:
    """No handle is kept, so workers share none and a thousand shards meet no limit."""
    try:
        with pq.ParquetFile(path, metadata=_footer(path, url), pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path}: missing or damaged ({error}). Delete its folder, and prepare or copy it again."
        ) from error


@lru_cache(maxsize=KEPT_FOOTERS)
def _footer(path: Path, url: str | None) -> pq.FileMetaData:
    if url:
        fetch(url, path)
    return pq.read_metadata(path)


@lru_cache(maxsize=1)
def _group(path: Path, url: str | None, group: int, columns: tuple[str, ...] | None) -> pa.Table:
    """The last one is kept, for reading in order."""
    with _open(path, url) as file:
        return file.read_row_group(group, columns, use_threads=False)


def _annotation(row: dict[str, Any]) -> tuple[tuple[Word, ...], Objects]:
    boxes = _BOX.iter_unpack(row.get("word_boxes", b""))
    words = tuple(map(Word, row.get("word_texts", ()), boxes))
    return words, Objects.annotated(np.frombuffer(row["boxes"], "<f8"), row["labels"])
