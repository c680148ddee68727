"""Reading runs, and comparing them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from qfleet.api.options import PathLike
from qfleet.api.policies import Run, path_of
from qfleet.errors import QfleetError
from qfleet.results import Result
from qfleet.storage import outputs
from qfleet.storage.run_dir import RunDir, read_rows

REPORT_SUFFIXES = (".html", ".htm", ".pdf", ".svg", ".png", ".md", ".tex", ".csv")


def metrics(run: Run) -> list[dict[str, float]]:
    """A run's rows, as `pandas.DataFrame` takes them."""
    return read_rows(_folder(run).metrics)


def episodes(run: Run) -> list[dict[str, float]]:
    """The `step`, `return` and `length` of each training episode, likewise."""
    return read_rows(_folder(run).episodes)


def report(
    runs: Run | Sequence[Run],
    out: PathLike | Sequence[PathLike] = (),
    *,
    labels: Mapping[str, Mapping[str, Any]] | None = None,
    axis: Literal["steps", "time"] = "steps",
    curve: Literal["training", "evaluation"] = "training",
    quiet: bool = False,
) -> list[dict[str, Any]]:
    """Compare runs, and return the rows of the CSV.

    Args:
        runs: Runs, or folders of them.
        out: A page (.html), figures (.pdf, .svg, .png), tables (.md, .tex) or the scores (.csv).
        labels: Your name for the runs that have these settings:
            `{"Ours": {"learner.loss": "c51"}}`.
        axis: The x axis of a figure.
        curve: The returns that a figure shows.
    """
    if axis not in ("steps", "time") or curve not in ("training", "evaluation"):
        raise QfleetError("axis is steps or time, and curve is training or evaluation.")
    targets = [outputs.checked(Path(each), *REPORT_SUFFIXES) for each in _several(out)]
    from qfleet.monitoring.display import Display
    from qfleet.reports.writing import Report

    made = Report([path_of(run) for run in _several(runs)], labels or {}, axis, curve)
    Display(quiet).say(made.write(targets))
    return made.rows()


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike | Result) else list(given)


def _folder(run: Run) -> RunDir:
    folder = RunDir(path_of(run))
    folder.stored()
    return folder
