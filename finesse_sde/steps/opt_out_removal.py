"""Removes those who have opted out from every file that we wrote, before any step can fail."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from finesse_sde.contracts.opt_out_columns import mark_opt_outs
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.files import files_under, remove
from finesse_sde.core.wording import abridged
from finesse_sde.core.written_files import EDITED, WrittenFiles, list_entries
from finesse_sde.linkage import opt_outs
from finesse_sde.linkage.handover import read_identifiers
from finesse_sde.runner.manifest import Manifest
from finesse_sde.runner.outputs import adopt_outputs, clear_cache
from finesse_sde.runner.step import CACHE, SCORES
from finesse_sde.settings.job import Job
from finesse_sde.steps.cohort_file import (
    list_cohort_files,
    start_history,
    withdraw_from_cohort_file,
)
from finesse_sde.steps.later_opt_outs import (
    PEOPLE,
    OptOuts,
    list_kept_ids,
    read_people,
)

_IN_PROGRESS = ".removing-opt-outs"
_RADIOMICS = "radiomics"
_MIN_SEARCHABLE_ID_LENGTH = 8
# Everyone in any output is in one of these.
_ROSTER_PATTERNS = (
    "identifiable/keys.parquet",
    "identifiable/numbers_to_check.parquet",
    "identifiable/records_to_correct.csv",
    "restricted/cohort.parquet",
    "restricted/table.parquet",
    "restricted/features.parquet",
    "restricted/extracts/eligible.parquet",
    "restricted/pseudonymised_cohort.csv",
    "restricted/validation/changes.csv",
)


@dataclass(frozen=True)
class _OptedOut:
    """Those who have opted out, as far as the job's inputs can be read."""

    study_ids: set[str]
    numbers: set[str]
    listed_ids: set[str]
    known: pl.DataFrame
    """The `PEOPLE` of the job's inputs and outputs, opted out or not."""
    kept_numbers: pl.Series | None

    def are_in(self, people: pl.DataFrame) -> bool:
        has_id = people["study_id"].str.to_lowercase().is_in(list(self.study_ids)).any()
        return has_id or people["nhs_number"].is_in(list(self.numbers)).any()


def remove_opted_out(job: Job, manifest: Manifest, scores_only: bool = False) -> None:
    """An input that cannot be read is skipped here, and refused by the step that reads it."""
    root, written = job.folder.root, manifest.written
    for record in manifest.steps.values():
        adopt_outputs(written, root, record["outputs"])
    start_history(job, manifest)
    rosters = {
        path: read_identifiers(path)
        for path in (root / pattern for pattern in _ROSTER_PATTERNS)
        if path.is_file() and written.get_digest(path) is not None and not written.is_input(path)
    }
    cohort_files = {path: read_identifiers(path) for path in list_cohort_files(job, written)}
    opted_out = _find_opted_out(job, [*rosters.values(), *cohort_files.values()])
    opt_outs.record_matches(job, opted_out.listed_ids, opted_out.known["study_id"])
    _remove_scores(job, written, opted_out)
    if not scores_only:
        _remove_cached_scans(job, opted_out)
        for path in cohort_files:
            withdraw_from_cohort_file(job, written, path, opted_out.study_ids, opted_out.listed_ids)
        zones = {
            path.relative_to(root).parts[0]
            for path, people in rosters.items()
            if opted_out.are_in(people)
        }
        # Without IDs, nothing shows whether a flagged row of a ready table was in the results.
        is_anonymous = job.inputs.table and not job.inputs.table.id
        marker = job.folder.restricted / _IN_PROGRESS
        is_in_results = "restricted" in zones or (
            is_anonymous and opted_out.known["opted_out"].any()
        )
        if is_in_results or marker.exists() or _has_pet_opt_out(job):
            # The rosters go too, so only the marker would tell the next command of a kill.
            marker.touch()
            _remove_results(job, manifest)
            _discard_zone(job, written, job.folder.identifiable)
            marker.unlink()
        elif zones:
            _discard_zone(job, written, job.folder.identifiable, last=set(rosters))
    _refuse_edited_copies(job, opted_out)


def _find_opted_out(job: Job, rosters: list[pl.DataFrame]) -> _OptedOut:
    people, listed_ids, kept_numbers = PEOPLE.to_frame(), set(), None
    with suppress(DataRefused, UsageError):
        people = read_people(job)
    with suppress(DataRefused, UsageError):
        listed_ids = set(opt_outs.read_listed_ids(job)["text"])
    # A list that will be refused may still name people, beside other text or by NHS number.
    listed_ids |= {token for text in listed_ids for token in re.findall(r"\w{16,}", text)}
    listed_numbers = [re.sub(r"[ -]", "", text) for text in listed_ids]
    listed_numbers.extend(people.filter("opted_out")["nhs_number"].drop_nulls())
    held = [roster.select("study_id", "nhs_number") for roster in rosters]
    known = pl.concat([people, *held], how="diagonal")
    study_id = pl.col("study_id").str.to_lowercase()
    has_left = (
        study_id.is_in([*listed_ids, *opt_outs.list_flagged_ids(known)])
        | pl.col("nhs_number").is_in(listed_numbers)
        | pl.col("opted_out")
    )
    if job.inputs.opt_out_reply:
        with suppress(DataRefused, UsageError):
            kept_numbers = opt_outs.read_kept_numbers(
                job, people if people.height else known, listed_ids
            )
            is_valid = pl.col("study_id").is_not_null()
            has_left |= is_valid & ~pl.col("nhs_number").is_in(kept_numbers.implode())
    leaving = known.filter(has_left)
    typed = leaving["typed_number"].drop_nulls()
    # A placeholder such as 9999999999 is anyone's.
    typed = typed.filter(typed.str.extract_all(r"\d").list.n_unique() > 1)
    numbers = {*leaving["nhs_number"].drop_nulls(), *typed, *typed.str.strip_prefix("0")}
    study_ids = listed_ids.union(leaving.select(study_id).to_series().drop_nulls())
    return _OptedOut(study_ids, numbers, listed_ids, known, kept_numbers)


