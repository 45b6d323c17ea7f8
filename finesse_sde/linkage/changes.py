"""What changed between two deliveries."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from finesse_sde.core.files import read_json, write_json
from finesse_sde.core.frames import write_working_table
from finesse_sde.extracts.delivery import year_label

CHANGES = ("appeared_later", "appeared", "moved", "vanished")


@dataclass(frozen=True)
class Delivery:
    """As much as is known of a delivery, which is less the sooner that it was refused."""

    stops: list[str]
    years: list[int] | None = None
    """The financial years of the HES files that could be read."""
    outcomes: pl.DataFrame | None = None

    def save(self, folder: Path) -> None:
        write_json(folder / "delivery.json", {"stops": self.stops, "years": self.years})
        if self.outcomes is not None:
            write_working_table(self.outcomes, folder / "outcomes.parquet")

    @classmethod
    def load(cls, folder: Path) -> Self:
        table = folder / "outcomes.parquet"
        outcomes = pl.read_parquet(table, glob=False) if table.exists() else None
        return cls(**read_json(folder / "delivery.json"), outcomes=outcomes)


def compare(previous: Delivery, current: Delivery) -> tuple[dict[str, Any], pl.DataFrame | None]:
    """Counts of what changed, and the change for each person and outcome.

    Whatever is not known of both deliveries is None.
    """
    unknown = ("years_gained", "years_lost", "people_gained", "people_lost", "outcomes")
    summary: dict[str, Any] = {"previous_stops": previous.stops, **dict.fromkeys(unknown)}
    if previous.years is not None and current.years is not None:
        summary["years_gained"] = [year_label(y) for y in current.years if y not in previous.years]
        summary["years_lost"] = [year_label(y) for y in previous.years if y not in current.years]
    if previous.outcomes is None or current.outcomes is None:
        return summary, None
    before, after = (set(table["study_id"]) for table in (previous.outcomes, current.outcomes))
    counts, listed = _changed_outcomes(previous.outcomes, current.outcomes)
    summary.update(
        people_gained=len(after - before),
        people_lost=len(before - after),
        outcomes=counts.to_dicts(),
    )
    return summary, listed


def _changed_outcomes(before: pl.DataFrame, now: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Among the people in both: a row for each outcome, and a row for each change."""
    both = before.join(now, on=["study_id", "outcome"], suffix="_now")
    had, has = pl.col("status") == "event", pl.col("status_now") == "event"
    change = (
        # An event after the earlier follow-up ended is what a longer delivery is for.
        pl.when(has & ~had & (pl.col("end_date_now") > pl.col("end_date")))
        .then(pl.lit("appeared_later"))
        .when(has & ~had)
        .then(pl.lit("appeared"))
        .when(had & ~has)
        .then(pl.lit("vanished"))
        .when(had & (pl.col("end_date_now") != pl.col("end_date")))
        .then(pl.lit("moved"))
    )
    judged = both.with_columns(change=change)
    counts = judged.group_by("outcome").agg(
        events_before=had.sum(),
        events_now=has.sum(),
        **{name: (pl.col("change") == name).sum() for name in CHANGES},
    )
    listed = judged.drop_nulls("change").select(
        "study_id", "outcome", "change", "status", "end_date", "status_now", "end_date_now"
    )
    return counts.sort("outcome"), listed.sort("study_id", "outcome")
