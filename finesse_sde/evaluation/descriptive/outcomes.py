"""Follow-up, events and risks for the whole cohort and its groups."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from finesse_sde.core.years import years_between
from finesse_sde.evaluation.descriptive.groups import COHORT, grouped
from finesse_sde.results.kinds import (
    DEATH,
    EVERYONE,
    AnalystOnly,
    Grouping,
    LifeTables,
    Metrics,
    Outcome,
    Result,
)
from finesse_sde.results.life_tables import follow_ups
from finesse_sde.results.members import groups_of, mask_of
from finesse_sde.results.rows import CUMULATIVE, Row
from finesse_sde.settings.rules import Rules
from finesse_sde.stats.group_tests import gray_test, log_rank
from finesse_sde.stats.survival import reverse_kaplan_meier

_EVENT_CODES = {"censored": 0, "event": 1, "competing_death": 2}
_STILL_FOLLOWED = {"median_follow_up": 0.5, "lower_quartile": 0.75, "upper_quartile": 0.25}


def outcome_results(
    cohort: pl.DataFrame,
    outcomes: pl.DataFrame,
    rules: Rules,
    names: list[str],
    horizons: list[float],
) -> list[Result]:
    people, groupings = grouped(cohort)
    life_tables = life_tables_of(
        people.with_columns(cohort["se_date"]),
        groupings,
        outcomes,
        rules,
        names,
        horizons,
        name="outcome",
        title="Outcomes",
        population=COHORT,
        section="outcomes",
    )
    return [life_tables, _length_of_follow_up(life_tables), step_curves(life_tables)]


def life_tables_of(
    people: pl.DataFrame,
    groupings: list[Grouping],
    outcomes: pl.DataFrame,
    rules: Rules,
    names: list[str],
    horizons: list[float],
    **heading: str,
) -> LifeTables:
    """`people` has `se_date` and each grouping's column."""
    follow_up, tests = [], []
    # An outcome at a time, since a join of them all needs gigabytes for a million people.
    for name in names:
        rows = _follow_up(people, outcomes.filter(outcome=name))
        follow_up.append(
            rows.select("study_id", outcome=pl.lit(name), event="event", years="years")
        )
        tests += [
            {"outcome": name, "grouping": by.label} | _test(name, rows, people[by.column])
            for by in groupings
        ]
    return LifeTables(
        **heading,
        description="Each person's first such event after the index test. Death without the "
        "event is a competing risk.",
        people=people.drop("se_date"),
        follow_up=pl.concat(follow_up),
        outcomes=[Outcome(name, rules.label(name), rules.events_of(name)) for name in names],
        windows=rules.windows,
        horizons=horizons,
        groupings=groupings,
        tests=pl.DataFrame(tests) if tests else None,
    )


def _follow_up(people: pl.DataFrame, outcome: pl.DataFrame) -> pl.DataFrame:
    rows = people.select("study_id", "se_date").join(outcome, "study_id", maintain_order="left")
    # Lazily, so that the anniversaries are worked out once.
    return (
        rows.lazy()
        .select(
            "study_id",
            "days",
            event=pl.col("status")
            .cast(pl.String)
            .replace_strict(_EVENT_CODES, return_dtype=pl.Int8),
            years=years_between(pl.col("se_date"), pl.col("end_date")),
        )
        .collect()
    )


def _test(outcome: str, rows: pl.DataFrame, group: pl.Series) -> Row:
    known = mask_of(group.is_not_null())
    name, test = ("Log-rank", log_rank) if outcome == DEATH else ("Gray", gray_test)
    days, event = (rows[column].to_numpy()[known] for column in ("days", "event"))
    codes = group.drop_nulls().rank("dense").to_numpy()
    is_defined = codes.max(initial=0) > 1 and (event == 1).any()
    return {"test": name, "p_value": float(test(days, event, codes).p) if is_defined else np.nan}


def _length_of_follow_up(tables: LifeTables) -> Metrics:
    outcome = next((o for o in tables.outcomes if o.name == DEATH), tables.outcomes[0])
    everyone = follow_ups(replace(tables, outcomes=[outcome]))
    rows, subsets = [], {}
    for _, group, members in groups_of(tables.people, tables.groupings[:1]):
        if not members.any():
            continue
        subset = None if group == EVERYONE else group
        subsets[group] = members
        people = everyone[outcome.name].among(members)
        curve = reverse_kaplan_meier(people.years, people.event)
        for metric, level in _STILL_FOLLOWED.items():
            reached = curve.time[curve.estimate < level + 1e-9]
            estimate = curve.median()[0] if level == 0.5 else np.append(reached, np.nan)[0]
            row = {"metric": metric, "group": group, "estimate": float(estimate)}
            rows.append(row | {"subset": subset, "decimals": 1})
    return Metrics(
        name="follow_up",
        title="Length of follow-up",
        description=f"Years of follow-up, by the reverse Kaplan-Meier method. "
        f"Outcome: {outcome.label}.",
        population=COHORT,
        section="outcomes",
        people=tables.people.select("study_id").hstack(pl.DataFrame(subsets)),
        values=pl.DataFrame(rows, schema_overrides={"subset": pl.String}),
    )


def step_curves(tables: LifeTables) -> AnalystOnly:
    return AnalystOnly(
        name=f"{tables.name}_steps",
        title=f"{tables.title}: curves at full resolution",
        description="Cumulative incidence after each day with an event.",
        population=tables.population,
        section=tables.section,
        table=pl.concat(_each_curve(tables)),
    )


def _each_curve(tables: LifeTables) -> Iterator[pl.DataFrame]:
    everyone = follow_ups(tables)
    for outcome in tables.outcomes:
        for grouping, group, members in groups_of(tables.people, tables.groupings):
            if not members.any():
                continue
            curve = everyone[outcome.name].among(members).incidence
            kept = np.diff(curve.estimate, prepend=0) > 0
            kept[-1] = True
            risks = [100 * value[kept] for value in (curve.estimate, *curve.limits())]
            name = {"outcome": outcome.name, "outcome_label": outcome.label}
            name |= {"grouping": grouping, "group": group}
            yield pl.DataFrame(
                {**name, "year": curve.time[kept], **dict(zip(CUMULATIVE, risks, strict=True))}
            )
