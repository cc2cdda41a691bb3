"""The first pass over a source: it notes what each file is, and unpacks archives into one spool file each.

Images, labels and words come in any order and from different archives, so they are joined on disk.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple
from unicodedata import normalize

from tsrlab.data_modules.coco import coco_records
from tsrlab.data_modules.files import Split, is_archive, open_archive
from tsrlab.data_modules.labels import decode
from tsrlab.data_modules.pubtabnet import pubtabnet_name
from tsrlab.data_modules.splits import SPLIT_WORDS, split_named
from tsrlab.data_modules.yolo import BOX_LINE
from tsrlab.errors import InputError
from tsrlab.images import IMAGE_SUFFIXES

MAX_FILE_BYTES = 256 << 20
LABEL_KINDS = ("voc", "coco", "yolo", "pubtabnet", "scitsr")
_KINDS = dict.fromkeys(IMAGE_SUFFIXES, "image") | {
    ".pdf": "pdf",
    ".tsv": "tsv",
    ".chunk": "chunks",
    ".xml": "voc",
}
_KINDS |= dict.fromkeys((".yaml", ".yml", ".names", ".labels"), "classes")
SUFFIXES = (*_KINDS, ".json", ".jsonl", ".txt")
HEAD_BYTES = 1 << 16
_COCO_KEY = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
_OWN_FORMAT = "this is a labelling tool's own format. Export as PASCAL VOC, COCO or YOLO."


class Staged(NamedTuple):
    """A file, or one image's record in a file. `place` is its folder, starting with the source's name."""

    stem: str
    kind: str
    split: Split | None
    place: str
    origin: str
    path: str
    offset: int
    size: int

    def read(self) -> bytes:
        try:
            with Path(self.path).open("rb") as file:
                file.seek(self.offset)
                return file.read(self.size)
        except OSError as error:
            raise InputError(f"{self.origin}: {error.strerror}. Make it readable.") from error


def kind_by_name(name: str) -> str | None:
    """What a file is, where its name tells."""
    name = name.lower()
    if name == "annotations.xml":
        return None
    if name.endswith("_words.json"):
        return "words"
    return "classes" if name == "classes.txt" else _KINDS.get(name[name.rfind(".") :])


def kind_by_content(name: str, head: bytes) -> str | None:
    text = decode(head).lstrip()
    stem, _, suffix = name.lower().rpartition(".")
    match suffix:
        case "xml":
            return "own format" if "<annotations>" in text else "voc"
        case "jsonl":
            return "pubtabnet" if '"tokens"' in text else None
        case "txt" if BOX_LINE.match(text):
            return "yolo"
        case "txt":
            return "list" if stem in SPLIT_WORDS else None
        case "json" if _COCO_KEY.search(text) and stem != "notes":  # Label Studio's notes repeat the classes
            return "own format" if text.startswith("[") else "coco"
        case "json":
            return "scitsr" if '"start_row"' in text else "words"
    return None


def create_index(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript(
        f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE files ({', '.join(Staged._fields)});"
        "CREATE TABLE problems (message)"
    )
    return database


def stage(paths: list[str], root: Path, spool: Path) -> Path:
    """Note these files below `root`, and those inside them. Return the database of notes."""
    index = spool.with_suffix(".sqlite")
    with closing(create_index(index)) as database, spool.open("wb") as file:
        stager = _Stager(str(root), file)
        database.execute("BEGIN")
        notes = (staged for path in paths for staged in stager.read(path))
        database.executemany(f"INSERT INTO files VALUES ({', '.join('?' * len(Staged._fields))})", notes)
        database.executemany("INSERT INTO problems VALUES (?)", zip(stager.problems))
        database.commit()
    return index


class _Stager:
    def __init__(self, root: str, spool: IO[bytes]) -> None:
        self.root, self.spool = root, spool
        self.problems: list[str] = []

    def read(self, path: str) -> Iterator[Staged]:
        place = path.removeprefix(self.root).replace("\\", "/").lstrip("/")
        if is_archive(path):
            with open_archive(path) as members:
                for name, size, file in members:
                    if name.lower().endswith(SUFFIXES) and not name.rpartition("/")[2].startswith("."):
                        yield from self._file(f"{place}/{name}", f"{path}:{name}", size, file, None)
            return
        try:
            loose = Path(path).open("rb")  # noqa: SIM115
        except OSError as error:
            self.problems.append(f"{path}: {error.strerror}. Make it readable, or remove it.")
            return
        with loose:
            yield from self._file(place, path, Path(path).stat().st_size, loose, path)

    def _file(self, name: str, origin: str, size: int, file: IO[bytes], path: str | None) -> Iterator[Staged]:
        """A loose file has a `path`, and stays there."""
        if not origin.isascii() and origin != origin.encode(errors="replace").decode():
            self.problems.append(f"{origin!a}: its name is not UTF-8. Rename it.")
            return
        place, _, base = name.rpartition("/")
        if size > MAX_FILE_BYTES and not base.lower().endswith(".jsonl"):
            raise InputError(
                f"{origin}: past the limit of {MAX_FILE_BYTES >> 20} MiB for one file. Remove or split it."
            )
        head = b"" if (kind := kind_by_name(base)) else file.read(HEAD_BYTES)
        match kind := kind or kind_by_content(base, head):
            case "own format":
                self.problems.append(f"{origin}: {_OWN_FORMAT}")
            case "coco":
                for image, record in coco_records(head + file.read(), origin):
                    yield self._record(kind, image, None, name, f"{origin}: {image}", record)
            case "pubtabnet":
                yield from self._lines(head, file, name, origin)
            case "list":
                for line in filter(str.strip, decode(head + file.read()).splitlines()):
                    yield Staged(_stem(line.strip()), kind, split_named(base), place, origin, "", 0, 0)
            case str():
                stem = normalize("NFC", base.rpartition(".")[0])
                stem = stem.removesuffix("_words") if kind == "words" else stem
                location = (path, 0, size) if path else self._spooled(head + file.read())
                yield Staged(stem, kind, split_named(place), place, origin, *location)

    def _lines(self, head: bytes, file: IO[bytes], name: str, origin: str) -> Iterator[Staged]:
        rest = iter(lambda: file.readline(MAX_FILE_BYTES), b"")
        for number, line in enumerate(chain(BytesIO(head + next(rest, b"")), rest), start=1):
            if line.strip():
                try:
                    image, split = pubtabnet_name(line, f"{origin}:{number}")
                except InputError as error:
                    self.problems.append(str(error))
                else:
                    yield self._record("pubtabnet", image, split, name, f"{origin}:{number}", line)

    def _record(
        self, kind: str, image: str, split: Split | None, name: str, origin: str, content: bytes
    ) -> Staged:
        folder = image.replace("\\", "/").rpartition("/")[0]
        place = f"{name.rpartition('/')[0]}/{folder}"
        return Staged(_stem(image), kind, split or split_named(name), place, origin, *self._spooled(content))

    def _spooled(self, content: bytes) -> tuple[str, int, int]:
        return self.spool.name, self.spool.tell(), self.spool.write(content)


def _stem(image: str) -> str:
    """From an image's name, path or stem, as any system writes it."""
    name = normalize("NFC", re.split(r"[/\\]", image)[-1])
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name
