"""What generated tables say: the cells of a paper's table, a financial statement or an invoice."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Literal, NamedTuple

from tsrlab.table import Cell

Kind = Literal["scientific", "financial", "invoice"]
MAX_ROWS, MAX_COLUMNS = 150, 30
VOCABULARY: dict[Kind, list[str]] = {
    "scientific": (  # noqa: SIM905
        "age baseline blood cases cells change cohort control days disease dose duration effect error estimate "
        "female follow-up gene group index level male mean median method model of outcome patients pressure "
        "protein range rate ratio response risk sample score site size stage study test time treatment type "
        "value variable weight with years"
    ).split(),
    "financial": (  # noqa: SIM905
        "accrued amortization and assets balance benefit capital cash costs current debt deferred dividends "
        "earnings equity expenses fair from gain gross income interest investments lease liabilities loans "
        "long-term loss net of operating other payable receivable reserves revenue sales securities shares "
        "taxes value"
    ).split(),
    "invoice": (  # noqa: SIM905
        "adapter annual assembly black box bracket cable cartridge consulting delivery filter for hosting "
        "installation kit labour large licence maintenance monthly of pack paper premium printer repair screw "
        "service set spare standard steel support training travel valve white with"
    ).split(),
}
STATISTICS = {
    "n": "{0:.0f}",
    "Mean": "{0:.2f}",
    "n (%)": "{0:.0f} ({1:.1f})",
    "Mean ± SD": "{0:.1f} ± {1:.1f}",
    "95% CI": "{2:.2f}–{0:.2f}",
    "p value": "{2:.3f}",
    "%": "{1:.1f}%",
    "Change": "−{2:.2f}",
}
INVOICE_COLUMNS = {
    "Qty": "{count}",
    "Unit price": "{price:,.2f}",
    "Code": "AX-{code}",
    "VAT": "20%",
    "Unit": "pcs",
    "Discount": "{count}.0 %",
    "Date": "{count:02}/03/2024",
}


class Shape(NamedTuple):
    kind: Kind
    rows: int
    columns: int


class Entry(NamedTuple):
    """indent: in steps. prose: set flush left and wrapped. total: bold, under a rule. sign: set far left."""

    cell: Cell
    indent: int = 0
    prose: bool = False
    total: bool = False
    sign: str = ""


def draw_shape(random: Random) -> Shape:
    """Mostly the sizes that papers and reports print; one in 25 is very long or very wide."""
    kinds: list[Kind] = ["scientific", "scientific", "financial", "invoice"]
    kind, chance = random.choice(kinds), random.random()
    if chance < 0.02:
        return Shape(kind, random.randint(40, MAX_ROWS), random.randint(3, 4))
    if chance < 0.04:
        return Shape("scientific", random.randint(4, 20), random.randint(12, MAX_COLUMNS))
    columns = random.randint(3, 7) if kind == "invoice" else random.randint(2, random.choice([5, 9]))
    return Shape(kind, random.randint(4, random.choice([8, 12, 26])), columns)


def phrase(random: Random, kind: Kind, most_words: int) -> str:
    return " ".join(random.choices(VOCABULARY[kind], k=random.randint(1, most_words))).capitalize()


def entries(random: Random, shape: Shape) -> list[Entry]:
    """Cells that fill the shape's grid."""
    return list(
        {"scientific": _scientific, "financial": _financial, "invoice": _invoice}[shape.kind](random, shape)
    )


def _header(
    random: Random, stubs: list[str], leaves: list[str], levels: int, title: Callable[[], str]
) -> Iterator[Entry]:
    """Each level above the leaves divides the columns of the one above it."""
    for column, text in enumerate(stubs):
        if text:
            yield Entry(Cell(0, column, levels, 1, text, True), prose=True)
        else:  # PubTables-1M does not join blank cells
            yield from (Entry(Cell(row, column, header=True)) for row in range(levels))

    def below(row: int, start: int, end: int) -> Iterator[Entry]:
        while start < end:
            width = 1 if row == levels - 1 else min(random.randint(2, 3) * (levels - 1 - row), end - start)
            if width == 1:
                yield Entry(Cell(row, len(stubs) + start, levels - row, 1, leaves[start], True))
            else:
                yield Entry(Cell(row, len(stubs) + start, 1, width, title(), True))
                yield from below(row + 1, start, start + width)
            start += width

    yield from below(0, 0, len(leaves))


def _levels(random: Random, shape: Shape, leaves: int) -> int:
    return min(random.choice([1, 1, 1, 2, 2, 3]), 1 + (leaves >= 2) + (leaves >= 4), shape.rows - 2)


def _sections(random: Random, first: int, end: int, chance: float) -> set[int]:
    """The rows that are section titles: never the last, nor two in a row."""
    found = {first} if chance else set()
    for row in range(first + 2, end - 1):
        if row - 1 not in found and random.random() < chance:
            found.add(row)
    return found


