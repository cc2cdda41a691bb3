"""The comparison's tables as Markdown and as LaTeX."""

from collections.abc import Iterable

from tsrlab.experiments.comparison.sections import Section
from tsrlab.table import Cell, Table

STAMP = "Written by tsrlab compare, which replaces this file when it runs again."
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After a row's end, a bare [ or * would be read as an argument, and two hyphens would join.
    | {character: f"{{{character}}}" for character in "[]*-'`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"±": r"$\pm$", "−": "$-$", "–": "--"}
)


def markdown(sections: Iterable[Section]) -> str:
    parts = [f"<!-- {STAMP} -->\n"]
    for section in sections:
        cells = [
            Cell(row, column, text=text, header=row == 0)
            for row, texts in enumerate(section.rows)
            for column, text in enumerate(texts)
        ]
        parts.append(f"## {section.title}\n\n{section.caption}\n\n{Table(tuple(cells)).to_markdown()}")
    return "\n".join(parts)


def latex(sections: Iterable[Section]) -> str:
    head = f"% {STAMP}\n% It needs \\usepackage{{booktabs,graphicx}}.\n"
    return "\n".join([head, *map(_latex_table, sections)])


def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _latex_table(section: Section) -> str:
    header, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in section.rows)
    width = len(section.rows[0])
    columns = "l" * section.labels + "r" * (width - section.labels) if width > 1 else r"p{0.95\linewidth}"
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{section.title}. {_escaped(section.caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
