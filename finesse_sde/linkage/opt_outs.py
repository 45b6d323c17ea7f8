"""The two lists that take people out of a study."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import polars as pl

from finesse_sde.contracts.checks import check_column
from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.values import NOT_KNOWN, PADDING, tidy
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.core.files import read_json, sha256_file, write_json
from finesse_sde.core.wording import counted
from finesse_sde.extracts.source import LINE, NHS_NUMBER_PATTERN, header_key
from finesse_sde.linkage.cohort_history import CohortHistory, hash_study_id
from finesse_sde.settings.job import Job

MAX_LIST_BYTES = 200_000_000
REQUEST = "identifiable/opt_out_check.dat"

_MATCHED_IDS = "matched_opt_outs.json"
_ONE_PER_LINE = "Give a plain text file with one on each line."
# About 5% of people opt out nationally.
_MAX_REMOVED_FRACTION, _ALWAYS_PLAUSIBLE_COUNT = 0.2, 5
_MIN_COUNT_TO_EXPECT_OPT_OUTS = 100


def read_listed_ids(job: Job) -> pl.DataFrame:
    """Return the `LINE` and lower-case `text` of each entry under `opt_outs`, valid or not."""
    if job.inputs.opt_outs is None:
        return pl.DataFrame(schema={LINE: pl.Int64, "text": pl.String})
    column, table = load_contract("person_keys").columns["study_id"], job.inputs.table
    headings = [column.name, *column.aliases, "id"]
    if table and table.id:
        headings += [table.id, table.columns.get(table.id, table.id)]
    entries = _read_entries(job.inputs.opt_outs.path, headings)
    return entries.with_columns(tidy(entries["text"]).str.to_lowercase())


def read_withdrawn_ids(job: Job, known_ids: pl.Series) -> set[str]:
    """Return the lower-case IDs under `opt_outs`, and refuse a list that may miss someone.

    Each ID must be among `known_ids`, or have been matched by an earlier command.
    """
    if (config := job.inputs.opt_outs) is None:
        return set()
    entries, file = read_listed_ids(job), config.path.name
    if entries.is_empty() and not config.allow_empty:
        remedy = "If nobody has opted out yet, give `allow_empty: true` under `inputs.opt_outs`."
        raise DataRefused(located("The `opt_outs` list is empty.", remedy, file=file))
    listed_ids = set(entries["text"])
    matched_ids = record_matches(job, listed_ids, known_ids)
    unmatched = entries.filter(~pl.col("text").is_in(list(matched_ids)))
    _refuse_malformed_ids(unmatched, file)
    unmatched_count = unmatched["text"].n_unique()
    if config.allow_unmatched is not True and unmatched_count > config.allow_unmatched:
        problem = (
            f"`opt_outs` has {counted(unmatched_count, 'ID')} that this job has never held, from "
            "this line on. A mistyped ID would leave its person in the study."
        )
        remedy = (
            "Correct the list. If it holds people from elsewhere, give "
            f"`allow_unmatched: {unmatched_count}` under `inputs.opt_outs`."
        )
        if job.inputs.table and not job.inputs.table.id:
            remedy = "Name the table's column of IDs as `inputs.table.id`."
        raise DataRefused(located(problem, remedy, file=file, line=unmatched[LINE][0]))
    return listed_ids


def record_matches(job: Job, listed_ids: Collection[str], known_ids: pl.Series) -> set[str]:
    """Return the `listed_ids` that are among `known_ids`, or were at an earlier call.

    Their digests are stored, because honouring an opt-out removes the ID that it matched.
    """
    path = job.folder.restricted / _MATCHED_IDS
    stored = set(read_json(path)["digests"]) if path.is_file() else set()
    lower_ids = known_ids.str.to_lowercase()
    digests = stored.union(map(hash_study_id, lower_ids.filter(lower_ids.is_in(list(listed_ids)))))
    if digests != stored:
        write_json(path, {"format_version": 1, "digests": sorted(digests)})
    return {study_id for study_id in listed_ids if hash_study_id(study_id) in digests}


def _refuse_malformed_ids(entries: pl.DataFrame, file: str) -> None:
    text, column = pl.col("text"), load_contract("person_keys").columns["study_id"]
    for line in entries.filter(text.str.contains(NHS_NUMBER_PATTERN))[LINE]:
        problem = "It lists NHS numbers, where `opt_outs` takes study IDs."
        remedy = "Ask the hospital for the study IDs, or mark `opted_out` in the register."
        raise DataRefused(located(problem, remedy, file=file, line=line))
    assert column.pattern
    # The #N/A of a failed look-up stands for someone, who would otherwise stay in the study.
    for line in entries.filter(~text.str.contains(column.pattern) | text.is_in(NOT_KNOWN))[LINE]:
        problem = f"The {column.label} under `opt_outs` must be {column.form}."
        raise DataRefused(located(problem, _ONE_PER_LINE, file=file, line=line))


def list_flagged_ids(people: pl.DataFrame) -> set[str]:
    """Return the lower-case study IDs of the rows with `opted_out`."""
    return set(people.filter("opted_out")["study_id"].drop_nulls().str.to_lowercase())


def read_kept_numbers(job: Job, people: pl.DataFrame, withdrawn_ids: set[str]) -> pl.Series:
    """Return the NHS numbers that `opt_out_reply` allows, if it could answer the request.

    The request listed the `nhs_number` of `people`, less the flagged and the `withdrawn_ids`.
    """
    assert job.inputs.opt_out_reply
    path = job.inputs.opt_out_reply.path
    # An #N/A stands for someone who may be kept, and would be counted as an opt-out.
    column = replace(load_contract("person_keys").columns["nhs_number"], need="required")
    entries = _read_entries(path, [column.name, *column.aliases])
    numbers, faults = check_column(entries, column, path.name)
    for fault in faults.head(1).to_dicts():
        problem = f"The {column.label} {fault['rule']}."
        raise DataRefused(located(problem, _ONE_PER_LINE, file=path.name, line=fault["line"]))
    excluded_ids = list(withdrawn_ids | list_flagged_ids(people))
    requested = people.filter(~pl.col("study_id").str.to_lowercase().is_in(excluded_ids))
    _refuse_implausible_reply(
        job, numbers.drop_nulls(), requested["nhs_number"].drop_nulls().unique()
    )
    return numbers.drop_nulls()


def _refuse_implausible_reply(job: Job, kept: pl.Series, requested: pl.Series) -> None:
    reply = job.inputs.opt_out_reply
    assert reply
    total_count = requested.len()
    removed_count = total_count - int(requested.is_in(kept.implode()).sum())
    remedy = "`opt_out_reply` takes the file that the check returns, of the people who may be kept."
    if reply.path.resolve() == (job.folder.root / REQUEST).resolve():
        problem = "It is the request that finesse wrote, and not the check's reply."
    elif removed_count > total_count / 2 or kept.is_empty():
        problem = "It lists fewer than half of the register's people."
    elif reply.removed == removed_count:
        return
    else:
        summary = f"It omits {removed_count:,} of {total_count:,} people"
        remedy += (
            f" If this is that file, whole, give `removed: {removed_count}` beside its `path`."
        )
        if sha256_file(reply.path) in CohortHistory.load(job.folder).request_digests:
            problem = "It is identical to a request that finesse wrote."
        elif reply.removed is not None:
            problem = f"{summary}, and `removed` says {reply.removed:,}."
        elif removed_count > max(_ALWAYS_PLAUSIBLE_COUNT, _MAX_REMOVED_FRACTION * total_count) or (
            removed_count == 0 and total_count >= _MIN_COUNT_TO_EXPECT_OPT_OUTS
        ):
            problem = f"{summary}, where about 5% opt out."
        else:
            return
    raise DataRefused(located(problem, remedy, file=reply.path.name))


def _read_entries(path: Path, headings: Collection[str]) -> pl.DataFrame:
    """Return the `LINE` and `text` of each line that is neither blank nor one of `headings`."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Paths in a job are relative to the job file.")
    if path.stat().st_size > MAX_LIST_BYTES:
        raise DataRefused(f"{path.name} is over 200 MB, so it is not a list of people.")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    heading_keys = set(map(header_key, headings))
    entries = [
        (number, text)
        for number, line in enumerate(lines, 1)
        if (text := re.sub(r'[,;|"]+$', "", line.strip(PADDING)).strip('"'))
        and header_key(text) not in heading_keys
    ]
    return pl.DataFrame(entries, schema={LINE: pl.Int64, "text": pl.String}, orient="row")
