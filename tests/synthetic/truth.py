"""Follow-up worked out from what was planted, without the job."""

import polars as pl

from finesse_sde.settings.values import DAYS_IN_YEAR
from finesse_sde.synthetic.recipe import HES_COMPLETE_TO


def mace3(synthetic):
    """The included people, with years to the first of MACE 3, another death or censoring."""
    people = synthetic.people().filter(pl.col("excluded").is_null())
    first = (
        synthetic.events()
        .join(people.select("study_id", "se_date"), on="study_id")
        .filter(pl.col("event").is_in(["mi", "stroke", "cv_death"]))
        .filter(pl.col("event_date") > pl.col("se_date"))
        .group_by("study_id")
        .agg(first=pl.min("event_date"))
    )
    end = pl.min_horizontal("first", "death_date", "left_date", HES_COMPLETE_TO)
    return people.join(first, on="study_id", how="left", maintain_order="left").with_columns(
        end_date=end,
        years=(end - pl.col("se_date")).dt.total_days() / DAYS_IN_YEAR,
        event=pl.when(end == pl.col("first"))
        .then(1)
        .when(end == pl.col("death_date"))
        .then(2)
        .otherwise(0),
    )
