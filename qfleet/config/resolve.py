"""Turns what a user asked for into checked settings and a playable environment."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from actors.envs import lakemap
from actors.envs.spec import EnvError, EnvSpec, Spaces
from actors.settings import LakeSettings
from learner.encoding import Consumer, Encoding
from learner.own_code import Unnamed
from qfleet.config import layers, lists
from qfleet.config.environment import EnvFactory, check_importable, environment, has_same_actions
from qfleet.config.layers import Layer
from qfleet.config.schema import BUDGETS, Common, Settings, flatten
from qfleet.config.textfiles import read_text
from qfleet.errors import QfleetError

_NOT_INHERITED = (
    *("seed", "target_return", "track", "actors", "learners", "device", "actor.epsilon_start"),
    *("replay.memory_gb", "learner.threads", "learner.table_gb"),
)
_OF_THE_ENV = ("env_args", "lake.", "step_limit", "sticky", "log_info")
_FINE_TUNING_EPSILON = 0.01


class StoredRun(NamedTuple):
    """What a run folder says of its settings."""

    kind: str
    preset: str | None
    config: Path
    encoding: Encoding | None = None  # None: plain frames


@dataclass(frozen=True)
class ResolvedConfig[S: Common]:
    settings: S
    env: EnvSpec
    spaces: Spaces
    preset: str
    given: list[str]  # the keys that the user set

    def code(self) -> dict[str, Any]:
        """The settings that no flag can give, since they were made in Python."""
        settings = flatten(self.settings.model_dump())
        made: dict[str, Any] = {k: v for k, v in settings.items() if isinstance(v, Unnamed)}
        return made | ({"env": self.env.factory} if self.env.factory else {})

    def flags(self) -> list[str]:
        """Ask another process for the same run, in any folder. They need no file of the user's."""
        settings = flatten(self.settings.model_dump())
        keys = dict.fromkeys(["env", *self.given, *["lake.rows"] * bool(settings["map"])])
        flags = [f"--config={self.preset}"]
        for key in keys:
            if key in lists.KEYS:
                flags += lists.as_flags(key, settings[key])
            elif key not in ("map", "run_dir") and key not in self.code():
                flags.append(f"--{key.replace('_', '-')}={settings[key]}")
        return flags


def resolve[S: Common](
    schema: type[S],
    values: dict[str, Any],
    source: str | None,
    factory: EnvFactory | None = None,
    find_run: Callable[[str], StoredRun | None] = lambda _: None,
    find_origin: Callable[[str], StoredRun] | None = None,
) -> ResolvedConfig[S]:
    """`values` are the flags and `source` is a preset or a file. Nothing is written.

    `find_run` looks into the `run_dir`, for a run to continue, and `find_origin` into `init_from`.
    """
    asked, preset = [layers.layer(schema, values)], source
    if source and Path(source).expanduser().exists() and source not in layers.presets():
        asked.insert(0, layers.read_layer(schema, Path(source).expanduser()))
        preset = asked[0].preset
    given = layers.merge(asked)
    if "eval.episodes" in given:  # they are then all played
        asked[-1].values.setdefault("eval.seconds", given.get("eval.seconds"))
    if "eval.period" in given:
        asked[-1].values.setdefault("eval.fixed", given.get("eval.fixed", True))
    if given.get("init_from"):
        asked[-1].values["init_from"] = str(Path(given["init_from"]).expanduser().resolve())
    chosen = [layers.read_preset(schema, preset)] if preset else []

    run_dir = given.get("run_dir")
    run = find_run(run_dir) if run_dir else None
    stored = _stored_layer(schema, run) if run else None
    if stored and any(key in asked[-1].values for key in BUDGETS):
        stored.values["target_return"] = None  # a new budget means "train on"
    origin = None
    if find_origin and given.get("init_from") and not run:
        run = origin = find_origin(given["init_from"])
        stored = _inherited_layer(origin, given.get("env"))
    earlier = [stored] if stored else []

    # Flags are checked before the environment, whose imports take a while.
    settings = _with_map(layers.validate(schema, [*earlier, *chosen, *asked]))
    check_imports(settings, [*earlier, *asked])
    consumer: Consumer = "table"
    if isinstance(settings, Settings):
        consumer = "encoder" if settings.learner.encoder else "network"
    encoding = run.encoding if run else None
    env, spaces = environment(
        settings, factory, None if run and not encoding else consumer, encoding
    )

    automatic = _default_preset(schema, env, spaces)
    if run and stored:
        # It goes on with its preset as that was when it began.
        if preset == (run.preset or automatic):
            chosen = []
        if origin:
            preset = preset or origin.preset or automatic
            if has_same_actions(_stored_layer(schema, origin).values["env"], encoding, env):
                asked.insert(0, _exploring_little(layers.merge([*earlier, *chosen, *asked])))
    elif not preset:
        preset = automatic
        chosen = [layers.read_preset(schema, preset)]
    if chosen and preset == automatic and env.is_slow and schema is Settings:
        chosen.append(layers.read_layer(schema, layers.PRESETS / "overlays/slow.yaml"))
    settings = _with_map(layers.validate(schema, [*earlier, *chosen, *asked]))
    settings = settings.model_copy(update={"env": env.name})
    if env.kind != "lake" and settings.lake.hole_penalty:
        if "lake.hole_penalty" in given:
            raise QfleetError(f"lake.hole_penalty is for FrozenLake, not {env.name}.")
        settings = settings.model_copy(update={"lake": LakeSettings()})  # it was a preset's
    if run and stored and not origin:
        layers.check_unchanged(layers.validate(schema, [stored]), settings, run.config.parent)
    for tracker in settings.track:
        if not importlib.util.find_spec(tracker):
            raise QfleetError(f"--track {tracker} needs its client: pip install {tracker}")
    return ResolvedConfig(settings, env, spaces, preset or "the run's own", list(given))


def check_imports(settings: Common, sources: list[Layer]) -> None:
    for key, names in settings.named_code.items():
        flag = lists.KEYS[key][0] if key in lists.KEYS else f"--{key.replace('_', '-')}"
        if file := next((each.path for each in reversed(sources) if key in each.values), None):
            for name in names:
                check_importable(name, file, flag)


def _stored_layer(schema: type[Common], run: StoredRun) -> Layer:
    if run.kind != schema.kind:
        raise QfleetError(
            f"{run.config.parent} holds a run of `{run.kind}`. Use another --run-dir."
        )
    return layers.read_layer(schema, run.config)


def _inherited_layer(origin: StoredRun, env: str | None) -> Layer:
    """What a fine-tuning run takes over, unless it is told otherwise."""
    if origin.kind != Settings.kind:
        raise QfleetError(f"{origin.config.parent} holds a table, which no network can start from.")
    layer = layers.read_layer(Settings, origin.config)
    dropped = _NOT_INHERITED + _OF_THE_ENV * (env not in (None, layer.values.get("env")))
    layer.values = {
        key: value for key, value in layer.values.items() if not key.startswith(dropped)
    }
    return layer


def _exploring_little(values: dict[str, Any]) -> Layer:
    return Layer({"actor.epsilon_start": values.get("actor.epsilon_end", _FINE_TUNING_EPSILON)})


def _default_preset(schema: type[Common], env: EnvSpec, spaces: Spaces) -> str:
    if schema is not Settings:
        return "tabular"
    if env.kind == "atari":
        return "atari"
    if env.pixels:
        return "discrete-pixels" if spaces.states else "pixels"
    if spaces.encoding and spaces.encoding.grids:
        return "grid"
    return "discrete" if spaces.states else "vector"


def _with_map[S: Common](settings: S) -> S:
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
