"""Tables to and from our own lossless JSON."""

import json
from typing import Any

from tsrlab.errors import InputError
from tsrlab.table import Cell, Source, Table
from tsrlab.words import word_records, words_from_records

FORMAT, VERSION = "tsrlab-table", 2  # version 1 had no source, confidence or warnings


def write_json(table: Table) -> str:
    return json.dumps(table_to_record(table), ensure_ascii=False)


def table_to_record(table: Table) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "source": table.source and table.source._asdict(),
        "confidence": table.confidence,
        "warnings": table.warnings,
        "row_edges": table.row_edges,
        "column_edges": table.column_edges,
        "cells": [cell._asdict() | {"words": word_records(cell.words)} for cell in table.cells],
        "unassigned": word_records(table.unassigned),
    }


def read_json(text: str | bytes) -> Table:
    try:
        record = json.loads(text)
    except ValueError as error:
        raise InputError(f"not valid JSON ({error}). Write it with Table.to_json.") from error
    return table_from_record(record)


def table_from_record(record: Any) -> Table:
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f'not a table: "format" is not "{FORMAT}". Write it with Table.to_json.')
    if record.get("version") not in (1, VERSION):
        raise InputError(f"table format version {record.get('version')} is unknown. Upgrade tsrlab.")
    try:
        cells = tuple(_cell(**fields) for fields in record["cells"])
        unassigned = words_from_records(record["unassigned"], "unassigned")
        edges = tuple(record["row_edges"]), tuple(record["column_edges"])
        source = _source(**record["source"]) if record.get("source") else None
        warnings = tuple(record.get("warnings", ()))
        return Table(cells, *edges, unassigned, record.get("confidence"), warnings, source)
    except (KeyError, TypeError) as error:
        raise InputError(f"a field is missing or wrong ({error}). Write it with Table.to_json.") from error


def _source(size: Any, **fields: Any) -> Source:
    return Source(size=tuple(size), **fields)


def _cell(text: str = "", box: Any = None, words: Any = (), **fields: Any) -> Cell:
    if not isinstance(text, str) or (box is not None and len(box) != 4):
        raise TypeError("a cell needs a string as text and four numbers as box")
    return Cell(
        text=text, box=box and tuple(box), words=words_from_records(words, "words") if words else (), **fields
    )
