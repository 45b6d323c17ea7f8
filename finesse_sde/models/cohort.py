"""A job's patients, predictors and outcomes, alike for a linked cohort and a ready table."""

import difflib
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from finesse_sde.core.errors import UsageError
from finesse_sde.core.years import years_between
from finesse_sde.features.catalogue import predictors
from finesse_sde.models.question import Outcome
from finesse_sde.models.radiomic_block import with_radiomics
from finesse_sde.models.splits import hash_ids
from finesse_sde.models.target import Target
from finesse_sde.settings.job import Job

TABLE_OUTCOME = "event"
_EVENT_CODES = {"censored": 0, "event": 1, "competing_death": 2}
_SUBGROUP_NAMES = {
    "sex": ("sex", "gender"),
    "age": ("age",),
    "ethnicity": ("ethnic_group", "ethnicity", "race"),
}


@dataclass(frozen=True)
class Cohort:
    features: pl.DataFrame
    """A row for each person, with `study_id`. Each outcome's arrays are in the same order."""
    labels: dict[str, str]
    """Every candidate predictor."""
    outcomes: list[Outcome]

    def known(self, names: list[str], setting: str) -> list[str]:
        """Those names, once each is found to be a candidate."""
        for name in names:
            if name not in self.labels:
                near = difflib.get_close_matches(name, self.labels, n=1)
                remedy = f"Did you mean `{near[0]}`?" if near else "Remove it."
                raise UsageError(f"`{setting}` names `{name}`, which is not a predictor. {remedy}")
        return names

    def build_split_target(self) -> Target:
        """Return the target that stratifies the one split of all the outcomes and horizons.

        Its `event` numbers the combinations of event codes, and its `time` is the earliest.
        """
        codes = np.column_stack([outcome.event for outcome in self.outcomes])
        combination = np.unique(codes, axis=0, return_inverse=True)[1]
        times = [outcome.time for outcome in self.outcomes if outcome.time is not None]
        time = np.min(times, axis=0) if times else None
        return Target(combination, time, id_hashes=self.outcomes[0].id_hashes)

    def subgroups(self) -> pl.DataFrame:
        """`sex`, `age_group` and `ethnicity`, from columns with the usual names; else null."""
        by_name = {column.name.lower(): column for column in self.features}

        def found(subgroup: str) -> pl.Series:
            columns = (by_name[name] for name in _SUBGROUP_NAMES[subgroup] if name in by_name)
            return next(columns, pl.repeat(None, self.features.height, dtype=pl.String, eager=True))

        age = found("age")
        return self.features.select(
            "study_id",
            sex=_levels(found("sex")),
            age_group=_age_groups(pl.lit(age)) if age.dtype.is_numeric() else _levels(age),
            ethnicity=_levels(found("ethnicity")),
        )


def _age_groups(age: pl.Expr) -> pl.Expr:
    return (
        pl.when(age < 60)
        .then(pl.lit("Under 60"))
        .when(age < 70)
        .then(pl.lit("60 to 69"))
        .when(age >= 70)
        .then(pl.lit("70 or over"))
    )


def _levels(column: pl.Series) -> pl.Series:
    """Text as it stands. A code means nothing alone, so it follows its column's name."""
    if column.dtype == pl.String:
        return column
    return f"{column.name} = " + column.cast(pl.Float64).cast(pl.String).str.strip_suffix(".0")


def load_cohort(job: Job, outcomes: list[str]) -> Cohort:
    """From the files of the steps before. A table has its one outcome, whatever `outcomes` is."""
    restricted = job.folder.restricted
    if source := job.inputs.table:
        table = pl.read_parquet(restricted / "table.parquet", glob=False)
        time = table["time"].to_numpy() if source.time else None
        event, id_hashes = table["event"].to_numpy(), hash_ids(table["study_id"])
        outcome = Outcome(TABLE_OUTCOME, source.event, event, time, False, id_hashes)
        labels = {name: name for name in source.predictors}
        return Cohort(*with_radiomics(table, labels, job), [outcome])
    features = pl.read_parquet(restricted / "features.parquet", glob=False)
    follow_up = pl.scan_parquet(restricted / "outcomes.parquet", glob=False)
    found = [linked_outcome(name, job.rules.label(name), features, follow_up) for name in outcomes]
    # One end date for them all, as estimates on nearly the same patients cannot both be released.
    potential_time = np.min(
        [o.potential_time for o in found if o.potential_time is not None], axis=0
    )
    found = [
        replace(
            o, potential_time=potential_time, covered_events=job.rules.list_covered_events(o.name)
        )
        for o in found
    ]
    labels = {each.name: each.label for each in predictors(job)}
    return Cohort(*with_radiomics(features, labels, job), found)


def linked_outcome(name: str, label: str, people: pl.DataFrame, follow_up: pl.LazyFrame) -> Outcome:
    """From rows of `outcomes.parquet`, in the order of `people`."""
    own = follow_up.filter(outcome=name).select("study_id", "status", "end_date").collect()
    own = people.select("study_id", "se_date").join(own, "study_id", "left", maintain_order="left")
    event = own["status"].replace_strict(_EVENT_CODES, return_dtype=pl.Int8).to_numpy()
    # Data collection ends on one date for the whole cohort, which is the last `end_date`.
    years, potential_years = (
        own.lazy()
        .with_columns(end=end)
        .select(years_between(pl.col("se_date"), pl.col("end")))
        .collect()
        .to_series()
        .to_numpy()
        for end in (pl.col("end_date"), pl.col("end_date").max())
    )
    return Outcome(name, label, event, years, True, hash_ids(people["study_id"]), potential_years)
