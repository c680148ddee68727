"""The two settings that are no single value: an environment's arguments, and its wrappers."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from actors.envs.literals import parse_literal

KEYS = ("env_args", "wrappers")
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


def _read_wrappers(given: Any) -> list[str]:
    names = []
    for each in _as_list(given or []):
        name = each.strip() if isinstance(each, str) else _name_of(each)
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or (each != name and "__main__" in name):
            raise ValueError(
                "each should be module:name, in a module that can be imported; for any other, "
                "pass a function that makes the wrapped environment"
            )
        names.append(name)
    return names


def _name_of(wrapper: Any) -> str:
    return f"{getattr(wrapper, '__module__', '')}:{getattr(wrapper, '__qualname__', '')}"


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def as_flags(key: str, value: Any) -> list[str]:
    if key == "env_args":
        return [f"--env-arg={name}={arg!r}" for name, arg in value.items()]
    return [f"--wrapper={name}" for name in value]


EnvArgs = Annotated[dict[str, Any], BeforeValidator(read_args)]
Wrappers = Annotated[list[str], BeforeValidator(_read_wrappers)]
