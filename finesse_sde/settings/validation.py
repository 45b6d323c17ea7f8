"""The job's `validation` section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from finesse_sde.core.resources import read_schema
from finesse_sde.settings.base import Name, Settings

type Scalar = bool | int | float | str

# An allow-list: other expectations run SQL, open URLs or read other tables.
type ExpectationType = Literal[
    "expect_column_values_to_not_be_null",
    "expect_column_values_to_be_null",
    "expect_column_values_to_be_between",
    "expect_column_values_to_be_in_set",
    "expect_column_values_to_not_be_in_set",
    "expect_column_values_to_be_unique",
    "expect_column_values_to_match_regex",
    "expect_column_values_to_not_match_regex",
    "expect_column_value_lengths_to_be_between",
    "expect_column_pair_values_to_be_equal",
    "expect_column_pair_values_a_to_be_greater_than_b",
    "expect_column_min_to_be_between",
    "expect_column_max_to_be_between",
    "expect_column_mean_to_be_between",
    "expect_column_median_to_be_between",
    "expect_column_stdev_to_be_between",
    "expect_column_unique_value_count_to_be_between",
    "expect_column_distinct_values_to_contain_set",
    "expect_table_row_count_to_be_between",
]

_IDENTIFIER = re.compile(r"(?<!\d)\d{3}[ -]?\d{3}[ -]?\d{4}(?!\d)|[0-9A-Fa-f]{32}")


class SiteExpectation(Settings):
    """A Great Expectations expectation. `row_condition` is absent because pandas evaluates it."""

    table: Literal["cohort", "hes_apc", "deaths", "demographics"]
    type: ExpectationType
    severity: Literal["stop", "warning"] = "stop"
    column: str | None = None
    column_A: str | None = None
    column_B: str | None = None
    min_value: Scalar | None = None
    max_value: Scalar | None = None
    strict_min: bool | None = None
    strict_max: bool | None = None
    or_equal: bool | None = None
    value_set: list[Scalar] | None = None
    regex: str | None = None
    mostly: Annotated[float, Field(gt=0, le=1)] | None = None

    def get_arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"table", "type", "severity"}, exclude_none=True)


def _remove_thousands_separators(count: Any) -> Any:
    return count.replace(",", "") if isinstance(count, str) else count


def _check_reason(reason: str) -> str:
    if len(reason.split()) < 2:
        raise ValueError("Give the reason for accepting this failure, in two words or more")
    if _IDENTIFIER.search(reason):
        raise ValueError("The reason is published in the pack: remove the NHS number or study ID")
    return " ".join(reason.split())


class Validation(Settings):
    row_counts: dict[
        str, Annotated[int, Field(ge=0), BeforeValidator(_remove_thousands_separators)]
    ] = {}
    """Each file's name, then its row count as the sender states it, without the header."""
    accept: dict[
        Annotated[str, Field(pattern=r"^[a-z][a-z0-9_.-]{0,119}$")],
        Annotated[str, Field(max_length=500), AfterValidator(_check_reason)],
    ] = {}
    """The name of a check or of one of its failures, then the reason for accepting it."""
    expectations: dict[Name, SiteExpectation] = {}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not (self.accept or self.expectations):
            return self
        built_in = read_schema("delivery")
        for name in self.expectations.keys() & built_in.keys():
            raise ValueError(f"`expectations.{name}` has the name of a built-in check. Rename it")
        known = [*built_in, *self.expectations]
        for name in self.accept:
            if name.partition(".")[0] not in known:
                raise ValueError(f"`accept.{name}` names no check. Choose from {', '.join(known)}")
        return self
