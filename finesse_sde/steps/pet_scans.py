"""Joins the PET scans to their outcomes, applies the cohort's rules and reads the maps."""

from datetime import date

import numpy as np
import polars as pl

from finesse_sde.contracts.headings import describe_missing_column
from finesse_sde.contracts.table import Table, unusable_allowance
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.core.extras import require_extra
from finesse_sde.evaluation.pet.cohort import cohort_results
from finesse_sde.extracts.source import LINE
from finesse_sde.imaging.pet.maps import global_means, read_maps
from finesse_sde.imaging.pet.scans import TEST, TRAINING, FollowUp, first_scans, read_scans
from finesse_sde.linkage.derivation import deriving
from finesse_sde.models.pet.cohort import MAPS_FILE, SCANS_FILE, build_target
from finesse_sde.models.splits import assign_folds
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.job import Job
from finesse_sde.settings.pet import Pet
from finesse_sde.settings.values import (
    DAYS_IN_YEAR,
    PER_YEAR,
)
from finesse_sde.steps.column_readings import build_reading_result
from finesse_sde.steps.outcomes import accepted_delivery

_MOST_CAUSES_SHOWN = 5
_KEPT = [
    *("study_id", "scan_date", "split", "event", "years", "sex", "age", "edv", "esv"),
    *("shape_index_ed", "shape_index_es", "sss", "ischaemia_percent", "stress_tpd", "rest_tpd"),
    *("mfr", "prior_cad"),
]
_AVERAGED = ("stress_flow", "rest_flow", "stress_spillover", "rest_spillover")


def read(context: StepContext) -> None:
    job, given, settings = context.job, context.job.inputs.pet, context.job.pet
    assert given and settings
    require_extra("pet", ["jax", "optax"])
    table = read_scans(given, job.key_file)
    context.warnings += table.warnings()
    follow_up = _from_table(job, settings, table) if job.inputs.table else _from_linkage(context)
    people = first_scans(table.rows, follow_up, settings)
    if strangers := people.filter(reason="no_outcome").height:
        context.warnings.append(
            f"{table.file}: {strangers:,} of {people.height:,} people are left out because their "
            "ID has no outcome. Unless they opted out or were excluded, check the IDs."
        )
    eligible = people.filter(pl.col("reason").is_null())
    _check_follow_up(eligible, settings, table.file)
    found = read_maps(given.maps, given.layout, eligible["scan_id"].fill_null(""), settings.grid)
    eligible = eligible.with_columns(fault=pl.Series(found.faults, dtype=pl.String))
    context.warnings += _judge_maps(eligible, table.file)
    scans = eligible.filter(pl.col("fault").is_null()).select(_KEPT)
    scans = _with_folds(_with_means(scans, found.maps), settings)
    scans.write_parquet(context.output(SCANS_FILE))
    np.save(context.output(MAPS_FILE), found.maps)
    reasons = [*people["reason"].drop_nulls(), *["unusable_maps"] * (len(eligible) - len(scans))]
    readings = [reading.as_row() for reading in table.readings]
    results = [
        *cohort_results(scans, reasons, settings),
        build_reading_result("pet_column_readings", readings),
    ]
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _from_table(job: Job, settings: Pet, scans: Table) -> FollowUp:
    says = {"revascularisation_date", "early_revascularisation"} & set(scans.given)
    if settings.revascularisation_days is not None and not says:
        missing = describe_missing_column(scans.file, "revascularisation_date")
        raise DataRefused(f"{missing} Or, to exclude nobody: `revascularisation_days: null`.")
    table = pl.read_parquet(job.folder.restricted / "table.parquet", glob=False)
    if (table["event"] == 2).any():
        raise DataRefused("Death from any cause has no competing event. Code `event` as 0 and 1.")
    years = pl.col("time") / PER_YEAR[settings.time_unit]
    return FollowUp(table.select("study_id", "event", years=years))


