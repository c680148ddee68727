"""Reads the files that people write: configs and maps."""

from pathlib import Path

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


def read_yaml(path: Path) -> dict[str, tuple[str, int]]:
    """Each value and its line, by dotted key.

    Values stay text for the schema to read, as flags do, so `1e-4` is a number wherever one is
    wanted. Reading events rather than a tree stops at the first thing that settings cannot be,
    before any nesting or alias can grow.
    """
    entries: dict[str, tuple[str, int]] = {}
    anchors: dict[str | None, str] = {}
    keys: list[str | None] = []  # for each open mapping, the key that awaits its value

    def refuse(problem: str) -> QfleetError:
        return QfleetError(f"{path}, line {line}: {problem}.")

    # Editors indent with tabs, and web pages with no-break spaces.
    source = read_text(path).expandtabs(2).replace("\xa0", " ")
    try:
        for event in yaml.parse(source, yaml.SafeLoader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            if isinstance(event, yaml.MappingStartEvent):
                if len(keys) > 1 or None in keys:
                    raise refuse("settings nest one level deep at most")
                keys.append(None)
                count = len(entries)
            elif isinstance(event, yaml.MappingEndEvent):
                if len(keys) > 1 and len(entries) == count:  # `key: {}` is `key:`
                    entries[str(keys[0])] = "", line
                keys = [None] * (len(keys) - 1)
            elif isinstance(event, yaml.SequenceStartEvent):
                raise refuse("no setting takes a list")
            elif isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
                if isinstance(event, yaml.ScalarEvent):
                    anchors[event.anchor] = event.value
                elif event.anchor not in anchors:
                    raise refuse("an alias may stand for a single value only")
                text = anchors[event.anchor].strip()
                if not keys:
                    if text:
                        raise refuse("expected lines of `key: value`")
                elif keys[-1] is None:
                    keys[-1] = text
                else:
                    key, keys[-1] = ".".join(map(str, keys)), None
                    if key in entries:
                        raise refuse(f"{key} was already set on line {entries[key][1]}")
                    if len(entries) == _MAX_ENTRIES:
                        raise refuse(f"more than {_MAX_ENTRIES} settings")
                    entries[key] = text, line
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise refuse(f"not valid YAML: {error.problem}") from error
    except yaml.YAMLError as error:
        raise QfleetError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return entries
