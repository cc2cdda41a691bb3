"""The files of a source, whether loose or in tar archives, and what each is for."""

import lzma
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from tsrlab.errors import InputError
from tsrlab.images import IMAGE_SUFFIXES

Split = Literal["train", "val", "test"]
Kind = Literal["image", "labels", "words"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
MAX_FILE_BYTES = 256 << 20
_SPLIT_WORDS: dict[str, Split] = {split: split for split in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}
# PubTables-1M's other archives hold whole pages and article-level annotations.
_UNRELATED_ARCHIVE = re.compile(r"-(Detection_|PDF_Annotations)")


class Member(NamedTuple):
    id: str
    kind: Kind
    split: Split | None
    origin: str
    content: bytes


def role(name: str) -> tuple[str, Kind] | None:
    """The table that a file name belongs to, and which part of it the file holds."""
    stem, dot, suffix = name.rpartition(".")
    suffix = dot + suffix.lower()
    if name.startswith("."):
        return None
    if suffix in IMAGE_SUFFIXES:
        return stem, "image"
    if suffix == ".json":
        return stem.removesuffix("_words"), "words"
    return (stem, "labels") if suffix == ".xml" else None


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def list_files(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Give a path to tables, or 'generated'.")
    if source.is_file():
        return [source]
    files = []
    for folder, subfolders, names in os.walk(source, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    wanted = (path for path in files if role(path.name) or is_archive(path))
    return sorted(path for path in wanted if not _UNRELATED_ARCHIVE.search(path.name) and path.is_file())


def read_members(source: Path, path: Path) -> Iterator[Member]:
    """One loose file of `source`, or an archive's files in a single pass. Nothing is extracted."""
    place = path.relative_to(source.parent).parts
    if not is_archive(path):
        if found := role(path.name):
            _check_size(path.stat().st_size, str(path))
            yield Member(*found, _split_named(place[:-1]), str(path), path.read_bytes())
        return
    try:
        with tarfile.open(path, "r:*") as archive:
            while entry := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it remembers every member
                inside = PurePosixPath(entry.name)
                if entry.isfile() and (found := role(inside.name)) and (file := archive.extractfile(entry)):
                    origin = f"{path}:{entry.name}"
                    _check_size(entry.size, origin)
                    yield Member(*found, _split_named((*place, *inside.parts[:-1])), origin, file.read())
            # Only the compressed stream's end shows that it is whole.
            while archive.fileobj and archive.fileobj.read(1 << 20):
                pass
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: truncated or damaged archive ({error}). Download it again.") from error


def _check_size(size: int, origin: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{origin}: past the limit of {MAX_FILE_BYTES >> 20} MiB for one file. Remove it.")


def _split_named(place: tuple[str, ...]) -> Split | None:
    """The split in the innermost folder or archive name that has one."""
    words = (word for part in reversed(place) for word in re.split(r"[^a-z]+", part.lower()))
    return next((_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS), None)
