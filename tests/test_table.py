import csv
import io
import json
from dataclasses import replace

import openpyxl
import pytest
from lxml import html as lxml_html
from markdown_it import MarkdownIt

from helpers import text_table, texts
from tsrlab import Cell, InputError, Table, Word
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.grid import table_from_objects
from tsrlab.table import Source

STACKED = Table(
    (
        Cell(0, 0, row_span=2, text="Item", header=True),
        Cell(0, 1, column_span=2, text="Year", header=True),
        Cell(1, 1, text="A", header=True),
        Cell(1, 2, text="B", header=True),
        Cell(2, 0, text="x|y"),
        Cell(2, 1, text="<script>"),
        Cell(2, 2, text="two\nlines"),
    )
)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([Cell(0, 0, column_span=2), Cell(0, 1)], "overlaps"),
        ([Cell(0, 0), Cell(1, 1)], "no cell holds row 0, column 1"),
        ([Cell(0, 0), Cell(0, 1, row_span=0)], "no extent"),
        ([Cell(0, 0, row_span=10**9)], "limit"),
    ],
)
def test_an_invalid_grid_cannot_be_made(cells, cause):
    with pytest.raises(InputError, match=cause):
        Table(tuple(cells))


def test_html():
    assert STACKED.to_html() == (
        '<table><thead><tr><td rowspan="2">Item</td><td colspan="2">Year</td></tr><tr><td>A</td><td>B</td></tr>'
        "</thead><tbody><tr><td>x|y</td><td>&lt;script&gt;</td><td>two<br>lines</td></tr></tbody></table>"
    )


def test_markdown_joins_stacked_headers_and_escapes():
    assert STACKED.to_markdown().splitlines() == [
        "| Item | Year A | Year B |",
        "| --- | --- | --- |",
        r"| x\|y | \<script\> | two<br>lines |",
    ]
    assert text_table(["a", "b"]).to_markdown().splitlines() == ["|  |  |", "| --- | --- |", "| a | b |"]


def test_dataframe_has_the_same_headers_and_keeps_text_as_text():
    assert STACKED.to_dataframe().columns.tolist() == ["Item", "Year A", "Year B"]
    assert text_table(["007", ""]).to_dataframe().to_numpy().tolist() == [["007", ""]]


def test_csv_runs_no_formula_and_keeps_numbers():
    written = text_table(["=1+1", "@x", "-2+cmd|a", "-3.2", "+5%", "-", "007", 'a,"b"\nc']).to_csv()
    assert next(csv.reader(io.StringIO(written))) == [
        "'=1+1",
        "'@x",
        "'-2+cmd|a",
        "-3.2",
        "+5%",
        "-",
        "007",
        'a,"b"\nc',
    ]


def test_json_is_lossless_and_html_keeps_the_structure():
    for index in range(30):
        sample = GeneratedTables("val")[index]
        table = table_from_objects(sample.objects, sample.words)
        assert Table.from_json(table.to_json()) == table
        assert [cell[:6] for cell in Table.from_html(table.to_html()).cells] == [
            cell[:6] for cell in table.cells
        ]


def test_json_keeps_the_source_the_confidence_and_the_warnings():
    source = Source("a.pdf", 3, (612.0, 792.0), "pt", 90)
    table = replace(STACKED, confidence=0.25, warnings=("Look.",), source=source)
    read = Table.from_json(table.to_json())
    assert (read, read.source) == (table, source)


def test_json_of_version_1_opens_whole():
    written = (
        '{"format": "tsrlab-table", "version": 1, "row_edges": [0.0, 9.0], "column_edges": [0.0, 5.0, 9.5], '
        '"cells": [{"row": 0, "column": 0, "row_span": 1, "column_span": 2, "text": "b a", "header": true, '
        '"projected_row_header": false, "box": [1.0, 1.0, 8.0, 8.0], "words": [{"text": "b", "bbox": '
        '[5.0, 1.0, 8.0, 8.0]}, {"text": "a", "bbox": [1.0, 1.0, 4.0, 8.0]}]}], '
        '"unassigned": [{"text": "Note", "bbox": [0.0, 10.0, 9.0, 19.0]}]}'
    )
    words = Word("b", (5, 1, 8, 8)), Word("a", (1, 1, 4, 8))
    cell = Cell(0, 0, 1, 2, "b a", True, False, (1, 1, 8, 8), words)
    assert Table.from_json(written) == Table((cell,), (0, 9), (0, 5, 9.5), (Word("Note", (0, 10, 9, 19)),))


def sheet_of(table):
    return openpyxl.load_workbook(io.BytesIO(table.to_xlsx())).active


def test_xlsx_merges_spans_and_shares_the_header_rule():
    sheet = sheet_of(STACKED)
    assert {str(cells) for cells in sheet.merged_cells.ranges} == {"A1:A2", "B1:C1"}
    assert list(sheet.values)[:2] == [("Item", "Year", None), (None, "A", "B")]
    assert [cell.font.bold for cell in sheet["B"]] == [True, True, False]


