import polars as pl
import pytest

from finesse_sde.disclosure.gate import control
from finesse_sde.evaluation.assessment import assess
from finesse_sde.evaluation.validation import Model
from finesse_sde.reports import charts
from finesse_sde.reports.document import Figure, Table, outline
from finesse_sde.reports.formats import interval
from finesse_sde.reports.sections import performance
from finesse_sde.reports.sections.performance_figures import CurveFigures
from finesse_sde.reports.sections.performance_source import Analysis
from finesse_sde.reports.source import Report
from finesse_sde.reports.study_report import render
from finesse_sde.results.exact import write_exact_tables
from finesse_sde.results.tables import Tables
from finesse_sde.settings.disclosure import DisclosureRules
from tests.evaluation.cohorts import validation

CASES = {
    "timed": {},
    "binary, nothing selected": {
        "timed": False,
        "models": [Model("old", "Old"), Model("new", "New")],
    },
    "small, one model": {"n": 130, "models": [Model("new", "New", "selected")]},
}


def written(results, folder, exact):
    if exact:
        write_exact_tables(results, folder)
    else:
        control(results, DisclosureRules()).write(folder, lambda tables: "")
    return Report(Tables(folder), exact)


@pytest.fixture(scope="module")
def assessment():
    return assess(validation())


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_every_table_is_shown_with_its_figures(tmp_path, case, exact):
    report = written(assess(validation(**CASES[case])).results, tmp_path, exact)
    blocks = list(outline(performance.blocks(report)))
    assert {info.name for info in report if info.section == "performance"} == set(report.read)
    captions = " ".join(block.caption for block in blocks if isinstance(block, Figure))
    assert "AUC of each model" in captions
    is_one_band = case == "small, one model" and not exact
    for figure in ("ROC and decision curves", "Calibration"):
        assert (figure in captions) != is_one_band
    assert ("performance_test_bands" in report) != is_one_band
    for table in (block for block in blocks if isinstance(block, Table)):
        widths = {len(row.cells) for row in table.styled_rows if row.style != "heading"}
        assert widths == {len(table.columns)}


def test_the_page_gives_the_held_out_auc_and_keeps_labels_as_text(tmp_path, assessment, page):
    page.set_content(render(written(assessment.results, tmp_path, True), exact=True))
    auc = assessment.performance.filter(model="new", split="holdout", metric="auc")
    figures = interval(*auc.select("estimate", "lower", "upper").row(0), 3)
    assert f"(New model) had an AUC of {figures} on held-out" in page.inner_text("body")
    assert figures in page.locator("table").first.locator("tr").last.inner_text()
    assert "Noisy <b>model</b>" in page.locator("table").first.inner_text()


def test_the_pack_keeps_the_main_results_and_names_no_rare_level(tmp_path, assessment):
    report = written(assessment.results, tmp_path, False)
    for table in ("metrics", "comparisons"):
        rows = report.numbers(f"performance_test_{table}")
        # An NRI also needs ten events among those who moved each way.
        assert rows.filter(~pl.col("metric").str.starts_with("nri"))["estimate"].is_not_null().all()
    assert rows.filter(split="cv", model="new", reference="old")["estimate"].is_not_null().all()
    bands = report.numbers("performance_test_bands").filter(model="new", grouping="All")
    assert {0.1, 0.2} <= set(bands["risk_from"])
    coarse = report.numbers("performance_test_metrics").filter(pl.col("metric") == "oe_ratio")
    assert coarse["lower"].equals(coarse["lower"].round(2))
    assert not any("tiny island" in path.read_text("utf-8") for path in tmp_path.iterdir())


@pytest.mark.parametrize("rejected", ["metrics", "comparisons", "subgroups", "bands"])
def test_the_report_survives_a_rejected_table(tmp_path, assessment, rejected):
    written(assessment.results, tmp_path, False)
    (tmp_path / f"performance_test_{rejected}.csv").unlink()
    assert bool(performance.blocks(Report(Tables(tmp_path), False))) == (rejected != "metrics")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("timed", [True, False])
def test_only_a_timed_outcome_is_said_to_be_censored(tmp_path, timed):
    report = written(assess(validation(n=130, timed=timed)).results, tmp_path, True)
    guide = performance.blocks(report)[0].blocks[0].text
    assert ("competing" in guide) == timed


def test_released_decision_curves_show_only_released_values(tmp_path, assessment):
    report = written(assessment.results, tmp_path, False)
    drawn = CurveFigures(Analysis(report, "performance_test"), ["new"]).decision_panel().curves[-1]
    bands = report.numbers("performance_test_bands").filter(model="new", grouping="All")
    assert list(zip(drawn.x, drawn.y, strict=True)) == bands["risk_from", "net_benefit"].rows()


def test_no_line_flatters_a_released_yes_or_no_test(tmp_path):
    coarse = pl.when(pl.col("new") > 0.25).then(0.4).otherwise(0.11)
    predictions = validation().predictions.with_columns(old=coarse)
    report = written(assess(validation(predictions=predictions)).results, tmp_path, False)
    panel = CurveFigures(Analysis(report, "performance_test"), ["old", "new"]).decision_panel()
    lines = charts.curves(panel).axes[0].lines
    assert [line.get_linestyle() for line in lines[-2:]] == ["None", "-"]
