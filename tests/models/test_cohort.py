from datetime import date

import polars as pl

from finesse_sde.models.cohort import linked_outcome
from finesse_sde.models.question import Question


def test_a_horizon_ends_on_the_anniversary_as_the_windows_do():
    # Ten years hold 3,653 days from the first date, and five hold 1,826 from the second.
    tested = [date(2011, 6, 1), date(2011, 6, 1), date(2012, 6, 1), date(2000, 1, 1)]
    ends = [date(2021, 6, 1), date(2021, 6, 2), date(2017, 6, 1), date(2020, 1, 1)]
    people = pl.DataFrame({"study_id": list("abcd"), "se_date": tested})
    follow_up = people.with_columns(
        outcome=pl.lit("mi"), status=pl.lit("event"), end_date=pl.Series(ends)
    )
    outcome = linked_outcome("mi", "MI", people, follow_up.reverse().lazy())
    assert Question(outcome, 10.0).target.status.tolist() == [1, 0, 1, 0]
    assert Question(outcome, 5.0).target.status.tolist() == [0, 0, 1, 0]
    # Follow-up ends in 2021, so an event after the test of 2012 does not make it eligible.
    assert Question(outcome, 10.0).target.eligible.tolist() == [True, True, False, True]
