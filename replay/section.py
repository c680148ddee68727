"""The base of every section of the settings."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _whole(value: Any) -> Any:
    """Let a count be written as `1e6`, which pydantic takes for a float only."""
    return float(value) if isinstance(value, str) and "e" in value.lower() else value


Count = Annotated[int, BeforeValidator(_whole)]


class Section(BaseModel):
    """Immutable settings whose attribute docstrings are their help texts."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )
