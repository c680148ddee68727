"""Plays a saved policy in the environment that it names."""

import contextlib

from actors.envs.vector import draw_seed
from actors.evaluation import EvalEpisode, EvalRunner, play_within
from qfleet.policy import Policy
from qfleet.results import Evaluation

_STREAM = 3  # of episodes; training picks and reports on two others
_SECONDS = 60


def score(policy: Policy, episodes: int | None, seed: int) -> Evaluation:
    """Without a number of `episodes`, as many of the usual ones as fit in some seconds."""
    with contextlib.closing(EvalRunner(policy.env)) as runner, policy.on_one_thread():

        def play(numbers: range) -> list[EvalEpisode]:
            return runner.play(policy.q_function, numbers, draw_seed(seed, _STREAM))

        if episodes or policy.env.kind == "atari":
            played = play(range(episodes or 30))
        else:
            usual = 30 if policy.env.pixels else 1000
            played = play_within(play, usual, policy.env.steps_in(_SECONDS))
    return Evaluation.of(played, policy.env.protocol)
