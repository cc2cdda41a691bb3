"""Tables to and from HTML."""

import re
from html import escape

from lxml import etree

from tsrlab.errors import InputError
from tsrlab.table import Cell, Table, check_size

MAX_HTML_CHARACTERS = 10_000_000
_BREAKS = ("br", "p", "div", "li", "tr", "td", "th")
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")
_LEADING_DIGITS = re.compile(r"\s*\+?0*(\d{1,18})", re.ASCII)


def write_html(table: Table) -> str:
    rows = ["<tr>" + "".join(map(_cell_html, row)) + "</tr>" for row in table.rows()]
    sections = {"thead": rows[: table.header_rows], "tbody": rows[table.header_rows :]}
    return (
        "<table>" + "".join(f"<{tag}>{''.join(r)}</{tag}>" for tag, r in sections.items() if r) + "</table>"
    )


def _cell_html(cell: Cell) -> str:
    """Header cells are `td` in `thead`: PubTabNet's TEDS, which many score with, does not read `th`."""
    spans = {"colspan": cell.column_span, "rowspan": cell.row_span}
    attributes = "".join(f' {name}="{span}"' for name, span in spans.items() if span > 1)
    text = escape(cell.text, quote=False).replace("\n", "<br>")
    return f"<td{attributes}>{text}</td>"


def parse_html(html: str) -> etree._Element | None:
    """The document's root, or None if it is blank."""
    if len(html) > MAX_HTML_CHARACTERS:
        raise InputError(f"the HTML is past the limit of {MAX_HTML_CHARACTERS:,} characters. Split it.")
    parser = etree.HTMLParser(remove_comments=True, remove_pis=True, encoding="utf-8")
    return etree.fromstring(html.encode(errors="replace"), parser) if html.strip() else None


def read_html(html: str) -> Table:
    """Read the one table in `html` as a browser would show it; short rows are filled with blank cells."""
    root = parse_html(html)
    tables = [] if root is None else root.xpath("//table[not(ancestor::table)]")
    if len(tables) > 1:
        raise InputError(f"the HTML holds {len(tables)} tables. Give one at a time.")
    if root is None or not (tables or root.xpath("//td|//th")):
        raise InputError("the HTML holds no table. Give a <table> with <tr> and <td> elements.")
    etree.strip_elements(root, "script", "style", with_tail=False)
    rows: list[list[etree._Element]] = []
    _collect_rows(tables[0] if tables else root, rows)
    return _lay_out(rows)


def _collect_rows(parent: etree._Element, rows: list[list[etree._Element]]) -> None:
    """Cells outside any `tr`, as Table Transformer writes its headers, form a row too."""
    in_row = parent.tag == "tr"
    if in_row:
        rows.append([])
    for child in parent:
        if child.tag in ("td", "th"):
            if not in_row:
                rows.append([])
                in_row = True
            rows[-1].append(child)
        elif child.tag != "caption":
            before = len(rows)
            _collect_rows(child, rows)
            in_row &= len(rows) == before


def _lay_out(rows: list[list[etree._Element]]) -> Table:
    rows.sort(key=lambda row: bool(row) and _section(row[0]) == "tfoot")
    header_rows = _header_rows(rows)
    cells = []
    busy_until: list[int] = []  # per column, the first row that no span from above covers
    for row, elements in enumerate(rows):
        column = 0
        for element in elements:
            while column < len(busy_until) and busy_until[column] > row:
                column += 1
            row_span = column_span = 1
            if element.attrib:
                row_span, column_span = _span(element, "rowspan"), _span(element, "colspan") or 1
                check_size(row_span, column_span)
                row_span = min(row_span or len(rows), len(rows) - row)
            if column + column_span > len(busy_until):
                check_size(len(rows), column + column_span)
                busy_until += [0] * (column + column_span - len(busy_until))
            for offset in range(column_span):
                if busy_until[column + offset] > row:  # a span from above keeps its slot
                    column_span = offset
                    break
                busy_until[column + offset] = row + row_span
            if row < header_rows:
                header_rows = max(header_rows, row + row_span)
            cells.append(Cell(row, column, row_span, column_span, _text(element), row < header_rows))
            column += column_span
    return Table(_fill_and_trim(cells, len(rows), header_rows))


def _fill_and_trim(cells: list[Cell], rows: int, header_rows: int) -> tuple[Cell, ...]:
    """Cut spans that run off the right side, and put blank cells in the slots that nothing holds."""
    if not cells:
        return ()
    columns = max(cell.column + cell.column_span for cell in cells)
    if sum(cell.row_span * cell.column_span for cell in cells) < rows * columns:
        # Columns in which no cell starts are real only if every row reaches them.
        row_ends = {cell.row: cell.column + cell.column_span for cell in cells}
        columns = max(max(cell.column for cell in cells) + 1, min(row_ends.values()))
        cells = [cell._replace(column_span=min(cell.column_span, columns - cell.column)) for cell in cells]
        held = {
            (cell.row + down, cell.column + across)
            for cell in cells
            for down in range(cell.row_span)
            for across in range(cell.column_span)
        }
        slots = ((row, column) for row in range(rows) for column in range(columns))
        cells += [Cell(*slot, header=slot[0] < header_rows) for slot in slots if slot not in held]
    return tuple(cells)


def _section(cell: etree._Element) -> str | None:
    return next((section.tag for section in cell.iterancestors("thead", "tbody", "tfoot")), None)


def _header_rows(rows: list[list[etree._Element]]) -> int:
    """The leading rows in `thead`, or made of `th` apart from blank cells such as the corner."""
    count, in_thead = 0, False
    for index, row in enumerate(rows):
        if not row:
            continue
        all_th = any(c.tag == "th" for c in row) and all(c.tag == "th" or not _text(c) for c in row)
        if _section(row[0]) != "thead" and (not all_th or in_thead):
            break
        count, in_thead = index + 1, _section(row[0]) == "thead"
    return count


def _span(element: etree._Element, name: str) -> int:
    digits = _LEADING_DIGITS.match(element.get(name, ""))
    return int(digits[1]) if digits else 1


def _text(cell: etree._Element) -> str:
    if len(cell) == 0:
        return _SPACES.sub(" ", cell.text or "").strip()
    for element in cell.iterdescendants(*_BREAKS):
        element.text, element.tail = f" {element.text or ''}", f" {element.tail or ''}"
    return _SPACES.sub(" ", "".join(cell.itertext())).strip()
