"""Words with their boxes, and the dot leaders among them."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from tsrlab.errors import InputError

Box = tuple[float, float, float, float]
"""Left, top, right, bottom, in pixels from the image's top left corner."""

DOTS = ".·…"
LEADER_DOTS = 4  # three dots are an ellipsis, which tables use for a missing value
_LONG_RUN = re.compile(rf"(?:^| )[{DOTS}](?: ?[{DOTS}]){{{LEADER_DOTS - 1}}}[{DOTS}]*(?: |$)")


class Word(NamedTuple):
    text: str
    box: Box


def words_from_records(records: Iterable[Mapping[str, Any]], origin: str) -> tuple[Word, ...]:
    """Read `{"text", "bbox"}` records, ordered by PubTables-1M's block, line and span numbers if given."""
    try:
        ordered = sorted(records, key=place_in_text)
        return tuple(Word(_text(record["text"]), _box(*record["bbox"])) for record in ordered)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"{origin}: not a list of words ({type(error).__name__}: {error}). "
            'Give each word as {"text": "...", "bbox": [x0, y0, x1, y1]}, in pixels.'
        ) from error


def place_in_text(record: Mapping[str, Any]) -> tuple[int, int, int]:
    return record.get("block_num", 0), record.get("line_num", 0), record.get("span_num", 0)


def word_records(words: Iterable[Word]) -> list[dict[str, Any]]:
    return [{"text": text, "bbox": box} for text, box in words]


def records_from_json(content: bytes, origin: str) -> Any:
    """The list of words, which Table Transformer also takes under the key "words"."""
    try:
        records = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: not valid JSON ({error}). Save it again as a JSON list.") from error
    return records.get("words", records) if isinstance(records, dict) else records


def words_from_json(content: bytes, origin: str) -> tuple[Word, ...]:
    return words_from_records(records_from_json(content, origin), origin)


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError(f"a word's text is {value!r}")
    return str(value)


def _box(x0: float, y0: float, x1: float, y1: float) -> Box:
    x0, y0, x1, y1 = float(x0), float(y0), float(x1), float(y1)
    if not math.isfinite(x0 + y0 + x1 + y1):
        raise ValueError("a coordinate is not finite")
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def dot_leaders(words: Sequence[Word]) -> list[bool]:
    """Mark the words that are dot leaders.

    A table has leaders if it has a close run of dots that is longer than an ellipsis. All its words of dots
    are then leaders, since long text cuts some runs short.
    """
    dotted = [_is_dots(word.text) for word in words]
    run, reach = 0, (0.0, 0.0)
    for text, (left, top, right, bottom) in compress(words, dotted):
        run = len(text) + (run if reach[0] <= left <= reach[1] else 0)
        if run >= LEADER_DOTS:
            return dotted
        reach = left + 1e-6, right + max(bottom - top, 3 * (right - left))
    return [False] * len(words)


def without_leaders(texts: Sequence[str]) -> list[str]:
    """The same rule for a table's cell texts, where a run is close if it lies in one cell."""
    if not any(map(_LONG_RUN.search, texts)):
        return list(texts)
    return [" ".join(word for word in text.split(" ") if not _is_dots(word)) for text in texts]


def _is_dots(text: str) -> bool:
    return bool(text) and not text.strip(DOTS)
