"""Seeded tables drawn on the fly, with exact boxes and words. They need no files and no network."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from random import Random

from PIL import Image, ImageDraw, ImageFont

from tsrlab.data_modules.files import Split
from tsrlab.sample import Annotation, Label, Objects, Sample
from tsrlab.words import Box, Word

COUNTS: dict[Split, int] = {"train": 20_000, "val": 100, "test": 200}
VOCABULARY = (  # noqa: SIM905
    "age amount assets average balance baseline cases cash change control cost count days dose error "
    "estimate expenses female group income index interest item level loss male mean median method model "
    "net other patients period price quantity range rate ratio revenue risk sales sample score service "
    "shares size stage study tax test time total treatment type unit value volume weight year"
).split()
NUMBER_FORMS = ("{:.0f}", "{:.1f}", "{:.2f}", "{:.1f}%", "$ {:,.0f}", "{:.1f} ({:.1f})", "{:.0f} - {:.0f}")


@dataclass
class _Entry:
    row: int
    column: int
    lines: list[str]
    rows: int = 1
    columns: int = 1


class GeneratedTables:
    def __init__(self, split: Split) -> None:
        self.split = split

    def __len__(self) -> int:
        return COUNTS[self.split]

    def __getitem__(self, index: int) -> Sample:
        id = f"generated_{self.split}_{index}"
        random = Random(id)
        columns = random.randint(2, 8)
        header_rows = 2 if columns > 2 and random.random() < 0.3 else 1
        entries = _header(random, columns, header_rows) + _body(random, columns, header_rows)
        return Sample(id, id, *_draw(random, entries, header_rows))

    def annotated(self, index: int) -> Annotation:
        sample = self[index]
        return Annotation(sample.id, sample.document, sample.words, sample.objects)


def _phrase(random: Random, most_words: int) -> str:
    return " ".join(random.choices(VOCABULARY, k=random.randint(1, most_words))).capitalize()


def _header(random: Random, columns: int, rows: int) -> list[_Entry]:
    entries = [_Entry(0, 0, [_phrase(random, 2)], rows=rows)]
    column = 1
    while rows > 1 and column < columns:
        width = min(random.randint(2, 3), columns - column)
        entries.append(_Entry(0, column, [_phrase(random, 2)], columns=width))
        column += width
    return entries + [_Entry(rows - 1, column, [_phrase(random, 2)]) for column in range(1, columns)]


def _body(random: Random, columns: int, first_row: int) -> list[_Entry]:
    forms = random.choices(NUMBER_FORMS, k=columns)
    sections, wraps, blanks = (random.choice([0, 0, 0.15]) for _ in range(3))
    end = first_row + random.randint(2, random.choice([8, 12, 22]))
    entries = []
    for row in range(first_row, end):
        if row < end - 1 and random.random() < sections:
            entries.append(_Entry(row, 0, [_phrase(random, 2)], columns=columns))
            continue
        wrapped = [_phrase(random, 2).lower()] if random.random() < wraps else []
        entries.append(_Entry(row, 0, [_phrase(random, 3), *wrapped]))
        for column in range(1, columns):
            number = forms[column].format(
                random.uniform(0, 10 ** random.randint(1, 3)), random.uniform(0, 99)
            )
            # A row with a label alone would look exactly like a projected row header.
            entries.append(_Entry(row, column, [] if column > 1 and random.random() < blanks else [number]))
    return entries


@lru_cache(maxsize=20_000)
def _stamp(text: str, size: int, bold: bool) -> Image.Image:
    """A word's ink as a mask. Rendering is slow and words repeat."""
    font = _font(size)
    mask = Image.new("L", (round(font.getlength(text)) + 1, _line_height(size)))
    for offset in range(1 + bold):
        ImageDraw.Draw(mask).text((offset, 0), text, fill=255, font=font)
    return mask


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _line_height(size: int) -> int:
    return round(size * 1.25)


class _Page:
    def __init__(self, size: int) -> None:
        self.size, self.space = size, size // 3
        self.stamps: list[tuple[Image.Image, int, int]] = []
        self.words: list[Word] = []

    def width(self, line: str) -> int:
        return sum(_stamp(text, self.size, False).width + self.space for text in line.split()) - self.space

    def write(self, line: str, x: int, y: int, bold: bool = False) -> None:
        for text in line.split():
            stamp = _stamp(text, self.size, bold)
            self.stamps.append((stamp, x, y))
            self.words.append(Word(text, (x, y, x + stamp.width, y + stamp.height)))
            x += stamp.width + self.space


