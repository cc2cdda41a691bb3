"""The files of a source, whether loose or in archives, and what each is for."""

import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from tsrlab.errors import InputError
from tsrlab.images import IMAGE_SUFFIXES

Split = Literal["train", "val", "test"]
Kind = Literal["image", "labels", "words"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".zip")
# PubTables-1M's other archives hold whole pages and article-level annotations.
_UNRELATED_ARCHIVE = re.compile(r"-(Detection_|PDF_Annotations)")
_CHUNK = 1 << 20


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


def is_archive(path: Path | str) -> bool:
    return str(path).lower().endswith(ARCHIVE_SUFFIXES)


def walk(source: Path, skip: Path | None = None) -> Iterator[str]:
    """All files but hidden ones and those in `skip`, in a fixed order. Strings, as there may be millions."""
    if not source.exists():
        raise InputError(
            f"{source}: no such file or folder. Give a path to tables, a URL of prepared ones, "
            "'pubtables-1m', 'fintabnet.c' or 'generated'."
        )
    if source.is_file():
        yield str(source)
    seen = {skip.resolve()} - {source.resolve()} if skip else set()
    for folder, subfolders, names in os.walk(source, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        wanted = (name for name in names if not (name.startswith(".") or _UNRELATED_ARCHIVE.search(name)))
        yield from (f"{folder}{os.sep}{name}" for name in sorted(wanted))


def list_files(source: Path) -> list[Path]:
    """A source's images, XML, JSON and archives."""
    if source.is_file():
        return [source]
    paths = map(Path, walk(source))
    return sorted(path for path in paths if (role(path.name) or is_archive(path)) and path.is_file())


@contextmanager
def open_archive(path: str) -> Iterator[Iterator[tuple[str, int, IO[bytes]]]]:
    """Each file's name, size and content, in one pass. Nothing is extracted, so no name is used as a path."""
    try:
        yield _zip_members(path) if path.lower().endswith(".zip") else _tar_members(path)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the archive's
            raise
        raise InputError(f"{path}: truncated or damaged archive ({error}). Download it again.") from error


def _tar_members(path: str) -> Iterator[tuple[str, int, IO[bytes]]]:
    with tarfile.open(path, "r:*") as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or it remembers every member
            if entry.isfile() and (file := archive.extractfile(entry)):
                yield entry.name, entry.size, file
        # tarfile stops silently at a cut or damaged header. A whole archive ends in blocks of zeros.
        stream = archive.fileobj
        while rest := stream.read(_CHUNK):
            if rest.strip(b"\0"):
                raise EOFError("a header is unreadable")
        if stream.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("its end is missing")


def _zip_members(path: str) -> Iterator[tuple[str, int, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.is_dir():
                continue
            try:
                file = archive.open(entry)
            except RuntimeError as error:  # a password, or a compression that Python lacks
                raise InputError(f"{path}: {error}. Extract it, and give the folder.") from error
            with file:
                yield entry.filename.replace("\\", "/"), entry.file_size, file
