"""Which split a table is in: the one that its source names, or one drawn for its whole document."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

from tsrlab.data_modules.files import SPLITS, Split

HELD_OUT = 0.1  # the share of documents for each of val and test
SPLIT_WORDS: dict[str, Split] = {split: split for split in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}
# Label Studio puts a hash before a name. Roboflow puts one after it, another for each augmented copy.
UPLOAD_PREFIX = re.compile(r"^(?!(?:19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}(?:-|__)")  # but a date is no hash
_TOOL_MARKS = re.compile(rf"{UPLOAD_PREFIX.pattern}|_[A-Za-z]{{3,4}}\.rf\.\w+$")
_PART = r"(?:^|[-_. ]+)(?:page|p|table|t)[-_ ]?\d{1,4}"
_PARTS = re.compile(rf"(?:{_PART})+$", re.IGNORECASE)
_TABLE = re.compile(r"[-_. ](?:table|t)[-_ ]?\d+$", re.IGNORECASE)
_PAGE = re.compile(r"(?:^|[-_. ])(?:page|p)[-_ ]?(\d+)", re.IGNORECASE)


@lru_cache(maxsize=1024)
def split_named(place: str) -> Split | None:
    """The split in the innermost folder or archive name that has one."""
    words = (word for part in reversed(place.split("/")) for word in re.split(r"[^a-z]+", part.lower()))
    return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)


def original_name(stem: str) -> str:
    """An image's name before a labelling tool changed it."""
    return _TOOL_MARKS.sub("", stem)


def document_and_page(stem: str) -> tuple[str, int | None]:
    """`report_page_3_table_1` is page 3 of `report`. The document is "" if the name has nothing else."""
    name = original_name(stem)
    parts = _PARTS.search(name)
    if not parts:
        return name, None
    page = _PAGE.search(parts[0])
    return name[: parts.start()], int(page[1]) if page else None


def is_table_crop(stem: str) -> bool:
    return bool(_TABLE.search(original_name(stem)))


def draw_splits(documents: Iterable[str], held_out: tuple[Split, ...]) -> dict[str, Split]:
    """The documents that leave the training set.

    Each has its own seeded lot, so it stays in its split when others are added. Only a split that the lots
    would leave empty takes the next document.
    """
    lots = sorted((_lot(document), document) for document in set(documents))
    drawn: dict[str, Split] = {}
    for number, split in enumerate(held_out, start=1):
        due = sum(lot < number * HELD_OUT for lot, _ in lots)
        spared = 1 + len(held_out) - number  # one to train on, and one for each later split
        end = min(max(due, len(drawn) + 1), len(lots) - spared)
        drawn |= {document: split for _, document in lots[len(drawn) : max(0, end)]}
    return drawn


def _lot(document: str) -> float:
    return int.from_bytes(hashlib.sha256(document.encode()).digest()[:8]) / 2**64
