"""A user's function or class as a setting: text that can be stored, and never the code itself."""

import pkgutil
import re
from collections.abc import Callable
from typing import Any

from pydantic import PlainValidator

from learner.identity import identity, importable_name

IMPORTABLE = re.compile(r"\w+(\.\w+)*:\w+")
_MADE_IN_PYTHON = re.compile(r".+ #[0-9a-f]{8}")


class Unnamed(str):
    """Stands for a callable that cannot be imported, and carries it to other processes."""

    function: Callable[..., Any]


def load(name: str) -> Any:
    """Raises LookupError with a message for the user."""
    if isinstance(name, Unnamed):
        return name.function
    if not IMPORTABLE.fullmatch(name):
        raise LookupError(
            f"{name} was made in Python, and code is never stored; pass it again, or give its "
            "module:name"
        )
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise LookupError(f"cannot import {name}: {type(error).__name__}: {error}") from error


def name_of(function: Callable[..., Any]) -> str:
    """Its `module:name` where that leads back to it."""
    if name := importable_name(function):
        return name
    unnamed = Unnamed(identity(function, with_classes=True))
    unnamed.function = function
    return unnamed


def reader(*built_in: str) -> PlainValidator:
    """For a setting that takes one of `built_in`, a `module:name` or a callable."""

    def read(given: Any) -> str | None:
        if (callable(given) and not hasattr(given, "state_dict")) or isinstance(given, type):
            return name_of(given)
        if isinstance(given, Unnamed) or (given is None and not built_in):
            return given
        name = given.strip() if isinstance(given, str) else ""
        if name in built_in or IMPORTABLE.fullmatch(name) or _MADE_IN_PYTHON.fullmatch(name):
            return name
        choices = "".join(f"{each}, " for each in built_in)
        raise ValueError(f"it should be {choices}a function or a class, or its module:name")

    return PlainValidator(read)
