"""Tables as CSV, Markdown and LaTeX. In each, a user's text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from runners.reporting.words import printable

Value = str | int | float | None

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's \\, a bracket or a star would be its argument
    "]": "{]}",
    "*": "{*}",
}


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]


def as_csv(table: Table) -> str:
    def cell(value: Value) -> Value:
        if not isinstance(value, str):
            return f"{value:.12g}" if isinstance(value, float) else value
        text = printable(value)
        # A spreadsheet would run these as formulas.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    text = io.StringIO()
    rows = [table.header, *table.rows]
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def cell(value: Value) -> str:
        text = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", printable(value))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    rows = [table.header, ["---"] * len(table.header), *table.rows]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)


def as_latex(table: Table) -> str:
    """A `tabular` that needs no package."""

    def line(row: Sequence[Value]) -> str:
        cells = ("".join(_LATEX.get(c, c) for c in printable(value)) for value in row)
        return " & ".join(cells) + r" \\"

    start = rf"\begin{{tabular}}{{{'l' * len(table.header)}}}"
    body = [line(table.header), r"\hline", *map(line, table.rows)]
    return "\n".join([start, r"\hline", *body, r"\hline", r"\end{tabular}", ""])
