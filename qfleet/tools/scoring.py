"""Plays a saved policy in the environment that it names."""

import dataclasses
import os
from pathlib import Path

from actors.envs.spec import STICKY
from actors.envs.vector import draw_seed, probe
from actors.evaluation import EvalRunner
from qfleet.config.resolve import check_importable
from qfleet.errors import QfleetError
from qfleet.policy import Policy
from qfleet.results import Evaluation

_STREAM = 3  # of episodes; training picks and reports on two others


def playable(policy: Policy, source: Path, confirmed_env: str | None, sticky: bool) -> Policy:
    """`confirmed_env` is the run's environment as typed by the user, who thereby trusts it."""
    env = policy.env
    if env.kind == "factory":
        raise QfleetError(f"{source} played an environment made in Python; use qfleet.load.")
    if confirmed_env is None:
        check_importable(env.id, source / "run.json" if source.is_dir() else source)
    elif confirmed_env != env.name:
        raise QfleetError(f"{source} plays {env.name}, not {confirmed_env}.")
    if sticky and env.kind != "atari":
        raise QfleetError(f"sticky actions are for Atari games, not {env.name}.")
    env, _ = probe(dataclasses.replace(env, sticky=STICKY) if sticky else env)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores are for the emulators, not for torch
    return dataclasses.replace(policy, env=env)


def score(policy: Policy, episodes: int | None, seed: int) -> Evaluation:
    episodes = episodes or (30 if policy.env.pixels else 1000)
    played = EvalRunner(policy.env).play(policy.q_function, episodes, draw_seed(seed, _STREAM))
    return Evaluation.of(played, policy.env.protocol)
