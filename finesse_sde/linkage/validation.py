"""The verdict on a delivery."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.contracts.checks import QUARANTINED, SPOILED
from finesse_sde.contracts.expectations import CheckResult, Measure, expectations
from finesse_sde.contracts.needs import absent_optional, unmet_needs
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.contracts.suites import open_runner
from finesse_sde.contracts.table import describe_fault
from finesse_sde.extracts.delivery import FINAL, financial_year, year_label
from finesse_sde.linkage import measures, quality, rates
from finesse_sde.linkage.derivation import Derivation, LinkedRows
from finesse_sde.linkage.row_suites import RowSuites
from finesse_sde.linkage.site_suites import run_site_expectations
from finesse_sde.linkage.volume import measure_later_rows, monthly_counts, volume_measures
from finesse_sde.settings.job import Job
from finesse_sde.settings.rules import Rules
from finesse_sde.settings.validation import Validation

FORMAT_VERSION = 1

_FATE_OF = {"unfinished": "dropped_by_rule", "after_death": "dropped_by_rule"}


@dataclass
class Verdict:
    files: list[Receipt]
    stops: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    checks: list[dict[str, str]] = field(default_factory=list)
    accepted: list[dict[str, str]] = field(default_factory=list)
    """The `name`, `message` and `reason` of each failure that the job accepts."""
    match_rates: list[dict[str, Any]] = field(default_factory=list)
    unlinked: list[dict[str, Any]] = field(default_factory=list)
    monthly: dict[str, list[tuple[date, int]]] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        verdict = "refused" if self.stops else "accepted"
        return {"format_version": FORMAT_VERSION, "verdict": verdict, **asdict(self)}

    def record_results(self, results: Sequence[CheckResult], settings: Validation) -> None:
        """Record each check's failures as stops, warnings or accepted failures."""
        failed = {(result.check, result.subject) for result in results if not result.passed}
        replacements = {name: check.unless for name, check in expectations().items()}
        results = [r for r in results if (replacements.get(r.check), r.subject) not in failed]
        checks = {name: (check.title, check.severity) for name, check in expectations().items()}
        for name, site in settings.expectations.items():
            checks[name] = f"The job's own expectation on {site.table}", site.severity
        unused_keys, reported = set(settings.accept), set()
        for check, (title, severity) in checks.items():
            own_results = [result for result in results if result.check == check]
            status = "passed" if own_results else "not run"
            for failure in (result for result in own_results if not result.passed):
                if keys := [key for key in (failure.name, check) if key in settings.accept]:
                    unused_keys -= set(keys)
                    reason = settings.accept[keys[0]]
                    self.accepted.append(
                        {"name": failure.name, "message": failure.message, "reason": reason}
                    )
                    self.warnings.append(
                        f"The job accepts the failure of `{failure.name}`: {reason}"
                    )
                    status = severity if status == severity else "accepted"
                else:
                    status = severity
                    if severity == "stop":
                        self.stops.append(
                            f"{failure.message} If the data are right, add "
                            f"`{failure.name}: REASON` under `validation.accept`."
                        )
                    elif failure.message not in reported:
                        self.warnings.append(failure.message)
                reported.add(failure.message)
            self.checks.append({"name": check, "title": title, "result": status})
        self.warnings += [
            f"`validation.accept` lists `{key}`, which did not fail. Remove it, or the pack will "
            "state that its failure is accepted."
            for key in sorted(unused_keys)
        ]


def judge_reading(
    files: list[Receipt], rules: Rules, outcomes: Sequence[str], assume_traced: bool
) -> Verdict:
    """What can be said before any rule runs. With a stop here, the rules are not run."""
    verdict = Verdict(files, stops=[file.refusal for file in files if file.refusal])
    for file in files:
        if file.has_linked_rows and file.checked:
            verdict.stops += unmet_needs(file, rules, outcomes, assume_traced)
    verdict.warnings += reading_warnings(files)
    return verdict


def judge_linkage(
    verdict: Verdict,
    database: Derivation,
    rows: LinkedRows,
    bridged: pl.Series | None,
    job: Job,
    data_docs_path: Path,
) -> None:
    """Complete each file's tally, check the delivery as a whole, and write the Data Docs.

    `bridged` lists the people in the bridge, if there is one.
    """
    read = [file for file in verdict.files if not file.superseded]
    extracts = [file for file in read if file.has_linked_rows]
    fates = database.fetch("fate_counts")
    _complete_tallies(extracts, fates)
    follow_up = database.fetch("follow_up")[["se_date", "death_date", "left_date", "reason"]]
    people = database.fetch("traces").hstack(follow_up)
    suites = RowSuites(database, extracts, job.rules, job.outcome_names)
    linked = people["traced"]
    if bridged is not None:
        linked |= people["person"].is_in(bridged.implode())
    found = [measure for file in read for measure in measures.file_measures(file)]
    found += measures.measure_row_counts(verdict.files, job.validation.row_counts)
    found += measures.measure_unfinished_episodes(extracts, fates)
    found += measures.key_measures([file for file in read if file.keyed_by])
    found += measures.coding_measures(extracts, database.fetch("coding_quality"))
    found += measures.death_measures(database.fetch("deaths"), rows.deaths_complete_to)
    found += measures.measure_unregistered_runs(suites.tables["people"])
    found += measures.measure_study_id_ranges(database.fetch("person_ranges"), database.study_ids)
    if bridged is not None or not rows.assume_traced:
        share = int(linked.sum()) / people.height
        found.append(
            Measure("link_rate", share, f"Only {share:.0%} of eligible people were linked.")
        )
    found += _measure_volume(
        verdict, database, rows, people, job.rules, suites.has_case_mix["episodes"]
    )
    is_included = people["reason"].is_null()
    with open_runner() as runner:
        results = [*suites.run(runner)]
        results += run_site_expectations(runner, job.validation.expectations, rows, is_included)
        results += runner.check_measures([*found, *suites.measure_yearly_nulls()])
        runner.write_data_docs(data_docs_path, job.name)
    verdict.record_results(results, job.validation)
    verdict.warnings += dict.fromkeys(suites.mark_unfilled_codes())
    if not is_included.any() and not verdict.stops:
        verdict.stops.append(
            "Nobody is left in the cohort: everyone is untraced, died before the test, or was "
            "tested after `complete_to`. Check those dates."
        )
    verdict.warnings += _provisional_warnings(extracts, rows.hes_complete_to)
    verdict.match_rates = quality.match_rates(people, bridged)
    verdict.unlinked = quality.linked_against_unlinked(rows.eligible, linked)