def _from_linkage(context: StepContext) -> FollowUp:
    job, restricted = context.job, context.job.folder.restricted
    deaths = pl.read_parquet(restricted / "outcomes.parquet", glob=False)
    cohort = pl.read_parquet(
        restricted / "cohort.parquet", columns=["study_id", "se_date"], glob=False
    )
    people = deaths.filter(outcome="all_cause_death").join(cohort, on="study_id")
    died = (pl.col("status") == "event").cast(pl.Int8)
    # The study's own outcome counts only emergencies, and a planned procedure matters here too.
    procedures = job.rules.admissions["unplanned_revasc"]
    any_kind = procedures.model_copy(update={"emergency": False, "without_mi": False})
    rules = job.rules.model_copy(update={"admissions": {"unplanned_revasc": any_kind}})
    with deriving(
        accepted_delivery(job)[1], rules, ["unplanned_revasc"], context.scratch
    ) as database:
        events = database.fetch("events").filter(event="unplanned_revasc")
    return FollowUp(
        people.select("study_id", event=died, start="se_date", end="end_date"),
        events.select("study_id", revascularisation_date="event_date"),
    )


def _check_follow_up(eligible: pl.DataFrame, settings: Pet, file: str) -> None:
    if eligible.is_empty():
        remedy = "Give each person the ID that their outcomes have."
        raise DataRefused(located("No scan has follow-up.", remedy, file=file, column="study_id"))
    since = (date.today() - pl.col("scan_date")).dt.total_days() / DAYS_IN_YEAR
    if eligible.filter(pl.col("years") > since + 1).height:
        raise DataRefused(
            f"Some follow-up runs into the future if `time` is in {settings.time_unit} from the "
            "first scan. Correct it, or `pet.time_unit`."
        )


def _judge_maps(eligible: pl.DataFrame, file: str) -> list[str]:
    """As with a table's rows, a handful of unusable scans are left out and more stop the job."""
    unusable = eligible.drop_nulls("fault")
    causes = unusable.group_by("fault").agg(n=pl.len(), line=pl.col(LINE).min())
    messages = [
        located(fault, f"(Scans left out, from this line on: {n:,}.)", file=file, line=line)
        for fault, n, line in causes.sort("n", "line", descending=[True, False]).rows()
    ]
    if unusable.height > min(unusable_allowance(eligible.height), eligible.height / 2):
        summary = f"The maps of {unusable.height:,} of {eligible.height:,} scans are unusable."
        raise DataRefused("\n  ".join([summary, *messages[:_MOST_CAUSES_SHOWN]]))
    return messages


def _with_means(scans: pl.DataFrame, maps: np.ndarray) -> pl.DataFrame:
    means = global_means(maps)
    return scans.with_columns(**{name: means[name] for name in _AVERAGED}).with_columns(
        pl.col("mfr").fill_null(pl.col("stress_flow") / pl.col("rest_flow"))
    )


def _with_folds(scans: pl.DataFrame, settings: Pet) -> pl.DataFrame:
    """Each training scan's fold, from 0, once it is clear that there are enough to learn from."""
    training = scans.filter(split=TRAINING)
    if training.is_empty() or scans.filter(split=TEST).is_empty():
        side = "before" if training.is_empty() else "on or after"
        raise UsageError(f"No usable scan is {side} `pet.test_from`. Choose another day.")
    everyone = build_target(scans, settings.horizon)
    scans = scans.with_columns(years=everyone.time)
    target = everyone.take(np.flatnonzero(scans["split"] == TRAINING))
    if shortage := target.shortage():
        raise DataRefused(
            f"At {settings.horizon:g} years, the training scans have {shortage}. Check "
            "`pet.test_from`, `pet.horizon` and, for a ready table, `pet.time_unit`."
        )
    if target.event.sum() < 2 * settings.folds:
        raise DataRefused("The training scans have under two deaths a fold. Lower `pet.folds`.")
    folds = training.select("study_id", fold=assign_folds(target, settings.folds, settings.seed))
    return scans.join(folds, on="study_id", how="left", maintain_order="left")