def _draw(
    random: Random, entries: list[_Entry], header_rows: int
) -> tuple[Image.Image, tuple[Word, ...], Objects]:
    page = _Page(random.randint(10, 13))
    line_height = _line_height(page.size)
    column_gap, row_gap, margin = random.randint(14, 50), random.randint(2, 10), random.randint(4, 40)
    widths = [0] * max(entry.column + entry.columns for entry in entries)
    heights = [line_height] * (entries[-1].row + 1)
    for entry in entries:
        heights[entry.row] = max(heights[entry.row], line_height * len(entry.lines))
        needed = max(map(page.width, entry.lines), default=0) - column_gap * (entry.columns - 1)
        for column in range(entry.column, entry.column + entry.columns):
            widths[column] = max(widths[column], -(-needed // entry.columns))
    lefts = list(accumulate((width + column_gap for width in widths), initial=margin))
    tops = list(accumulate((height + row_gap for height in heights), initial=margin))

    alignment, bold_header = random.choice([0, 0.5, 1]), random.random() < 0.6
    for entry in entries:
        room = lefts[entry.column + entry.columns] - column_gap - lefts[entry.column]
        share = 0 if entry.column == 0 else 0.5 if entry.columns > 1 else alignment
        for number, line in enumerate(entry.lines):
            x = lefts[entry.column] + round(share * (room - page.width(line)))
            page.write(
                line, x, tops[entry.row] + number * line_height, bold_header and entry.row < header_rows
            )
    if margin > 2 * line_height:
        page.write(f"Table {random.randint(1, 9)}. {_phrase(random, 4)}", margin, margin - 2 * line_height)

    xs, ys = _tiling(lefts, column_gap), _tiling(tops, row_gap)
    boxes: list[tuple[Label, Box]] = [
        (Label.TABLE, (xs[0], ys[0], xs[-1], ys[-1])),
        (Label.COLUMN_HEADER, (xs[0], ys[0], xs[-1], ys[header_rows])),
        *((Label.ROW, (xs[0], top, xs[-1], bottom)) for top, bottom in pairwise(ys)),
        *((Label.COLUMN, (left, ys[0], right, ys[-1])) for left, right in pairwise(xs)),
    ]
    cells = [(xs[e.column], ys[e.row], xs[e.column + e.columns], ys[e.row + e.rows]) for e in entries]
    for entry, box in zip(entries, cells, strict=True):
        if entry.rows * entry.columns > 1:
            boxes.append(
                (Label.SPANNING_CELL if entry.row < header_rows else Label.PROJECTED_ROW_HEADER, box)
            )

    image = Image.new("RGB", (round(xs[-1]) + margin, round(ys[-1]) + margin), "white")
    _rule(random, ImageDraw.Draw(image), cells, xs, ys, header_rows)
    for stamp, x, y in page.stamps:
        image.paste((20, 20, 20), (x, y), stamp)
    return (
        image,
        tuple(page.words),
        Objects.annotated([box for _, box in boxes], [label for label, _ in boxes]),
    )


def _tiling(starts: list[int], gap: int) -> list[float]:
    """Inner edges halve the gaps, and outer edges touch the text, as in PubTables-1M."""
    return [starts[0], *(start - gap / 2 for start in starts[1:-1]), starts[-1] - gap]


def _rule(
    random: Random,
    draw: ImageDraw.ImageDraw,
    cells: list[Box],
    xs: list[float],
    ys: list[float],
    header_rows: int,
) -> None:
    style = random.choice(["open", "open", "grid", "striped"])
    left, right = xs[0] - 3, xs[-1] + 3
    if style == "striped":
        for top, bottom in list(pairwise(ys))[header_rows + 1 :: 2]:
            draw.rectangle((left, top, right, bottom), fill=(228, 232, 238))
    if style == "grid":
        for x0, y0, x1, y1 in cells:
            draw.rectangle(
                (left if x0 == xs[0] else x0, y0, right if x1 == xs[-1] else x1, y1), outline="gray"
            )
    for y in (ys[0], ys[header_rows], ys[-1]):
        draw.line((left, y, right, y), fill="black")
