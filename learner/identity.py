"""Tells apart functions that have no importable name, by their code and their values."""

import functools
import hashlib
import inspect
import secrets
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

_SHORT = 24  # characters of a value that a name shows


def identity(function: Callable[..., Any], with_classes: bool = False) -> str:
    """Its name, the values that it holds, and a digest of all that can be known of it.

    Without `with_classes`, a class counts by its name alone, so that its bugs can be mended.
    """
    inner, held = function, dict[str, Any]()
    if isinstance(function, functools.partial):
        inner, held = function.func, dict(function.keywords)
    elif inspect.isfunction(function):
        held = _values_read_by(function)
    shown = [
        f"{key}={value!r}"
        for key, value in held.items()
        if isinstance(value, int | float | str) and len(repr(value)) <= _SHORT
    ]
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    name += f"({', '.join(shown)})" * bool(shown)
    try:
        content = repr(_Contents(with_classes).of(function)).encode()
    except RecursionError:
        content = secrets.token_bytes()
    return f"{name} #{hashlib.sha256(content).hexdigest()[:8]}"


def importable_name(thing: Any) -> str | None:
    module, name = (str(getattr(thing, key, "")) for key in ("__module__", "__qualname__"))
    is_there = module != "__main__" and getattr(sys.modules.get(module), name, None) is thing
    return f"{module}:{name}" if is_there else None


def _values_read_by(function: Any) -> dict[str, Any]:
    """Its defaults, its closure and the globals that it names."""
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    values = {each.name: each.default for each in parameters if each.default is not each.empty}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    values |= {name: cell.cell_contents for name, cell in cells if "empty" not in repr(cell)}
    names = sorted(_names_in(function.__code__) & function.__globals__.keys())
    return values | {name: function.__globals__[name] for name in names}


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


class _Contents:
    """Plain data that differs wherever two values could act differently."""

    def __init__(self, with_classes: bool) -> None:
        self._with_classes = with_classes
        self._seen: dict[int, tuple[int, Any]] = {}  # it keeps them alive, and so their ids apart

    def of(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, bytes):
            return hashlib.sha256(value).digest()
        if isinstance(value, tuple):
            return [self.of(each) for each in value]
        if id(value) in self._seen:
            return ("again", self._seen[id(value)][0])
        self._seen[id(value)] = len(self._seen), value
        return self.of(self._parts(value))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, list | dict):
            return tuple(value.items() if isinstance(value, dict) else value)
        if isinstance(value, set | frozenset):
            return tuple(sorted(value, key=repr))
        if inspect.ismodule(value):
            return value.__name__
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if name := importable_name(value):
            return name
        if inspect.isfunction(value):
            return value.__code__, _values_read_by(value)
        if isinstance(value, type):
            own = {k: v for k, v in vars(value).items() if inspect.isfunction(v) or k[0] != "_"}
            return value.__qualname__, (value.__bases__, own) if self._with_classes else None
        if isinstance(value, property | staticmethod | classmethod):
            return value.fget if isinstance(value, property) else value.__func__
        try:  # what pickle would write
            parts = value.__reduce_ex__(4)
            return parts if isinstance(parts, str) else (*parts[:3], *map(_listed, parts[3:5]))
        except Exception:  # nothing can be known of it, so it equals nothing
            return secrets.token_hex()


def _listed(items: Any) -> tuple[Any, ...]:
    return tuple(items or ())
