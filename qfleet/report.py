"""One self-contained HTML page about one run or many."""

import base64
import io
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from qfleet.display import clock
from qfleet.history import History, find_runs
from qfleet.outputs import write_atomically
from qfleet.results import number

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
_BINS = 80
_NOT_THE_METHOD = ("env", "seed", "checkpoint_seconds", "hang_seconds")


@dataclass(frozen=True)
class Variant:
    """Runs that differ in their seed alone."""

    label: str
    colour: str
    runs: list[History]

    @property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs if run.score is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None


def _grouped(runs: Iterable[History], key: Callable[[History], Hashable]) -> list[list[History]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def variants(runs: list[History]) -> list[Variant]:
    """Each is labelled with the settings in which the variants differ."""
    keys = dict.fromkeys(key for run in runs for key in run.settings if key not in _NOT_THE_METHOD)
    # Settings that only some kinds of run have would bury the difference that matters: the kind.
    differing = [key for key in keys if len({run.settings.get(key) for run in runs} - {None}) > 1]
    several_kinds = len({run.kind for run in runs}) > 1

    def label(run: History) -> str:
        parts = [f"{key} = {run.settings[key]}" for key in differing if key in run.settings]
        return ", ".join([run.kind] * several_kinds + parts) or "all runs"

    return [
        Variant(label(group[0]), _COLOURS[index % len(_COLOURS)], group)
        for index, group in enumerate(_grouped(runs, label))
    ]


def band(curves: list[np.ndarray], column: int) -> np.ndarray:
    """[4, points]: x, and the seeds' mean, lowest and highest, as far as every seed got."""
    edges = np.linspace(0, min(curve[-1, column] for curve in curves), _BINS + 1)
    x = (edges[:-1] + edges[1:]) / 2
    seeds = []
    for curve in curves:
        counts = np.histogram(curve[:, column], edges)[0]
        sums = np.histogram(curve[:, column], edges, weights=curve[:, 2])[0]
        raw = np.interp(x, curve[:, column], curve[:, 2], left=np.nan)
        seeds.append(np.where(counts, sums / np.maximum(counts, 1), raw))
    return np.array([x, np.mean(seeds, axis=0), np.min(seeds, axis=0), np.max(seeds, axis=0)])


def _draw(axes: Axes, group: list[Variant], column: int, label: str, scale: float) -> None:
    for variant in group:
        if curves := [run.training for run in variant.runs if len(run.training)]:
            x, mean, low, high = band(curves, column)
            axes.plot(x * scale, mean, color=variant.colour)
            axes.fill_between(x * scale, low, high, color=variant.colour, alpha=0.2, linewidth=0)
        points = np.concatenate(
            [run.evaluation[:: len(run.evaluation) // 50 + 1] for run in variant.runs]
        )
        axes.plot(
            points[:, column] * scale, points[:, 2], "o", color=variant.colour, ms=3, alpha=0.7
        )
    axes.set_xlabel(label)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.yaxis.set_major_locator(MaxNLocator(6))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def chart(group: list[Variant]) -> str:
    """An SVG in base64. No text of the user's goes into it."""
    figure = Figure((11, 3.4))
    by_steps, by_time = figure.subplots(
        1, 2, gridspec_kw={"left": 0.07, "right": 0.98, "bottom": 0.16, "top": 0.97}
    )
    longest = max(
        (run.training[-1, 1] for v in group for run in v.runs if len(run.training)), default=0
    )
    unit, seconds = (
        ("hours", 3600)
        if longest > 10_800
        else ("minutes", 60)
        if longest > 180
        else ("seconds", 1)
    )
    _draw(by_steps, group, 0, "steps", 1)
    _draw(by_time, group, 1, unit, 1 / seconds)
    by_steps.set_ylabel("score")
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()


def write_report(paths: list[Path], target: Path) -> str:
    """Returns what it covers, in words."""
    runs = [History.read(path) for path in find_runs(paths)]
    groups = [variants(group) for group in _grouped(runs, lambda run: (run.game, run.protocol))]
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("qfleet", ""), autoescape=True, trim_blocks=True
    )
    page = pages.get_template("report.html").render(
        groups=groups, chart=chart, number=number, clock=clock
    )
    write_atomically(target, page.encode())
    return f"{len(runs)} run{'s' * (len(runs) > 1)}"
