"""Images to predict on, read in place, each with the words file of its name if there is one."""

from collections import Counter, defaultdict
from os.path import commonpath
from pathlib import Path

from tsrlab.data_modules.files import role
from tsrlab.errors import InputError
from tsrlab.images import open_image
from tsrlab.sample import Sample
from tsrlab.words import words_from_json


class ImageFiles:
    """An image's id is its stem or, where stems repeat, its path below the folder that all share."""

    def __init__(self, files: list[Path]) -> None:
        self.images: list[Path] = []
        self.words: dict[str, list[Path]] = defaultdict(list)
        for path in dict.fromkeys(path.absolute() for path in files):
            match role(path.name):
                case (_, "image"):
                    self.images.append(path)
                case (stem, "words"):
                    self.words[stem].append(path)
        self.stems = Counter(path.stem.casefold() for path in self.images)
        self.root = commonpath([path.parent for path in self.images]) if self.images else ""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Sample:
        path = self.images[index]
        is_unique = self.stems[path.stem.casefold()] == 1
        id = path.stem if is_unique else path.relative_to(self.root).as_posix()
        folders = (path.parent, path.parent / "words", path.parent.parent / "words")
        nearby = [
            folder / f"{path.stem}{ending}" for folder in folders for ending in ("_words.json", ".json")
        ]
        found = [file for file in nearby if file.is_file()]
        if not found and is_unique:
            found = self.words.get(path.stem, [])
        try:
            words = words_from_json(found[0].read_bytes(), str(found[0])) if found else ()
        except OSError as error:
            raise InputError(f"{found[0]}: {error.strerror}. Make it readable.") from error
        return Sample(id, id, open_image(path, str(path)), words)
