"""Resolves settings from their layers: defaults, preset, the user's file, flags."""

import contextlib
import difflib
import operator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from qfleet.config import lists
from qfleet.config.schema import BUDGETS, CHANGEABLE, Common, fields, flatten
from qfleet.config.textfiles import read_yaml
from qfleet.errors import QfleetError

_PACKAGED = Path(__file__).parents[1] / "configs"  # in a wheel; a clone has them at its top
PRESETS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "configs"
_NOTHING = ("", "~", "null", "none")


@dataclass
class Layer:
    values: dict[str, Any] = field(default_factory=dict)  # by dotted key
    places: dict[str, str] = field(default_factory=dict)  # "file, line 3: ", for messages
    path: Path | None = None
    preset: str | None = None  # the preset that a file builds on


def presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def suggest(word: str, known: list[str]) -> str:
    """A sentence that offers the nearest of `known`, which may lie in another section."""
    leaf = word.rpartition(".")[2]
    close = [key for key in known if key.rpartition(".")[2].lstrip("-") == leaf.lstrip("-")]
    close = close or difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def layer(schema: type[Common], values: dict[str, Any]) -> Layer:
    """A layer from flags or keyword arguments."""
    return _checked(schema, {key: (value, "") for key, value in flatten(values).items()})


def read_layer(schema: type[Common], path: Path) -> Layer:
    entries = {
        key: (value, f"{path}, line {line}: ") for key, (value, line) in read_yaml(path).items()
    }
    preset, _ = entries.pop("preset", (None, ""))
    found = _checked(schema, entries)
    found.path, found.preset = path, preset
    if found.values.get("map"):
        found.values["map"] = str(path.parent / Path(found.values["map"]).expanduser())
    return found


def read_preset(schema: type[Common], name: str) -> Layer:
    if name not in presets():
        hint = suggest(name, presets()) or f" The presets are {', '.join(presets())}."
        raise QfleetError(f"{name!r} is neither a file nor a preset.{hint}")
    preset = read_layer(schema, PRESETS / f"{name}.yaml")
    if preset.preset:
        preset.values = merge([read_preset(schema, preset.preset), preset])
    return preset


def _checked(schema: type[Common], entries: dict[str, tuple[Any, str]]) -> Layer:
    known, checked = dict(fields(schema)), Layer()
    for typed, (value, place) in entries.items():
        key = lists.setting_named(typed)
        blank = value is None or (isinstance(value, str) and value.lower() in _NOTHING)
        if key in checked.values:
            raise QfleetError(f"{place}{key} is set twice.")
        if key in known:
            checked.values[key] = None if blank else value
            checked.places[key] = place
        elif key not in schema.model_fields:
            raise QfleetError(f"{place}unknown setting {typed!r}.{suggest(key, list(known))}")
        elif not blank:
            example = next(name for name in known if name.startswith(f"{key}."))
            raise QfleetError(f"{place}{key} is a section, with settings such as {example}.")
    return checked


def merge(layers: list[Layer]) -> dict[str, Any]:
    """Later layers win, and one that gives a budget of any kind replaces those before it."""
    values: dict[str, Any] = {}
    for each in layers:
        if any(key in each.values for key in BUDGETS):
            values |= dict.fromkeys(BUDGETS)
        earlier = values.get("env_args")
        values |= each.values
        if earlier and each.values.get("env_args"):
            with contextlib.suppress(ValueError):  # validating names the fault
                both = map(lists.read_args, (earlier, each.values["env_args"]))
                values["env_args"] = operator.or_(*both)
    return values


def validate[S: Common](schema: type[S], layers: list[Layer]) -> S:
    values, nested = merge(layers), dict[str, Any]()
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return schema.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if key == "env" and not values.get("env"):
            raise QfleetError("name an environment, for example --env Pong.") from None
        place = next(each.places.get(key, "") for each in reversed(layers) if key in each.values)
        reason = problem["msg"].replace("Input should", "it should").removeprefix("Value error, ")
        given = "empty" if values[key] is None else repr(values[key])[:80]
        raise QfleetError(f"{place}{key} cannot be {given}: {reason}.") from None


def check_unchanged(stored: Common, now: Common, run_dir: Path) -> None:
    before = flatten(stored.model_dump())
    for key, value in flatten(now.model_dump()).items():
        # An encoder is known by what it computes, which its policy tells.
        if key not in (*CHANGEABLE, "learner.encoder") and value != before[key]:
            raise QfleetError(
                f"{run_dir} holds a run with {key} = {before[key]}, which cannot change to "
                f"{value}. Use another --run-dir to start a new run."
            )
