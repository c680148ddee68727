"""Builds a gymnasium environment from its spec: arguments, wrappers and a step limit."""

import importlib
import importlib.metadata
import os
import pkgutil
import warnings
from functools import cache
from typing import Any

import gymnasium as gym

from actors.envs import gridworld
from actors.envs.spec import DEFAULT_STEP_LIMIT, EnvError, EnvSpec

Env = gym.Env[Any, Any]

# What NumPy tells gymnasium's own environments, Acrobot at each step, is nothing a user can mend.
warnings.filterwarnings("ignore", category=FutureWarning, module=r"gymnasium\.envs\.")


def plugins() -> importlib.metadata.EntryPoints:
    """Packages that left their registering to gymnasium, which stopped doing it in version 1."""
    return importlib.metadata.entry_points(group="gymnasium.envs")


@cache
def register(module: str) -> None:
    importlib.import_module(module)
    for plugin in plugins():
        if plugin.module.partition(".")[0] == module.partition(".")[0] and plugin.attr:
            with warnings.catch_warnings(action="ignore"):
                plugin.load()()


def make_env(spec: EnvSpec, render: bool = False) -> tuple[Env, int]:
    """With its step limit, which it keeps."""
    env = _from_factory(spec) if spec.kind == "factory" else _from_id(spec, render)
    try:
        for name in spec.wrappers:
            env = _checked(_wrapper(name)(env), f"the wrapper {name}")
    except BaseException:
        env.close()
        raise
    own_limit = env.spec.max_episode_steps if env.spec else None
    limit = spec.step_limit or own_limit or DEFAULT_STEP_LIMIT
    return (env if limit == own_limit else gym.wrappers.TimeLimit(env, limit)), limit


def _wrapper(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise EnvError(f"cannot find the wrapper {name}: {error}.") from error


def _checked(made: object, maker: str) -> Env:
    if not isinstance(made, gym.Env):
        raise EnvError(f"{maker} returns {type(made).__name__}, not a gymnasium.Env.")
    return made


def _from_factory(spec: EnvSpec) -> Env:
    if spec.factory is None:
        raise EnvError("this run's environment came from a Python factory; pass it as `env`.")
    return _checked(spec.factory(**spec.arguments), spec.name)


def _from_id(spec: EnvSpec, render: bool) -> Env:
    options = spec.arguments
    if spec.step_limit:
        options["max_episode_steps"] = spec.step_limit
    if render:
        options["render_mode"] = "rgb_array"
        # pygame draws off screen: it needs no window, no sound card and no greeting.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if spec.map:
        options["desc"] = spec.map
    if spec.slippery is not None:
        options["is_slippery"] = spec.slippery
    gridworld.register()
    with warnings.catch_warnings(action="ignore"):
        if module := spec.id.rpartition(":")[0]:
            register(module)
        return gym.make(spec.registration or spec.id, **options | {"disable_env_checker": True})
