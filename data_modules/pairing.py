"""Finds the image, the words and the split that belong to each staged label."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tsrlab.data_modules import pubtabnet
from tsrlab.data_modules.files import Split
from tsrlab.data_modules.splits import (
    UPLOAD_PREFIX,
    document_and_page,
    draw_splits,
    is_table_crop,
    original_name,
)
from tsrlab.data_modules.staging import LABEL_KINDS, Staged
from tsrlab.data_modules.yolo import class_names
from tsrlab.errors import InputError

WORD_KINDS = ("words", "tsv")
_NUMBERED = re.compile(r"(.+)[-_](\d+)")  # as pdftoppm names pages


class Page(NamedTuple):
    """A labelled image, with one table or several. `pdf_page` counts from 1, and is None if no name tells it."""

    id: str
    document: str
    split: Split | None
    labels: Staged
    image: Staged | None
    words: Staged | None
    pdf: Staged | None
    pdf_page: int | None
    classes: dict[int, str]


class Pairing:
    """`problems` and `drawn`, the splits that were made here, are known once `pages` has run."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.problems: list[str] = []
        self.drawn: tuple[Split, ...] = ()
        database.execute("CREATE INDEX by_stem ON files (stem)")
        self.pdfs: dict[str, list[Staged]] = defaultdict(list)
        for pdf in self._select("kind = 'pdf'"):
            self.pdfs[pdf.stem].append(pdf)

    def pages(self) -> Iterator[Page]:
        """In the order of their names, each with a split."""
        self.drawn = self._splits_to_draw()
        drawn = (
            draw_splits((page.document for page in self._paired() if page.split != "test"), self.drawn)
            if self.drawn
            else {}
        )
        for page in self._paired():
            yield page._replace(
                split="test" if page.split == "test" else drawn.get(page.document, page.split or "train")
            )

    def _splits_to_draw(self) -> tuple[Split, ...]:
        given = set()
        for page in self._paired():
            if page.split == "val":
                return ()
            given.add(page.split)
        # CVAT lists all images under train when a task has no subsets.
        if given <= {None} or (given == {"train"} and any(self._select("kind = 'list'"))):
            return "test", "val"
        return ("val",) if "train" in given and any(self._select("kind = 'scitsr'")) else ()

    def _select(self, condition: str, *values: str) -> Iterator[Staged]:
        return map(Staged._make, self.database.execute(f"SELECT * FROM files WHERE {condition}", values))

    def _paired(self) -> Iterator[Page]:
        self.problems = [message for (message,) in self.database.execute("SELECT message FROM problems")]
        for _, files in groupby(self._select("1 ORDER BY stem, rowid"), attrgetter("stem")):
            yield from self._named_alike(list(files))

    def _named_alike(self, files: list[Staged]) -> Iterator[Page]:
        labels, images = (
            [file for file in files if file.kind in kinds] for kinds in (LABEL_KINDS, ("image",))
        )
        pages, claimed = [], set()
        for label in labels:
            try:
                image = None if label.kind == "scitsr" else _nearest(label, images)
                claimed |= {image} if image else set(images)
                pages.append(self._page(label, image, files, len(labels) > 1))
            except InputError as error:
                self.problems.append(str(error))
        self.problems += [
            f"{image.origin}: it has no XML or other labels of the same name. Label or remove it."
            for image in images
            if image not in claimed
        ]
        yield from self._without_copies(pages) if len(pages) > 1 else pages

    def _without_copies(self, pages: list[Page]) -> Iterator[Page]:
        """An image that is labelled twice must not count twice, or land in two splits."""
        alike = defaultdict(list)
        for page in pages:
            alike[sha256((page.image or page.labels).read()).digest()].append(page)
        for first, *others in alike.values():
            if others:
                origins = " and ".join(page.labels.origin for page in others)
                self.problems.append(
                    f"{first.labels.origin}: {origins} has the same name and image. Remove all but one."
                )
            else:
                yield first

    def _page(self, labels: Staged, image: Staged | None, files: list[Staged], name_repeats: bool) -> Page:
        stem, home = labels.stem, image or labels
        if not (image or labels.kind == "scitsr"):
            raise InputError(f"{labels.origin}: there is no image named {stem}. Add it to the source.")
        if prefix := UPLOAD_PREFIX.match(stem):  # words files do not go through Label Studio
            files = files + [
                f for f in self._select("stem = ?", stem[prefix.end() :]) if f.kind in WORD_KINDS
            ]

        def beside(kind: str) -> Staged | None:
            return _nearest(home, [file for file in files if file.kind == kind])

        folder = home.place.partition("/")[2].replace("/", "-") if name_repeats else ""
        document, pdfs, pdf_page = self._provenance(labels)
        # CVAT writes each list several times.
        listed = _nearest(home, list({file.split: file for file in files if file.kind == "list"}.values()))
        return Page(
            f"{folder}-{stem}" if folder else stem,
            document or folder or (f"page {pdf_page}" if pdf_page else stem),
            listed.split if listed else labels.split or home.split,
            labels,
            image,
            beside("words") or beside("tsv") if image else beside("chunks"),
            _nearest(home, pdfs),
            pdf_page,
            self._classes(labels) if labels.kind == "yolo" else {},
        )

    def _provenance(self, labels: Staged) -> tuple[str, list[Staged], int | None]:
        """What the name tells: the document, the PDFs that it may be, and the page."""
        name = original_name(labels.stem)
        if labels.kind == "scitsr":
            return name.rpartition(".")[0], self.pdfs.get(name, []), None
        if article := pubtabnet.DOCUMENT.match(name):
            return article[0], [], None
        document, page = document_and_page(labels.stem)
        if name in self.pdfs:
            return document, self.pdfs[name], None
        if (numbered := _NUMBERED.fullmatch(name)) and numbered[1] in self.pdfs:
            return numbered[1], self.pdfs[numbered[1]], int(numbered[2])
        return document, [] if is_table_crop(name) else self.pdfs.get(document, []), page

    @cached_property
    def _class_lists(self) -> dict[Staged, dict[int, str]]:
        lists = {file: class_names(file.read(), file.origin) for file in self._select("kind = 'classes'")}
        return {file: names for file, names in lists.items() if names}

    def _classes(self, labels: Staged) -> dict[int, str]:
        lists = _all_nearest(labels, list(self._class_lists))
        if not lists:
            raise InputError(
                f"{labels.origin}: nothing names its classes. Add classes.txt, obj.names or data.yaml."
            )
        for other in lists[1:]:
            if self._class_lists[other] != self._class_lists[lists[0]]:
                raise InputError(
                    f"{labels.origin}: {lists[0].origin} and {other.origin} name its classes differently. Remove one."
                )
        return self._class_lists[lists[0]]


def _all_nearest(file: Staged, candidates: Sequence[Staged]) -> Sequence[Staged]:
    """Those that share most of the file's folders, wherever in their paths, and then its split."""
    if len(candidates) < 2:
        return candidates
    folders = set(file.place.split("/"))
    nearness = [
        (len(folders.intersection(other.place.split("/"))), other.split == file.split) for other in candidates
    ]
    best = max(nearness)
    return [other for other, near in zip(candidates, nearness, strict=True) if near == best]


def _nearest(file: Staged, candidates: Sequence[Staged]) -> Staged | None:
    found = _all_nearest(file, candidates)
    if len(found) > 1:
        raise InputError(f"{found[1].origin}: {found[0].origin} has the same name. Rename or remove one.")
    return found[0] if found else None
