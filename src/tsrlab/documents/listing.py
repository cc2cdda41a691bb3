"""The documents that files, folders and globs stand for, each with a name that no other has."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tsrlab.documents.outputs import LABEL_FOLDERS, OVERLAY_ENDING
from tsrlab.documents.pages import is_pdf
from tsrlab.documents.word_files import find_words, word_file_names
from tsrlab.errors import InputError
from tsrlab.images import IMAGE_SUFFIXES


class Listed(NamedTuple):
    id: str
    path: Path
    words: Path | None


def is_document(path: Path) -> bool:
    return is_pdf(path) or path.suffix.lower() in IMAGE_SUFFIXES


def files_of(source: str) -> list[Path]:
    """Hidden files and what `predict` wrote count only where they are named."""
    path = Path(source).expanduser().absolute()
    if path.is_file():
        return [path]
    matches = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not matches:
        raise InputError(f"{source}: no such file or folder. Give images, PDFs, folders of them or a glob.")
    files = [Path(match) for match in matches if not Path(match).is_dir()]
    for match in matches:
        for folder, subfolders, names in os.walk(match, followlinks=True):
            subfolders[:] = [
                name for name in subfolders if name[0] != "." and name not in LABEL_FOLDERS.values()
            ]
            files += (Path(folder, name) for name in names if name[0] != ".")
    return sorted(file for file in files if not file.name.endswith(OVERLAY_ENDING))


def list_documents(files: Iterable[Path], words_folder: Path | None = None) -> list[Listed]:
    """A document's id is its stem or, where outputs could clash, its path below the folder that all share."""
    files = list(dict.fromkeys(files))
    documents = list(filter(is_document, files))
    if not documents:
        return []
    root = os.path.commonpath([path.parent for path in documents])
    stems = Counter(path.stem.casefold() for path in documents)
    names = {path.name.casefold() for path in documents}
    by_name = {path.name: path for path in reversed(files)}

    def listed(path: Path) -> Listed:
        stem = path.stem.casefold()
        shorter = {stem[: match.start()] for match in re.finditer(r"-[pt]\d+(?=(-t\d+)?$)", stem)}
        is_unique = stems[stem] == 1 and not any(name in names for name in (stem, *shorter))
        is_unique &= not any(name in stems for name in shorter)
        if stems[stem] == 1:
            elsewhere = (by_name[name] for name in word_file_names(path) if name in by_name)
            words = find_words(path, words_folder) or next(elsewhere, None)
        else:  # namesakes have their words under their own relative paths
            words = find_words(path, words_folder and words_folder / path.parent.relative_to(root))
        return Listed(path.stem if is_unique else path.relative_to(root).as_posix(), path, words)

    return list(map(listed, documents))