def _measure_volume(
    verdict: Verdict,
    database: Derivation,
    rows: LinkedRows,
    people: pl.DataFrame,
    rules: Rules,
    has_case_mix: bool,
) -> Iterator[Measure]:
    """Measure each extract's rows over time, and record its monthly counts in `verdict`."""
    first_test = people.filter(pl.col("reason").is_null())["se_date"].min()
    kept = database.fetch("fate_counts").filter(fate="kept")
    final_years = {file.years[0] for file in verdict.files if file.issue == FINAL and file.years}
    for dataset, complete_to in (
        ("hes_apc", rows.hes_complete_to),
        ("deaths", rows.deaths_complete_to),
    ):
        is_hes, counts = dataset == "hes_apc", kept.filter(dataset=dataset)
        days = pl.Series(counts["row_date"].to_numpy().repeat(counts["row_count"].to_numpy()))
        yield measure_later_rows(dataset, days, complete_to, final_years if is_hes else ())
        if not isinstance(first_test, date):
            continue
        exposure, needed_from = rates.Exposure(dataset, people), first_test
        if is_hes:
            needed_from = _get_look_back_start(
                first_test, rules.look_back_years, rows.covered_years
            )
            yield measures.measure_missing_years(rows.covered_years, first_test, complete_to)
        if is_hes and has_case_mix:
            yield from rates.measure_yearly_volume(
                database.fetch("yearly_volume"),
                exposure,
                sorted(rows.covered_years),
                needed_from,
                complete_to,
            )
        yield from volume_measures(dataset, days, first_test, complete_to, needed_from)
        yield from rates.measure_recent_volume(
            dataset, database.fetch("daily_volume"), exposure, complete_to
        )
        verdict.monthly[dataset] = monthly_counts(days, complete_to).rows()
        if days.is_empty():
            verdict.warnings.append(f"`inputs.{dataset}` has no row for anyone in the cohort.")


def _get_look_back_start(first_test: date, year_count: int, covered_years: Collection[int]) -> date:
    """Return the first day of HES that history reads. It is missing before an absent year."""
    start = first_test - timedelta(round(365.25 * year_count))
    absent = set(range(financial_year(start), financial_year(first_test))) - set(covered_years)
    # A gap is detected by its end, which can be some weeks into the year after the absent one.
    return min(first_test, date(max(absent) + 1, 10, 1)) if absent else start


def _complete_tallies(extracts: Sequence[Receipt], fates: pl.DataFrame) -> None:
    counts = fates.group_by("file_number", "fate").agg(pl.col("line_count").sum())
    for number, fate, n in counts.filter(pl.col("fate") != "quarantined").rows():
        extracts[number].tally[_FATE_OF.get(fate, fate)] += n
    for file in extracts:
        assert sum(file.tally.values()) == file.rows_read, "a row was lost"


def reading_warnings(files: Sequence[Receipt], every_fault: bool = False) -> Iterator[str]:
    """Each kind of fault once for a dataset, however many of its files have it."""
    faults: dict[tuple[str, ...], list[tuple[Receipt, dict[str, Any]]]] = {}
    absent: dict[str, list[Receipt]] = {}
    for file in files:
        yield from file.remarks
        if file.birth_mismatches:
            yield f"{file.file}: {file.birth_mismatches:,} rows differ in birth date: not linked."
        for fault in file.faults:
            faults.setdefault((file.dataset, fault["column"], fault["rule"]), []).append(
                (file, fault)
            )
        for column, cost in absent_optional(file).items() if file.checked else ():
            absent.setdefault(f"No column is headed {column}, so {cost}.", []).append(file)
    slight = 0
    for found in faults.values():
        (file, first), total = found[0], sum(fault["n"] for _, fault in found)
        checked = sum(other.checked for other in files if other.dataset == file.dataset)
        if every_fault or first["effect"] in (QUARANTINED, SPOILED) or total > checked / 20:
            yield describe_fault(file.file, first | {"n": total}) + _and_others(len(found))
        else:
            slight += total
    if slight:
        yield f"Doubtful optional values: {slight:,}. The validation report lists them."
    for message, lacking in absent.items():
        yield f"{lacking[0].file}: {message}{_and_others(len(lacking))}"


def _and_others(files: int) -> str:
    return f" {files:,} files have this." if files > 1 else ""


def _provisional_warnings(extracts: Sequence[Receipt], complete_to: date) -> Iterator[str]:
    named: dict[int, list[Receipt]] = {}
    for file in extracts:
        if file.issue is not None and file.years[0] <= financial_year(complete_to):
            named.setdefault(file.years[0], []).append(file)
    for year, files in named.items():
        if files[0].issue != FINAL:
            yield f"{files[0].file} is provisional, so {year_label(year)} may be incomplete."
        if len(files) > 1:
            yield (
                f"{len(files)} files are the same issue of {year_label(year)}, and were read as "
                "its parts. If one replaces another, move the old one away."
            )
