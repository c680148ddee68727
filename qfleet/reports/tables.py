"""Scores as tables: a row for each run in CSV, and means over seeds in Markdown and LaTeX."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Callable
from typing import Any

from qfleet.reports.comparison import Comparison, differing, panels
from qfleet.results import OverSeeds, number

_CAPTION = "Mean score over seeds, with Student's 95% interval and the number of seeds."
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


def score_rows(comparisons: list[Comparison]) -> list[dict[str, Any]]:
    variants = [each for comparison in comparisons for each in comparison.variants]
    varied, rows = differing([run for each in variants for run in each.runs]), []
    for variant, run in ((each, run) for each in variants for run in each.runs):
        result = run.result
        row = {
            "run": str(run.path),
            "env": run.name,
            "settings": variant.label,
            "seed": int(run.settings["seed"]),
            "status": run.status,
            "steps": result and result.steps,
            "seconds": result and result.seconds,
            "score": run.score,
            "human_normalised": run.normalised,
            "games": result and result.eval and result.eval.episodes,
            "protocol": run.protocol,
        }
        # The budget's `steps` is not the result's.
        rows.append(
            row | {f"{'budget.' * (k in row)}{k}": _value(run.settings.get(k)) for k in varied}
        )
    return rows


def _value(text: str | None) -> Any:
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value := json.loads(text or ""), list | dict):
            return value
    return text


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([list(rows[0]), *(map(_inert, row.values()) for row in rows)])
    return text.getvalue().encode()


def _cells(
    comparisons: list[Comparison], text: Callable[[str], str], figure: Callable[[str], str]
) -> list[list[str]]:
    """A heading, and a row for each environment."""

    def cell(scores: OverSeeds | None) -> str:
        if scores is None:
            return "--"
        ends = [figure(number(end)) for end in scores.ci95 or ()]
        interval = f" ({' to '.join(ends)})" * bool(ends)
        return f"{figure(number(scores.mean))}{interval}, n = {len(scores.scores)}"

    labels, groups = panels(comparisons)
    rows = [["Environment", *map(text, labels)]]
    for title, group in groups.items():
        scores = {each.label: each.over_seeds for each in group}
        rows.append([text(title), *(cell(scores.get(label)) for label in labels)])
    return rows


def markdown(comparisons: list[Comparison]) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", " ".join(words.split()))

    heading, *rows = _cells(comparisons, text, str)
    rule = ["---", *["---:"] * (len(heading) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, rule, *rows)) + f"\n{_CAPTION}\n"


def latex(comparisons: list[Comparison]) -> str:
    def text(words: str) -> str:
        return " ".join(words.split()).translate(str.maketrans(_LATEX))

    cells = _cells(comparisons, text, lambda figure: f"${figure.replace(',', '{,}')}$")
    heading, *rows = (" & ".join(row) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    lines = [f"% {_CAPTION} It needs booktabs.", begin, r"\toprule", heading, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
