"""What the reports say about standardised differences, p values, horizons and rounding."""

from dataclasses import replace
from pathlib import Path

import pytest

from finesse_sde.disclosure.gate import control
from finesse_sde.reports.characteristics import characteristics_table
from finesse_sde.reports.sections import outcomes
from finesse_sde.reports.source import Report
from finesse_sde.reports.study_report import reading_guide
from finesse_sde.results.exact import write_exact_tables
from finesse_sde.results.tables import Tables
from tests.disclosure.cohorts import RULES, small_study
from tests.disclosure.test_life_tables import infarctions

EARLIER_PACK = Path(__file__).parents[2] / "fixtures" / "packs" / "protocol"


def build_report(result, directory, exact):
    if exact:
        write_exact_tables([result], directory)
    else:
        control([result], RULES).write(directory, lambda tables: "")
    return Report(Tables(directory), exact)


@pytest.mark.parametrize("exact", [True, False])
def test_table_one_shows_standardised_differences(tmp_path, exact):
    report = build_report(small_study(3, n=1000)[1], tmp_path, exact)
    table = characteristics_table(report, "table1")
    age = report.records("table1", variable="age")[0]
    *_, difference, p_value = table.styled_rows[0].cells
    assert table.columns[-2] == "SMD"
    assert difference == f"{float(age['standardised_difference']):.2f}"
    assert (p_value[0] in "≤>") != exact


def test_risks_are_tabulated_at_the_jobs_horizons(tmp_path):
    study = replace(infarctions({0.5: 30, 1.5: 30, 4.5: 30, 6.5: 30, 9: 30}), horizons=[2, 7])
    (section,) = outcomes.blocks(build_report(study, tmp_path, exact=False))
    overview = section.blocks[1]
    assert overview.columns[-2:] == ["2 years", "7 years"]
    assert [cell.split()[0] for cell in overview.styled_rows[0].cells[-2:]] == ["6.0", "12.0"]


def test_only_a_pack_that_keeps_the_error_bound_states_it(tmp_path):
    report = build_report(small_study(3)[0], tmp_path, exact=False)
    assert "multiples of 5, each within 4 of the true count" in reading_guide(report).text
    earlier_report = Report(Tables(EARLIER_PACK), exact=False)
    assert "within" not in reading_guide(earlier_report).text
    assert "SMD" not in characteristics_table(earlier_report, "table1").columns
