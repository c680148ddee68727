"""Sorts runs by their settings, and compares those over games and seeds."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qfleet.report import aggregates
from qfleet.report.aggregates import Estimate
from qfleet.report.records import RunRecord

_NOT_THE_METHOD = ("env", "seed", "checkpoint_seconds", "hang_seconds")
_MOST_PAIRED = 8  # settings; more are each held against the first alone


@dataclass(frozen=True)
class Variant:
    """Runs with the same settings, but for the seed and the game."""

    number: int
    label: str
    runs: list[RunRecord]

    @property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs if run.score is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    def finished(self, game: str) -> np.ndarray:
        """The scores of its runs on a game that went to their end, human-normalised for Atari."""
        runs = [run for run in self.runs if run.game == game and run.is_finished]
        return np.array([run.score if run.normalised is None else run.normalised for run in runs])


def grouped(
    runs: Iterable[RunRecord], key: Callable[[RunRecord], Hashable]
) -> list[list[RunRecord]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def variants(runs: list[RunRecord]) -> list[Variant]:
    """Each is labelled with the settings in which the variants differ."""
    keys = dict.fromkeys(key for run in runs for key in run.settings if key not in _NOT_THE_METHOD)
    # Settings that only some kinds of run have would bury the difference that matters: the kind.
    differing = [key for key in keys if len({run.settings.get(key) for run in runs} - {None}) > 1]
    several_kinds = len({run.kind for run in runs}) > 1

    def label(run: RunRecord) -> str:
        parts = [f"{key} = {run.settings[key]}" for key in differing if key in run.settings]
        return ", ".join([run.kind] * several_kinds + parts) or "all runs"

    groups = grouped(runs, label)
    return [Variant(number, label(group[0]), group) for number, group in enumerate(groups, 1)]


@dataclass(frozen=True)
class Comparison:
    """Runs whose scores may be set side by side: Atari games with a human score under one
    protocol, or any other single environment."""

    variants: list[Variant]

    @property
    def first(self) -> RunRecord:
        return self.variants[0].runs[0]

    def by_game(self) -> list[list[Variant]]:
        everything = [run for variant in self.variants for run in variant.runs]
        return [
            [
                Variant(variant.number, variant.label, runs)
                for variant in self.variants
                if (runs := [run for run in variant.runs if run.game == game])
            ]
            for game in dict.fromkeys(run.game for run in everything)
        ]

    @cached_property
    def scored(self) -> list[Variant]:
        return [each for each in self.variants if any(run.is_finished for run in each.runs)]

    @cached_property
    def games(self) -> dict[str, str]:
        """The names, by id, of those that every variant has finished."""
        names = {run.game: run.name for variant in self.scored for run in variant.runs}
        return {
            game: name
            for game, name in names.items()
            if all(len(variant.finished(game)) for variant in self.scored)
        }

    def scores(self, variant: Variant) -> aggregates.Scores:
        return [variant.finished(game) for game in self.games]

    @cached_property
    def means(self) -> list[tuple[Variant, int, Estimate]]:
        """Each variant's number of runs, and their human-normalised interquartile mean."""
        if not (self.games and self.first.has_reference):
            return []
        return [
            (
                each,
                sum(map(len, scores)),
                aggregates.estimate(aggregates.interquartile_mean, scores),
            )
            for each, scores in zip(self.scored, map(self.scores, self.scored), strict=True)
        ]

    @cached_property
    def pairwise(self) -> list[tuple[Variant, Variant, Estimate]]:
        """The probability that the later variant of a pair beats the earlier."""
        pairs = list(itertools.combinations(self.scored, 2)) if self.games else []
        if len(self.scored) > _MOST_PAIRED:
            pairs = pairs[: len(self.scored) - 1]
        beats = aggregates.probability_of_improvement
        return [
            (y, x, aggregates.estimate(beats, self.scores(y), self.scores(x))) for x, y in pairs
        ]


def compare(runs: list[RunRecord]) -> list[Comparison]:
    groups = grouped(runs, lambda run: (run.has_reference or run.game, run.protocol))
    return [Comparison(variants(group)) for group in groups]
