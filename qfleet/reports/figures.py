"""A figure for a paper: a panel for each environment, and one legend."""

import io
import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from qfleet.errors import QfleetError
from qfleet.reports import charts
from qfleet.reports.comparison import Comparison, Variant, panels
from qfleet.results import t_quantile

_STYLE = {"font.size": 9, "pdf.fonttype": 42, "text.parse_math": False, "text.usetex": False}
_DASHES: list[Any] = ["-", "--", ":", "-."]  # once the colours are used up
_COLUMNS, _MOST_PANELS, _POINTS = 4, 120, 40


def draw(comparisons: list[Comparison], axis: str, curve: str, kind: str) -> bytes:
    labels, groups = panels(comparisons)
    if len(groups) > _MOST_PANELS:
        raise QfleetError(f"a figure has room for {_MOST_PANELS} environments, not {len(groups)}.")
    columns, rows = min(len(groups), _COLUMNS), math.ceil(len(groups) / _COLUMNS)
    width = max(3.2 * columns, 4)
    texts = [textwrap.fill(label, int(14 * width)) for label in labels]
    across = max(min(int(13 * width) // (max(map(len, labels)) + 7), len(labels)), 1)
    legend = 0.2 * sum(text.count("\n") + 1 for text in texts) / across + 0.1
    styles = {
        label: Line2D([], [], color=charts.COLOURS[index], linestyle=_DASHES[turn % len(_DASHES)])
        for number, label in enumerate(labels)
        for turn, index in [divmod(number, len(charts.COLOURS))]
    }
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((width, 2.4 * rows + legend), layout="constrained")
        for index, (title, group) in enumerate(groups.items()):
            axes = figure.add_subplot(rows, columns, index + 1)
            _panel(axes, group, styles, axis, curve)
            axes.set_title(textwrap.fill(title, 40))
            axes.set_ylabel(f"{curve.capitalize()} return" * (index % columns == 0))
        place: Any = "outside lower center"
        figure.legend(list(styles.values()), texts, loc=place, ncols=across, frameon=False)
        file = io.BytesIO()
        undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
        figure.savefig(file, format=kind, dpi=200, metadata=undated)
    return file.getvalue()


def _panel(
    axes: Axes, group: list[Variant], styles: dict[str, Line2D], axis: str, curve: str
) -> None:
    """The mean over seeds, within Student's 95% interval."""
    unit, size = ("steps", 1) if axis == "steps" else charts.time_unit(group)
    for variant in group:
        if curves := [each for run in variant.runs if len(each := getattr(run, curve))]:
            x, seeds = _aligned(curves, int(axis == "time"), curve == "evaluation")
            mean, style = seeds.mean(axis=0), styles[variant.label]
            colour, marker = style.get_color(), "o" * (len(x) == 1)
            axes.plot(x / size, mean, color=colour, ls=style.get_linestyle(), marker=marker)
            if (count := len(seeds)) > 1:
                half = t_quantile(0.975, count - 1) * seeds.std(axis=0, ddof=1) / math.sqrt(count)
                axes.fill_between(
                    x / size, mean - half, mean + half, color=colour, alpha=0.18, lw=0
                )
    axes.set_xlabel(unit.capitalize())
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if axis == "steps" else "{x:g}")
    charts.style_curves(axes)


def _aligned(
    curves: list[np.ndarray], column: int, is_sparse: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Evaluations that all seeds have at the same steps are shown as they are."""
    first = curves[0][:, column]
    if is_sparse and all(np.array_equal(each[:, column], first) for each in curves):
        return first, np.array([each[:, 2] for each in curves])
    return charts.binned(curves, column, _POINTS)
