"""Steps from the register and the extracts to outcomes."""

import re
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

from finesse_sde.core.errors import UsageError
from finesse_sde.core.files import sha256_json
from finesse_sde.extracts.delivery import OTR, DeliveredFile, find_files
from finesse_sde.runner.step import Step
from finesse_sde.settings.inputs import Input
from finesse_sde.settings.job import Job

DATASETS = ("hes_apc", "deaths", "demographics")
HANDED_OVER = "restricted/pseudonymised_cohort.csv"


def steps(job: Job, previous: Path | None = None) -> list[Step]:
    """`previous` is where an earlier `Delivery` was saved, to compare this one with."""
    _check_linkable(job)
    first = [plan_register_step(job), *_bridge(job)]
    files, first_names = _list_files(job), tuple(step.name for step in first)
    reading = [_read(job, file, first_names) for file in files if file.dataset != OTR]
    # An `_otr` table with no person key links through the episodes that HES gave.
    hes_names = tuple(s.name for s in reading if s.settings["file"]["dataset"] == "hes_apc")
    reading += [_read(job, file, first_names + hes_names) for file in files if file.dataset == OTR]
    sources = tuple(step.name for step in (*first, *reading))
    rules = {
        "rules": job.rules.model_dump(mode="json", exclude={"labels"}),
        "outcomes": job.outcome_names,
        "assume_traced": job.linkage.assume_traced,
        "complete_to": [str(getattr(job.inputs, name).complete_to) for name in DATASETS[:2]],
    }
    # Once written, the hospital's files are kept up to date, so that they honour opt-outs.
    was_handed_over = (job.folder.root / HANDED_OVER).exists() or (
        job.folder.identifiable / job.linkage.cohort_file.file_name
    ).exists()
    handover = [_handover(job)] if job.inputs.stress_echo and was_handed_over else []
    return [
        *first,
        *reading,
        Step(
            "validate",
            "Validate the delivery",
            "finesse_sde.steps.outcomes:validate",
            sources,
            settings=rules
            | {"name": job.name, "validation": job.validation.model_dump(mode="json")}
            | {"batches": {f.dataset: job.inputs.get_extract(f.dataset).batch for f in files}},
            preparatory=True,
        ),
        Step(
            "validation_report",
            "Write the validation report",
            "finesse_sde.steps.validation_report:write",
            ("validate", *sources),
            {"previous delivery": previous} if previous else {},
            {"synthetic": job.synthetic, "labels": job.rules.labels},
            never_left_behind=(job.folder.restricted / "validation/changes.csv").exists(),
        ),
        Step(
            "outcomes",
            "Derive outcomes",
            "finesse_sde.steps.outcomes:derive",
            ("validate", *sources),
            settings=rules,
        ),
        *handover,
    ]


def hospital_steps(job: Job) -> list[Step]:
    """What runs before any extract exists."""
    if not job.inputs.stress_echo:
        raise UsageError("`finesse pseudonymise` needs the register, as `inputs.stress_echo`.")
    return [plan_register_step(job), _handover(job)]


def _list_files(job: Job) -> list[DeliveredFile]:
    files: list[DeliveredFile] = []
    for dataset in (*DATASETS, OTR):
        if (extract := getattr(job.inputs, dataset)) is None:
            continue
        matches = (
            [DeliveredFile(dataset, extract.path, extract.table)]
            if extract.table
            else find_files(dataset, extract.path, extract.batch)
        )
        if dataset == OTR:
            # The job's own choice replaces whatever `hes_apc` matched of the `_otr` table.
            paths = {file.full_path for file in matches}
            files = [f for f in files if f.dataset != OTR and f.full_path not in paths]
        files += matches
    return files


