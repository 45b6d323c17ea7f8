"""The contracts in `schemas/`: one definition of each column, for the reader, checks and docs."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import Any, Literal

import polars as pl

from finesse_sde.core.resources import read_schema, resource
from finesse_sde.settings.coding import ColumnCoding

ColumnType = Literal[
    "text", "nhs_number", "date", "number", "integer", "flag", "category", "code", "inferred"
]

Need = Literal["required", "readable", "counted", "column", "optional"]
"""
required: a row is unusable without a valid value.
readable: it may be empty, but a row is unusable if its value cannot be read.
counted: a bad value becomes missing, but its row counts towards the limit on unusable rows.
column: the file must have the column, but a bad value only becomes missing.
"""

_DTYPES: dict[str, pl.DataType] = {
    "date": pl.Date(),
    "number": pl.Float64(),
    "integer": pl.Int32(),
    "flag": pl.Boolean(),
}


@dataclass(frozen=True)
class Column:
    name: str
    label: str
    type: ColumnType
    need: Need = "optional"
    unit: str = ""
    factor: float = 1.0
    """What a file's values are multiplied by, before they are checked."""
    note: str = ""
    identifier: bool = False
    aliases: list[str] = field(default_factory=list, hash=False)
    range: tuple[Any, Any] | None = None
    pattern: str | None = None
    form: str = ""
    """The pattern in words."""
    levels: dict[str, list[str]] = field(default_factory=dict, hash=False)
    """Each level, with its other spellings."""
    missing: list[str] = field(default_factory=list, hash=False)
    """Values that mean "not known" in this column."""
    family: str = ""
    """The definition that this column repeats, such as `hr_{stage}`."""
    words: dict[str, list[str]] = field(default_factory=dict, hash=False)
    """Each score of a numeric column, with the words that stand for it."""
    bounds: Literal["limit"] | None = None
    """The default for `bounds` under `coding`."""
    coding: ColumnCoding | None = field(default=None, hash=False)
    """The job's declaration. It is None in a file that takes no `coding`, such as an extract."""
    literals: list[str] = field(default_factory=list, hash=False)
    """Texts that are levels here, although they usually mean "not known"."""
    is_in_comma_locale: bool = False
    """Whether the rest of the file suggests that a point may group thousands."""

    @property
    def dtype(self) -> pl.DataType:
        return _DTYPES.get(self.type, pl.String())


@dataclass(frozen=True)
class Contract:
    name: str
    title: str
    grain: str
    columns: dict[str, Column]


def contract_names() -> list[str]:
    """Every file in `schemas/` that defines columns, the register first."""
    files = sorted(resource("schemas").glob("*.yaml"), key=lambda f: (f.stem != "stress_echo", f))
    return [file.stem for file in files if "columns" in read_schema(file.stem)]


@cache
def load_contract(name: str) -> Contract:
    source = read_schema(name)
    columns = {
        column.name: column
        for family, definition in source["columns"].items()
        for column in _expand(family, definition, source.get("repeats", {}))
    }
    return Contract(name, source["title"], source["grain"], columns)


def _expand(family: str, definition: dict[str, Any], repeats: dict[str, Any]) -> Iterator[Column]:
    """The columns that one definition stands for: `hr_{stage}` is four."""
    placeholders = re.findall(r"{(\w+)}", family)
    if bounds := definition.get("range"):
        definition["range"] = tuple(date.today() if end == "today" else end for end in bounds)
    for choice in itertools.product(*(_choices(repeats[name]) for name in placeholders)):
        names = {name: pick[0] for name, pick in zip(placeholders, choice, strict=True)}
        words = {name: pick[1] for name, pick in zip(placeholders, choice, strict=True)}
        expanded = {
            "name": family.format(**names),
            "label": definition["label"].format(**words),
            "aliases": [alias.format(**names) for alias in definition.get("aliases", [])],
            "family": family,
        }
        yield Column(**(definition | expanded))


def _choices(repeat: int | dict[str, str]) -> list[tuple[str, str]]:
    if isinstance(repeat, int):
        return [(f"{number:02}", str(number)) for number in range(1, repeat + 1)]
    return list(repeat.items())
