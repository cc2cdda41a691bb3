"""PubTabNet's JSONL: HTML tokens, and a box around each cell's text."""

import json
import math
import re
from itertools import count

from tsrlab.data_modules.files import Split
from tsrlab.data_modules.splits import SPLIT_WORDS
from tsrlab.errors import InputError
from tsrlab.table import Cell, Table

DOCUMENT = re.compile(r"PMC\d+(?=_\d{3}_\d\d$)")
_TAG = re.compile(r"</?\w+>")
_FAULTS = (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError, RecursionError)


def _refuse(origin: str, error: Exception) -> InputError:
    return InputError(
        f"{origin}: not a PubTabNet record ({type(error).__name__}: {error}). "
        "Give one per line, with filename, html.structure.tokens and html.cells."
    )


def pubtabnet_name(line: bytes, origin: str) -> tuple[str, Split | None]:
    """The record's image and split."""
    try:
        record = json.loads(line)
        return str(record["filename"]), SPLIT_WORDS.get(str(record.get("split")).lower())
    except _FAULTS as error:
        raise _refuse(origin, error) from error


def read_pubtabnet(line: bytes, origin: str) -> list[Cell]:
    """Cells whose `box` is around their text."""
    try:
        html = json.loads(line)["html"]
        numbers = count()  # stand in for the texts, to find each cell's place in the grid
        tokens = (
            f"{next(numbers)}</td>" if token == "</td>" else token for token in html["structure"]["tokens"]
        )
        table = Table.from_html(f"<table>{''.join(tokens)}</table>")
        if next(numbers) != len(html["cells"]):
            raise ValueError("the structure has another number of cells")
        return [_filled(cell, html["cells"][int(cell.text)]) if cell.text else cell for cell in table.cells]
    except _FAULTS as error:
        raise _refuse(origin, error) from error


def _filled(cell: Cell, record: dict[str, list]) -> Cell:
    text = " ".join("".join(token for token in record["tokens"] if not _TAG.fullmatch(token)).split())
    if not text:
        return cell._replace(text="")
    left, top, right, bottom = map(float, record["bbox"])
    if not math.isfinite(left + top + right + bottom):
        raise ValueError("a bbox is not finite")
    return cell._replace(text=text, box=(left, top, right, bottom))
