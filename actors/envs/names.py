"""Finds the environment that a name means, however it was typed."""

import dataclasses
import difflib
import importlib.metadata
import re
import unicodedata
from typing import Any

import gymnasium as gym
from ale_py import roms
from gymnasium.envs.registration import load_env_creator

from actors.envs import gridworld
from actors.envs.game_sets import GAME_SETS
from actors.envs.making import plugins, register
from actors.envs.spec import EnvError, EnvSpec

_ATARI_ENTRY = "ale_py.env:AtariEnv"
_LAKE_ENTRY = "gymnasium.envs.toy_text.frozen_lake:FrozenLakeEnv"


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).lower().replace("\N{MULTIPLICATION SIGN}", "x")
    return re.sub(r"'s\b|[^a-z0-9]", "", name)


def _title(rom: str) -> str:
    return rom.title().replace("_", "")


_SETS = {_plain(name): list(map(_title, games)) for name, games in GAME_SETS.items()}


def with_sets_expanded(given: list[Any]) -> list[Any]:
    """A set's name gives way to those of its games that are not named elsewhere."""
    keys = [_plain(name) if isinstance(name, str) else "" for name in given]
    named, expanded = set(keys), []
    for name, key in zip(given, keys, strict=True):
        if key in _SETS:
            expanded += [game for game in _SETS[key] if _plain(game) not in named]
            named |= set(map(_plain, _SETS[key]))
        else:
            expanded.append(name)
    return expanded


def _from_registry(env_id: str) -> EnvSpec:
    entry = gym.registry[env_id]
    if entry.entry_point == _ATARI_ENTRY:
        # An id keeps its sticky actions, but not its frame skip: a step is always four frames.
        sticky = entry.kwargs["repeat_action_probability"]
        return EnvSpec(env_id, "atari", entry.kwargs["game"], pixels=True, sticky=sticky)
    return EnvSpec(env_id, "lake" if entry.entry_point == _LAKE_ENTRY else "gym", env_id)


def _catalogue() -> dict[str, EnvSpec]:
    """Every known name. A name without a version is the newest, or the classic Atari game."""
    gridworld.register()
    known = {}
    for entry in sorted(gym.registry.values(), key=lambda entry: entry.version or 0):
        spec = _from_registry(entry.id)
        known[entry.id] = known[entry.id.removesuffix(f"-v{entry.version}")] = spec
    known["FrozenLake4x4"] = known["FrozenLake"]
    for rom in roms.get_all_rom_ids():
        if f"ALE/{_title(rom)}-v5" in known:
            known[f"{_title(rom)}-v5"] = known[f"ALE/{_title(rom)}-v5"]
        known[_title(rom)] = EnvSpec(_title(rom), "atari", rom, pixels=True)
    return known


def find(name: str) -> EnvSpec:
    """`module:Env-v0` imports the module, which registers the environment."""
    module, _, env_name = name.strip().rpartition(":")
    if module:
        try:
            register(module)
        except Exception as error:
            raise EnvError(f"cannot import {module!r}: {type(error).__name__}: {error}") from error

    known = _catalogue()
    names = {_plain(name): name for name in known}
    spec = known.get(env_name) or known.get(names.get(_plain(env_name), ""))
    if spec is None and _plain(env_name) in _SETS:
        raise EnvError(f"{env_name} is a set of games, and a run plays one; use `sweep`.")
    if spec is None and _plain(env_name).startswith("atari"):
        raise EnvError(
            f"unknown environment {name!r}. Name a game, such as Pong, or give `sweep` one of "
            f"{', '.join(GAME_SETS)}. Presets such as atari-100k go with --config."
        )
    if spec is None:
        # Swapped letters are the commonest slip, and difflib scores them low in a short name.
        swapped = [plain for plain in names if sorted(plain) == sorted(_plain(env_name))]
        close = swapped or difflib.get_close_matches(_plain(env_name), names, n=3)
        hint = f" Did you mean {' or '.join(names[plain] for plain in close)}?" if close else ""
        raise EnvError(
            f"unknown environment {name!r}.{(not module and _package_hint(env_name)) or hint}"
        )
    if spec.kind == "atari" and f"ALE/{_title(spec.id)}-v5" not in known:
        raise EnvError(f"{spec.name} needs two players, and qfleet plays one-player games.")
    if module and spec.kind != "atari":
        return EnvSpec(f"{module}:{spec.id}", spec.kind, f"{module}:{spec.id}")
    return (
        spec if spec.kind == "atari" else dataclasses.replace(spec, registration=_portable(spec.id))
    )


def _portable(env_id: str) -> Any:
    """Its entry in the registry, which a notebook may have made in this process only."""
    entry = gym.registry[env_id]
    if isinstance(entry.entry_point, str) and entry.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(entry.entry_point)
        return dataclasses.replace(entry, entry_point=creator)
    return entry


def _package_hint(name: str) -> str:
    """Finds the installed package that registers an id, without importing any.

    An id usually begins with that package's name, or with a part of it.
    """
    first = re.sub(r"env$", "", _plain(re.split(r"\W", name)[0]))
    packages = [plugin.module for plugin in plugins() if _plain(plugin.name) == first]
    for package, (distribution, *_) in importlib.metadata.packages_distributions().items():
        if len(first) > 2 and first in _plain(package) and package != name.lower():
            needs = importlib.metadata.requires(distribution) or []
            if package == first or any(need.startswith("gymnasium") for need in needs):
                packages.append(package)
    if not packages:
        return ""
    package = packages[0].partition(".")[0]
    return f" If the package {package} registers it, type --env {package}:{name}"
