"""Finds the rows that the outcome rules cannot interpret with the job's codes and columns."""

from collections.abc import Iterator, Sequence

import polars as pl

from finesse_sde.contracts.headings import describe_missing_column
from finesse_sde.contracts.icd9_causes import ICD9_PREFIX
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.core.errors import located
from finesse_sde.linkage.database import Database
from finesse_sde.settings.rules import CERTIFIED_EVENTS, Rules

_MAX_MISSING_OTR_FRACTION = 0.05


def check_icd9_causes(
    database: Database, files: Sequence[Receipt], rules: Rules, outcomes: Sequence[str]
) -> Iterator[str]:
    """Yield an error where deaths before 2001 cannot be classified. `files` is by `file_number`."""
    needed = {event for outcome in outcomes for event in rules.events_of(outcome)}
    events = [event for event in CERTIFIED_EVENTS if event in needed]
    if not events:
        return
    deaths = database.fetch("early_deaths")
    for number in deaths.filter(pl.col("cause").is_null())["file_number"].unique().sort():
        if "s_underlying_cod_icd9" not in files[number].available:
            reason = ", and a death before 2001 has no cause in ICD-10"
            message = describe_missing_column(files[number].file, "s_underlying_cod_icd9", reason)
            yield f"{message} Or leave the outcomes that use the cause out of `outcomes`."
    if deaths["cause"].str.starts_with(ICD9_PREFIX).any():
        for event in events:
            if getattr(rules, event).icd9_codes is None:
                yield (
                    f"`inputs.deaths` has causes from before 2001 in ICD-9, and the job changes "
                    f"`rules.{event}.codes`. Give the equivalent as `rules.{event}.icd9_codes`."
                )


def check_otr_coverage(database: Database) -> Iterator[str]:
    """Yield an error if the `_otr` table lacks episodes, whose procedures would be misdated."""
    episode_count, missing_count = database.fetch("otr_coverage").row(0)
    if missing_count > _MAX_MISSING_OTR_FRACTION * episode_count:
        yield (
            f"The `_otr` table has no row with the EPIKEY of {missing_count:,} of "
            f"{episode_count:,} episodes with a procedure. Give the whole table, at the same "
            "batch, as `inputs.hes_apc_otr`. Without any, procedures are dated by EPISTART."
        )


def describe_unknown_removals(database: Database, files: Sequence[Receipt]) -> Iterator[str]:
    """Yield a warning for each file with a removal reason that is in none of the rules' lists."""
    for rows in database.fetch("unknown_removals").partition_by("file_number"):
        yield located(
            f"Rows with an unknown removal reason: {rows.height:,}, from this line on. It does not "
            "end follow-up.",
            "Add the code to `rules.leaving_reasons` or `rules.continuing_reasons`.",
            file=files[rows["file_number"][0]].file,
            line=rows["line"][0],
            column="derived_rfr",
        )
