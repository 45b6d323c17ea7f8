"""Stated row counts, accepted failures, a site's own expectations, and the Data Docs."""

import json
import logging
import socket
from datetime import date, timedelta

import polars as pl
import pytest

from finesse_sde.contracts.expectations import CheckResult
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.core.errors import UsageError
from finesse_sde.linkage.measures import measure_row_counts
from finesse_sde.linkage.validation import Verdict
from finesse_sde.reports.rule_wording import definition_rows
from finesse_sde.settings.base import check_settings
from finesse_sde.settings.job import load_job
from finesse_sde.settings.validation import Validation
from finesse_sde.studies.validating import validate
from tests.commands import finesse
from tests.linkage.delivery import small_delivery, with_mi

REASON = "The ward closed, as the trust confirmed."
BETWEEN = "expect_column_values_to_be_between"
IN_SET = "expect_column_values_to_be_in_set"


def test_true_gap_after_a_burst_is_accepted_with_a_recorded_reason(tmp_path):
    days = [date(2010, 7, 1) + timedelta(day) for day in range(40)]
    delivery = small_delivery(tmp_path, list(map(with_mi, days)))
    refused = finesse("validate", delivery.save())
    assert (refused.code, "`complete_to.hes_apc: REASON`" in refused.output) == (3, True)

    delivery.job["validation"] = {"accept": {"complete_to.hes_apc": REASON}}
    assert finesse("validate", delivery.save()).code == 0
    for path in ("validation/report.html", "validation/report.json", "manifest.json"):
        assert REASON in (delivery.work / "restricted" / path).read_text()
    assert REASON in (tmp_path / "work/audit/trail.jsonl").read_text()
    assert REASON in definition_rows(load_job(delivery.save()))[-1]["definition"]


@pytest.mark.slow
def test_reason_reaches_the_pack(tmp_path):
    days = [date(2010, 7, 1) + timedelta(day) for day in range(40)]
    delivery = small_delivery(tmp_path, list(map(with_mi, days)))
    delivery.job["validation"] = {"accept": {"complete_to": REASON}}
    assert finesse("run", delivery.save()).code == 0
    assert REASON in (delivery.work / "review/definitions.csv").read_text()


@pytest.mark.parametrize(
    ("key", "stop_count", "status"),
    [("no_holes.a", 2, "stop"), ("no_holes", 1, "accepted"), ("no_holes.c", 3, "stop")],
)
def test_acceptance_covers_only_what_it_names(key, stop_count, status):
    names = [("no_holes", "a"), ("no_holes", "b"), ("complete_to", "a")]
    verdict = Verdict([])
    verdict.record_results(
        [CheckResult(*name, False, "Failed.") for name in names], Validation(accept={key: REASON})
    )
    assert len(verdict.stops) == stop_count
    assert {check["name"]: check["result"] for check in verdict.checks}["no_holes"] == status
    assert any("did not fail" in warning for warning in verdict.warnings) == (stop_count == 3)


def test_empty_tail_needs_one_acceptance():
    verdict = Verdict([])
    verdict.record_results(
        [CheckResult(check, "deaths", False, "") for check in ("complete_to", "recent_volume")],
        Validation(accept={"complete_to.deaths": REASON}),
    )
    assert verdict.stops == []


@pytest.mark.parametrize(
    ("stated", "difference"),
    [
        ({"2023/HES[1].txt": "1,200"}, 0),
        ({"HES[1].txt": 1201}, 1),
        ({"DEATHS.TXT": 7}, 2),
        ({"HES*": 1500}, 0),
        ({"absent.txt": 0}, float("inf")),
    ],
)
def test_row_counts_are_compared_by_file_name(stated, difference):
    files = [
        Receipt("hes_apc", "2023/HES[1].txt", 1200),
        Receipt("hes_apc", "HES2.txt", 300),
        Receipt("deaths", "deaths.txt", 9),
    ]
    (measure,) = measure_row_counts(files, Validation(row_counts=stated).row_counts)
    assert measure.value == difference


