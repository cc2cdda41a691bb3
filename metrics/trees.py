"""The trees that TEDS compares: made from a `Table`, or from markup as PubTabNet reads it."""

from typing import NamedTuple

from lxml import etree

from tsrlab.errors import InputError
from tsrlab.formats.html import parse_html
from tsrlab.metrics.protocols import MAX_SCORED_SLOTS, check_scorable
from tsrlab.table import Table

Tokens = str | tuple[str, ...]


class Tree(NamedTuple):
    """Nodes in postorder. A kind is a tag, with its spans if it is a cell. `size` is what TEDS divides by."""

    kinds: list[str | tuple[int, int]]
    contents: list[Tokens]
    depths: list[int]
    size: int


def table_tree(table: Table) -> Tree:
    """The tree of `table.to_html()`."""
    check_scorable(table)
    nodes: list[tuple[str | tuple[int, int], Tokens, int]] = []
    for number, row in enumerate(table.rows(), start=1):
        nodes += [((cell.row_span, cell.column_span), cell.text, 3) for cell in row]
        nodes.append(("tr", "", 2))
        if number in (table.header_rows, table.shape[0]):
            nodes.append(("thead" if number == table.header_rows else "tbody", "", 1))
    nodes.append(("table", "", 0))
    return _tree(nodes, len(nodes) - 1)


def markup_tree(html: str) -> Tree:
    """Only `td` is a cell. Inline tags are tokens of its content, and count toward the size."""
    root = parse_html(html)
    table = None if root is None else root.find("body/table")
    if table is None:
        raise InputError("the HTML has no table directly in its body. Remove what is wrapped around it.")
    nodes: list[tuple[str | tuple[int, int], Tokens, int]] = []

    def visit(element: etree._Element, depth: int) -> None:
        if element.tag == "td":
            try:
                spans = int(element.get("rowspan", 1)), int(element.get("colspan", 1))
            except ValueError as error:
                raise InputError(f"a span is not a whole number ({error}). Correct it.") from error
            nodes.append((spans, tuple(_tokens(element)) if len(element) else element.text or "", depth))
            return
        for child in element:
            visit(child, depth + 1)
        nodes.append((element.tag, "", depth))

    visit(table, 0)
    if len(nodes) > 2 * MAX_SCORED_SLOTS + 3:
        raise InputError(
            f"the table is past the scoring limit of {MAX_SCORED_SLOTS:,} slots. Score it in parts."
        )
    return _tree(nodes, sum(1 for _ in table.iterdescendants()))


def _tokens(element: etree._Element) -> list[str]:
    tokens = list(element.text or "")
    for child in element:
        closing = [] if child.tag == "unk" else [f"</{child.tag}>"]
        tokens += [
            f"<{child.tag}>",
            *_tokens(child),
            *closing,
            *(child.tail or "" if child.tag != "td" else ""),
        ]
    return tokens


def _tree(nodes: list[tuple[str | tuple[int, int], Tokens, int]], size: int) -> Tree:
    kinds, contents, depths = zip(*nodes, strict=True)
    return Tree(list(kinds), list(contents), list(depths), size)
