"""Who the external patients are, and how they differ from those that the model was trained on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from finesse_sde.evaluation.external.cohort import POPULATION, SECTION, ExternalCohort
from finesse_sde.evaluation.validation import Validation
from finesse_sde.features.catalogue import BLOCK_LABELS, BLOCKS, describe
from finesse_sde.models.coefficient_table import is_from_table
from finesse_sde.models.inputs import owners
from finesse_sde.models.new_patients import inputs_of, label_of, unit_of
from finesse_sde.models.question import Question
from finesse_sde.models.storage import StoredModel
from finesse_sde.results.kinds import AnalystOnly, Characteristics, Importances, Result, Variable

MOST_CENTRES_SHOWN = 6


def case_mix(cohort: ExternalCohort, risks: list[np.ndarray], by_centre: Validation) -> Result:
    """`risks` are the frozen model's, for each of the cohort's questions."""
    models = [stored for _, stored in cohort.questions]
    described = list(_predictors(cohort, models))
    described += [
        (
            Variable("", f"{question.title} (%)", "Predicted risk", precision=0.1),
            pl.Series(100 * risk),
        )
        for (question, _), risk in zip(cohort.questions, risks, strict=True)
    ]
    variables = [replace(each, column=f"x{place}") for place, (each, _) in enumerate(described)]
    columns = [values.alias(f"x{place}") for place, (_, values) in enumerate(described)]
    shown = (by for by in by_centre.subgroups if len(by.levels) <= MOST_CENTRES_SHOWN)
    return Characteristics(
        name="external_case_mix",
        title="Case mix of the external cohort",
        description="The model's predictors, before any gap was filled, and its predicted risks.",
        population=POPULATION,
        section=SECTION,
        people=by_centre.detailed.select("study_id", "centre", *columns),
        variables=variables,
        grouping=next(shown, None),
    )


def _labelled(name: str, stored: StoredModel) -> str:
    unit = unit_of(name, stored)
    return label_of(name, stored) + (f" ({unit})" if unit else "")


def _predictors(
    cohort: ExternalCohort, models: list[StoredModel]
) -> Iterator[tuple[Variable, pl.Series]]:
    """A linked cohort's predictors go by block, after the sex that every reader looks for."""
    inputs = [each for each in inputs_of(models) if each.name not in cohort.absent]
    is_linked = models[0].is_linked
    if is_linked:
        inputs.sort(key=lambda each: (BLOCKS.index(describe(each.name).block), each.name))
        if "sex" not in {each.name for each in inputs} and cohort.groups["sex"].count():
            yield Variable("", "Male sex"), cohort.groups["sex"] == "male"
    for each in inputs:
        heading = BLOCK_LABELS[describe(each.name).block] if is_linked else "Predictors"
        column = cohort.recorded[each.name]
        values = column.cast(pl.Boolean) if each.kind == "flag" else column
        label = _labelled(each.name, models[0])
        yield Variable("", label, heading, precision=_precision(values)), values


def _precision(values: pl.Series) -> float | None:
    """A power of ten, from a thirtieth to a third of the spread."""
    spread = values.drop_nulls().to_numpy().std() if values.dtype.is_numeric() else 0
    return float(10 ** np.floor(np.log10(spread / 3))) if spread else None


def shift_results(cohort: ExternalCohort, question: Question, stored: StoredModel) -> list[Result]:
    rows = list(_shifts(cohort, stored))
    columns = [row.pop("values").alias(f"x{place}") for place, row in enumerate(rows)]
    if not rows:
        return []
    table = pl.DataFrame(rows, infer_schema_length=None)
    average = "medians, for measurements alone" if is_from_table(stored) else "means"
    shared = {"population": POPULATION, "section": SECTION}
    return [
        Importances(
            name=f"external_shift_{question.key}",
            title=f"Difference from the development patients: {question.title}",
            description=f"External less development {average}, in standard deviations.",
            people=cohort.recorded.select("study_id", *columns),
            values=table.select(
                "term",
                "standardised_difference",
                column=pl.Series([column.name for column in columns]),
                decimals=2,
            ),
            **shared,
        ),
        AnalystOnly(
            name=f"external_comparison_{question.key}",
            title=f"Development and external patients: {question.title}",
            description=f"Averages are {average}. `outside` and `missing` are shares of the "
            "external patients.",
            table=table,
            **shared,
        ),
    ]


def _shifts(cohort: ExternalCohort, stored: StoredModel) -> Iterator[dict]:
    model, is_known = stored.model, not is_from_table(stored)
    for place, each in enumerate(model.inputs):
        if each.name in cohort.absent or not (is_known or each.kind == "number"):
            continue
        column = cohort.recorded[each.name]
        encoded = each.encode(column), model.reference[:, owners(model.inputs) == place]
        now, then = (values.T * each.scale + each.centre for values in encoded)
        for level, ours, theirs in zip(each.levels[1:] or [""], now, then, strict=True):
            external = np.nanmean(ours) if is_known else np.nanmedian(ours)
            development = theirs.mean()
            spread = each.scale / 2
            if each.kind != "number":
                spread = np.sqrt(
                    np.mean([share * (1 - share) for share in (external, development)])
                )
            yield {
                "term": _labelled(each.name, stored) + (f": {level}" if level else ""),
                "kind": each.kind,
                "development": float(development),
                "external": float(external),
                "standardised_difference": float((external - development) / (spread or 1)),
                "outside": float(each.is_outside(column).mean()),
                "missing": column.null_count() / len(column),
                "values": pl.Series(ours).fill_nan(None),
            }
