"""Names under which the same command finds the same run again."""

import hashlib
import json
import re
from collections.abc import Collection
from typing import Any

from qfleet.config import layers
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import CHANGEABLE, Settings, flatten


def slug(name: str) -> str:
    return re.sub("[^a-z0-9]+", "-", name.lower())[:30].strip("-")


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()[
        :8
    ]


def own_settings(config: ResolvedConfig[Settings], also: Collection[str] = ()) -> dict[str, Any]:
    """The preset's name and what differs from it, so a release that adds a setting or tunes the
    preset changes nothing. Of what a continued run may change, only `also` counts."""
    chosen = [layers.read_preset(Settings, config.preset), layers.Layer({"env": "any"})]
    preset = flatten(layers.validate(Settings, chosen).model_dump())
    made = {"env_id": config.env.id} if config.env.kind == "factory" else {}
    return (
        {"preset": config.preset}
        | made
        | {
            key: value
            for key, value in flatten(config.settings.model_dump()).items()
            if value != preset[key] and (key in also or key not in CHANGEABLE)
        }
    )
