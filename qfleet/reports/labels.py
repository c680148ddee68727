"""A user's names for the settings that a report compares."""

from collections.abc import Mapping
from typing import Any

from qfleet.config import layers
from qfleet.config.schema import Settings, TabularRun, flatten
from qfleet.errors import QfleetError
from qfleet.reports.records import RunRecord, as_text


class Labels:
    def __init__(self, given: Mapping[str, Mapping[str, Any]]) -> None:
        """Each is for the runs that have all of its settings."""
        self._wanted = {str(label): _stored_form(values) for label, values in given.items()}
        self.order = list(self._wanted)

    def of(self, run: RunRecord) -> str | None:
        found = [
            label
            for label, wanted in self._wanted.items()
            if wanted.items() <= run.settings.items()
        ]
        if len(found) > 1:
            raise QfleetError(f"{run.path} fits both labels {found[0]!r} and {found[1]!r}.")
        return found[0] if found else None


def _stored_form(values: Mapping[str, Any]) -> dict[str, str]:
    is_table = any(key.startswith("tabular") for key in values)
    schema = TabularRun if is_table else Settings
    layer = layers.layer(schema, dict(values))
    settings = flatten(layers.validate(schema, [layers.Layer({"env": "any"}), layer]).model_dump())
    return {key: as_text(settings[key]) for key in layer.values}