def define_expectation(**arguments):
    return {"expectations": {"own": {"table": "cohort", "type": BETWEEN} | arguments}}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"accept": {"no_hole": REASON}}, "names no check"),
        ({"accept": {"no_holes": " "}}, "Give the reason"),
        ({"accept": {"no_holes": "Patient 999 000 0018 moved"}}, "remove the NHS number"),
        ({"expectations": {"no_holes": {"table": "cohort", "type": BETWEEN}}}, "built-in"),
        (define_expectation(type="unexpected_rows_expectation"), "type"),
        (define_expectation(type="expect_column_values_to_match_json_schema"), "type"),
        (define_expectation(row_condition="age > 1"), "not a setting"),
        (define_expectation(min_value={"$PARAMETER": "now()"}), "min_value"),
    ],
)
def test_invalid_settings_are_refused(settings, cause):
    with pytest.raises(UsageError, match=cause):
        check_settings(settings, Validation)


@pytest.fixture
def delivery(tmp_path):
    """Four MIs, each at the provider ZQX77."""
    delivery = small_delivery(tmp_path, [with_mi(date(2012, 5, day)) for day in (3, 9, 17, 23)])
    delivery.alter("HES_APC_201299.txt", PROCODE5=pl.lit("ZQX77"))
    return delivery


def test_site_expectations_run_offline_and_show_no_value(delivery, page, caplog, monkeypatch):
    def define(table, expectation_type, column, **arguments):
        return {"table": table, "type": expectation_type, "column": column, **arguments}

    delivery.job["validation"] = {
        "expectations": {
            "adults": define("cohort", BETWEEN, "age", min_value=18),
            "methods": define("hes_apc", IN_SET, "admimeth", value_set=[21, "2A"]),
            "most_early": define("hes_apc", BETWEEN, "epiend", max_value="2012-05-20", mostly=0.75),
            "all_early": define("hes_apc", BETWEEN, "epiend", max_value="2012-05-20"),
            "no_deaths": define("deaths", BETWEEN, "reg_date", min_value="2030-01-01"),
            "providers": define("hes_apc", IN_SET, "procode5", value_set=["<img src=x>"]),
            "latest": define(
                "hes_apc", "expect_column_max_to_be_between", "epiend", max_value="2011-01-01"
            )
            | {"severity": "warning"},
            "size": {
                "table": "cohort",
                "type": "expect_table_row_count_to_be_between",
                "min_value": 4,
            },
        },
        "accept": {"providers": REASON},
    }
    with monkeypatch.context() as patch, caplog.at_level(logging.DEBUG):
        connections = []
        patch.setattr(socket.socket, "connect", lambda _, address: connections.append(address))
        verdict = validate(load_job(delivery.save()))
    assert connections == []
    results = {check["name"]: check["result"] for check in verdict["checks"][-8:]}
    assert results == dict.fromkeys(results, "passed") | {
        "all_early": "stop",
        "providers": "accepted",
        "latest": "warning",
    }
    assert "fails on 1 of 4 rows" in verdict["stops"][0]

    path = delivery.work / "restricted/data_docs/index.html"
    text = path.read_text() + json.dumps(verdict) + caplog.text
    values = ["ZQX77", "2012-05-26", *delivery.ids, *delivery.people]
    assert [value for value in values if value in text] == []
    assert "://" not in path.read_text()
    page.goto(path.as_uri())
    assert page.locator("img, script, link, [src], [href]").count() == 0
    assert "<img src=x>" in page.get_by_role("row").filter(has_text="providers").inner_text()
    assert page.locator("tr.failed").count() == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"column": "study_id", "min_value": 1}, "has no column `study_id`"),
        ({"column": "sex", "min_value": 1}, "cannot be evaluated"),
        ({"column": "age", "regex": "1"}, "cannot be evaluated"),
        ({"column": "se_date", "min_value": "1/2/2010"}, "YYYY-MM-DD"),
    ],
)
def test_unusable_site_expectation_is_a_usage_error(delivery, arguments, cause, caplog):
    delivery.job["validation"] = define_expectation(**arguments)
    finished = finesse("validate", delivery.save())
    assert (finished.code, cause in " ".join(finished.output.split())) == (2, True), finished.output
    assert caplog.text == ""
