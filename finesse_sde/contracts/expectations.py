"""The checks on a delivery, as `schemas/delivery.yaml` defines them."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from finesse_sde.core.resources import read_schema

NOT_NULL = "expect_column_values_to_not_be_null"


@dataclass(frozen=True)
class RowExpectation:
    """An expectation on the rows of the query `sql/checked_<table>.sql`."""

    table: Literal["episodes", "deaths", "people"]
    arguments: dict[str, Any]
    tolerated: float
    """The fraction of rows that may fail in a sound delivery, before allowing for chance."""
    problem: str
    """Completes "N of M"."""
    type: str = NOT_NULL
    where: str | None = None
    """A boolean column that selects the rows."""
    source: str | None = None
    """The name in `Receipt.available` of the column that is tested."""
    min_failure_count: int = 10
    min_row_count: int = 1
    needs_case_mix: bool = False
    """Whether `tolerated` holds only for an extract that is not limited to a few conditions."""


@dataclass(frozen=True)
class Expectation:
    """A check: either limits on a `Measure`, or expectations on `rows`, by subject."""

    title: str
    measure: str
    severity: Literal["stop", "warning"]
    at_least: float | None = None
    at_most: float | None = None
    below: float | None = None
    rows: dict[str, RowExpectation] = field(default_factory=dict)
    remedy: str = ""
    unless: str | None = None
    """A check whose failure on the same subject has the same cause, and replaces this one's."""


@dataclass(frozen=True)
class Measure:
    expectation: str
    value: float
    message: str
    """What to tell the user if the value fails."""
    subject: str = ""
    """Distinguishes the failures of one check. It may reach the pack, so it names no file."""


@dataclass(frozen=True)
class CheckResult:
    check: str
    subject: str
    passed: bool
    message: str

    @property
    def name(self) -> str:
        """The key that accepts this failure alone, under `validation.accept`."""
        return f"{self.check}.{self.subject}" if self.subject else self.check


@cache
def expectations() -> dict[str, Expectation]:
    checks = {}
    for name, definition in read_schema("delivery").items():
        rows = {key: RowExpectation(**rule) for key, rule in definition.pop("rows", {}).items()}
        checks[name] = Expectation(**definition, rows=rows)
    return checks
