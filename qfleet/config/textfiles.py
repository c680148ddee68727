"""Reads the files that people write: configs and maps."""

from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

import yaml

from actors.envs.literals import parse_literal
from qfleet.config import lists
from qfleet.errors import QfleetError

MAX_BYTES = 1_000_000
_MAX_ENTRIES, _MAX_DEPTH = 1000, 8
_MAX_ARGUMENT_VALUES = 100_000


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise QfleetError(f"{path} is over the limit of 1 MB.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise QfleetError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise QfleetError(f"{path} is not UTF-8 text; save it as UTF-8.") from error


class _Composer(yaml.SafeLoader):
    """Stops at the first thing that settings cannot be, before any nesting or alias can grow."""

    depth = nodes = argument_values = 0
    in_arguments = any_values = False

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if self.depth == 1:
            self.in_arguments = isinstance(index, yaml.ScalarNode) and (
                self.any_values or _takes_any(index.value)
            )
        self.nodes += not self.in_arguments
        self.argument_values += self.in_arguments
        if isinstance(event, yaml.AliasEvent):
            if not isinstance(self.anchors.get(str(event.anchor)), yaml.ScalarNode):
                raise _Refused("an alias may stand for a single value only", event)
        else:
            self.anchors.pop(event.anchor, None)  # YAML lets an anchor be set again
        if self.in_arguments:
            if self.depth > _MAX_DEPTH or self.argument_values > _MAX_ARGUMENT_VALUES:
                limits = f"{_MAX_DEPTH} levels or {_MAX_ARGUMENT_VALUES:,} values"
                raise _Refused(f"more than {limits} in one setting", event)
        elif isinstance(event, yaml.SequenceStartEvent):
            raise _Refused(f"a list is only for {', '.join(lists.KEYS)}", event)
        elif isinstance(event, yaml.MappingStartEvent) and (
            self.depth > 1 or (parent and not index)
        ):
            raise _Refused("settings nest one level deep at most", event)
        if self.nodes > 2 * _MAX_ENTRIES + 1:
            raise _Refused(f"more than {_MAX_ENTRIES} settings", event)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _AnyValuesComposer(_Composer):
    any_values = True


class _Refused(Exception):
    def __init__(self, problem: str, place: Any) -> None:
        super().__init__(f"line {place.start_mark.line + 1}: {problem}.")


def _takes_any(key: str) -> bool:
    return lists.setting_named(key) in lists.KEYS


def _argument(node: yaml.Node) -> Any:
    """Text in quotes is text, and any other value is read as a flag's is."""
    if isinstance(node, yaml.SequenceNode):
        return [_argument(each) for each in node.value]
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else parse_literal(node.value or "null")
    pairs = [(_argument(key), _argument(value)) for key, value in node.value]
    if not all(isinstance(key, Hashable) for key, _ in pairs) or len(dict(pairs)) < len(pairs):
        raise _Refused("each key must be a single value, and come once", node)
    return dict(pairs)


def _leaves(
    mapping: yaml.Node, is_whole: Callable[[str], bool], prefix: str = ""
) -> Iterator[tuple[str, yaml.Node]]:
    for key, node in mapping.value:
        if isinstance(node, yaml.MappingNode) and node.value and not is_whole(key.value):
            yield from _leaves(node, is_whole, f"{key.value.strip()}.")
        else:
            yield prefix + key.value.strip(), node


def read_yaml(path: Path, any_values: bool = False) -> dict[str, tuple[Any, int]]:
    """Each value and its line, by dotted key.

    Values stay text for the schema to read, as flags do, so `1e-4` is a number wherever one is
    wanted. With `any_values`, each top key may hold lists and mappings.
    """
    is_whole = (lambda _: True) if any_values else _takes_any
    entries: dict[str, tuple[Any, int]] = {}
    # Editors indent with tabs, and web pages with no-break spaces.
    source = read_text(path).expandtabs(2).replace("\xa0", " ")
    try:
        for document in yaml.compose_all(source, _AnyValuesComposer if any_values else _Composer):
            if isinstance(document, yaml.ScalarNode) and document.value.strip():
                raise _Refused("expected lines of `key: value`", document)
            for key, node in _leaves(document, is_whole):
                if key in entries:
                    raise _Refused(f"{key} was already set on line {entries[key][1]}", node)
                value = _argument(node) if is_whole(key) else (node.value or "").strip()
                entries[key] = value, node.start_mark.line + 1
    except _Refused as refused:
        raise QfleetError(f"{path}, {refused}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise QfleetError(f"{path}, line {line}: not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise QfleetError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return entries


class _Dumper(yaml.SafeDumper):
    """Writes an environment's arguments so that `read_yaml` gives them back, with their types."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        style = None if parse_literal(text) == text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)

    def represent_literal(self, value: Any) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", repr(value))


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(str, _Dumper.represent_text)
for _kind in (tuple, set, bytes, complex):
    _Dumper.add_representer(_kind, _Dumper.represent_literal)


def as_yaml(settings: dict[str, Any]) -> str:
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, width=MAX_BYTES)
