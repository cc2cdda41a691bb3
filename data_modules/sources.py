"""From what `--data.source` says to prepared shards, with a report of what they hold."""

import logging
from pathlib import Path
from typing import NamedTuple

from tsrlab.data_modules.files import SPLITS, Split
from tsrlab.data_modules.hub import REPOSITORIES, prepare_named
from tsrlab.data_modules.prepare import prepare
from tsrlab.data_modules.remote import fetch, is_url, mirror
from tsrlab.data_modules.shards import LEFT_OUT, MANIFEST, ShardedTables, is_prepared, read_manifest

log = logging.getLogger(__name__)
GENERATED = "generated"
WORDS_REMEDY = "Put <name>_words.json or the page's PDF beside each image, or add --data.ocr true."
_COUNTED = {
    "voc": "from PASCAL VOC",
    "coco": "from COCO",
    "yolo": "from YOLO",
    "pubtabnet": "from PubTabNet",
    "scitsr": "from SciTSR",
    "cropped": "cut from pages",
    "tiled": "with boxes fitted to their grid",
    "pdf": "with words from a PDF",
    "ocr": "with words from OCR",
}


class Prepared(NamedTuple):
    folder: Path
    url: str | None = None

    def tables(self, split: Split) -> ShardedTables:
        return ShardedTables(self.folder, split, self.url)

    def left_out(self) -> list[str]:
        if self.url:
            fetch(self.url, self.folder / LEFT_OUT)
        return (self.folder / LEFT_OUT).read_text("utf-8").splitlines()


def is_path(source: str) -> bool:
    """A file or folder that is named like a data set of the hub comes first."""
    is_named = source in REPOSITORIES and not Path(source).exists()
    return not (source == GENERATED or is_url(source) or is_named)


def open_source(source: str, cache: Path, ocr: bool = False, listed: int | None = 5) -> Prepared:
    """Prepare a labelled source if need be, and report on it, naming `listed` of the tables left out."""
    path = Path(source).expanduser()
    if is_url(source):
        prepared = Prepared(mirror(source, MANIFEST, cache), source)
    elif not is_path(source):
        prepared = Prepared(prepare_named(source, cache))
    else:
        prepared = Prepared(path if is_prepared(path) else prepare(path, cache, ocr))
    _report(source, prepared, listed)
    return prepared


def _report(source: str, prepared: Prepared, listed: int | None) -> None:
    manifest = read_manifest(prepared.folder)
    sizes = ", ".join(f"{sum(manifest['splits'][split].values()):,} {split}" for split in SPLITS)
    log.info("%s: %s tables", source, sizes)
    if counts := manifest.get("counts"):
        log.info(
            "  %s", ", ".join(f"{counts[name]:,} {text}" for name, text in _COUNTED.items() if name in counts)
        )
    if drawn := manifest.get("drawn_splits"):
        log.info("  It names no %s split, so whole documents were drawn for that.", " or ".join(drawn))
    if problems := prepared.left_out():
        shown = "\n  ".join(problems[:listed])
        log.warning(
            "Left out %d tables, all listed in %s:\n  %s", len(problems), prepared.folder / LEFT_OUT, shown
        )
    if wordless := manifest["without_words"]:
        log.warning(
            "%d tables have no words, so their cells have no text to score. %s", wordless, WORDS_REMEDY
        )