def test_xlsx_makes_numbers_only_of_what_it_can_show_unchanged():
    (row,) = sheet_of(
        text_table(["-3.2", "1.50", "−4", "0", "007", "1,234", "1e5", "4" * 16, "1.", "٣"])
    ).rows
    assert [cell.value for cell in row] == [-3.2, 1.5, -4, 0, "007", "1,234", "1e5", "4" * 16, "1.", "٣"]
    assert [cell.number_format for cell in row[:3]] == ["0.0", "0.00", "0"]
    with pytest.raises(InputError, match="32,767"):
        text_table(["a" * 40_000]).to_xlsx()


def shown(html):
    cells = lxml_html.fromstring(html.replace("<br>", "\n")).findall(".//tbody//td")
    assert not any(len(cell) for cell in cells), "text became markup"
    return [cell.text for cell in cells]


def test_awkward_text_survives_every_writer():
    awkward = [
        "<script>x()</script>",
        "a|b",
        "a\\|b",
        "two\nlines",
        "007",
        "=1+1",
        "{=A1}",
        "<r><b></r>",
        "*a* &lt;",
    ]
    table = text_table(awkward)
    assert shown(table.to_html()) == awkward
    assert shown(MarkdownIt().enable("table").render(table.to_markdown())) == awkward
    assert [text.removeprefix("'") for text in next(csv.reader(io.StringIO(table.to_csv())))] == awkward
    assert [(cell.value, cell.data_type) for cell in sheet_of(table)[1]] == [(text, "s") for text in awkward]
    assert table.to_dataframe().iloc[0].tolist() == texts(Table.from_json(table.to_json()))[0] == awkward


def test_span_text_can_be_repeated():
    assert STACKED.to_csv().splitlines()[:2] == ["Item,Year,", ",A,B"]
    assert STACKED.to_csv(repeat_spans=True).splitlines()[:2] == ["Item,Year,Year", "Item,A,B"]
    body = Table((Cell(0, 0, row_span=2, text="a"), Cell(0, 1, text="1"), Cell(1, 1, text="2")))
    assert body.to_dataframe(repeat_spans=True).to_numpy().tolist() == [["a", "1"], ["a", "2"]]
    assert body.to_markdown(repeat_spans=True).endswith("| a | 1 |\n| a | 2 |\n")


def test_json_of_a_later_version_is_refused():
    with pytest.raises(InputError, match="Upgrade"):
        Table.from_json(json.dumps(json.loads(STACKED.to_json()) | {"version": 99}))


@pytest.mark.parametrize(
    "html",
    [
        "<table><thead><tr><td>a<td>b c</thead><tr><td>1 &lt; 2<td>é</table>",
        "<html><body><p>Here:</p><TABLE><caption>x</caption><TR><TH>a</TH><TH>b<br>c</TH></TR>"
        "<tr><td>1 < 2</td><td>&eacute;</td></tr></TABLE></body></html>",
        "```html\n<table>\n <tr>\n  <th> <b>a</b> </th>\n  <th>b&nbsp;c</th></tr>\n"
        "<tr><th>1 &#60; <!-- no -->2</th><td><i>é</i><style>td {}</style></td></tr></table>\n```",
        "<table><thead><th>a</th><th>b c</th></thead><tr><td>1 &lt; 2</td><td>é</td></tr></table>",
        '<?xml version="1.0" encoding="latin-1"?><tr><th>a</th><th>b c</th></tr><tr><td>1 &lt; 2</td><td>é</td></tr>',
        '<table><thead><tr><td colspan="x">a</td><td rowspan=" 1px">b c</td></tr></thead>'
        '<tr><td rowspan="7">1 &lt; 2</td><td colspan="5">é</td></tr></table>',
    ],
)
def test_html_as_people_write_it(html):
    assert Table.from_html(html) == text_table(["a", "b c"], ["1 < 2", "é"], header_rows=1)


def test_html_with_ragged_rows_crossing_spans_and_a_footer():
    assert texts(Table.from_html("<table><tr><td>a<td>b<td>c<tr><td>d</table>")) == [
        ["a", "b", "c"],
        ["d", "", ""],
    ]
    crossing = Table.from_html("<table><tr><td>a<td rowspan=2>b<tr><td colspan=2>c</table>")
    assert [cell[:5] for cell in crossing.cells] == [(0, 0, 1, 1, "a"), (0, 1, 2, 1, "b"), (1, 0, 1, 1, "c")]
    footer_first = "<table><tfoot><tr><td>sum</tfoot><tbody><tr><td>1<table><tr><td>2<td>3</table></table>"
    assert texts(Table.from_html(footer_first)) == [["1 2 3"], ["sum"]]
    covered = '<table><tbody><tr><td colspan="2" rowspan="2">a</td></tr><tr></tr></tbody></table>'
    assert Table.from_html(covered).to_html() == covered


@pytest.mark.parametrize(
    ("html", "cause"),
    [
        ("", "no table"),
        ("<p>Sorry</p>", "no table"),
        ("<table></table><table></table>", "2 tables"),
        ('<table><tr><td rowspan="1000000000">', "limit"),
        ('<table><tr><td colspan="1000000000">', "limit"),
    ],
)
def test_html_that_is_refused(html, cause):
    with pytest.raises(InputError, match=cause):
        Table.from_html(html)
