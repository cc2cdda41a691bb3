"""The comparison as one HTML page that loads nothing and runs nothing."""

import io
from base64 import b64encode
from collections.abc import Iterable
from html import escape

from tsrlab.experiments.comparison.examples import Example, Panel
from tsrlab.experiments.comparison.sections import CLEAR, Section
from tsrlab.experiments.comparison.text_formats import STAMP

_HEAD = f"""<!DOCTYPE html><!-- {STAMP} -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Comparison of runs</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white; margin: 2em }}
h2 {{ margin: 1.8em 0 .3em }} h3 {{ font-size: 1em; margin: 1.5em 0 .4em }}
h2, h3, figcaption {{ overflow-wrap: anywhere }}
p {{ max-width: 52em; margin: .3em 0 .8em; color: #555 }}
.scrolls {{ overflow-x: auto }}
table {{ border-collapse: collapse }}
.numbers {{ font-variant-numeric: tabular-nums; border-block: 2px solid }}
.numbers :is(td, th) {{ padding: .2em .8em; text-align: right; white-space: nowrap }}
.numbers .label {{ text-align: left; white-space: normal }}
.numbers th {{ border-bottom: 1px solid }} .numbers .first {{ border-top: 1px solid #ccc }}
.clear {{ font-weight: bold }}
.panels {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(18em, 1fr)); gap: 1em }}
figure {{ margin: 0; min-width: 0 }} figcaption, summary {{ font-size: .85em }}
img {{ max-width: 100%; border: 1px solid #ccc }}
figure td {{ border: 1px solid #aaa; padding: 1px 4px; font-size: 11px }} figure thead {{ background: #d5e2ff }}
figure td:is([colspan], [rowspan]) {{ background: #ffe1af }}
</style>
<h1>Comparison of runs</h1>
"""
_LEGEND = """<p>Headers are blue, spanning cells orange and projected row headers green. Tables are chosen by the
difference between the groups' means. Each group shows the run that is nearest to its mean.</p>
"""


def html_page(sections: Iterable[Section], galleries: Iterable[tuple[str, list[Example]]]) -> str:
    parts = [_HEAD, *map(_section, sections)]
    for title, examples in galleries:
        parts += [f"<h2>{escape(title)}</h2>\n", _LEGEND, *map(_example, examples)]
    return "".join(parts)


def _section(section: Section) -> str:
    lines = []
    for number, row in enumerate(section.rows):
        tag = "td" if number else "th"
        starts_block = section.labels > 1 and number > 1 and row[0] != section.rows[number - 1][0]
        cells = []
        for column, text in enumerate(row):
            kind = "label" if column < section.labels else "clear" * text.endswith(CLEAR)
            cells.append(f'<{tag} class="{kind}">{escape(text)}</{tag}>')
        lines.append(f'<tr class="{"first" * starts_block}">{"".join(cells)}</tr>\n')
    return (
        f"<h2>{escape(section.title)}</h2>\n<p>{escape(section.caption)}</p>\n"
        f'<div class="scrolls"><table class="numbers">\n{"".join(lines)}</table></div>\n'
    )


def _example(example: Example) -> str:
    return f'<h3>{escape(example.title)}</h3>\n<div class="panels">{"".join(map(_panel, example.panels))}</div>\n'


def _panel(panel: Panel) -> str:
    if isinstance(panel.table, str):
        content = f"<p>{escape(panel.table)}</p>"
    elif not panel.table.cells:
        content = "<p>The table is empty.</p>"
    else:
        content = f'<div class="scrolls">{panel.table.to_html()}</div>'
    if panel.picture:
        file = io.BytesIO()
        panel.picture.save(file, "JPEG", quality=75)
        source = f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
        text = f"<details><summary>Text</summary>{content}</details>"
        content = f'<img alt="The cells over the image" src="{source}">{text}'
    return f"<figure><figcaption>{escape(panel.title)}</figcaption>{content}</figure>\n"
