"""Tables as CSV, Markdown and LaTeX. In each, a user's text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from runners.reporting.words import printable
from runners.system.text import inert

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
    "±": r"$\pm$",
    "–": "--",
}
_GREEK = """
    alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathrm{o} pi rho
    varsigma sigma tau upsilon varphi chi psi omega
"""
_LATEX |= {chr(ord("α") + i): f"$\\{name}$" for i, name in enumerate(_GREEK.split())}


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]


def as_csv(table: Table) -> str:
    def cell(value: Value) -> Value:
        if not isinstance(value, str):
            return f"{value:.12g}" if isinstance(value, float) else value
        return inert(printable(value))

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
    """A `tabular` for the booktabs package. An empty row becomes a rule."""

    def cell(value: Value) -> str:
        text = "".join(_LATEX.get(c, c) for c in printable(value or ""))
        return re.sub(r"(?<![^ (])-(?=\d)", "$-$", text)

    def line(row: Sequence[Value]) -> str:
        return " & ".join(map(cell, row)) + r" \\" if row else r"\midrule"

    start = rf"\begin{{tabular}}{{l{'c' * (len(table.header) - 1)}}}"
    body = map(line, [table.header, [], *table.rows])
    return "\n".join([start, r"\toprule", *body, r"\bottomrule", r"\end{tabular}", ""])
