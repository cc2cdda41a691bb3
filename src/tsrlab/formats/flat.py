"""Formats without spans. A spanning cell's text stands in its first slot, or with `repeat_spans` in all."""

import csv
import io
import re
from typing import TYPE_CHECKING

from tsrlab.table import Table

if TYPE_CHECKING:
    from pandas import DataFrame

_SIGNED_NUMBER = re.compile(r"[+-][ $€£]*[\d.,' ]*([eE][+-]?\d+)? ?%?")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$]")


def _slots(table: Table, repeat_spans: bool) -> list[list[str]]:
    if repeat_spans:
        return [[table.cells[owner].text for owner in row] for row in table.owners.tolist()]
    rows, columns = table.shape
    slots = [[""] * columns for _ in range(rows)]
    for cell in table.cells:
        slots[cell.row][cell.column] = cell.text
    return slots


def write_csv(table: Table, repeat_spans: bool) -> str:
    output = io.StringIO()
    csv.writer(output).writerows([defuse(text) for text in row] for row in _slots(table, repeat_spans))
    return output.getvalue()


def defuse(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _column_names(table: Table) -> list[str]:
    """Stacked headers, joined column by column."""
    return [
        " ".join(filter(None, (table.cells[owner].text for owner in dict.fromkeys(column))))
        for column in table.owners[: table.header_rows].T.tolist()
    ]


def write_dataframe(table: Table, repeat_spans: bool) -> "DataFrame":
    from pandas import DataFrame

    names = _column_names(table) if table.header_rows else None
    return DataFrame(_slots(table, repeat_spans)[table.header_rows :], columns=names, dtype=str)


def write_markdown(table: Table, repeat_spans: bool) -> str:
    if not table.cells:
        return ""
    header = _column_names(table)
    rows = [
        [_escape(text) for text in row] for row in (header, *_slots(table, repeat_spans)[table.header_rows :])
    ]
    rows.insert(1, ["---"] * len(header))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _escape(text: str) -> str:
    return "<br>".join(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", text).splitlines())