def _has_pet_opt_out(job: Job) -> bool:
    """Whether the table of PET scans marks someone who is in the PET results."""
    if job.inputs.pet is None:
        return False
    from finesse_sde.imaging.pet.scans import read_scans
    from finesse_sde.models.pet.cohort import SCANS_FILE

    if (path := job.folder.root / SCANS_FILE).is_file():
        with suppress(DataRefused, UsageError):
            scans = read_scans(job.inputs.pet, job.key_file)
            flagged_ids = opt_outs.list_flagged_ids(mark_opt_outs(scans.rows, scans.faults))
            return not flagged_ids.isdisjoint(read_identifiers(path)["study_id"].str.to_lowercase())
    return False


def _remove_scores(job: Job, written: WrittenFiles, opted_out: _OptedOut) -> None:
    if not (directory := job.folder.restricted / SCORES).is_dir():
        return
    from finesse_sde.steps.score_tables import list_scored_ids, withdraw

    opt_outs.record_matches(job, opted_out.listed_ids, list_scored_ids(directory))
    kept_ids = None
    # A study ID that depends on a date of birth cannot be derived from the reply alone.
    scheme = job.linkage.open_pseudonymiser
    needs_birth_date = scheme and "date_of_birth" in scheme.fields.values()
    if opted_out.kept_numbers is not None and not needs_birth_date:
        with suppress(UsageError):
            kept_ids = list_kept_ids(job, opted_out.kept_numbers, opted_out.known)
    withdraw(directory, OptOuts(opted_out.study_ids, kept_ids), written)


def _remove_cached_scans(job: Job, opted_out: _OptedOut) -> None:
    from finesse_sde.imaging.radiomics.cache import keep_only

    cache = job.folder.restricted / CACHE / _RADIOMICS
    if cache.is_dir() and opted_out.study_ids:
        known_ids = opted_out.known["study_id"].drop_nulls()
        is_opted_out = known_ids.str.to_lowercase().is_in(list(opted_out.study_ids))
        keep_only(cache, known_ids.filter(~is_opted_out))


def _remove_results(job: Job, manifest: Manifest) -> None:
    """Remove every step's outputs outside `identifiable/`, and the caches that pool patients."""
    outputs = {name for record in manifest.steps.values() for name in record["outputs"]}
    for name in sorted(outputs | {"review"}, reverse=True):
        if not name.startswith("identifiable/"):
            manifest.written.discard(job.folder.root / name)
    # A run that was killed may have written more than its manifest lists.
    _discard_zone(job, manifest.written, job.folder.restricted)
    for cache in (job.folder.restricted / CACHE).glob("*"):
        if cache.name != _RADIOMICS:
            clear_cache(cache)


def _discard_zone(
    job: Job, written: WrittenFiles, zone: Path, last: set[Path] | frozenset[Path] = frozenset()
) -> None:
    """Discard our files in `zone`, those in `last` after the others, bar the rewritten ones."""
    rewritten = {job.folder.restricted / SCORES, *list_cohort_files(job, written)}
    paths = [
        path for entry in zone.glob("*") if entry not in rewritten for path in list_entries(entry)
    ]
    for path in sorted(paths, key=last.__contains__):
        if written.get_digest(path) is not None:
            written.discard(path)
    remove(job.folder.identifiable / "spark")


def _refuse_edited_copies(job: Job, opted_out: _OptedOut) -> None:
    """An edited output is the user's work, so only the user may take someone out of it."""
    tokens = {
        token
        for token in opted_out.study_ids | opted_out.numbers
        if len(token) >= _MIN_SEARCHABLE_ID_LENGTH
    }

    def holds_opted_out(path: Path) -> bool:
        if path.suffix in (".csv", ".parquet") and opted_out.are_in(read_identifiers(path)):
            return True
        text = f"{path.name} {path.read_text('utf-8', errors='replace')}".lower()
        return not tokens.isdisjoint(re.findall(r"\w+", text) + re.findall(r"[\w-]+", text))

    zones = (job.folder.identifiable, job.folder.restricted)
    paths = [path for zone in zones for path in files_under(zone / EDITED)]
    if opted_out.study_ids or opted_out.numbers:
        for_user = [path.relative_to(job.folder.root) for path in paths if holds_opted_out(path)]
        if for_user:
            raise DataRefused(
                "Someone who has opted out is still in files that were edited by hand: "
                f"{abridged(map(WrittenFiles.describe_path, for_user))}. Remove their rows, or "
                "delete the files, then run the command again."
            )
