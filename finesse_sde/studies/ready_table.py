"""Steps for a cohort whose outcomes are already known."""

from finesse_sde.runner.step import Step
from finesse_sde.settings.job import Job
from finesse_sde.studies.linked import describe_opt_out_lists, layout_of


def steps(job: Job) -> list[Step]:
    given = job.inputs.table
    assert given
    inputs, settings = describe_opt_out_lists(job)
    inputs = (
        {given.path.name: given.path}
        | ({"key_file": job.key_file} if job.key_file else {})
        | inputs
    )
    action = "finesse_sde.steps.table:read"
    return [
        Step("table", "Read the table", action, inputs=inputs, settings=layout_of(given) | settings)
    ]
