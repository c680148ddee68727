"""Plays a saved policy in the environment that it names."""

import contextlib
import dataclasses
import os
from pathlib import Path

from actors.envs.spec import STICKY
from actors.envs.vector import draw_seed, probe
from actors.evaluation import EvalEpisode, EvalRunner, play_within
from qfleet.config.environment import check_importable
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.results import Evaluation

_STREAM = 3  # of episodes; training picks and reports on two others
_SECONDS = 60


def playable(
    policy: Policy,
    source: Path,
    confirmed_env: str | None,
    confirmed_wrappers: list[str],
    sticky: bool,
) -> Policy:
    """What is confirmed was typed by the user, who thereby trusts it."""
    env = policy.env
    if env.kind == "factory":
        raise QfleetError(f"{source} played an environment made in Python; use qfleet.load.")
    file = source / "run.json" if source.is_dir() else source
    for wrapper in env.wrappers:
        if wrapper not in confirmed_wrappers:
            check_importable(wrapper, file, "--wrapper")
    if confirmed_env is None:
        check_importable(env.id, file)
    elif confirmed_env != env.name:
        raise QfleetError(f"{source} plays {env.name}, not {confirmed_env}.")
    if sticky and env.kind != "atari":
        raise QfleetError(f"sticky actions are for Atari games, not {env.name}.")
    env, _ = probe(dataclasses.replace(env, sticky=STICKY) if sticky else env)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores are for the emulators, not for torch
    return dataclasses.replace(policy, env=env)


def score(policy: Policy, episodes: int | None, seed: int) -> Evaluation:
    """Without a number of `episodes`, as many of the usual ones as fit in some seconds."""
    with contextlib.closing(EvalRunner(policy.env)) as runner:

        def play(numbers: range) -> list[EvalEpisode]:
            return runner.play(policy.q_function, numbers, draw_seed(seed, _STREAM))

        if episodes or policy.env.kind == "atari":
            played = play(range(episodes or 30))
        else:
            usual = 30 if policy.env.pixels else 1000
            played = play_within(play, usual, policy.env.steps_in(_SECONDS))
    return Evaluation.of(played, policy.env.protocol)
