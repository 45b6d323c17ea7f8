"""The steps that state the study's definitions and write the analyst's report."""

from finesse_sde.runner.step import Step
from finesse_sde.settings.job import Job


def definition_steps(job: Job) -> list[Step]:
    extracts = [job.inputs.hes_apc, job.inputs.deaths]
    settings = {
        **job.model_dump(mode="json", include={"name", "synthetic", "rules", "outcomes"}),
        "assume_traced": job.linkage.assume_traced,
        "complete_to": [str(extract.complete_to) for extract in extracts if extract],
        "accepted_checks": job.validation.accept,
        "linked": job.inputs.table is None,
    }
    action = "finesse_sde.steps.definitions:definitions"
    return [Step("definitions", "State the definitions", action, settings=settings, publishes=True)]


def steps(job: Job, published: list[Step]) -> list[Step]:
    names = [step.name for step in published]
    return [
        Step(
            "report",
            "Write the exact report",
            "finesse_sde.steps.report:report",
            needs=(*names, *(["table"] if job.inputs.table else ["register", "outcomes"])),
            settings={"published": names},
        )
    ]
