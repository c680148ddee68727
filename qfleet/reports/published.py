"""Atari scores from the literature: random play, a human tester, and published agents."""

import csv
import functools
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qfleet.reports import aggregates

CAVEAT = (
    "Published figures are over each game's mean score, and their protocols differ from ours and "
    "from each other's."
)
_AGENTS = {  # by their columns
    "nature_dqn_50M": "DQN, 50M steps (Mnih et al. 2015)",
    "rainbow_50M": "Rainbow, 50M steps (Hessel et al. 2018)",
    "spr_100k": "SPR, 100k steps (Schwarzer et al. 2021)",
    "bbf_100k": "BBF, 100k steps (Schwarzer et al. 2023)",
    "bbf_500k_sticky": "BBF, 500k steps with sticky actions (Schwarzer et al. 2023)",
}
_FEWEST_GAMES, _LEAST_SHARE = 3, 0.8  # of the games compared, that an agent must have scores for


class Published(NamedTuple):
    """An agent's human-normalised figures."""

    label: str
    iqm: float
    median: float


@functools.cache
def _scores(file: str) -> dict[str, dict[str, float]]:
    with Path(__file__).with_name(file).open() as lines:
        rows = {row.pop("game"): row for row in csv.DictReader(lines)}
    return {game: {key: float(x) for key, x in row.items() if x} for game, row in rows.items()}


def reference_scores() -> dict[str, dict[str, float]]:
    """`random` and `human` by ROM, as listed by DeepMind's DQN Zoo, with no-op starts."""
    return _scores("atari_reference_scores.csv")


def normalise(game: str, score: float) -> float:
    """0 is random play and 1 a human tester."""
    reference = reference_scores()[game]
    return (score - reference["random"]) / (reference["human"] - reference["random"])


def on(games: Collection[str]) -> list[Published]:
    """The agents that have scores for nearly all of these ROMs."""
    table, found = _scores("atari_published_scores.csv"), []
    for column, label in _AGENTS.items():
        known = [game for game in games if column in table.get(game, {})]
        if len(known) >= max(_LEAST_SHARE * len(games), _FEWEST_GAMES):
            scores = [np.array([normalise(game, table[game][column])]) for game in known]
            part = f", on {len(known)} of the games" * (len(known) < len(games))
            iqm, median = aggregates.interquartile_mean(scores), aggregates.median(scores)
            found.append(Published(label + part, float(iqm), float(median)))
    return found
