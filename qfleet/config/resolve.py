"""Turns what a user asked for into checked settings and a playable environment."""

import dataclasses
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from actors.envs import lakemap
from actors.envs.spec import EnvError, EnvSpec, Spaces
from actors.settings import LakeSettings
from qfleet.config import layers
from qfleet.config.layers import Layer, S
from qfleet.config.schema import BUDGETS, Common, Settings, flatten
from qfleet.config.textfiles import read_text
from qfleet.errors import QfleetError, restated

if TYPE_CHECKING:
    import gymnasium

EnvFactory = Callable[[], "gymnasium.Env[Any, Any]"]


class StoredRun(NamedTuple):
    """What a run folder says of its settings."""

    kind: str
    preset: str | None
    config: Path


@dataclass(frozen=True)
class ResolvedConfig(Generic[S]):
    settings: S
    env: EnvSpec
    spaces: Spaces
    preset: str
    given: list[str]  # the keys that the user set

    def flags(self) -> list[str]:
        """Ask another process for the same run, in any folder. They need no file of the user's."""
        settings = flatten(self.settings.model_dump())
        keys = dict.fromkeys(["env", *self.given, *["lake.rows"] * bool(settings["map"])])
        return [f"--config={self.preset}"] + [
            f"--{key.replace('_', '-')}={settings[key]}"
            for key in keys
            if key not in ("map", "run_dir")
        ]


def resolve(
    schema: type[S],
    values: dict[str, Any],
    source: str | None,
    factory: EnvFactory | None = None,
    find_run: Callable[[str], StoredRun | None] = lambda _: None,
) -> ResolvedConfig[S]:
    """`values` are the flags and `source` is a preset or a file. Nothing is written.

    `find_run` looks into the `run_dir`, for a run to continue.
    """
    asked, preset = [layers.layer(schema, values)], source
    if source and Path(source).expanduser().exists() and source not in layers.presets():
        asked.insert(0, layers.read_layer(schema, Path(source).expanduser()))
        preset = asked[0].preset
    given = layers.merge(asked)
    chosen = [layers.read_preset(schema, preset)] if preset else []

    run_dir = given.get("run_dir")
    run = find_run(run_dir) if run_dir else None
    stored = _stored_layer(schema, run) if run else None
    if stored and any(key in asked[-1].values for key in BUDGETS):
        stored.values["target_return"] = None  # a new budget means "train on"
    earlier = [stored] if stored else []

    # Flags are checked before the environment, whose imports take a while.
    settings = _with_map(layers.validate(schema, [*earlier, *chosen, *asked]))
    named_in = next(each.path for each in reversed([*earlier, *asked]) if "env" in each.values)
    if named_in:
        check_importable(settings.env, named_in)
    env, spaces = _environment(settings, factory)

    automatic = _default_preset(schema, env, spaces)
    if run and stored:
        # It goes on with its preset as that was when it began.
        if preset == (run.preset or automatic):
            chosen = []
    elif not preset:
        preset = automatic
        chosen = [layers.read_preset(schema, preset)]
    settings = _with_map(layers.validate(schema, [*earlier, *chosen, *asked]))
    settings = settings.model_copy(update={"env": env.name})
    if env.kind != "lake" and settings.lake.hole_penalty:
        if "lake.hole_penalty" in given:
            raise QfleetError(f"lake.hole_penalty is for FrozenLake, not {env.name}.")
        settings = settings.model_copy(update={"lake": LakeSettings()})  # it was a preset's
    if run and stored:
        layers.check_unchanged(layers.validate(schema, [stored]), settings, run.config.parent)
    return ResolvedConfig(settings, env, spaces, preset or "the run's own", list(given))


def _stored_layer(schema: type[Common], run: StoredRun) -> Layer:
    if run.kind != schema.kind:
        raise QfleetError(
            f"{run.config.parent} holds a run of `{run.kind}`. Use another --run-dir."
        )
    return layers.read_layer(schema, run.config)


def _default_preset(schema: type[Common], env: EnvSpec, spaces: Spaces) -> str:
    if schema is not Settings:
        return "tabular"
    if env.kind == "atari":
        return "atari"
    if env.pixels:
        return "discrete-pixels" if spaces.states else "pixels"
    return "discrete" if spaces.states else "vector"


def _with_map(settings: S) -> S:
    """Put the map into the settings, so that a run never depends on the file."""
    if settings.map:
        origin, text = settings.map, read_text(Path(settings.map).expanduser())
    elif settings.lake.rows:
        origin, text = "lake.rows", settings.lake.rows.replace("/", "\n")
    else:
        return settings
    try:
        lake = settings.lake.model_copy(update={"rows": "/".join(lakemap.parse(text))})
    except EnvError as error:
        raise QfleetError(f"{origin}: {error}") from None
    return settings.model_copy(update={"lake": lake})


def _environment(settings: Common, factory: EnvFactory | None) -> tuple[EnvSpec, Spaces]:
    from actors.envs import names, vector

    observation, sticky = getattr(settings, "observation", None), getattr(settings, "sticky", None)
    lake = settings.lake
    try:
        if factory:
            env = EnvSpec(settings.env, "factory", settings.env, factory=factory)
        else:
            env = names.find(settings.env)
        if env.kind != "lake" and (lake.rows or lake.slippery is not None):
            raise EnvError(f"--map and the lake settings are for FrozenLake, not {env.name}.")
        if env.kind != "atari" and sticky:
            raise EnvError(f"sticky actions are for Atari games, not {env.name}.")
        env, spaces = vector.probe(
            dataclasses.replace(
                env,
                pixels=env.pixels or observation == "pixels",
                step_limit=settings.step_limit,
                sticky=env.sticky if sticky is None else sticky,
                map=lake.rows.split("/") if lake.rows else None,
                slippery=False if lake.slippery is False else None,
            )
        )
    except EnvError as error:
        raise restated(error, QfleetError) from error
    if env.pixels and observation == "state":
        raise QfleetError(f"{env.name} shows only pixels, so observation cannot be state.")
    return env, spaces


def check_importable(env_name: str, file: Path) -> None:
    """Refuse a `module:Env` from a file where the module could have come with that file.

    Importing runs code. A config or a run folder may be a stranger's, so it may only name a module
    that the user installed or keeps elsewhere.
    """
    module = env_name.strip().rpartition(":")[0]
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
            f"If you trust it, add --env {env_name}"
        )
