"""Turns the settings into a playable environment, and keeps a file from importing its own code."""

import contextlib
import dataclasses
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actors.envs.spec import STACK, EnvError, EnvSpec, Spaces
from learner.encoding import Consumer, Encoding
from learner.identity import identity
from qfleet.config.schema import Common
from qfleet.errors import QfleetError, restated

if TYPE_CHECKING:
    import gymnasium

EnvFactory = Callable[..., "gymnasium.Env[Any, Any]"]


def environment(
    settings: Common,
    factory: EnvFactory | None,
    consumer: Consumer | None,
    stored: Encoding | None = None,
) -> tuple[EnvSpec, Spaces]:
    """Without a `consumer` it keeps plain frames. `stored` is a continued run's encoding."""
    from actors.envs import probing, vector

    observation, stack = (getattr(settings, key, None) for key in ("observation", "frame_stack"))
    try:
        wanted = probing.Wanted(consumer, stack) if consumer else None
        env, spaces = vector.probe(_spec(settings, factory), wanted)
    except EnvError as error:
        raise restated(error, QfleetError) from error
    if env.pixels and observation == "state":
        raise QfleetError(f"{env.name} shows only pixels, so observation cannot be state.")
    if stored and env.encoding and stored.parts == env.encoding.parts:
        # They have the origins and bounds that were trained on.
        encoding = dataclasses.replace(env.encoding, parts=stored.parts)
        return dataclasses.replace(env, encoding=encoding), Spaces.of(encoding)
    return env, spaces


def named(env: str | EnvFactory) -> EnvSpec:
    """Raises EnvError."""
    from actors.envs import names

    if isinstance(env, str):
        return names.find(env)
    return EnvSpec(_name_of(env), "factory", identity(env), factory=env)


def split_factory(values: dict[str, Any]) -> EnvFactory | None:
    """Where `env` is a function, this returns it and leaves its name in `values`."""
    env = values.get("env")
    if hasattr(env, "step") and not isinstance(env, type):
        raise QfleetError(
            "a run plays many environments at once, so pass a function that makes a new one, such "
            "as its class, instead of an instance."
        )
    if not callable(env):
        return None
    values["env"] = _name_of(env)
    return env


def _name_of(factory: EnvFactory) -> str:
    return getattr(factory, "__name__", "custom").strip("<>")


def has_same_actions(name: str, encoding: Encoding | None, env: EnvSpec) -> bool:
    """Whether `env`'s actions mean what they did in the environment of a stored run."""
    if encoding and env.encoding:
        return encoding.action_parts == env.encoding.action_parts
    with contextlib.suppress(EnvError):
        return name == env.name or (
            env.kind == "atari" and named(name.rpartition(":")[2]).id == env.id
        )
    return False


def _spec(settings: Common, factory: EnvFactory | None) -> EnvSpec:
    name, lake, sticky = settings.env, settings.lake, getattr(settings, "sticky", None)
    env = named(factory or name)
    if env.kind != "lake" and (lake.rows or lake.slippery is not None):
        raise EnvError(f"--map and the lake settings are for FrozenLake, not {env.name}.")
    if env.kind != "atari" and sticky:
        raise EnvError(f"sticky actions are for Atari games, not {env.name}.")
    restacked = getattr(settings, "frame_stack", None) not in (None, STACK)
    if env.kind == "atari" and (settings.env_args or settings.wrappers or restacked):
        raise EnvError(
            f"{env.name} is played under the classic protocol, which takes no --env-arg, --wrapper "
            "or --frame-stack. For another, register your own environment around it."
        )
    is_changed = settings.wrappers or "reward_schedule" in settings.env_args
    return dataclasses.replace(
        env,
        kind="gym" if env.kind == "lake" and is_changed else env.kind,
        pixels=env.pixels or getattr(settings, "observation", None) == "pixels",
        step_limit=settings.step_limit,
        sticky=env.sticky if sticky is None else sticky,
        map=lake.rows.split("/") if lake.rows else None,
        slippery=False if lake.slippery is False else None,
        args={key: repr(value) for key, value in settings.env_args.items()},
        wrappers=settings.wrappers,
        info_keys=getattr(settings, "log_info", []),
    )


def check_importable(name: str, file: Path, flag: str = "--env") -> None:
    """Refuse a `module:name` from a file where the module could have come with that file.

    Importing runs code. A config or a run folder may be a stranger's, so it may only name a module
    that the user installed or keeps elsewhere.
    """
    module = name.strip().rpartition(":")[0]
    if not module:
        return
    top, folder = module.partition(".")[0], file.resolve().parent
    unsafe = not top or top in sys.stdlib_module_names or "__main__" in module
    if not unsafe and (found := importlib.util.find_spec(top)):
        places = [Path(place).resolve() for place in found.submodule_search_locations or []]
        places += [Path(found.origin).resolve()] if found.origin else []
        unsafe = any(p.is_relative_to(folder) or folder.is_relative_to(p) for p in places)
    if unsafe:
        raise QfleetError(
            f"{file} asks to import {module!r}, which runs its code. "
            f"If you trust it, add {flag} {name}"
        )
