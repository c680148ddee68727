"""The settings that are no single value, such as an environment's arguments and wrappers."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from actors.envs.literals import parse_literal
from learner.own_code import IMPORTABLE

# By setting: the flag that is repeated, and what it takes.
KEYS = {
    "env_args": ("--env-arg", "KEY=VALUE"),
    "wrappers": ("--wrapper", "MODULE:NAME"),
    "log_info": ("--log-info", "KEY"),
    "track": ("--track", "wandb|mlflow"),
}
_TRACKERS = ("wandb", "mlflow")
ALIASES = {"env_arg": "env_args", "wrapper": "wrappers"}  # as their flags are named


def setting_named(typed: str) -> str:
    key = typed.strip().lower().replace("-", "_")
    return ALIASES.get(key, key)


def read_args(given: Any) -> dict[str, Any]:
    """From a mapping, or from the `key=value` words of the flag. Raises ValueError."""
    if given is None or isinstance(given, Mapping):
        args = dict(given or {})
    else:
        pairs = [str(word).partition("=") for word in _as_list(given)]
        if not all(equals for _, equals, _ in pairs):
            raise ValueError("write each as key=value")
        args = {key.strip(): parse_literal(text) for key, _, text in pairs}
        if len(args) < len(pairs):
            raise ValueError("it sets one argument twice")
    for key, value in args.items():
        if not str(key).isidentifier():
            raise ValueError(f"{key!r} is no argument's name")
        stored = parse_literal(repr(value))
        if type(stored) is not type(value) or stored != value:
            raise ValueError(
                f"{key} is stored with the run, so it must be plain numbers, text, lists or dicts; "
                "for anything else, pass a function that makes the environment"
            )
    return dict(sorted(args.items()))


def read_wrappers(given: Any) -> list[str]:
    names = []
    for each in _as_list(given or []):
        name = each.strip() if isinstance(each, str) else _name_of(each)
        if not IMPORTABLE.fullmatch(name) or (each != name and "__main__" in name):
            raise ValueError(
                "each should be module:name, in a module that can be imported; for any other, "
                "pass a function that makes the wrapped environment"
            )
        names.append(name)
    return names


def _read_words(given: Any) -> list[str]:
    words = (word for each in _as_list(given or []) for word in str(each).split(","))
    return list(dict.fromkeys(filter(None, map(str.strip, words))))


def _read_trackers(given: Any) -> list[str]:
    names = _read_words([str(each).lower() for each in _as_list(given or [])])
    if not set(names) <= {*_TRACKERS, "null", "none"}:
        raise ValueError(f"it should be {' or '.join(_TRACKERS)}")
    return [name for name in names if name in _TRACKERS]


def _name_of(wrapper: Any) -> str:
    return f"{getattr(wrapper, '__module__', '')}:{getattr(wrapper, '__qualname__', '')}"


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def as_flags(key: str, value: Any) -> list[str]:
    if key == "env_args":
        return [f"--env-arg={name}={arg!r}" for name, arg in value.items()]
    return [f"{KEYS[key][0]}={each}" for each in value]


EnvArgs = Annotated[dict[str, Any], BeforeValidator(read_args)]
Wrappers = Annotated[list[str], BeforeValidator(read_wrappers)]
InfoKeys = Annotated[list[str], BeforeValidator(_read_words)]
Trackers = Annotated[list[str], BeforeValidator(_read_trackers)]
