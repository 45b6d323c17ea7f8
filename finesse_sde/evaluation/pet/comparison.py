"""The network against the clinical measures in the test set.

`people` has the columns of the stored scans, and each model's risk by the horizon under its name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from finesse_sde.evaluation.descriptive.outcomes import step_curves
from finesse_sde.evaluation.metrics import Options, Row, as_frame, measure_risks
from finesse_sde.evaluation.pet.cohort import SECTION, TEST_SET, in_two
from finesse_sde.evaluation.validation import Validation
from finesse_sde.results.classifications import Classification, attach_classifications
from finesse_sde.results.kinds import (
    AnalystOnly,
    Grouping,
    LifeTables,
    Metrics,
    Outcome,
    Reclassification,
    Result,
    definition_from,
)
from finesse_sde.settings.pet import MODEL_LABELS, Pet
from finesse_sde.stats.censoring import HorizonOutcome
from finesse_sde.stats.common_population import find_common_population
from finesse_sde.stats.group_tests import log_rank
from finesse_sde.stats.scores import auc

DEATH = Outcome("all_cause_death", "All-cause death", ["all_cause_death"])
NETWORK = "network"
_CATEGORIES = ["Low risk", "High risk"]
_QUARTILES = ["First (lowest risk)", "Second", "Third", "Fourth (highest risk)"]
_WINDOWS = [2, 5, 10, 20]


@dataclass(frozen=True)
class Match:
    """A clinical threshold, and the network's that calls as many people high risk."""

    model: str
    clinical: Grouping
    network: Grouping
    groups: pl.DataFrame
    """Both groupings' columns, null for anyone who lacks the clinical measure."""
    cut: float
    """The network's risk by the horizon, midway between the patients on either side."""


def matched_thresholds(people: pl.DataFrame, settings: Pet) -> list[Match]:
    """Those clinical thresholds that have patients on both sides."""
    extent, reserve = settings.ischaemia_threshold, settings.flow_reserve_threshold
    rules = [
        (
            "ischaemia",
            "Ischaemia",
            pl.col("ischaemia_percent") >= extent,
            [f"Under {extent:g}%", f"{extent:g}% or more"],
        ),
        (
            "flow_reserve",
            "Reserve",
            pl.col("mfr") < reserve,
            [f"{reserve:g} or more", f"Under {reserve:g}"],
        ),
    ]
    matches = []
    for model, name, is_abnormal, levels in rules:
        known = people.filter(is_abnormal.is_not_null())
        abnormal, risks = known.filter(is_abnormal).height, known[NETWORK].sort(descending=True)
        if 0 < abnormal < len(known):
            cut = (risks[abnormal - 1] + risks[abnormal]) / 2
            clinical = Grouping(f"{model}_clinical", name, levels)
            network = Grouping(f"{model}_network", f"Network, as {name.lower()}", _CATEGORIES)
            is_high = pl.when(is_abnormal.is_not_null()).then(pl.col(NETWORK) >= cut)
            groups = people.select(in_two(is_abnormal, clinical), in_two(is_high, network))
            matches.append(Match(model, clinical, network, groups, cut))
    return matches


def comparison_results(people: pl.DataFrame, validation: Validation, settings: Pet) -> list[Result]:
    matches = matched_thresholds(people, settings)
    models = [model.name for model in validation.models]
    is_common = find_common_population(people[name].to_numpy() for name in models)
    is_evaluated = (
        is_common
        & people["study_id"].is_in(validation.predictions["study_id"].implode()).to_numpy()
    )
    evaluated_matches = [
        replace(match, groups=match.groups.filter(is_evaluated)) for match in matches
    ]
    return [
        *_delong(people.filter(is_common), models),
        *_survival(people, matches, settings.horizon),
        *_reclassification(people.filter(is_evaluated), evaluated_matches, validation),
    ]


def _heading(name: str, title: str, description: str) -> dict[str, Any]:
    about = {"title": title, "description": description, "population": TEST_SET}
    return {"name": name, "section": SECTION, **about}


def _delong(people: pl.DataFrame, models: Sequence[str]) -> Iterator[Result]:
    rows, subsets = [], []
    for model in models:
        scored = people.drop_nulls(model)
        if min(scored["event"].sum(), (scored["event"] == 0).sum()) < 2:
            continue
        outcome = HorizonOutcome(scored["event"].to_numpy())
        own, networks = (auc(scored[name].to_numpy(), outcome) for name in (model, NETWORK))
        alone, gain = own.estimate, (networks - own).estimate
        rows.append(Row(model, "auc", alone.value, max(alone.lower, 0), min(alone.upper, 1)))
        if model != NETWORK:
            rows.append(Row(model, "delta_auc", gain.value, gain.lower, gain.upper, gain.p))
        subsets.append(pl.col(model).is_not_null())
    if rows:
        yield Metrics(
            **_heading(
                "pet_delong",
                "AUC for death at any time in follow-up",
                "Unequal follow-up is ignored here. `delta_auc` is the network's AUC less the "
                "model's, by DeLong's test.",
            ),
            people=people.select("study_id", "event", *subsets),
            values=as_frame(rows).drop("threshold", "reference").with_columns(subset="model"),
            definition=definition_from(DEATH.events),
        )


