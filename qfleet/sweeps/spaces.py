"""The settings that `tune` searches, and the values that each may take."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from qfleet.config import layers, lists
from qfleet.config.resolve import check_imports
from qfleet.config.schema import BUDGETS, LAUNCH, Settings, flatten
from qfleet.config.textfiles import read_yaml
from qfleet.errors import QfleetError

# They say what a score means, so trials that differed in them could not be ranked.
_FIXED = (*BUDGETS, *LAUNCH, *lists.KEYS, "env", "seed", "step_limit", "sticky", "target_return")
_DEFAULT = {
    "learner.lr": {"low": 1e-4, "high": 5e-3, "log": True},
    "learner.gamma": [0.95, 0.98, 0.99, 0.995],
    "learner.target_period": {"low": 5, "high": 500, "log": True},
    "replay.n_step": [1, 3, 5, 10],
    "actor.epsilon_steps": {"low": 1000, "high": 50_000, "log": True},
    "actor.epsilon_end": {"low": 0.005, "high": 0.2, "log": True},
}


class Range(NamedTuple):
    low: Any  # both are ints for a setting that counts
    high: Any
    log: bool


Space = dict[str, Range | list[Any]]


def read(given: str | os.PathLike[str] | Mapping[str, Any] | None) -> Space:
    """Raises QfleetError for a value that its setting cannot take."""
    entries: Mapping[str, Any] = _DEFAULT
    file = None
    if isinstance(given, Mapping):
        entries = given
    elif given is not None:
        file = Path(given).expanduser()
        entries = {key: value for key, (value, _) in read_yaml(file, any_values=True).items()}
    space: Space = {}
    try:
        for typed, values in _leaves(entries):
            if (key := lists.setting_named(typed)) in space:
                raise QfleetError(f"{key} is set twice.")
            space[key] = _dimension(key, values, file)
        if not space:
            raise QfleetError("it names no setting.")
    except QfleetError as error:
        raise QfleetError(f"{file or 'the space'}: {error}") from None
    return space


def _leaves(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, values in entries.items():
        if isinstance(values, Mapping) and not prefix and key in ("actor", "replay", "learner"):
            yield from _leaves(values, f"{key}.")
        else:
            yield f"{prefix}{key}", values


def _dimension(key: str, values: Any, file: Path | None) -> Range | list[Any]:
    if key in _FIXED or key.startswith(("eval.", "lake.rows", "lake.slippery")):
        raise QfleetError(f"{key} must be the same in every trial.")
    if isinstance(values, list | tuple) and values:
        return list(dict.fromkeys(_checked(key, value, file) for value in values))
    if isinstance(values, Mapping) and set(values) - {"log"} == {"low", "high"}:
        low, high, log = (
            *(_checked(key, values[end], file) for end in ("low", "high")),
            values.get("log", False),
        )
        are_numbers = type(low) in (int, float) and type(high) is type(low)
        if are_numbers and low < high and isinstance(log, bool) and (low > 0 or not log):
            return Range(low, high, log)
        raise QfleetError(f"{key} needs numbers with low below high, and above 0 for log: true.")
    raise QfleetError(f"{key} needs a list of choices, or low, high and perhaps log.")


def _checked(key: str, value: Any, file: Path | None) -> Any:
    layer = layers.layer(Settings, {key: value})
    layer.path = file
    settings = layers.validate(Settings, [layers.Layer({"env": "any"}), layer])
    check_imports(settings, [layer])
    return flatten(settings.model_dump())[key]


def corners(space: Space) -> Iterator[dict[str, Any]]:
    """Each choice and each end of a range, alone."""
    for key, values in space.items():
        yield from ({key: value} for value in (values[:2] if isinstance(values, Range) else values))
