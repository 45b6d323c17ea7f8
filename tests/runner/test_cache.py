"""The folder that a step keeps between runs."""

import pytest

from finesse_sde.core.errors import DataRefused
from finesse_sde.runner.execution import run_steps
from finesse_sde.runner.step import Step
from finesse_sde.settings.job import Job


def keep_then_stop(context):
    (context.cache / "checkpoint.npz").write_text("kept")
    raise DataRefused("Stopped.")


def nothing(context):
    pass


def test_a_cache_outlives_a_failed_step_but_not_its_place_in_the_plan(tmp_path):
    table = {"path": "input", "event": "y", "predictors": ["x"]}
    job = Job.model_validate(
        {"name": "toy", "inputs": {"table": table}}, context={"folder": tmp_path}
    )
    other = Step("other", "Other", "tests.runner.test_cache:nothing")
    plan = [other, Step("keeper", "Keeper", "tests.runner.test_cache:keep_then_stop")]
    case = job.folder.restricted / "cache/keeper/checkpoint.npz"
    with pytest.raises(DataRefused):
        run_steps(job, plan, quiet=True)
    run_steps(job, plan, until="other", quiet=True)
    assert case.read_text() == "kept"
    run_steps(job, [other], quiet=True)
    assert not case.parent.exists()


def write_the_people(context):
    context.output("restricted/people.txt").write_text(context.step.settings["people"])


def test_a_pooled_cache_goes_once_the_people_behind_it_change(tmp_path):
    table = {"path": "input", "event": "y", "predictors": ["x"]}
    job = Job.model_validate(
        {"name": "toy", "inputs": {"table": table}}, context={"folder": tmp_path}
    )

    def plan(**settings):
        here = "tests.runner.test_cache"
        return [
            Step("people", "People", f"{here}:write_the_people", settings=settings),
            Step("between", "Between", f"{here}:nothing", ("people",)),
            Step("train", "Train", f"{here}:keep_then_stop", ("between",), pooled_cache=True),
        ]

    checkpoint = job.folder.restricted / "cache/train/checkpoint.npz"
    with pytest.raises(DataRefused):
        run_steps(job, plan(people="ab"), quiet=True)
    run_steps(job, plan(people="ab", unrelated=1), until="people", quiet=True)
    assert checkpoint.exists()
    run_steps(job, plan(people="a"), until="people", quiet=True)
    assert not checkpoint.exists()
