"""Measures of a delivery's files, for the expectations in `schemas/delivery.yaml` to judge."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from finesse_sde.contracts.checks import NOTED
from finesse_sde.contracts.expectations import Measure
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.contracts.table import describe_fault, describe_unusable
from finesse_sde.extracts.delivery import financial_year, year_label
from finesse_sde.extracts.source import HANDFUL
from finesse_sde.stats.count_tests import compute_excess_probability

_ENOUGH_ROWS = 30
_MIN_FAILURE_COUNT = 10
_TOLERATED_UNFINISHED = 0.1
_TOLERATED_INCONSISTENT = 0.02
# Inquests delay the registration of recent deaths.
_TOLERATED_UNREGISTERED = 0.25
_WRONG_KEY = (
    "Check that `key_file` is the key that made the cohort file for NHS England, and that the "
    "extracts and any bridge belong to this study."
)


def file_measures(receipt: Receipt) -> Iterator[Measure]:
    yield Measure(
        "usable_rows",
        _share_beyond_handful(receipt.unusable, receipt.checked),
        describe_unusable(receipt.file, receipt.unusable, receipt.checked, receipt.faults),
        _get_subject(receipt),
    )
    if receipt.keyed_by == "nhs_number":
        yield Measure(
            "births_agree",
            _share_beyond_handful(receipt.birth_mismatches, sum(receipt.matches.values())),
            f"{receipt.file}: the date of birth differs from the register's on most rows. Check "
            "that both hold full dates, and that neither was sorted apart from its numbers.",
            _get_subject(receipt),
        )
    if not (receipt.has_linked_rows and receipt.checked):
        return
    yield Measure("consistent_rows", 1, "")
    for fault in receipt.faults:
        # The values of `cancelled_flag` are undocumented, so it is no evidence of damage.
        if fault["effect"] == NOTED and fault["column"] != "cancelled_flag":
            count = fault["n"] if fault["n"] >= _MIN_FAILURE_COUNT else 0
            yield Measure(
                "consistent_rows",
                float(compute_excess_probability(count, receipt.checked, _TOLERATED_INCONSISTENT)),
                f"{describe_fault(receipt.file, fault)} That is {count / receipt.checked:.0%} of "
                "the cohort's rows. Check `columns`, or ask for the file again.",
                fault["column"],
            )


def measure_unfinished_episodes(files: Sequence[Receipt], fates: pl.DataFrame) -> Iterator[Measure]:
    """An unfinished episode is dropped, because the next year's file normally has it finished."""
    counts = (
        fates.filter(dataset="hes_apc")
        .group_by("file_number", maintain_order=True)
        .agg(pl.col("row_count").filter(fate="unfinished").sum(), total=pl.col("row_count").sum())
    )
    for number, count, total_count in counts.rows():
        tested_count = count if count >= _MIN_FAILURE_COUNT else 0
        yield Measure(
            "finished_episodes",
            float(compute_excess_probability(tested_count, total_count, _TOLERATED_UNFINISHED)),
            f"{files[number].file}, column epistat: {count:,} of the cohort's {total_count:,} "
            "episodes are unfinished, and would be dropped. Check `columns`, or ask for the file "
            "again.",
            _get_subject(files[number]),
        )


def measure_row_counts(files: Sequence[Receipt], stated: Mapping[str, int]) -> Iterator[Measure]:
    """Compare each entry of `validation.row_counts` with the files that it names, in total."""
    for pattern, expected_count in stated.items():
        names = {file.file: (file.file, PurePosixPath(file.file).name) for file in files}
        matches = [f for f in files if pattern in names[f.file]] or [
            f for f in files if any(fnmatchcase(n.lower(), pattern.lower()) for n in names[f.file])
        ]
        if not matches:
            message = (
                f"`validation.row_counts` lists {pattern}, which no input has. Add the file, or "
                "correct its name or the input's `path`."
            )
            yield Measure("row_counts", float("inf"), message, "missing_file")
            continue
        read_count = sum(file.rows_read for file in matches)
        remedy = (
            "If the sender counted the header, subtract 1. Otherwise ask for the file again."
            if expected_count - read_count == 1
            else "Ask for the file again, or correct the count."
        )
        label = matches[0].file if len(matches) == 1 else pattern
        yield Measure(
            "row_counts",
            abs(read_count - expected_count),
            f"{label}: {read_count:,} rows were read, but `validation.row_counts` states "
            f"{expected_count:,}. {remedy}",
            _get_subject(matches[0]),
        )


def coding_measures(files: Sequence[Receipt], quality: pl.DataFrame) -> Iterator[Measure]:
    for row in quality.filter(pl.col("episodes") >= _ENOUGH_ROWS).to_dicts():
        file, unknown = files[row["file_number"]], row["unknown"] / row["episodes"]
        yield Measure(
            "unknown_codes",
            unknown,
            f"{file.file}: {unknown:.0%} of episodes have an unknown diagnosis or admission "
            "method.",
            _get_subject(file),
        )


