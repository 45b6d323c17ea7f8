"""The kinds of result that an analysis can hand over.

Every `people` frame has one row for each person and a `study_id`. Its `event` is 0 (none, or
censored), 1 (the event) or 2 (a competing event). Titles and other text describe the analysis:
they leave the TRE as they are, so they never hold a number taken from the data.

A new kind is a dataclass here, a function in `results.exact`, and a rule in `disclosure.gate`.
"""

from dataclasses import dataclass, field

import polars as pl

from finesse_sde.settings.rules import Rules

EVERYONE = "All"
DEATH = "all_cause_death"

MAIN_PRIORITY, DEFAULT_PRIORITY, SUBGROUP_PRIORITY, LOWEST_PRIORITY = range(4)
"""Where two estimates may not both leave, the one with the lower number does."""


@dataclass(frozen=True, kw_only=True)
class Result:
    name: str
    """The table's file name, or the prefix of its tables: lower case, digits and underscores."""
    title: str
    description: str
    population: str
    section: str


@dataclass(frozen=True, kw_only=True)
class AnalystOnly(Result):
    """Any table for the exact report. It never reaches the gate."""

    table: pl.DataFrame


@dataclass(frozen=True, kw_only=True)
class Notes(Result):
    """Settings and choices, such as code lists or the winning model. No figure about people."""

    table: pl.DataFrame


@dataclass(frozen=True, kw_only=True)
class Flow(Result):
    """How the cohort, `people`, was reached. `excluded` has `reason`, `label` and `n`."""

    people: pl.DataFrame
    excluded: pl.DataFrame


@dataclass(frozen=True)
class Variable:
    """A Boolean column gives one count, text a count for each level, and a number quartiles."""

    column: str
    label: str
    heading: str = ""
    levels: list[str] = field(default_factory=list)
    """The order of a text column's levels. Without it they are sorted."""
    ordered: bool = False
    """Whether small levels join their neighbour, rather than one pool."""
    precision: float | None = None
    """What released quartiles are rounded to. Without it, two significant figures."""
    within: str | None = None
    """The one group that it describes, if it has no meaning for the others."""


@dataclass(frozen=True)
class Grouping:
    """A text column of `people` that splits them. Null is no group."""

    column: str
    label: str
    levels: list[str]


@dataclass(frozen=True, kw_only=True)
class Characteristics(Result):
    """Counts and quartiles, overall and by group, with chi-square and Mann-Whitney tests."""

    people: pl.DataFrame
    variables: list[Variable]
    grouping: Grouping | None = None


@dataclass(frozen=True)
class Outcome:
    name: str
    label: str
    events: list[str]
    """The events whose first is this outcome, which tell the audit how outcomes nest."""


@dataclass(frozen=True, kw_only=True)
class LifeTables(Result):
    """Events, rates, risks by window and curves, for outcomes that are audited together.

    Its tables are `<name>_totals`, `_windows`, `_curves` and `_tests`.
    """

    people: pl.DataFrame
    follow_up: pl.DataFrame
    """`study_id`, `outcome`, `event` and `years`, for every person and outcome."""
    outcomes: list[Outcome]
    windows: list[int]
    """The years at which windows close."""
    horizons: list[float] = field(default_factory=list)
    """The years at which the job estimates risks. The gate keeps these points first."""
    groupings: list[Grouping] = field(default_factory=list)
    tests: pl.DataFrame | None = None
    """`outcome`, `grouping` (its label), `test` and `p_value`."""


@dataclass(frozen=True, kw_only=True)
class Estimates(Result):
    """Numbers from the exact data, about `people`. Use one of the kinds below.

    `values` has text columns that name each row, and numeric columns such as `estimate`, `lower`,
    `upper` and `p_value`. The table gains `n`, `n_events` (if `people` has `event`, which is the
    status by the horizon) and `note`. It drops these optional columns, which instruct the gate:

    - `subset`: the Boolean column of `people` that selects those behind the row. Null is everyone.
    - `decimals`: the most decimals of a released row.
    - `priority`: which row leaves, where two rest on nearly the same people.
    - `classifications`: from `attach_classifications`. An NRI cannot leave without one.
    """

    people: pl.DataFrame
    values: pl.DataFrame
    definition: str = ""
    """From `definition_of`, if `people` has `event`."""


@dataclass(frozen=True, kw_only=True)
class Metrics(Estimates):
    """Summary metrics, each named in a `metric` column: AUC, slope, NRI, median follow-up."""


@dataclass(frozen=True, kw_only=True)
class Terms(Estimates):
    """Estimates about single predictors. Use one of the kinds below.

    The `column` column of `values`, which the table drops, names the column of `people` with that
    predictor's values (Boolean for one level of a category; null for an intercept or baseline
    risk). The levels of one category share a `predictor`, so that its reference level is checked
    too. A term that rests on too few people is withheld.
    """


@dataclass(frozen=True, kw_only=True)
class RegressionTerms(Terms):
    """Hazard or odds ratios, with a `term` column."""


@dataclass(frozen=True, kw_only=True)
class Coefficients(Terms):
    """A regression model for another site to score with. It leaves whole or not at all."""


@dataclass(frozen=True, kw_only=True)
class Importances(Terms):
    """Mean absolute SHAP values, selection frequencies and the like."""


@dataclass(frozen=True, kw_only=True)
class Predictions(Result):
    """Risks beside what happened: `people` has `event`, uncut, and `time` if there is a horizon.

    An optional `stratum` column stratifies the censoring weights.
    """

    people: pl.DataFrame
    horizon: float | None = None
    definition: str = ""
    """From `definition_of`."""


@dataclass(frozen=True, kw_only=True)
class RiskBands(Predictions):
    """One row for each model and band of risk: its ROC, calibration and decision curves."""

    models: list[str]
    """Columns of `people`, with risks from 0 to 1. Null leaves a person out for that model."""
    edges: list[float] = field(default_factory=list)
    """Where bands may meet. Without it, a fixed grid that is finest at low risks."""
    cuts: list[float] = field(default_factory=list)
    """The edges that are kept before any other, and the only ones within subgroups."""
    groupings: list[Grouping] = field(default_factory=list)
    grouped_models: list[str] = field(default_factory=list)
    """The models that are also given by subgroup."""
    discrete_models: list[str] = field(default_factory=list)
    """From `find_risk_levels`. Their mean risk in a band may be its exact event rate."""


@dataclass(frozen=True, kw_only=True)
class Reclassification(Predictions):
    """People and events by category before and after: `people` has `before` and `after`."""

    categories: list[str]


def definition_of(rules: Rules, outcome: str, horizon: float | None = None) -> str:
    """Names an outcome alike in every job, whatever its label, code lists or washouts."""
    events = rules.events_of(outcome) if outcome in rules.outcome_names else [outcome]
    return definition_from(events, horizon)


def definition_from(events: list[str], horizon: float | None = None) -> str:
    return "+".join(sorted(events)) + ("" if horizon is None else f"@{horizon:g}")
