"""Ready tables as analysts bring them."""

import numpy as np
import polars as pl

import finesse_sde as fs
from finesse_sde.results.tables import Tables
from finesse_sde.settings.job import load_job
from finesse_sde.studies.plan import plan
from tests.models.test_jobs import LOGISTIC, restricted, table_job

AT_30 = LOGISTIC | {"horizons": [30]}


def warnings_of(job, until):
    return " ".join(fs.run(job, until, quiet=True).warnings)


def edit_table(job, **columns):
    path = job.with_name("table.csv")
    pl.read_csv(path).with_columns(**columns).write_csv(path)


def test_changing_the_bootstrap_draws_retrains_nothing(tmp_path):
    def steps(draws):
        job = load_job(table_job(tmp_path, AT_30 | {"bootstrap": draws}))
        return {step.name: step.settings for step in plan(job)}

    few, many = steps(20), steps(30)
    assert [name for name in few if few[name] != many[name]] == ["evaluate"]
    fs.run(tmp_path / "job.yaml", "report", quiet=True)
    assert "30 draws" in (restricted(tmp_path / "job.yaml") / "report.html").read_text("utf-8")


def test_coded_sex_and_banded_age_make_subgroups(tmp_path):
    def coded(frame):
        band = pl.when(pl.col("age") < 65).then(pl.lit("younger")).otherwise(pl.lit("older"))
        return frame.with_columns(age=band, Gender=pl.int_range(pl.len()) % 2 + 1)

    job = table_job(tmp_path, AT_30, frame=coded)
    fs.run(job, "report", quiet=True)
    subgroups = Tables(restricted(job) / "tables").text("performance_event_30_subgroups")
    assert set(subgroups["group"]) == {"Gender = 1", "Gender = 2", "younger", "older"}


def test_cuts_for_another_horizon_are_not_dropped_in_silence(tmp_path):
    job = table_job(tmp_path, AT_30 | {"cuts": {24: [0.3]}})
    assert "`analysis.cuts` gives none for died by time 30" in warnings_of(job, "evaluate")


def test_a_predictor_that_restates_the_outcome_brings_a_warning(tmp_path):
    job, message = table_job(tmp_path, AT_30 | {"horizons": [60]}), "recorded after the outcome"
    assert message not in warnings_of(job, "train")
    edit_table(job, noise=(pl.col("died") == 1) & (pl.col("months") <= 60))
    assert message in warnings_of(job, "train")


def test_a_rare_level_that_joins_the_reference_is_declared(tmp_path):
    job = table_job(tmp_path, AT_30)
    edit_table(job, smoking=pl.Series(np.repeat(["never", "current", "pipe"], [300, 195, 5])))
    shown = warnings_of(job, "hazard_ratios")
    assert "rare levels of smoking count with the reference" in shown
    assert "pipe" not in shown
