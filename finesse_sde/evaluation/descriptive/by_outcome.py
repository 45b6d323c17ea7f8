"""The characteristics of a ready table's people, by whether they had the event."""

import polars as pl

from finesse_sde.core.frames import is_integer_code
from finesse_sde.evaluation.descriptive.groups import COHORT
from finesse_sde.results.kinds import Characteristics, Grouping, Variable

_MOST_ROWS = 100


def table_one_by_outcome(table: pl.DataFrame, predictors: list[str]) -> Characteristics:
    levels = ["Event", "No event observed" if "time" in table else "No event"]
    had_event = pl.col("event") == 1
    group = pl.when(had_event).then(pl.lit(levels[0])).otherwise(pl.lit(levels[1]))
    # Numbered, because a predictor can have any name.
    names = {f"x{place}": name for place, name in enumerate(predictors[:_MOST_ROWS])}
    columns = {column: _decode_numbers(table[name]) for column, name in names.items()}
    cut = f" It lists the first {_MOST_ROWS} predictors." if len(predictors) > _MOST_ROWS else ""
    return Characteristics(
        name="table1",
        title="Characteristics of the cohort",
        description=f"Percentages are of those with a recorded value.{cut}",
        population=COHORT,
        section="cohort",
        people=table.select("study_id", group=group, **columns),
        variables=[
            Variable(column, name, ordered=is_integer_code(table[name]))
            for column, name in names.items()
        ],
        grouping=Grouping("group", "Outcome", levels),
    )


def _decode_numbers(values: pl.Series) -> pl.Series:
    """Return 0 and 1 as a flag, and other integer codes as text, so that each level is counted."""
    if values.dtype.is_numeric() and set(values.drop_nulls().unique()) <= {0, 1}:
        return values == 1
    return values.cast(pl.Int64).cast(pl.String) if is_integer_code(values) else values
