"""An input's `coding`: how the text of a column maps to values."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, StrictInt, StrictStr, field_validator

from finesse_sde.settings.base import Settings

MISSING = "missing"

CodedValue = (
    StrictBool | StrictInt | Annotated[float, Field(strict=True, allow_inf_nan=False)] | StrictStr
)


def format_coded_value(value: object) -> str:
    """Return the cell text for a YAML scalar. YAML parses an unquoted Yes or No as a boolean."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


class ColumnCoding(Settings):
    """Each key is optional, and resolves one kind of ambiguity."""

    type: Literal["number", "category", "boolean"] | None = None
    values: dict[str, CodedValue | None] = {}
    """Cell text, then the value that it stands for. `null` is a missing value."""
    missing: list[str] | None = None
    """Cell texts or numbers that mean missing. An empty list declares every value real."""
    blank: CodedValue | None = None
    """The value of an empty cell, or `missing`."""
    bounds: Literal["limit", "missing"] | None = None
    """How to read `>90` or `<5`: as the limit, or as a missing value."""
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day_first", "month_first"] | None = None
    invalid: Literal["missing"] | None = None
    """Accepts the loss of unreadable and implausible values, however many there are."""

    @field_validator("values", mode="before")
    @classmethod
    def _format_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {format_coded_value(key): value for key, value in values.items()}

    @field_validator("missing", mode="before")
    @classmethod
    def _format_markers(cls, markers: Any) -> Any:
        if isinstance(markers, str | int | float):
            markers = [markers]
        return list(map(format_coded_value, markers)) if isinstance(markers, list) else markers


UNDECLARED = ColumnCoding()

Coding = dict[str, ColumnCoding]