def quartiles(risk: pl.Expr) -> pl.Expr:
    """Ties stay together, in the lowest quartile that they reach."""
    place = (risk.rank("min") - 1).cast(pl.Int64) * 4 // risk.count()
    return place.replace_strict(dict(enumerate(_QUARTILES)), return_dtype=pl.String)


def _survival(people: pl.DataFrame, matches: Sequence[Match], horizon: float) -> Iterator[Result]:
    groups = people.select("study_id")
    groupings = []
    for match in matches:
        groups = groups.hstack(match.groups)
        groupings += [match.clinical, match.network]
    for model in (NETWORK, "flow_reserve", "ischaemia"):
        if model in people.columns:
            column = people.select(quartiles(pl.col(model))).to_series().alias(f"{model}_quartile")
            groups = groups.with_columns(column)
            levels = [level for level in _QUARTILES if level in column]
            groupings.append(Grouping(column.name, f"{MODEL_LABELS[model]}, by quartile", levels))
    tests = [
        {"outcome": DEATH.name, "grouping": by.label, "test": "Log-rank"}
        | {"p_value": _log_rank(people.with_columns(group=groups[by.column]).drop_nulls("group"))}
        for by in groupings
    ]
    tables = LifeTables(
        **_heading("pet", "Deaths in the PET test set", "Death from any cause after the scan."),
        people=groups,
        follow_up=people.select("study_id", "event", "years", outcome=pl.lit(DEATH.name)),
        outcomes=[DEATH],
        windows=_WINDOWS,
        horizons=[horizon],
        groupings=groupings,
        tests=pl.DataFrame(tests),
    )
    yield from (tables, step_curves(tables))


def _log_rank(rows: pl.DataFrame) -> float:
    if rows["group"].n_unique() < 2 or not rows["event"].sum():
        return np.nan
    return log_rank(*rows.select("years", "event", pl.col("group").rank("dense"))).p


def _reclassification(
    people: pl.DataFrame, matches: Sequence[Match], validation: Validation
) -> Iterator[Result]:
    options = Options([0.5], validation.options.bootstrap, validation.options.seed)
    frames, subsets, classifications = [], {}, []
    for match in matches:
        sides = {"before": match.clinical, "after": match.network}
        moves = match.groups.select(
            pl.col(by.column).replace(by.levels, _CATEGORIES).alias(side)
            for side, by in sides.items()
        )
        rows = people.select("study_id", "event", time="years").hstack(moves).drop_nulls("before")
        if (outcome := validation.outcome(rows)) is None:
            continue
        yield Reclassification(
            **_heading(
                f"pet_reclassification_{match.model}",
                f"From {MODEL_LABELS[match.model].lower()} to the network",
                f"Before, high risk is {match.clinical.levels[1].lower()}. After, it is as many "
                "of the network's highest risks.",
            ),
            people=rows,
            horizon=validation.horizon,
            definition=validation.definition,
            categories=_CATEGORIES,
        )
        high = {side: (rows[side] == _CATEGORIES[1]).cast(float).to_numpy() for side in sides}
        found = as_frame(measure_risks(high, [], [("after", "before")], outcome, options))
        nri = found.filter(pl.col("metric").str.starts_with("nri_categorical"))
        cut = as_frame([Row(NETWORK, "matched_risk", match.cut)])
        frames.append(pl.concat([nri, cut]).with_columns(reference=pl.lit(match.model)))
        subsets[match.model] = moves["before"].is_not_null()
        is_nri = (pl.col("reference") == match.model) & (pl.col("metric") == "nri_categorical")
        classifications.append(
            Classification.from_array(is_nri, rows["study_id"], high["after"] - high["before"])
        )
    if not frames:
        return
    values = pl.concat(frames).select("reference", "metric", "estimate", "lower", "upper")
    # Each part of the NRI is a ratio of counts. The pack has those as rounded tables.
    is_part = pl.col("metric").str.ends_with("_events")
    title = f"Net reclassification at matched thresholds: {validation.label}"
    result = Metrics(
        **_heading(
            "pet_nri", title, "`matched_risk` is the network's threshold, as a risk by then."
        ),
        people=people.select("study_id", time="years", event="event")
        .select("study_id", validation.status)
        .with_columns(**subsets),
        values=values.filter(~is_part).with_columns(subset="reference", decimals=2),
        definition=validation.definition,
    )
    yield attach_classifications(result, classifications)
    yield AnalystOnly(
        **_heading("pet_nri_parts", title, "Among those who died and those who did not."),
        table=values.filter(is_part),
    )
