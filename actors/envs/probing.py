"""Tries a gymnasium environment before a run, for the mistakes that would otherwise be silent."""

import dataclasses
import inspect
from typing import Any

import gymnasium as gym

from actors.envs.faults import OLD_API, as_env_error
from actors.envs.gymenv import GymEnv
from actors.envs.spec import PIXELS, EnvError, EnvSpec, Spaces


def probe(spec: EnvSpec) -> tuple[EnvSpec, Spaces]:
    """Fills in what the spec left to the environment. It takes no step, which could be illegal."""
    with as_env_error(f"{spec.name} failed to start:"):
        env = GymEnv(spec)
        with env.env:
            env.frame(_first_observation(spec.name, env.env))
        with GymEnv(spec).env as second:
            if second.unwrapped is env.env.unwrapped:
                raise EnvError(
                    f"{spec.name} gives the same environment each time, and a run plays many at "
                    "once. Pass a function that makes a new one, such as its class."
                )
    pixels = env.spaces.obs_spec == PIXELS
    return dataclasses.replace(spec, step_limit=env.step_limit, pixels=pixels), env.spaces


def _first_observation(name: str, env: gym.Env[Any, Any]) -> Any:
    try:
        inspect.signature(env.unwrapped.reset).bind(seed=0, options=None)
    except TypeError:
        raise EnvError(f"{name}'s reset does not take `seed` and `options`. {OLD_API}") from None
    result: Any = env.reset(seed=0)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(f"{name}'s reset returns no `info` dict. {OLD_API}")
    return result[0]
