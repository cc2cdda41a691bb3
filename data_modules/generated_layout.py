"""Where a generated table's words and lines lie."""

import math
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import NamedTuple, Self

from tsrlab.data_modules.generated_content import Entry, Kind, Shape, entries, phrase
from tsrlab.data_modules.tiling import labelled_spans
from tsrlab.data_modules.typeface import Typeface, typeface
from tsrlab.outlines import Grid, span_of
from tsrlab.words import Word

RULINGS: dict[Kind, list[str]] = {
    "scientific": ["open", "open", "open", "rows", "grid", "striped", "none"],
    "financial": ["sums", "sums", "striped", "none"],
    "invoice": ["grid", "rows", "columns", "banded", "none"],
}
FONTS: dict[Kind, list[str]] = {
    "scientific": ["times", "times", "sans", "sans", "serif"],
    "financial": ["times", "times", "sans"],
    "invoice": ["sans", "sans", "serif", "mono"],
}
MAX_DOTTED_ROWS = 30


@dataclass(frozen=True)
class Style:
    """Lengths are in pixels. align and drop: 0 sets text at a cell's left or top, 1 at its right or bottom."""

    ruling: str
    regular: Typeface
    strong: Typeface
    column_gap: int
    row_gap: int
    margin: int
    measure: int  # prose wraps at this width
    align: float
    drop: float
    leaders: bool

    @classmethod
    def draw(cls, random: Random, shape: Shape) -> Self:
        family, ruling = random.choice(FONTS[shape.kind]), random.choice(RULINGS[shape.kind])
        size = random.randint(9, 12) + 2 * (family == "times")
        strong = "slanted" if family == "times" and random.random() < 0.15 else family
        is_financial = shape.kind == "financial"
        return cls(
            ruling,
            typeface(family, size, False),
            typeface(strong, size, strong == family and random.random() < 0.7),
            column_gap=random.randint(10, 20 if shape.columns > 6 else 60),
            row_gap=random.randint(4 if ruling in ("grid", "rows") else 2, 5 if shape.rows > 30 else 10),
            margin=random.choice([random.randint(4, 30), random.randint(30, 45)]),
            measure=size * random.randint(12, 26),
            align=1
            if is_financial
            else random.choice([0, 0.5, 1] if shape.kind == "scientific" else [0.5, 1]),
            drop=1 if is_financial else random.choice([0, 0, 0.5]),
            leaders=is_financial and shape.rows <= MAX_DOTTED_ROWS and random.random() < 0.5,
        )


class Placed(NamedTuple):
    word: Word
    face: Typeface


