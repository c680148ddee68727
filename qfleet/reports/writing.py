"""A report on runs, in words and as each kind of file."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from qfleet.monitoring.display import clock
from qfleet.reports import charts, figures, published, tables
from qfleet.reports.aggregates import Estimate
from qfleet.reports.comparison import Comparison, compare, without_repeats
from qfleet.reports.labels import Labels
from qfleet.reports.records import read_runs
from qfleet.results import number
from qfleet.storage.outputs import write_atomically


def percent(estimate: Estimate) -> str:
    interval = " (95%: {:.1%} to {:.1%})".format(*estimate.ci95) if estimate.ci95 else ""
    return f"{estimate.value:.1%}{interval}"


class Report:
    def __init__(
        self,
        paths: list[Path],
        labels: Mapping[str, Mapping[str, Any]] = {},
        axis: str = "steps",
        curve: str = "training",
    ) -> None:
        records, damaged = read_runs(paths)
        self._records, repeats = without_repeats(records)
        self._left_out = damaged + repeats
        self._comparisons = compare(self._records, Labels(labels))
        self._axis, self._curve = axis, curve

    def rows(self) -> list[dict[str, Any]]:
        return tables.score_rows(self._comparisons)

    def write(self, targets: list[Path]) -> str:
        """Returns what it covers and finds, in words."""
        for target, content in [(each, self._content(each.suffix.lower())) for each in targets]:
            write_atomically(target, content)
        wrote = f"Wrote {' and '.join(map(str, targets))}: " * bool(targets)
        return "\n".join(
            [
                f"{wrote}{len(self._records)} run{'s' * (len(self._records) > 1)}.",
                *(f"Left out: {reason}" for reason in self._left_out),
                *(line for each in self._comparisons for line in _in_words(each)),
            ]
        )

    def _content(self, suffix: str) -> bytes:
        if suffix in (".pdf", ".svg", ".png"):
            return figures.draw(self._comparisons, self._axis, self._curve, suffix[1:])
        if suffix in (".md", ".tex"):
            return (tables.markdown if suffix == ".md" else tables.latex)(
                self._comparisons
            ).encode()
        scores = tables.as_csv(self.rows())
        return scores if suffix == ".csv" else self._page(scores)

    def _page(self, scores: bytes) -> bytes:
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("qfleet", "reports"), autoescape=True, trim_blocks=True
        )
        pages.filters["number"] = number
        page = pages.get_template("report.html").render(
            comparisons=self._comparisons,
            left_out=self._left_out,
            scores=base64.b64encode(scores).decode(),
            charts=charts,
            number=number,
            clock=clock,
            percent=percent,
            caveat=published.CAVEAT,
        )
        return page.encode()


def _in_words(comparison: Comparison) -> list[str]:
    """The scores come first."""
    lines = []
    for group in comparison.by_game():
        if scored := [each for each in group if each.over_seeds]:
            lines.append(f"\n{group[0].runs[0].name} ({comparison.first.protocol})")
            lines += [f"#{each.number} {each.label}: {each.over_seeds}" for each in scored]
    if any(each.runs > 1 for each in comparison.normalised):
        lines.append(f"\nHuman-normalised, over {comparison.over}")
        lines += [
            f"#{variant.number} {variant.label}: IQM {percent(iqm)}, median {percent(median)}"
            for variant, _, iqm, median in comparison.normalised
        ]
        lines += [
            f"{p.label}: IQM {p.iqm:.1%}, median {p.median:.1%}" for p in comparison.published
        ]
        lines += [published.CAVEAT] * bool(comparison.published)
    return lines + [
        f"#{y.number} beats #{x.number}: {percent(probability)}"
        for y, x, probability in comparison.pairwise
    ]
