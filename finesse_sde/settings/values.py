"""Kinds of value that several sections of a job share."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, FiniteFloat

DAYS_IN_YEAR = 365.25
PER_YEAR = {"days": DAYS_IN_YEAR, "weeks": DAYS_IN_YEAR / 7, "months": 12.0, "years": 1.0}
MAX_DRAWS = 100_000


def _lower_first(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError("Give the lower limit, then the upper")
    return limits


Distinct = AfterValidator(lambda values: list(dict.fromkeys(values)))
Rising = AfterValidator(lambda values: sorted(set(values)))

Positive = Annotated[FiniteFloat, Field(gt=0)]
Range = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_lower_first)]
PositiveRange = Annotated[tuple[Positive, Positive], AfterValidator(_lower_first)]
Cuts = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1), Rising]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Draws = Annotated[int, Field(ge=0, le=MAX_DRAWS)]
TimeUnit = Literal["days", "weeks", "months", "years"]
