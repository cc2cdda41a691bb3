"""Words that come from outside a document: JSON and TSV files, and records given in Python."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from tsrlab.documents.geometry import Size
from tsrlab.documents.ink import check_fit
from tsrlab.documents.tesseract import words_from_tsv
from tsrlab.errors import InputError
from tsrlab.words import Word, place_in_text, records_from_json, words_from_records

WordSource = str | Path | Iterable[Mapping[str, Any]]
ENDINGS = ("_words.json", ".json", ".tsv")
MAX_FILE_BYTES = 64 << 20


class GivenWords(NamedTuple):
    """`numbered` words come with their reading order."""

    words: tuple[Word, ...] = ()
    numbered: bool = False


def word_file_names(document: Path) -> list[str]:
    """A JSON file beside a PDF is about something else: a list of words has no pages."""
    endings = [".tsv"] if document.suffix.lower() == ".pdf" else ENDINGS
    return [stem + ending for stem in (document.name, document.stem) for ending in endings]


def find_words(document: Path, folder: Path | None = None) -> Path | None:
    """The words file of the document's name: in `folder`, beside the document, or in a `words` folder."""
    folders = [folder, document.parent, document.parent / "words", document.parent.parent / "words"]
    names = word_file_names(document)
    files = (folder / name for folder in folders if folder for name in names)
    return next((file for file in files if file.is_file()), None)


def is_tsv(source: WordSource | None) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == ".tsv"


def read_tsv(source: WordSource, size: Size, page: int) -> GivenWords:
    return GivenWords(words_from_tsv(_content(Path(str(source))), str(source), size, page))


def read_records(source: WordSource, image: Image.Image) -> GivenWords:
    origin, records = "words", source
    if isinstance(source, str | Path):
        origin, records = str(source), records_from_json(_content(Path(source)), str(source))
    listed: Any = list(records) if isinstance(records, Iterable) else records
    words = tuple(word for word in words_from_records(listed, origin) if word.text.strip())
    check_fit(words, image, origin)
    return GivenWords(words, len(set(map(place_in_text, listed))) == len(listed) > 1)


def _content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: past the limit of {MAX_FILE_BYTES >> 20} MiB. Give one document's words."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give a readable words file.") from error
