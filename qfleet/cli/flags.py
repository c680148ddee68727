"""Makes a flag of every setting."""

import argparse
import types
import typing
from collections.abc import Callable
from typing import Any, NoReturn

from qfleet.config import lists
from qfleet.config.layers import suggest
from qfleet.config.schema import Common, fields
from qfleet.errors import QfleetError


class Parser(argparse.ArgumentParser):
    """Reports a bad flag in one line, with the nearest good one."""

    def __init__(self, prog: str, description: str, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(
            prog, description=description, allow_abbrev=False, formatter_class=formatter, **options
        )

    def error(self, message: str) -> NoReturn:
        raise QfleetError(message if message[-1] in ".?" else f"{message}.")

    def read(self, words: list[str], commands: list[str] | None = None) -> dict[str, Any]:
        known, unknown = self.parse_known_args([_hyphenated(word) for word in words])
        if unknown:
            word = unknown[0].partition("=")[0]
            if word.startswith("-"):
                self.error(
                    f"unknown flag {word}.{suggest(word, list(self._option_string_actions))}"
                )
            hint = suggest(word, commands or []) or f" Did you mean --env {word}?" * bool(commands)
            self.error(f"unexpected {word!r}.{hint}")
        return vars(known)

    def add_settings(self, schema: type[Common], several: bool = False) -> None:
        """Values stay text, for the schema to read as it reads a file's.

        With `several`, each flag gives a list, which is empty for a bare switch.
        """
        value: dict[str, Any] = {"nargs": "+", "action": "extend"} if several else {}
        switch = value | ({"nargs": "*"} if several else {"nargs": "?", "const": "true"})
        self.add_argument(
            "--config", metavar="PRESET_OR_FILE", help="A preset's name, or a YAML file.", **value
        )
        groups: dict[str, Any] = {"": self}
        for key, field in fields(schema):
            section = key.rpartition(".")[0]
            if section not in groups:
                groups[section] = self.add_argument_group(section)
            text = (field.description or "").replace("%", "%%")
            if key in lists.KEYS:
                flag, metavar = lists.KEYS[key]
                repeated: dict[str, Any] = {
                    "nargs": "+",
                    "action": "extend",
                    "default": argparse.SUPPRESS,
                }
                names = dict.fromkeys([flag, f"--{key.replace('_', '-')}"])
                self.add_argument(*names, dest=key, metavar=metavar, help=text, **repeated)
                continue
            kind = kind_of(field.annotation)
            groups[section].add_argument(
                "--" + key.replace("_", "-"),
                dest=key,
                metavar=kind,
                default=argparse.SUPPRESS,
                help=text,
                **(switch if kind == "true|false" else value),
            )


def count(lowest: int, highest: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) <= highest:
            raise argparse.ArgumentTypeError(
                f"expected a whole number from {lowest} to {highest:,}"
            )
        return int(text)

    return read


def kind_of(annotation: Any) -> str:
    """How help shows a setting's values."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return "|".join(arguments)
    if origin in (typing.Union, types.UnionType, typing.Annotated):
        return kind_of(arguments[0])
    return {bool: "true|false", int: "N", float: "X", str: "TEXT"}[annotation]


def _hyphenated(word: str) -> str:
    """`--run_dir` is `--run-dir`."""
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word