def key_measures(files: Sequence[Receipt]) -> Iterator[Measure]:
    """A file in which nothing links is judged by how much of the others does."""
    if any(file.rows_read for file in files) and not any(
        _linked(f) for f in files if f.dataset != "bridge"
    ):
        extracts = [file for file in files if file.dataset != "bridge" and file.rows_read]
        bridges = [file for file in files if file.dataset == "bridge" and not _linked(file)]
        if extracts or bridges:
            message = f"No row of any extract links to the cohort. {_WRONG_KEY}"
            yield Measure("right_key", float("inf"), message)
        return
    for dataset in dict.fromkeys(file.dataset for file in files):
        own = [file for file in files if file.dataset == dataset]
        alike = [file for file in files if file.keyed_by == own[0].keyed_by]
        predicted = 0 if _link_share(own) else _link_share([f for f in alike if f not in own])
        yield Measure(
            "right_key",
            predicted * _count_current_rows(own),
            f"No row of `{dataset}` links to the cohort, though other extracts do. {_WRONG_KEY}",
            dataset,
        )
        # One year's parts may be split by region, and most regions have none of the cohort.
        for years in dict.fromkeys(tuple(file.years) for file in own):
            parts = [file for file in own if tuple(file.years) == years]
            predicted = 0 if _link_share(parts) else _link_share([f for f in own if f not in parts])
            yield Measure(
                "right_key_in_each_file",
                predicted * _count_current_rows(parts),
                f"{parts[0].file}: no row links to the cohort, though other years do. {_WRONG_KEY}",
                _get_subject(parts[0]),
            )


def death_measures(deaths: pl.DataFrame, complete_to: date) -> Iterator[Measure]:
    """Registrations come in no order of time, so a cut between two rows leaves no empty stretch."""
    sources = deaths.filter(pl.col("death_date") <= complete_to)["source"]
    unregistered = int((sources == "hes").sum())
    share = _share_beyond_handful(unregistered, sources.len())
    message = (
        f"`inputs.deaths` lacks {unregistered:,} deaths that HES records, which is {share:.0%} of "
        "all deaths, so it lacks deaths at home too. Check that it is whole, and covers every year."
    )
    yield Measure("deaths_delivered", share if unregistered >= _ENOUGH_ROWS else 0, message)
    yield Measure("deaths_registered", share, message)


def measure_unregistered_runs(people: pl.DataFrame) -> Iterator[Measure]:
    """Detect a deaths file cut at either end of time, from `checked_people`."""
    is_registered = pl.coalesce("hospital_death_is_registered", "notified_death_is_registered")
    deaths = people.select("reported_death_date", is_registered=is_registered).drop_nulls()
    # With few registered, no end stands out, and `deaths_delivered` applies instead.
    if deaths["is_registered"].sum() < _ENOUGH_ROWS:
        return
    for end in ("earliest", "latest"):
        ordered = deaths.sort(pl.all(), descending=end == "latest")
        totals = np.flatnonzero(~ordered["is_registered"].to_numpy()) + 1
        counts = np.arange(1, totals.size + 1)
        if totals.size < _MIN_FAILURE_COUNT:
            yield Measure("deaths_cut", 1, "", end)
            continue
        probabilities = compute_excess_probability(counts, totals, _TOLERATED_UNREGISTERED)
        probabilities[counts < _MIN_FAILURE_COUNT] = 1
        index = int(probabilities.argmin())
        yield Measure(
            "deaths_cut",
            probabilities[index],
            f"`inputs.deaths` lacks {counts[index]:,} of the {end} {totals[index]:,} deaths that "
            "Demographics or HES records, so it is cut short. Ask for the whole file, or correct "
            "`complete_to`.",
            end,
        )


def measure_study_id_ranges(ranges: pl.DataFrame, study_ids: pl.Series) -> Iterator[Measure]:
    """Detect the cut of a file sorted by study ID. Only hashes are independent of outcomes."""
    prefixes = study_ids.str.extract(r"^([0-9A-Fa-f])[0-9A-Fa-f]{31,}$")
    if prefixes.has_nulls() or prefixes.n_unique() < 16:
        return
    total = study_ids.len()
    for dataset, year, first_person, last_person, person_count in ranges.rows():
        absent_fraction = max(first_person, total - 1 - last_person) / total
        period = "" if year is None else f" in {year_label(year)}"
        yield Measure(
            "study_id_range",
            # Bonferroni correction, for both ends of every range.
            min(1, (1 - absent_fraction) ** person_count * 2 * ranges.height),
            f"`inputs.{dataset}` has no row{period} for {absent_fraction:.0%} of the cohort, at "
            "one end of the study IDs, so a file is cut short or a part is missing. Ask for it "
            "again, or correct `path`.",
            dataset if year is None else f"{dataset}.{year_label(year)}",
        )


def measure_missing_years(covered: Collection[int], first_test: date, complete_to: date) -> Measure:
    needed = range(financial_year(first_test), financial_year(complete_to) + 1)
    absent = [year_label(year) for year in needed if year not in covered]
    return Measure(
        "years_present",
        len(absent),
        f"`inputs.hes_apc` has no file for the financial year {', '.join(absent)}. Every year from "
        "the first index test to `complete_to` is needed: add the files, or correct `path` or "
        "`complete_to`.",
        ".".join(absent),
    )


def _get_subject(file: Receipt) -> str:
    return (
        f"{file.dataset}.{year_label(file.years[0])}" if file.issue and file.years else file.dataset
    )


def _count_current_rows(files: Sequence[Receipt]) -> int:
    return sum(file.rows_read - file.tally["superseded"] for file in files)


def _share_beyond_handful(count: int, total: int) -> float:
    return count / total if count > HANDFUL else 0


def _linked(file: Receipt) -> int:
    return file.tally["kept"] if file.dataset == "bridge" else sum(file.matches.values())


def _link_share(files: Sequence[Receipt]) -> float:
    return sum(map(_linked, files)) / max(1, _count_current_rows(files))
