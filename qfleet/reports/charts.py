"""The report's charts, as SVG in base64. No text of the user's goes into them."""

import base64
import io

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from qfleet.reports.comparison import Comparison, Variant

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
_BINS = 80


def colour(variant: Variant) -> str:
    return COLOURS[(variant.number - 1) % len(COLOURS)]


def band(runs: list[np.ndarray], column: int) -> np.ndarray:
    """[4, points]: x, and the seeds' mean, lowest and highest."""
    x, seeds = binned(runs, column, _BINS)
    return np.array([x, seeds.mean(axis=0), seeds.min(axis=0), seeds.max(axis=0)])


def binned(runs: list[np.ndarray], column: int, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """x, and each seed's means around it, as far as every seed got."""
    edges = np.linspace(0, min(curve[-1, column] for curve in runs), bins + 1)
    x = (edges[:-1] + edges[1:]) / 2
    seeds = []
    for curve in runs:
        counts = np.histogram(curve[:, column], edges)[0]
        sums = np.histogram(curve[:, column], edges, weights=curve[:, 2])[0]
        raw = np.interp(x, curve[:, column], curve[:, 2], left=np.nan)
        seeds.append(np.where(counts, sums / np.maximum(counts, 1), raw))
    return x, np.array(seeds)


def time_unit(group: list[Variant]) -> tuple[str, int]:
    """With its seconds."""
    curves = [run.training for variant in group for run in variant.runs if len(run.training)]
    longest = max((curve[-1, 1] for curve in curves), default=0)
    return (
        ("hours", 3600)
        if longest > 10_800
        else ("minutes", 60)
        if longest > 180
        else ("seconds", 1)
    )


def _draw(axes: Axes, group: list[Variant], column: int, label: str, scale: float) -> None:
    for variant in group:
        if seeds := [run.training for run in variant.runs if len(run.training)]:
            x, mean, low, high = band(seeds, column)
            axes.plot(x * scale, mean, color=colour(variant))
            axes.fill_between(x * scale, low, high, color=colour(variant), alpha=0.2, linewidth=0)
        points = np.concatenate(
            [run.evaluation[:: len(run.evaluation) // 50 + 1] for run in variant.runs]
        )
        axes.plot(
            points[:, column] * scale, points[:, 2], "o", color=colour(variant), ms=3, alpha=0.7
        )
    axes.set_xlabel(label)
    style_curves(axes)


def style_curves(axes: Axes) -> None:
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.yaxis.set_major_locator(MaxNLocator(6))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def curves(group: list[Variant]) -> str:
    figure = Figure((11, 3.4))
    by_steps, by_time = figure.subplots(
        1, 2, gridspec_kw={"left": 0.07, "right": 0.98, "bottom": 0.16, "top": 0.97}
    )
    unit, seconds = time_unit(group)
    _draw(by_steps, group, 0, "steps", 1)
    _draw(by_time, group, 1, unit, 1 / seconds)
    by_steps.set_ylabel("score")
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _encoded(figure)


def intervals(comparison: Comparison) -> str:
    height = 0.7 + 0.3 * len(comparison.normalised)
    figure = Figure((11, height))
    axes = figure.subplots(gridspec_kw={"left": 0.07, "right": 0.98, "bottom": 0.5 / height})
    for row, (variant, _, (value, ci95), _) in enumerate(comparison.normalised):
        axes.plot(
            ci95 or [value] * 2,
            [row] * 2,
            color=colour(variant),
            lw=8,
            alpha=0.4,
            solid_capstyle="butt",
        )
        axes.plot(value, row, "o", color=colour(variant))
    rows = range(len(comparison.normalised))
    axes.set_yticks(rows, [f"#{variant.number}" for variant, *_ in comparison.normalised])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("interquartile mean, human-normalised")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return _encoded(figure)


def _encoded(figure: Figure) -> str:
    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
