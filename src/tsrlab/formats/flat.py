"""Formats without spans. A spanning cell's text stands in its first slot, and its other slots are blank."""

import csv
import io
import re

from tsrlab.table import Table

_SIGNED_NUMBER = re.compile(r"[+-][ $€£]*[\d.,' ]*([eE][+-]?\d+)? ?%?")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$]")


def _slots(table: Table) -> list[list[str]]:
    rows, columns = table.shape
    slots = [[""] * columns for _ in range(rows)]
    for cell in table.cells:
        slots[cell.row][cell.column] = cell.text
    return slots


def write_csv(table: Table) -> str:
    output = io.StringIO()
    csv.writer(output).writerows([defuse(text) for text in row] for row in _slots(table))
    return output.getvalue()


def defuse(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def write_markdown(table: Table) -> str:
    """Markdown has exactly one header row, so stacked headers are joined column by column."""
    if not table.cells:
        return ""
    header = [
        " ".join(filter(None, (table.cells[owner].text for owner in dict.fromkeys(column))))
        for column in table.owners[: table.header_rows].T.tolist()
    ]
    rows = [[_escape(text) for text in row] for row in (header, *_slots(table)[table.header_rows :])]
    rows.insert(1, ["---"] * len(header))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _escape(text: str) -> str:
    return "<br>".join(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", text).splitlines())
