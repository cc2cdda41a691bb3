"""ICDAR-2013's and PubTabNet's tables, which are labelled by other conventions than the models learned."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from lxml import etree
from robustness_cases import Case, case_of, letters

from tsrlab.data_modules.cache import default_cache
from tsrlab.data_modules.files import SPLITS
from tsrlab.data_modules.sources import open_source
from tsrlab.documents.pdf import open_pdf
from tsrlab.errors import InputError
from tsrlab.table import Cell, Table


def pubtabnet_cases(source: str) -> Iterator[Case]:
    """It has one box per cell, and those are given as the words."""
    prepared = open_source(source, default_cache())
    for tables in map(prepared.tables, SPLITS):
        for index in range(len(tables)):
            yield case_of(tables[index])._replace(plain=without_conventions)


def icdar_cases(folder: Path) -> Iterator[Case]:
    """Each table from its PDF, with its page and box."""
    if not (pdfs := sorted(folder.glob("*.pdf"))):
        raise InputError(
            f"{folder}: it holds no PDF. Give ICDAR-2013's, each with its -reg.xml and -str.xml."
        )
    for path in pdfs:
        regions = zip(_regions(path, "reg"), _regions(path, "str"), strict=True)
        for number, (place, content) in enumerate(regions, start=1):
            page = int(place.get("page"))
            with open_pdf(path) as pdf:
                _, height = pdf.page(page).size
            left, low, right, high = (
                float(place.find("bounding-box").get(x)) for x in ("x1", "y1", "x2", "y2")
            )
            options = {"page": page, "box": (left, height - high, right, height - low)}
            truth = _with_blanks(list(map(_cell, content.findall("cell"))))
            yield Case(f"{path.stem}-{number}", path, options, truth, without_conventions)


def _regions(pdf: Path, kind: str) -> list[etree._Element]:
    path = pdf.with_name(f"{pdf.stem}-{kind}.xml")
    if not path.is_file():
        raise InputError(f"{path}: no such file. Put each PDF's -reg.xml and -str.xml beside it.")
    return etree.parse(path, etree.XMLParser(recover=True)).findall(".//region")  # some files have typos


def _cell(element: etree._Element) -> Cell:
    row, column = int(element.get("start-row")), int(element.get("start-col"))
    last_row, last_column = int(element.get("end-row", row)), int(element.get("end-col", column))
    return Cell(row, column, last_row - row + 1, last_column - column + 1, element.findtext("content") or "")


def without_conventions(table: Table) -> Table:
    """Without spaces, punctuation, blank rows and columns, and the span of a title across all columns."""
    return _with_blanks(
        [
            Cell(*cell[:3], 1 if cell.column_span == table.shape[1] else cell.column_span, text)
            for cell in table.cells
            if (text := letters(cell.text))
        ]
    )


def _with_blanks(cells: list[Cell]) -> Table:
    """The grid of the rows and columns in which a cell starts."""
    rows, columns = sorted({cell.row for cell in cells}), sorted({cell.column for cell in cells})
    free = set(product(range(len(rows)), range(len(columns))))
    placed = []
    for cell in cells:
        down = [place for place, row in enumerate(rows) if 0 <= row - cell.row < cell.row_span]
        across = [
            place for place, column in enumerate(columns) if 0 <= column - cell.column < cell.column_span
        ]
        placed.append(Cell(down[0], across[0], len(down), len(across), cell.text))
        free -= set(product(down, across))
    return Table((*placed, *(Cell(*slot) for slot in free)))
