"""Model development as typed results, for the reports and the gate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import polars as pl

from finesse_sde.models.cohort import Cohort
from finesse_sde.models.explanation import Explanation
from finesse_sde.models.hazard_ratios import Ratios
from finesse_sde.models.question import Question
from finesse_sde.models.selection import selection_stability
from finesse_sde.models.validation import ValidatedModels
from finesse_sde.results.classifications import (
    MAX_RISK_LEVELS,
    Classification,
    attach_classifications,
    classify_discrete_risks,
)
from finesse_sde.results.kinds import (
    AnalystOnly,
    Importances,
    Metrics,
    RegressionTerms,
    Result,
)
from finesse_sde.settings.analysis import MODEL_LABELS

SECTION = "models"
_DEVELOPMENT = "The development patients, less any whose follow-up could not reach the horizon"
_SWARM_PREDICTORS = 12


def choice_result(
    cohort: Cohort, question: Question, validation: ValidatedModels, definition: str
) -> Result:
    choice = validation.choice
    rows: list[tuple] = [
        (name, choice.lost_on.get(name, "chosen"), metric, value)
        for name, record in choice.records.items()
        for metric, value in asdict(record).items()
    ]
    stability = selection_stability(validation.selected, validation.candidates)
    rows.append((None, None, "selection_stability", stability))
    schema = dict.fromkeys(["model", "verdict", "metric"], pl.String) | {"estimate": pl.Float64}
    people = cohort.features.select("study_id", event=pl.Series(question.target.status))
    is_compared = validation.development & validation.evaluated
    result = Metrics(
        name=f"model_choice_{question.key}",
        title=f"Choice of model: {question.title}",
        description="Out-of-fold results from nested cross-validation. The verdict is `chosen`, "
        "or the criterion that ruled the model out.",
        population=_DEVELOPMENT,
        section=SECTION,
        people=people.filter(is_compared),
        values=pl.DataFrame(rows, schema, orient="row").fill_nan(None),
        definition=definition,
    )
    risks = {name: validation.risks[name][is_compared] for name in choice.records}
    levels = classify_discrete_risks(
        result.people["study_id"], risks, validation.folds[is_compared]
    )
    return attach_classifications(result, levels)


def selection_result(cohort: Cohort, question: Question, validation: ValidatedModels) -> Result:
    final = [each.name for each in validation.models[validation.choice.winner].inputs]
    names = list(dict.fromkeys(name for chosen in [final, *validation.selected] for name in chosen))
    ranks = [[s.index(name) + 1 for s in validation.selected if name in s] for name in names]
    is_fitted = validation.development & validation.target.eligible
    people, columns = _people(cohort.features.filter(is_fitted), names)
    return Importances(
        name=f"selection_{question.key}",
        title=f"Predictors selected: {question.title}",
        description="Each predictor's rank in the final model, and how often and how highly the "
        "outer folds chose it. Predictors that no fold chose are not listed.",
        population=_DEVELOPMENT,
        section=SECTION,
        people=people,
        values=pl.DataFrame(
            {
                "predictor": names,
                "label": [cohort.labels[name] for name in names],
                "column": [columns[name] for name in names],
                "final_rank": [final.index(name) + 1 if name in final else None for name in names],
                "share_of_folds": [len(each) / len(validation.selected) for each in ranks],
                "mean_rank": [float(np.mean(each)) if each else None for each in ranks],
            }
        ),
    )


def shap_results(
    patients: pl.DataFrame,
    labels: Mapping[str, str],
    question: Question,
    explanations: Mapping[str, Explanation],
) -> list[Result]:
    """`explanations` are of `patients`, by family, with the winner first."""
    winner, leading = next(iter(explanations.items()))
    people, columns = _people(patients, leading.values.columns)
    sizes = {
        family: {each.name: float(np.abs(each.to_numpy()).mean()) for each in explained.values}
        for family, explained in explanations.items()
    }
    order = sorted(sizes[winner], key=lambda name: -sizes[winner][name])
    rows = [
        (family, name, labels[name], columns[name], sizes[family][name])
        for family in explanations
        for name in order
    ]
    swarm = pl.concat(
        pl.DataFrame({"shap": leading.values[name], "level": _level(patients[name])})
        .select(pl.lit(labels[name]).alias("label"), "shap", "level")
        .sort("shap", "level")
        for name in order[:_SWARM_PREDICTORS]
    )
    shared = {"population": "A random sample of the evaluated patients", "section": SECTION}
    heading = shared | {
        "name": f"shap_{question.key}",
        "title": f"What drives the predictions: {question.title}",
        "description": "Mean absolute SHAP values, as a risk from 0 to 1. The chosen model is "
        "listed first.",
    }
    schema = ["model", "predictor", "label", "column", "mean_absolute_shap"]
    values = pl.DataFrame(rows, schema, orient="row")
    # With so few distinct inputs, they are a function of a small table of the training patients.
    level_counts = (patients[name].drop_nulls().n_unique() or 1 for name in order)
    is_discrete = math.prod(level_counts) <= MAX_RISK_LEVELS
    return [
        AnalystOnly(table=values.drop("column"), **heading)
        if is_discrete
        else Importances(people=people, values=values, **heading),
        AnalystOnly(
            name=f"swarm_{question.key}",
            title=f"Each patient's SHAP values: {question.title}, {MODEL_LABELS[winner]}",
            description="`level` is the predictor's value, from 0 for the lowest to 1.",
            table=swarm,
            **shared,
        ),
    ]


def ratio_result(
    cohort: Cohort, outcome: Question, ratios: Ratios, units: Mapping[str, str], definition: str
) -> Result:
    """`outcome` has no horizon: hazard ratios are over all of follow-up."""
    timed = outcome.outcome.time is not None
    terms = ratios.terms.to_dicts()
    people = cohort.features.select(
        "study_id",
        pl.Series("event", outcome.outcome.event),
        *(
            _term_values(cohort.features[term["predictor"]], term["level"]).alias(f"x{place}")
            for place, term in enumerate(terms)
        ),
    )
    values = ratios.terms.with_columns(
        term=pl.Series([_term_label(term, cohort.labels, units) for term in terms]),
        column=pl.Series(people.columns[2:]),
    )
    # Named as a p value, so that the gate rounds it as one.
    values = values.select(
        "term", "predictor", "per", "column", "estimate", "lower", "upper", "p_value"
    ).with_columns(proportional_p_value=values["proportional_p"])
    overall = pl.DataFrame({"term": "All terms", "proportional_p_value": [ratios.proportional_p]})
    model = "cause-specific Cox model, over all follow-up" if timed else "logistic model"
    gaps = f" Pooled over {ratios.imputations} imputations by Rubin's rules." * bool(
        ratios.imputations
    )
    result = RegressionTerms(
        name=f"{'hazard' if timed else 'odds'}_ratios_{outcome.key}",
        title=f"{'Hazard' if timed else 'Odds'} ratios: {outcome.title}",
        description=f"Mutually adjusted, from an unpenalised {model}.{gaps}",
        population="The whole cohort",
        section=SECTION,
        people=people,
        values=pl.concat([values, overall], how="diagonal_relaxed")
        if timed
        else values.drop("proportional_p_value"),
        definition=definition,
    )
    first, *others = cohort.features[ratios.terms["predictor"].unique().to_list()]
    if others or first.drop_nulls().n_unique() > MAX_RISK_LEVELS:
        return result
    # An unadjusted ratio and its limits give the predictor's table, as its model's metrics do.
    levels = first.rank("dense").to_numpy()
    table = Classification.from_array(pl.lit(True), people["study_id"], levels)
    return attach_classifications(result, [table])


def _people(features: pl.DataFrame, names: Sequence[str]) -> tuple[pl.DataFrame, dict[str, str]]:
    """The predictors under names that cannot clash with the gate's own, and those names."""
    columns = {name: f"x{place}" for place, name in enumerate(names)}
    renamed = (_term_values(features[name]).alias(column) for name, column in columns.items())
    return features.select("study_id", *renamed), columns


def _term_values(column: pl.Series, level: str | None = None) -> pl.Series:
    return column if level is None else column.cast(pl.String) == level


def _term_label(term: dict, labels: Mapping[str, str], units: Mapping[str, str]) -> str:
    label = labels.get(term["predictor"], term["predictor"])
    if term["level"] is not None:
        return f"{label}: {term['level']} against {term['reference']}"
    if term["per"] is None:
        return label
    unit = units.get(term["predictor"], "")
    if term["per"] == 1 and not unit:
        return f"{label}, for each one more"
    return f"{label}, per {term['per']:g}{'' if unit in ('', '%') else ' '}{unit}"


def _level(column: pl.Series) -> pl.Series:
    """Ranks from 0 to 1. A category of more than two levels has no order, and so none."""
    if column.dtype == pl.String and column.drop_nulls().n_unique() > 2:
        return pl.Series([None] * len(column), dtype=pl.Float64)
    ranks = column.rank("average").to_numpy()
    known = ranks[~np.isnan(ranks)]
    spread = np.ptp(known) if len(known) else 0
    return pl.Series((ranks - known.min()) / spread if spread else ranks * 0).fill_nan(None)
