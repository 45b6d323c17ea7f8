"""A set of models' predictions, with the splits, subgroups and pairs that they are judged on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import polars as pl

from finesse_sde.evaluation.metrics import Options
from finesse_sde.models.predictions import read_strata
from finesse_sde.results.kinds import EVERYONE, Grouping
from finesse_sde.stats.censoring import HorizonOutcome, reaches

POOLED = "Smaller groups"
SMALLEST_SUBGROUP = 30
"""Levels with fewer patients are pooled, so that the name of a rare one is never published."""
GROUPINGS = {"sex": "Sex", "age_group": "Age", "ethnicity": "Ethnic group"}


def usual_groupings(people: pl.DataFrame) -> list[Grouping]:
    def youngest_first(level: str) -> tuple[bool, str]:
        return not level.lower().startswith(("under", "<")), level

    return [
        Grouping(column, title, sorted(people[column].drop_nulls().unique(), key=youngest_first))
        for column, title in GROUPINGS.items()
    ]


@dataclass(frozen=True)
class Model:
    name: str
    """Its column of risks."""
    label: str
    role: Literal["baseline", "selected", "candidate"] = "candidate"


@dataclass(frozen=True)
class Sample:
    """A split, or one subgroup of it."""

    split: str
    grouping: str
    group: str
    rows: pl.DataFrame


@dataclass(frozen=True, kw_only=True)
class Validation:
    """Predictions of one outcome at one horizon."""

    name: str
    """The prefix of its tables."""
    label: str
    """What is predicted, such as "MACE 3 by 5 years"."""
    definition: str
    """From `definition_of`."""
    predictions: pl.DataFrame
    """A row for each person and split: `study_id`, `split`, `event`, `time` if there is a horizon,
    each model's risk (null where it has none) and each grouping's column. A `censoring_stratum`
    column stratifies the censoring weights."""
    models: Sequence[Model]
    horizon: float | None = None
    detailed_split: str = "cv"
    """The split that is large enough for curves and subgroups."""
    groupings: Sequence[Grouping] = ()
    comparisons: Sequence[tuple[str, str]] | None = None
    """Pairs of model and reference, in place of the usual ones: see `pairs`."""
    options: Options = field(default_factory=Options)
    workers: int | None = None

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """Each model against each baseline, and everything against the first baseline or model."""
        if self.comparisons is not None:
            return list(self.comparisons)
        baselines = [model.name for model in self.models if model.role == "baseline"]
        first, *others = baselines or [self.models[0].name]
        return [(model.name, first) for model in self.models if model.name != first] + [
            (model.name, baseline)
            for baseline in others
            for model in self.models
            if model.role != "baseline"
        ]

    @cached_property
    def featured(self) -> list[str]:
        """The models that subgroups cover: the selected one and the baselines, or else all."""
        chosen = any(model.role == "selected" for model in self.models)
        return [model.name for model in self.models if not chosen or model.role != "candidate"]

    @cached_property
    def detailed(self) -> pl.DataFrame:
        """The rows of the detailed split, with small subgroups pooled."""
        return self.predictions.filter(split=self.detailed_split).with_columns(
            pl.when(pl.col(column).count().over(column).is_between(1, SMALLEST_SUBGROUP - 1))
            .then(pl.lit(POOLED))
            .otherwise(column)
            .alias(column)
            for column in (grouping.column for grouping in self.groupings)
        )

    @cached_property
    def subgroups(self) -> list[Grouping]:
        """The groupings, with the levels that `detailed` holds, where they split it at all."""
        held = []
        for grouping in self.groupings:
            present = set(self.detailed[grouping.column])
            levels = [level for level in (*grouping.levels, POOLED) if level in present]
            if len(levels) > 1:
                held.append(Grouping(grouping.column, grouping.label, levels))
        return held

    def samples(self) -> Iterator[Sample]:
        for (split,), rows in self.predictions.group_by("split", maintain_order=True):
            yield Sample(str(split), EVERYONE, EVERYONE, rows)
        for grouping in self.subgroups:
            for level in grouping.levels:
                rows = self.detailed.filter(pl.col(grouping.column) == level)
                yield Sample(self.detailed_split, grouping.label, level, rows)

    @property
    def status(self) -> pl.Expr:
        """`event` as it stood at the horizon."""
        by_then = pl.lit(True) if self.horizon is None else pl.col("time") <= self.horizon
        return pl.when(by_then).then("event").otherwise(0).cast(pl.Int8).alias("event")

    def outcome(self, rows: pl.DataFrame, fewest: int = 1) -> HorizonOutcome | None:
        """None if those rows have too few events or non-events, or end before the horizon."""
        event = rows["event"].to_numpy()
        if self.horizon is None:
            outcome = HorizonOutcome(event)
        elif reaches(time := rows["time"].to_numpy(), event, self.horizon):
            outcome = HorizonOutcome(event, time, self.horizon, read_strata(rows))
        else:
            return None
        return outcome if min(outcome.case.sum(), outcome.control.sum()) >= fewest else None
