"""What was planted, for comparing with what a job finds."""

import polars as pl

from finesse_sde.synthetic.courses import certificate_events
from finesse_sde.synthetic.episodes import hospital_events
from finesse_sde.synthetic.hazard import MACE3_TERMS, true_risk
from finesse_sde.synthetic.recipe import NEVER

_FATAL_WITHIN_DAYS = 28


def true_people(people: pl.DataFrame) -> pl.DataFrame:
    def date_of(day: str) -> pl.Expr:
        return pl.when(pl.col(day) < NEVER).then(pl.col(day).cast(pl.Date))

    return people.select(
        "study_id",
        "excluded",
        "se_date",
        *MACE3_TERMS,
        "hazard_multiplier",
        "linear_predictor",
        "mace3_hazard",
        "other_death_hazard",
        risk_5y=true_risk(5),
        risk_10y=true_risk(10),
        death_date=date_of("death_day"),
        left_date=date_of("left_day"),
    )


def true_events(people: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    included = people.filter(pl.col("excluded").is_null())
    events = pl.concat([hospital_events(episodes), certificate_events(people)]).join(
        included.select("person", "study_id", "death_day"), on="person", maintain_order="left"
    )
    survived = pl.col("death_day") - pl.col("day") > _FATAL_WITHIN_DAYS
    nonfatal = events.filter(survived, event="mi").with_columns(event=pl.lit("nonfatal_mi"))
    return pl.concat([events, nonfatal]).select(
        "study_id", "event", event_date=pl.col("day").cast(pl.Date)
    )
