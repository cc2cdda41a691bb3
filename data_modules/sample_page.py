"""A page of labelled tables as a model will see them, to check the labels by eye."""

import io
from base64 import b64encode
from collections.abc import Iterable
from html import escape

from tsrlab.drawing import draw_tables
from tsrlab.grid import table_from_objects
from tsrlab.sample import Sample

_HEAD = """<!DOCTYPE html>
<meta charset="utf-8">
<title>Labelled tables</title>
<style>
body { font: 14px sans-serif; margin: 2em }
section { display: flex; flex-wrap: wrap; gap: 2em; align-items: start; margin: 2em 0 }
table { border-collapse: collapse } td { border: 1px solid #aaa; padding: 2px 6px } thead { background: #d5e2ff }
</style>
<h1>Labelled tables</h1>
<p>Headers are blue, spanning cells orange and projected row headers green. Beside each is its text.</p>
"""


def sample_page(samples: Iterable[tuple[str, Sample]], left_out: list[str]) -> str:
    """One self-contained HTML page, from each sample's split and the sample."""
    problems = "".join(f"<li>{escape(problem)}</li>\n" for problem in left_out)
    listed = f"<h2>Left out</h2>\n<ul>\n{problems}</ul>\n" if problems else ""
    return _HEAD + "".join(_section(*pair) for pair in samples) + listed


def _section(split: str, sample: Sample) -> str:
    table = table_from_objects(sample.objects, sample.words)
    file = io.BytesIO()
    draw_tables(sample.image, {"": table}).save(file, "PNG")
    return (
        f"<h2>{escape(sample.id)}</h2>\n<p>{split}, from the document {escape(sample.document)}</p>\n"
        f'<section><img alt="" src="data:image/png;base64,{b64encode(file.getvalue()).decode()}">\n'
        f"{table.to_html()}</section>\n"
    )