class Layout:
    """lefts: where each column's text may start. placed: in reading order, the margins' words among them."""

    def __init__(self, random: Random, shape: Shape) -> None:
        self.style = style = Style.draw(random, shape)
        self.entries = sorted(entries(random, shape), key=lambda entry: entry.cell[:2])
        self.placed: list[Placed] = []
        self._flush_left = {e.cell.column for e in self.entries if e.prose and e.cell.column_span == 1}
        lines = [self._wrap(entry) for entry in self.entries]
        widths, heights = self._measure(shape, lines)
        self.lefts = list(accumulate((width + style.column_gap for width in widths), initial=style.margin))
        self.tops = list(accumulate((height + style.row_gap for height in heights), initial=style.margin))
        cells = [entry.cell for entry in self.entries]
        self.grid = Grid(
            _tiling(self.lefts, style.column_gap),
            _tiling(self.tops, style.row_gap),
            max((cell.row + cell.row_span for cell in cells if cell.header), default=0),
            labelled_spans(cells, shape.columns),
        )
        right, bottom = int(self.grid.xs[-1]), int(self.grid.ys[-1])
        self.size = right + style.margin, bottom + style.margin

        has_notes = style.margin > style.regular.height + 8
        if has_notes:
            caption = f"Table {random.randint(1, 9)}. {phrase(random, shape.kind, 12)}"
            self._note(caption, style.margin - style.regular.height - 8, style.strong)
        for entry, wrapped in zip(self.entries, lines, strict=True):
            self._set(entry, wrapped)
        if has_notes and random.random() < 0.6:
            self._note(f"* {phrase(random, shape.kind, 16)}.", bottom + 8, style.regular)

    def _face(self, entry: Entry) -> Typeface:
        is_section = entry.prose and entry.cell.column_span > 1
        return self.style.strong if entry.cell.header or entry.total or is_section else self.style.regular

    def _lead(self, entry: Entry) -> float:
        """The room that an entry needs before its text."""
        return self.style.regular.size * (entry.indent + 1.3 * bool(entry.sign))

    def _wrap(self, entry: Entry) -> list[str]:
        face, cell = self._face(entry), entry.cell
        measure = self.style.measure * (cell.column_span / 3 if cell.header and not entry.prose else 1)
        lines: list[str] = []
        for word in cell.text.split():
            if lines and face.width(f"{lines[-1]} {word}") <= measure:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return lines

    def _measure(self, shape: Shape, lines: list[list[str]]) -> tuple[list[int], list[int]]:
        style = self.style
        widths, heights = [style.regular.size] * shape.columns, [style.regular.height] * shape.rows
        by_size = sorted(zip(self.entries, lines, strict=True), key=lambda pair: pair[0].cell[2:4])
        for entry, wrapped in by_size:
            top, bottom, left, right = span_of(entry.cell)
            face = self._face(entry)
            width = max(map(face.width, wrapped), default=0) + self._lead(entry)
            _widen(widths, left, right, width, style.column_gap)
            _widen(heights, top, bottom, face.height * len(wrapped), style.row_gap)
        widths[0] += 6 * style.regular.size * style.leaders
        return widths, heights

    def _set(self, entry: Entry, lines: list[str]) -> None:
        style, face, cell = self.style, self._face(entry), entry.cell
        top, bottom, left, right = span_of(cell)
        start, end = self.lefts[left], self.lefts[right] - style.column_gap
        spare = self.tops[bottom] - style.row_gap - self.tops[top] - face.height * len(lines)
        y = self.tops[top] + round(spare * style.drop)
        align = 0 if entry.prose or (cell.header and left in self._flush_left) else style.align
        if cell.header and cell.column_span > 1:
            align = 0.5
        self._write(entry.sign, start, y, face)
        x = first = start + self._lead(entry)
        for line in lines:
            x = self._write(line, first + align * (end - first - face.width(line)), y, face)
            y += face.height
        if style.leaders and entry.prose and not cell.header and cell.column_span == 1:
            pitch = style.regular.size * 0.6
            for dot in range(math.ceil(x / pitch), int(end / pitch)):
                self._write(".", dot * pitch, y - face.height, style.regular)

    def _note(self, text: str, y: int, face: Typeface) -> None:
        while face.width(text) > self.size[0] - self.style.margin:
            text = text.rpartition(" ")[0]
        self._write(text, self.style.margin, y, face)

    def _write(self, line: str, x: float, y: int, face: Typeface) -> float:
        for text in line.split():
            box = round(x, 2), y, round(x + face.width(text), 2), y + face.height
            self.placed.append(Placed(Word(text, box), face))
            x += face.width(f"{text} ")
        return x


def _widen(sizes: list[int], start: int, end: int, needed: float, gap: int) -> None:
    lacking = needed - sum(sizes[start:end]) - gap * (end - start - 1)
    if lacking > 0:
        sizes[start:end] = [size + math.ceil(lacking / (end - start)) for size in sizes[start:end]]


def _tiling(starts: list[int], gap: int) -> list[float]:
    """Inner edges halve the gaps, and outer edges touch the text, as in PubTables-1M."""
    return [starts[0], *(start - gap / 2 for start in starts[1:-1]), starts[-1] - gap]
