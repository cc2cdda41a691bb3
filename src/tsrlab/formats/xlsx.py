"""Tables as Excel workbooks: spans are merged cells, and only what is plainly a number becomes one."""

import io
import re
from typing import Any

from xlsxwriter import Workbook

from tsrlab.errors import InputError
from tsrlab.table import Table

MAX_COLUMNS, MAX_CHARACTERS, MAX_DIGITS = 16_384, 32_767, 15  # Excel's own
# No leading zero and no comma: 007 is a code, and 1,234 is another number in another country.
_NUMBER = re.compile(r"[-−]?(?:0|[1-9][0-9]*)(?:\.([0-9]+))?")


def write_xlsx(table: Table) -> bytes:
    if table.shape[1] > MAX_COLUMNS or any(len(cell.text) > MAX_CHARACTERS for cell in table.cells):
        raise InputError(
            f"XLSX holds at most {MAX_COLUMNS:,} columns and {MAX_CHARACTERS:,} characters in a cell. "
            "Choose another format."
        )
    output = io.BytesIO()
    with Workbook(output, {"in_memory": True}) as workbook:
        sheet, styles = workbook.add_worksheet("Table"), {}
        for cell in table.cells:
            number = _NUMBER.fullmatch(cell.text) if sum(map(str.isdigit, cell.text)) <= MAX_DIGITS else None
            digits = f"0.{'0' * len(number[1] or '')}".rstrip(".") if number else "@"
            key = cell.row < table.header_rows, digits
            if key not in styles:
                styles[key] = workbook.add_format(
                    {"bold": key[0], "num_format": digits, "text_wrap": True, "valign": "top"}
                )
            place = cell.row, cell.column
            if cell.row_span * cell.column_span > 1:
                last = cell.row + cell.row_span - 1, cell.column + cell.column_span - 1
                sheet.merge_range(*place, *last, "", styles[key])
            if number:
                sheet.write_number(*place, float(cell.text.replace("−", "-")), styles[key])
            elif cell.text:
                _write_text(sheet, place, cell.text, styles[key])
        for column, width in enumerate(_widths(table)):
            sheet.set_column(column, column, width)
    return output.getvalue()


def _write_text(sheet: Any, place: tuple[int, int], text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would pass this on as markup
        sheet.write_rich_string(*place, text[:1], text[1:2], text[2:], style)
    else:
        sheet.write_string(*place, text, style)


def _widths(table: Table) -> list[int]:
    widths = [6] * table.shape[1]
    for cell in table.cells:
        if cell.column_span == 1:
            widths[cell.column] = max(widths[cell.column], min(len(cell.text) + 2, 50))
    return widths