def _scientific(random: Random, shape: Shape) -> Iterator[Entry]:
    def words(most: int) -> str:
        return phrase(random, "scientific", most)

    is_huge = shape.rows > 30 or shape.columns > 10
    stubs = 2 if shape.columns > 3 and random.random() < 0.25 else 1
    names = random.choices(list(STATISTICS)[: 2 if is_huge else None], k=shape.columns - stubs)
    notes = shape.columns - 1 if not is_huge and random.random() < 0.2 else None
    levels = 0 if random.random() < 0.08 else _levels(random, shape, len(names))
    if levels:
        leaves = [name if random.random() < 0.5 else words(1 if is_huge else 3) for name in names]
        corner = [words(2) if random.random() < 0.7 else "" for _ in range(stubs)]
        yield from _header(random, corner, leaves, levels, lambda: words(3))
    sections = _sections(random, levels, shape.rows, random.choice([0, 0, 0.25]) if stubs == 1 else 0)
    longest, blanks = 2 if is_huge else random.choice([2, 3, 7]), random.choice([0, 0, 0.1, 0.4])
    scales, group_end = [10 ** random.randint(1, 3) for _ in names], 0
    for row in range(levels, shape.rows):
        if row in sections:
            yield Entry(Cell(row, 0, 1, shape.columns, words(2)), prose=True)
            continue
        if stubs == 2 and row >= group_end:
            group_end = min(row + random.randint(1, 4), shape.rows)
            yield Entry(Cell(row, 0, group_end - row, 1, words(2)), prose=True)
        yield Entry(Cell(row, stubs - 1, text=words(longest)), indent=bool(sections), prose=True)
        for column, (name, scale) in enumerate(zip(names, scales, strict=True), start=stubs):
            text = STATISTICS[name].format(random.uniform(1, scale), random.uniform(0, 99), random.random())
            # A row with a label alone would look exactly like a section title.
            is_blank = column > stubs and row > levels + 1 and random.random() < blanks
            text = "" if is_blank else words(12) if column == notes else text
            yield Entry(Cell(row, column, text=text), prose=column == notes)


def _financial(random: Random, shape: Shape) -> Iterator[Entry]:
    year, levels = random.randint(2003, 2024), min(2, _levels(random, shape, shape.columns - 1))
    years = [str(year - column) for column in range(shape.columns - 1)]
    titles = ["December 31,", "Year ended June 30,", "Fair value", "Three months ended"]
    corner = random.choice(["", "", "(in millions)"])
    yield from _header(random, [corner], years, levels, lambda: random.choice(titles))
    sections = _sections(random, levels, shape.rows, random.choice([0, 0.15]))
    scale, longest = 10 ** random.randint(3, 6), 3 if shape.rows > 30 else random.choice([3, 5, 9])
    for row in range(levels, shape.rows):
        label = phrase(random, "financial", longest)
        if row in sections:
            yield Entry(Cell(row, 0, 1, shape.columns, f"{phrase(random, 'financial', 3)}:"), prose=True)
            continue
        total = row + 1 == shape.rows or row + 1 in sections
        label = f"Total {label.lower()}" if total else label
        yield Entry(Cell(row, 0, text=label), indent=bool(sections) + total, prose=True, total=total)
        for column in range(1, shape.columns):
            form = random.choices(["{:,}", "({:,})", "—"], [8, 2, 1])[0]
            text = form.format(int(scale ** random.uniform(0.4, 1)))
            sign = "$" if total or row == levels + bool(sections) else ""
            yield Entry(Cell(row, column, text=text), total=total, sign=sign)


def _invoice(random: Random, shape: Shape) -> Iterator[Entry]:
    numbered = shape.columns > 4 and random.random() < 0.6
    stubs = ["No."] * numbered + [random.choice(["Description", "Item", "Product or service"])]
    names = list(INVOICE_COLUMNS)
    names = [*names[:2], *random.sample(names[2:], 5)][: shape.columns - len(stubs) - 1][::-1]
    yield from _header(random, stubs, [*names, "Amount"], 1, str)
    totals = ["Subtotal", "Tax", "Total due"][-min(random.choice([1, 3]), shape.rows - 3) :]
    longest, currency = 3 if shape.rows > 30 else random.choice([3, 12]), random.choice(["", "$", "€", "£"])
    subtotal = 0.0
    for row in range(1, shape.rows - len(totals)):
        count, price, code = (
            random.randint(1, 12),
            random.randint(100, 90_000) / 100,
            random.randint(100, 9999),
        )
        subtotal += count * price
        texts = [str(row)] * numbered + [phrase(random, "invoice", longest)]
        texts += [INVOICE_COLUMNS[name].format(count=count, price=price, code=code) for name in names]
        for column, text in enumerate([*texts, f"{currency}{count * price:,.2f}"]):
            yield Entry(Cell(row, column, text=text), prose=column < len(stubs))
    last, joined = shape.columns - 1, random.random() < 0.5
    for row, name in enumerate(totals, start=shape.rows - len(totals)):
        amount = subtotal * {"Subtotal": 1, "Tax": 0.2, "Total due": 1.2}[name]
        first, total = 0 if joined else last - 1, name == "Total due"
        yield from (Entry(Cell(row, column)) for column in range(first))
        yield Entry(Cell(row, first, 1, last - first, name), total=total)
        yield Entry(Cell(row, last, text=f"{currency}{amount:,.2f}"), total=total)
