"""The gateway to Great Expectations. Results leave it as counts, never as values."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import polars as pl

from finesse_sde.contracts.expectations import CheckResult, Measure, expectations
from finesse_sde.core.errors import UsageError

_COUNT_KEYS = ("element_count", "unexpected_count", "unexpected_percent")


@dataclass(frozen=True)
class SuiteEntry:
    name: str
    type: str
    arguments: Mapping[str, Any]
    where: str | None = None
    """A boolean column that selects the rows."""


@dataclass(frozen=True)
class EntryResult:
    passed: bool
    unexpected_count: int | None
    """None for an expectation on an aggregate."""
    unexpected_rows: list[int]


class InvalidExpectation(Exception):
    """The arguments of the entry named `args[0]` do not suit its type or its column."""


def _import_library() -> Any:
    try:
        import great_expectations
    except SystemExit:
        # It imports Spark Connect, which exits with code 0 under `python -c` if gRPC is absent.
        raise UsageError(
            "Great Expectations cannot be imported beside a PySpark that lacks Spark Connect. "
            "Run `pip install 'pyspark[connect]'`, or run this code from a script."
        ) from None
    return great_expectations


@contextmanager
def open_runner() -> Iterator[SuiteRunner]:
    """Use an in-memory context with no logging, then restore the caller's context and logging."""
    gx = _import_library()
    from great_expectations.data_context import project_manager, set_context
    from great_expectations.data_context.types import base

    try:
        previous_context = project_manager.get_current_project()
    except gx.exceptions.DataContextRequiredError:
        previous_context = None
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=base.ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    # The library logs exception messages, which can quote a cell.
    logger = logging.getLogger("great_expectations")
    previous_logging = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        yield SuiteRunner(gx.get_context(project_config=config, mode="ephemeral"))
    finally:
        set_context(previous_context)
        logger.handlers, logger.propagate = previous_logging


class SuiteRunner:
    def __init__(self, context: Any) -> None:
        asset = context.data_sources.add_pandas("delivery").add_dataframe_asset("rows")
        self._batch_definition = asset.add_batch_definition_whole_dataframe("all")
        self._results: dict[str, list[Any]] = {}

    def run_suite(
        self,
        title: str,
        frame: pl.DataFrame,
        entries: Sequence[SuiteEntry],
        list_rows: bool = False,
    ) -> list[EntryResult]:
        """Validate `frame`, and return a result for each of `entries`, in their order.

        `list_rows` fills `unexpected_rows`, and suits only a small frame.
        """
        from great_expectations import ExpectationSuite

        if not entries:
            return []
        suite = ExpectationSuite(title, [_build_expectation(entry) for entry in entries])
        rows = frame.to_pandas()
        result_format = {
            "result_format": "COMPLETE" if list_rows else "BASIC",
            "partial_unexpected_count": 0,
        }
        batch = self._batch_definition.get_batch({"dataframe": rows})
        report = batch.validate(suite, result_format=result_format)
        by_name = {result.expectation_config.meta["name"]: result for result in report.results}
        results = []
        for entry in entries:
            result = by_name[entry.name]
            # The library reports an exception as a failure with an empty result.
            if not (details := result.result):
                raise InvalidExpectation(entry.name)
            result.result = {key: details[key] for key in _COUNT_KEYS if key in details}
            # Data Docs print this as the denominator of a percentage that excludes nulls.
            if missing_count := details.get("missing_count"):
                result.result["element_count"] -= missing_count
            self._results.setdefault(title, []).append(result)
            indices = details["unexpected_index_list"] if list_rows else []
            results.append(
                EntryResult(bool(result.success), details.get("unexpected_count"), indices)
            )
        return results

    def check_measures(self, measures: Sequence[Measure]) -> list[CheckResult]:
        """Compare each measure with the limits of its check."""
        # A column for each check, null on the rows of the others.
        frame = pl.from_dicts(
            [{measure.expectation: float(measure.value)} for measure in measures],
            infer_schema_length=None,
        )
        entries = [
            SuiteEntry(name, "expect_column_values_to_be_between", _get_limits(name))
            for name in frame.columns
        ]
        results = self.run_suite("Measures of the delivery", frame, entries, list_rows=True)
        failed_rows = {row for result in results for row in result.unexpected_rows}
        return [
            CheckResult(
                measure.expectation, measure.subject, row not in failed_rows, measure.message
            )
            for row, measure in enumerate(measures)
        ]

    def write_data_docs(self, path: Path, job_name: str) -> None:
        """Render the results on one page. The library's own page loads scripts from CDNs."""
        from great_expectations.render import RenderedDocumentContent
        from great_expectations.render.renderer.content_block import (
            ValidationResultsTableContentBlockRenderer,
        )
        from great_expectations.render.view import DefaultJinjaPageView

        suites = {
            title: [
                {
                    "name": result.expectation_config.meta["name"],
                    "passed": result.success,
                    "cells": cast(list, table.to_json_dict()["table"])[0],
                }
                for result in results
                if (table := ValidationResultsTableContentBlockRenderer.render([result]))
            ]
            for title, results in self._results.items()
        }
        view = DefaultJinjaPageView(custom_views_directory=Path(__file__).parent / "templates")
        page = view.render(
            RenderedDocumentContent(sections=[]),
            "data_docs.html.jinja",
            suites=suites,
            job_name=job_name,
        )
        path.write_text(page, encoding="utf-8")


def _build_expectation(entry: SuiteEntry) -> Any:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
    from great_expectations.expectations.row_conditions import Column

    arguments = dict(entry.arguments)
    if entry.where:
        arguments["row_condition"] = Column(entry.where) == True  # noqa: E712
    try:
        configuration = ExpectationConfiguration(entry.type, arguments, meta={"name": entry.name})
        return configuration.to_domain_obj()
    except ValueError, TypeError:
        raise InvalidExpectation(entry.name) from None


def _get_limits(name: str) -> dict[str, Any]:
    expectation = expectations()[name]
    is_strict = expectation.below is not None
    return {
        "column": name,
        "min_value": expectation.at_least,
        "max_value": expectation.below if is_strict else expectation.at_most,
        "strict_max": is_strict,
    }
