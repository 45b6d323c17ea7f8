"""The hospital's part, as the data manager's guide gives it."""

import polars as pl
import pytest

from tests.commands import finesse
from tests.linkage.delivery import small_delivery
from tests.linkage.histories import Person

ROW = pl.int_range(pl.len())


@pytest.fixture
def hospital(tmp_path):
    return small_delivery(tmp_path, [Person() for _ in range(40)])


def on_row(row, text, others):
    return pl.when(row == ROW).then(pl.lit(text)).otherwise(others)


def test_only_those_whom_the_check_removes_are_counted_as_opted_out(hospital):
    hospital.alter(
        "register.csv",
        indication=on_row(1, "valve", pl.lit("ischaemia")),
        se_date=on_row(2, "soon", "se_date"),
        opted_out=on_row(3, "yes", pl.lit("no")),
    )
    assert finesse("pseudonymise", hospital.save()).code == 0
    asked = (hospital.work / "identifiable/opt_out_check.dat").read_text().splitlines()
    numbers = list(hospital.people)
    assert asked == [f"{number}," for number in numbers if number != numbers[3]]

    (hospital.folder / "reply.dat").write_text("\n".join(asked[1:]))
    hospital.job["inputs"]["opt_out_reply"] = "reply.dat"
    assert finesse("pseudonymise", hospital.save()).code == 0
    sent = hospital.rows_of("restricted/pseudonymised_cohort.csv")
    counts = [sent[0][f"excluded_{why}"] for why in ("opted_out", "unusable", "no_eligible_test")]
    assert (counts, len(sent)) == (["2", "1", "1"], 36)
    [to_correct] = hospital.rows_of("identifiable/records_to_correct.csv")
    assert to_correct["nhs_number"] == numbers[2]


def test_the_hospital_is_told_where_a_doubtful_value_is(hospital):
    hospital.alter("register.csv", weight_kg=on_row(5, "8000", pl.lit("80")))
    output = finesse("pseudonymise", hospital.save()).output
    assert "register.csv, line 7, column weight_kg" in output
    assert "validation report" not in output
