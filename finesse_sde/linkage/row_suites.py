"""Runs the built-in expectations on the cohort's rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl

from finesse_sde.contracts.expectations import (
    NOT_NULL,
    CheckResult,
    Measure,
    RowExpectation,
    expectations,
)
from finesse_sde.contracts.needs import list_dependent_outcomes
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.contracts.suites import SuiteEntry, SuiteRunner
from finesse_sde.extracts.delivery import year_label
from finesse_sde.linkage.database import Database
from finesse_sde.settings.rules import Rules
from finesse_sde.stats.count_tests import compute_count_limit, compute_excess_probability

SIGNIFICANCE = 1e-5

_TITLES = {"episodes": "Hospital episodes", "deaths": "Deaths", "people": "People, across extracts"}
_QUERIES = {"episodes": "checked_episodes", "deaths": "checked_deaths", "people": "checked_people"}
_DATASETS = {"episodes": "hes_apc", "deaths": "deaths"}
_CASE_MIX_COLUMNS = {"episodes": "primary_diagnosis", "deaths": "underlying_cause"}
_MIN_DISTINCT_CODES = 10
_HISTORY_STEMS = {"diag": "diag", "diag_02": "diag", "opertn": "opertn"}


@dataclass(frozen=True)
class _Rule:
    check: str
    subject: str
    definition: RowExpectation
    outcome_hint: str


class RowSuites:
    def __init__(
        self, database: Database, extracts: Sequence[Receipt], rules: Rules, outcomes: Sequence[str]
    ) -> None:
        self.tables = {table: _load_table(database, query) for table, query in _QUERIES.items()}
        self.has_case_mix = {
            table: self.tables[table][column].n_unique() > _MIN_DISTINCT_CODES
            for table, column in _CASE_MIX_COLUMNS.items()
        }
        """Whether a table's codes vary enough for national fractions and trends to apply."""
        self._extracts = extracts
        self._rules: list[_Rule] = []
        self._unused_rules: list[RowExpectation] = []
        self._failed_subjects: set[str] = set()
        for check, expectation in expectations().items():
            for subject, rule in expectation.rows.items():
                case_mix_table = "episodes" if rule.table == "episodes" else "deaths"
                if rule.needs_case_mix and not self.has_case_mix[case_mix_table]:
                    continue
                affected = outcomes
                if rule.source:
                    dataset = _DATASETS[rule.table]
                    affected = list_dependent_outcomes(dataset, rule.source, rules, outcomes)
                hint = f" Or leave {', '.join(affected)} out of `outcomes`."
                if affected:
                    self._rules.append(_Rule(check, subject, rule, hint * (affected != outcomes)))
                else:
                    self._unused_rules.append(rule)

    def run(self, runner: SuiteRunner) -> Iterator[CheckResult]:
        for table, title in _TITLES.items():
            frame = self.tables[table]
            entries, tested = [], []
            for rule in (rule for rule in self._rules if rule.definition.table == table):
                definition, name = rule.definition, f"{rule.check}.{rule.subject}"
                is_tested = self._select_rows(definition)
                row_count = frame.select(is_tested.sum()).item()
                if row_count < definition.min_row_count:
                    continue
                limit = max(
                    definition.min_failure_count - 1,
                    compute_count_limit(row_count, definition.tolerated, SIGNIFICANCE),
                )
                # Half a row of margin, rounded down, so that a count at the limit passes.
                mostly = math.floor(1000 * (1 - (limit + 0.5) / row_count)) / 1000
                arguments = definition.arguments | {"mostly": max(0, mostly)}
                where = definition.where
                if (
                    definition.source
                    and not frame.select(self._has_source(definition).all()).item()
                ):
                    where = f"has_{rule.subject}"
                    frame = frame.with_columns(is_tested.alias(where))
                entries.append(SuiteEntry(name, definition.type, arguments, where))
                tested.append((rule, row_count))
            results = runner.run_suite(title, frame, entries)
            for (rule, row_count), result in zip(tested, results, strict=True):
                location = f"`inputs.{_DATASETS[table]}`" if table in _DATASETS else ""
                message = _describe_failure(rule, location, result.unexpected_count or 0, row_count)
                if not result.passed:
                    self._failed_subjects.add(rule.subject)
                yield CheckResult(rule.check, rule.subject, result.passed, message)

    def measure_yearly_nulls(self) -> Iterator[Measure]:
        """Apply each not-null expectation that passed in `run` to each file and year."""
        for rule in self._rules:
            definition = rule.definition
            if definition.type != NOT_NULL or rule.subject in self._failed_subjects:
                continue
            for file, year, null_count, row_count, probability in self._count_nulls(definition):
                yield Measure(
                    "columns_filled_each_year",
                    probability,
                    _describe_failure(rule, f"{file.file}, {year}", null_count, row_count),
                    f"{rule.subject}.{year}",
                )

    def mark_unfilled_codes(self) -> Iterator[str]:
        """Add to `Receipt.empty` the codes that only history uses, which is then missing."""
        for rule in self._unused_rules:
            if stem := _HISTORY_STEMS.get(rule.source or ""):
                for file, *_, probability in self._count_nulls(rule):
                    if probability < SIGNIFICANCE and stem not in file.empty:
                        file.empty.append(stem)
                        yield f"Many {rule.problem}, so the history that needs it is missing."

    def _count_nulls(self, rule: RowExpectation) -> Iterator[tuple[Receipt, str, int, int, float]]:
        """Yield each file and year with its null count, row count and excess probability."""
        groups = (
            self.tables[rule.table]
            .lazy()
            .filter(self._select_rows(rule))
            .group_by("file_number", "financial_year")
            .agg(pl.col(rule.arguments["column"]).null_count(), pl.len())
            .sort("financial_year", "file_number")
            .collect()
        )
        for file_number, year, null_count, row_count in groups.rows():
            probability = 1.0
            if null_count >= rule.min_failure_count:
                probability = float(
                    compute_excess_probability(null_count, row_count, rule.tolerated)
                )
            yield self._extracts[file_number], year_label(year), null_count, row_count, probability

    def _has_source(self, rule: RowExpectation) -> pl.Expr:
        numbers = [n for n, file in enumerate(self._extracts) if rule.source in file.available]
        return pl.col("file_number").is_in(numbers)

    def _select_rows(self, rule: RowExpectation) -> pl.Expr:
        """Return the predicate for the rows that Great Expectations counts in `mostly`."""
        if rule.type == NOT_NULL:
            return self._has_source(rule) & (pl.col(rule.where) if rule.where else True)
        columns = [value for key, value in rule.arguments.items() if key.startswith("column")]
        return pl.all_horizontal(pl.col(columns).is_not_null())


def _load_table(database: Database, name: str) -> pl.DataFrame:
    """Dictionary-encode each batch, so that an episode takes under 50 bytes."""
    reader = database.stream(name)
    batches = (
        pl.DataFrame(batch).cast({pl.String: pl.Categorical})
        for batch in chain([reader.schema.empty_table()], reader)
    )
    return pl.concat(batches, rechunk=False)


def _describe_failure(rule: _Rule, location: str, failure_count: int, row_count: int) -> str:
    definition = rule.definition
    return (
        (f"{location}, column {rule.subject}: " if location else "")
        + f"{failure_count:,} of {row_count:,} {definition.problem} "
        f"({failure_count / row_count:.0%}, where {definition.tolerated * 100:g}% is tolerated). "
        f"{expectations()[rule.check].remedy}{rule.outcome_hint}"
    )
