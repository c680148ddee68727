"""Reads the files that people write: configs and maps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from qfleet.errors import QfleetError

MAX_BYTES = 1_000_000
_MAX_ENTRIES = 1000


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

    depth = nodes = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        self.nodes += 1
        if isinstance(event, yaml.AliasEvent):
            if not isinstance(self.anchors.get(str(event.anchor)), yaml.ScalarNode):
                raise _Refused("an alias may stand for a single value only", event)
        else:
            self.anchors.pop(event.anchor, None)  # YAML lets an anchor be set again
        if isinstance(event, yaml.SequenceStartEvent):
            raise _Refused("no setting takes a list", event)
        if isinstance(event, yaml.MappingStartEvent) and (self.depth > 1 or (parent and not index)):
            raise _Refused("settings nest one level deep at most", event)
        if self.nodes > 2 * _MAX_ENTRIES + 1:
            raise _Refused(f"more than {_MAX_ENTRIES} settings", event)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Refused(Exception):
    def __init__(self, problem: str, place: Any) -> None:
        super().__init__(f"line {place.start_mark.line + 1}: {problem}.")


def _leaves(mapping: yaml.Node, prefix: str = "") -> Iterator[tuple[str, yaml.Node]]:
    for key, node in mapping.value:
        if isinstance(node, yaml.MappingNode) and node.value:
            yield from _leaves(node, f"{key.value.strip()}.")
        else:
            yield prefix + key.value.strip(), node


def read_yaml(path: Path) -> dict[str, tuple[str, int]]:
    """Each value and its line, by dotted key.

    Values stay text for the schema to read, as flags do, so `1e-4` is a number wherever one is
    wanted.
    """
    entries: dict[str, tuple[str, int]] = {}
    # Editors indent with tabs, and web pages with no-break spaces.
    source = read_text(path).expandtabs(2).replace("\xa0", " ")
    try:
        for document in yaml.compose_all(source, _Composer):
            if isinstance(document, yaml.ScalarNode) and document.value.strip():
                raise _Refused("expected lines of `key: value`", document)
            for key, node in _leaves(document):
                if key in entries:
                    raise _Refused(f"{key} was already set on line {entries[key][1]}", node)
                entries[key] = (node.value or "").strip(), node.start_mark.line + 1
    except _Refused as refused:
        raise QfleetError(f"{path}, {refused}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise QfleetError(f"{path}, line {line}: not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise QfleetError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return entries