def _check_linkable(job: Job) -> None:
    for name in DATASETS[:2]:
        if getattr(job.inputs, name) is None:
            raise UsageError(f"`inputs.{name}` is missing. Add it, with `path` and `complete_to`.")
    if job.inputs.demographics is None and not job.linkage.assume_traced:
        raise UsageError(
            "The job has no Demographics extract, and having no admissions does not show that "
            "someone is alive. Add `inputs.demographics`, or if NHS England traced everyone, say "
            "`linkage: {assume_traced: true}`."
        )
    if job.inputs.cohort and (job.linkage.keyed_by == "nhs_number" or job.inputs.opt_out_reply):
        raise UsageError(
            "A pseudonymised cohort has no NHS numbers, so it cannot use `keyed_by: nhs_number` "
            "or `opt_out_reply`. Use extracts keyed by study ID or through a bridge."
        )


def plan_register_step(job: Job) -> Step:
    given = job.inputs.stress_echo or job.inputs.cohort
    assert given
    list_inputs, list_settings = describe_opt_out_lists(job)
    inputs = {given.path.name: given.path} | list_inputs
    if job.inputs.stress_echo:
        if job.key_file is None:
            raise UsageError("`key_file` is missing. Add it; `finesse keygen` makes a key.")
        inputs["key_file"] = job.key_file
    return Step(
        "register",
        "Read the register" if job.inputs.stress_echo else "Read the cohort",
        "finesse_sde.steps.register:read",
        inputs=inputs,
        settings={
            **layout_of(given),
            **job.linkage.model_dump(mode="json", include={"open_pseudonymiser"}),
            **list_settings,
            "pseudonymised": job.inputs.cohort is not None,
            "minimum_age": job.rules.minimum_age,
            "extra_predictors": job.extra_predictors,
        },
        preparatory=True,
    )


def describe_opt_out_lists(job: Job) -> tuple[dict[str, Path], dict[str, Any]]:
    """Return the `inputs` and `settings` of a step that reads the job's opt-out lists."""
    lists = {name: getattr(job.inputs, name) for name in ("opt_out_reply", "opt_outs")}
    return (
        {name: config.path for name, config in lists.items() if config},
        {name: layout_of(config) for name, config in lists.items() if config},
    )


def _bridge(job: Job) -> list[Step]:
    if (given := job.linkage.bridge) is None:
        return []
    inputs, action = {given.path.name: given.path}, "finesse_sde.steps.extract:bridge"
    return [
        Step(
            "bridge",
            "Read the bridge",
            action,
            ("register",),
            inputs,
            layout_of(given),
            preparatory=True,
        )
    ]


def _read(job: Job, file: DeliveredFile, needs: tuple[str, ...]) -> Step:
    given = job.inputs.get_extract(file.dataset)
    if given.table and job.engine != "spark":
        raise UsageError(f"`inputs.{file.dataset}.table` needs `engine: spark`.")
    settings = {
        "file": {key: value for key, value in asdict(file).items() if key != "path"},
        "keyed_by": job.linkage.keyed_by,
        "engine": job.engine,
        **layout_of(given),
    }
    if given.table and given.version is None:
        # A table has no bytes to hash, so nothing shows that it is as it was.
        settings["version"] = f"unknown, {uuid.uuid4()}"
    tag = re.sub(r"\W+", "_", file.label)[-40:]
    return Step(
        f"{file.dataset}-{tag}-{sha256_json(file.label)[:6]}",
        file.label,
        "finesse_sde.steps.extract:read",
        () if file.superseded else needs,
        {} if given.table else {file.label: file.path},
        settings,
        group="Read the procedure dates" if file.dataset == OTR else "Read the extracts",
        preparatory=True,
        # Spark's active session belongs to one thread, and the cluster does the work anyway.
        concurrent=job.engine == "duckdb",
    )


def _handover(job: Job) -> Step:
    # The `delete` rows come from the register itself, since no output holds those people.
    register = plan_register_step(job)
    return Step(
        "pseudonymise",
        "Write the files to send",
        "finesse_sde.steps.handover:write",
        ("register",),
        register.inputs,
        {**register.settings, **job.linkage.cohort_file.model_dump(mode="json")},
        never_left_behind=True,
    )


def layout_of(given: Input) -> dict[str, Any]:
    """An input's settings apart from where it is, since a moved file is the same file."""
    return given.model_dump(mode="json", exclude={"path", "complete_to"})
