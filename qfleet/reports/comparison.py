"""Sorts runs by their settings, and compares those over games and seeds."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from actors.envs.game_sets import GAME_SETS
from qfleet.errors import QfleetError
from qfleet.reports import aggregates, published
from qfleet.reports.aggregates import Estimate
from qfleet.reports.labels import Labels
from qfleet.reports.published import Published
from qfleet.reports.records import RunRecord
from qfleet.results import OverSeeds

_NOT_THE_METHOD = ("env", "seed", "checkpoint_seconds", "hang_seconds", "track", "log_info")
_MOST_PAIRED = 8  # settings; more are each held against the first alone


@dataclass(frozen=True)
class Variant:
    """Runs with the same settings, but for the seed and the game."""

    number: int
    label: str
    runs: list[RunRecord]

    @property
    def over_seeds(self) -> OverSeeds | None:
        """Of the runs that went to their end."""
        scores = [run.score for run in self.runs if run.is_finished and run.score is not None]
        return OverSeeds(scores) if scores else None

    def finished(self, game: str) -> np.ndarray:
        """The scores of its runs on a game that went to their end, human-normalised for Atari."""
        runs = [run for run in self.runs if run.game == game and run.is_finished]
        return np.array([run.score if run.normalised is None else run.normalised for run in runs])


class Aggregate(NamedTuple):
    """Of a variant's human-normalised scores."""

    variant: Variant
    runs: int
    iqm: Estimate
    median: Estimate


def grouped(
    runs: Iterable[RunRecord], key: Callable[[RunRecord], Hashable]
) -> list[list[RunRecord]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def differing(runs: list[RunRecord]) -> list[str]:
    """Not those that only some kinds of run have, which would bury the kind's difference."""
    keys = dict.fromkeys(key for run in runs for key in run.settings if key not in _NOT_THE_METHOD)
    return [key for key in keys if len({run.settings.get(key) for run in runs} - {None}) > 1]


def without_repeats(runs: list[RunRecord]) -> tuple[list[RunRecord], list[str]]:
    """A seed counts once, by its run that got furthest. Returns why the others are left out."""

    def identity(run: RunRecord) -> Hashable:
        method = {item for item in run.settings.items() if item[0] not in _NOT_THE_METHOD}
        return run.kind, run.game, run.protocol, run.settings["seed"], frozenset(method)

    kept, reasons = [], []
    for group in grouped(runs, identity):
        first = max(group, key=lambda run: (run.is_finished, run.result.steps if run.result else 0))
        kept.append(first)
        reasons += [
            f"{run.path} has the seed and the settings of {first.path}, and a seed counts once."
            for run in group
            if run is not first
        ]
    return kept, reasons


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

    @property
    def over(self) -> str:
        """Those games, in words."""
        sets = (name for name, games in GAME_SETS.items() if set(games) == set(self.games))
        return next(sets, ", ".join(self.games.values()))

    def scores(self, variant: Variant) -> aggregates.Scores:
        return [variant.finished(game) for game in self.games]

    @cached_property
    def normalised(self) -> list[Aggregate]:
        """Over the games, for Atari."""
        if not (self.games and self.first.has_reference):
            return []
        return [
            Aggregate(
                each,
                sum(map(len, scores)),
                aggregates.estimate_iqm(scores),
                aggregates.estimate_median(scores),
            )
            for each, scores in zip(self.scored, map(self.scores, self.scored), strict=True)
        ]

    @cached_property
    def published(self) -> list[Published]:
        return published.on(self.games) if self.normalised else []

    @cached_property
    def pairwise(self) -> list[tuple[Variant, Variant, Estimate]]:
        """The probability that the later variant of a pair beats the earlier. Lone runs have
        only their scores to show."""
        pairs = list(itertools.combinations(self.scored, 2)) if self.games else []
        if len(self.scored) > _MOST_PAIRED:
            pairs = pairs[: len(self.scored) - 1]
        beats = aggregates.probability_of_improvement
        return [
            (y, x, beats(self.scores(y), self.scores(x)))
            for x, y in pairs
            if min(sum(map(len, self.scores(each))) for each in (x, y)) > 1
        ]


def compare(runs: list[RunRecord], labels: Labels) -> list[Comparison]:
    """A variant has one label and number throughout: the user's, or the settings that differ."""
    groups = grouped(runs, lambda run: (run.has_reference or run.game, run.protocol))
    keys = dict.fromkeys(key for group in groups for key in differing(group))
    several_kinds = len({run.kind for run in runs}) > 1

    def described(run: RunRecord) -> str:
        parts = [f"{key} = {run.settings[key]}" for key in keys if key in run.settings]
        return ", ".join([run.kind] * several_kinds + parts) or "all runs"

    def label(run: RunRecord) -> str:
        return labels.of(run) or described(run)

    used = dict.fromkeys(map(label, runs))
    if unused := [each for each in labels.order if each not in used]:
        raise QfleetError(f"no run has the settings of the label {unused[0]!r}.")
    numbers = {each: n for n, each in enumerate(dict.fromkeys([*labels.order, *used]), 1)}

    def variant(runs: list[RunRecord]) -> Variant:
        name = label(runs[0])
        if others := differing(runs) or ["their kind"] * (len({run.kind for run in runs}) > 1):
            raise QfleetError(f"the label {name!r} would pool runs that differ in {others[0]}.")
        return Variant(numbers[name], name, runs)

    return [
        Comparison(sorted(map(variant, grouped(group, label)), key=lambda each: each.number))
        for group in groups
    ]


def panels(comparisons: list[Comparison]) -> tuple[list[str], dict[str, list[Variant]]]:
    """Every label, and the variants of each environment, by a title that tells it from the rest."""
    groups = [group for comparison in comparisons for group in comparison.by_game()]
    numbered = sorted({(each.number, each.label) for group in groups for each in group})
    titled = {}
    for group in groups:
        run = group[0].runs[0]
        namesakes = [other[0].runs[0] for other in groups if other[0].runs[0].name == run.name]
        shared = set.intersection(*(set(each.protocol.split(", ")) for each in namesakes))
        own = [part for part in run.protocol.split(", ") if part not in shared]
        titled[", ".join([run.name, *own])] = group
    return [label for _, label in numbered], titled
