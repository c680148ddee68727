"""Draws the README's curves: the training games of each run against its minutes, a chart a game.

python -m benchmarks.curves RUNS... --out docs/images/curves.png
"""

import argparse
import math
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from qfleet.reports.charts import band, style_curves
from qfleet.reports.records import RunRecord, read_runs

_ACROSS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="Run folders, or folders of them.")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    games: dict[str, list[RunRecord]] = defaultdict(list)
    for run in read_runs(options.runs)[0]:
        games[run.name].append(run)
    rows = math.ceil(len(games) / _ACROSS)
    figure = Figure((3.2 * _ACROSS, 2.3 * rows), layout="constrained")
    for place, (name, runs) in enumerate(games.items(), start=1):
        axes = figure.add_subplot(rows, _ACROSS, place, title=name)
        for run in runs:
            seconds, score, *_ = band([run.training], column=1)
            (line,) = axes.plot(seconds / 60, score, linewidth=1.2)
            if run.score is not None:
                axes.plot(run.training[-1, 1] / 60, run.score, "o", color=line.get_color())
        style_curves(axes)
    figure.supxlabel("minutes from the command", fontsize="medium")
    figure.savefig(options.out, dpi=100)


if __name__ == "__main__":
    main()
