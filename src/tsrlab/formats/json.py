"""Tables to and from our own lossless JSON."""

import json
from typing import Any

from tsrlab.errors import InputError
from tsrlab.table import Cell, Table
from tsrlab.words import Word, words_from_records

FORMAT, VERSION = "tsrlab-table", 1


def write_json(table: Table) -> str:
    return json.dumps(table_to_record(table), ensure_ascii=False)


def table_to_record(table: Table) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "row_edges": table.row_edges,
        "column_edges": table.column_edges,
        "cells": [cell._asdict() | {"words": _word_records(cell.words)} for cell in table.cells],
        "unassigned": _word_records(table.unassigned),
        "confidence": table.confidence,
    }


def _word_records(words: tuple[Word, ...]) -> list[dict[str, Any]]:
    return [{"text": text, "bbox": box} for text, box in words]


def read_json(text: str | bytes) -> Table:
    try:
        record = json.loads(text)
    except ValueError as error:
        raise InputError(f"not valid JSON ({error}). Write it with Table.to_json.") from error
    return table_from_record(record)


def table_from_record(record: Any) -> Table:
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f'not a table: "format" is not "{FORMAT}". Write it with Table.to_json.')
    if record.get("version") != VERSION:
        raise InputError(f"table format version {record.get('version')} is unknown. Upgrade tsrlab.")
    try:
        cells = tuple(_cell(**fields) for fields in record["cells"])
        unassigned = words_from_records(record["unassigned"], "unassigned")
        edges = tuple(record["row_edges"]), tuple(record["column_edges"])
        return Table(cells, *edges, unassigned, record.get("confidence"))
    except (KeyError, TypeError) as error:
        raise InputError(f"a field is missing or wrong ({error}). Write it with Table.to_json.") from error


def _cell(text: str = "", box: Any = None, words: Any = (), **fields: Any) -> Cell:
    if not isinstance(text, str) or (box is not None and len(box) != 4):
        raise TypeError("a cell needs a string as text and four numbers as box")
    return Cell(
        text=text, box=box and tuple(box), words=words_from_records(words, "words") if words else (), **fields
    )
