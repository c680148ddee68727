"""One self-contained HTML page about one run or many, with their scores as CSV."""

import base64
import csv
import io
from pathlib import Path

import jinja2

from qfleet.monitoring.display import clock
from qfleet.report import charts
from qfleet.report.aggregates import Estimate
from qfleet.report.comparison import Comparison, compare
from qfleet.report.records import read_runs
from qfleet.results import number
from qfleet.storage.outputs import write_atomically

_COLUMNS = "run env settings seed status steps seconds score human_normalised games protocol"


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def scores_csv(comparisons: list[Comparison]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS.split())
    for variant in (each for comparison in comparisons for each in comparison.variants):
        for run in variant.runs:
            row = [str(run.path), run.name, variant.label, run.settings["seed"]]
            result = run.result
            totals = [run.status, result and result.steps, result and result.seconds]
            episodes = result and result.eval and result.eval.episodes
            writer.writerow(
                map(_inert, [*row, *totals, run.score, run.normalised, episodes, run.protocol])
            )
    return text.getvalue().encode()


def percent(estimate: Estimate) -> str:
    interval = " (95%: {:.1%} to {:.1%})".format(*estimate.ci95) if estimate.ci95 else ""
    return f"{estimate.value:.1%}{interval}"


def _in_words(comparison: Comparison) -> list[str]:
    if not comparison.pairwise and not any(runs > 1 for _, runs, _ in comparison.means):
        return []
    means = {variant.number: f": IQM {percent(mean)}" for variant, _, mean in comparison.means}
    return [
        f"\n{', '.join(comparison.games.values())} ({comparison.first.protocol})",
        *(f"#{each.number} {each.label}{means.get(each.number, '')}" for each in comparison.scored),
        *(
            f"#{y.number} beats #{x.number}: {percent(probability)}"
            for y, x, probability in comparison.pairwise
        ),
    ]


def write_report(paths: list[Path], target: Path, csv_file: Path | None = None) -> str:
    """Returns what it covers and finds, in words."""
    records, left_out = read_runs(paths)
    comparisons = compare(records)
    scores = scores_csv(comparisons)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("qfleet", "report"), autoescape=True, trim_blocks=True
    )
    page = pages.get_template("report.html").render(
        comparisons=comparisons,
        left_out=left_out,
        scores=base64.b64encode(scores).decode(),
        charts=charts,
        number=number,
        clock=clock,
        percent=percent,
    )
    write_atomically(target, page.encode())
    if csv_file:
        write_atomically(csv_file, scores)
    return "\n".join(
        [
            f"{len(records)} run{'s' * (len(records) > 1)}.",
            *(f"Left out: {reason}" for reason in left_out),
            *(line for each in comparisons for line in _in_words(each)),
        ]
    )
