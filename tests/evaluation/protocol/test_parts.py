"""The pieces of the protocol's analyses, on cases worked by hand."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.protocol.added_value import at_landmark
from finesse_sde.evaluation.protocol.sensitivity import can_change, variations
from finesse_sde.evaluation.protocol.stages import Stage, compute_moves, estimate_gains
from finesse_sde.settings.protocol import AddedValue, ReclassificationRule, Sensitivity
from finesse_sde.settings.rules import Rules
from finesse_sde.stats.censoring import HorizonOutcome

RULES = Rules.model_validate({})
OTHER_RULES = Sensitivity(
    primary_diagnoses=True, index_stay_events=True, early_revascularisation_days=90
)


def test_the_nri_at_each_stage_of_the_rule():
    baseline, updated, segments, event = zip(
        (0.05, 0.15, 1, 1),  # up
        (0.09, 0.11, 1, 1),  # up, by too little
        (0.15, 0.25, 0, 1),  # up, but flagged
        (0.25, 0.25, 1, 1),
        (0.15, 0.05, 1, 0),  # down
        (0.13, 0.09, 1, 0),  # down, by 4 points
        (0.15, 0.05, 3, 0),  # down, but flagged
        (0.05, 0.15, 1, 0),  # up
        (0.05, 0.05, 1, 0),
        strict=True,
    )
    stages = {
        Stage("model_category"): (3 / 4, 2 / 5),
        Stage("after_min_change", 0.03): (2 / 4, 2 / 5),
        Stage("after", 0.03): (1 / 4, 1 / 5),
        Stage("after", 0.05): (1 / 4, 0),
    }
    patients = pl.DataFrame({"ischaemic_segments": segments, "se_positive": True})
    risks = np.array(baseline), np.array(updated)
    moves = compute_moves(*risks, patients, list(stages), Options.cuts)
    rows = estimate_gains(risks[1] - risks[0], moves, HorizonOutcome(event), Options(bootstrap=0))
    expected = [value for parts in stages.values() for value in (sum(parts), *parts)]
    idi = 0.22 / 4 + 0.14 / 5
    assert [row["estimate"] for row in rows] == pytest.approx([*expected, idi])


def test_a_landmark_reads_its_own_history_and_counts_from_the_anniversary():
    ids = ["on the day", "the day after", "leap day"]
    tested = [date(2011, 6, 1), date(2011, 6, 1), date(2012, 2, 29)]
    cohort = pl.DataFrame({"study_id": ids, "se_date": tested, "history_admissions": 0, "age": 60})
    history = pl.DataFrame({"study_id": ids[::-1]}).join(
        pl.DataFrame({"landmark": [0, 1, 3]}), how="cross"
    )
    history = history.with_columns(history_admissions=pl.int_range(pl.len()))
    # The first year holds 366 days, so by days alone the first patient would seem at risk.
    ends = [date(2012, 6, 1), date(2012, 6, 2), date(2013, 3, 1)]
    updated = at_landmark(cohort, history, pl.DataFrame({"study_id": ids, "end_date": ends}), 1)
    assert updated["study_id", "history_admissions"].rows() == list(
        zip(ids, [7, 4, 1], strict=True)
    )
    assert updated["years_after_landmark"].to_list() == pytest.approx([0, 1 / 365, 1 / 365])


def test_a_variation_changes_its_own_rule_and_keeps_the_jobs_others():
    own = {"admissions": {"heart_failure": {"diagnoses": ["I50"]}}, "blanking_days": {"mi": 7}}
    rules = Rules.model_validate(own)
    _, primary, index_stay, blanked = (each.rules for each in variations(OTHER_RULES, rules))
    positions = (primary.mi, primary.stroke, primary.admissions["heart_failure"])
    assert {rule.position for rule in positions} == {"primary"}
    assert primary.admissions["unplanned_revasc"] == rules.admissions["unplanned_revasc"]
    assert index_stay == rules.model_copy(update={"count_in_index_stay": True})
    assert blanked.blanking_days == {"mi": 7, "unplanned_revasc": 90}


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ("mace3", [True, True, False]),
        ("mace4", [True, True, True]),
        ("unplanned_revasc", [False, True, True]),
        ("all_cause_death", [False, False, False]),
    ],
)
def test_other_rules_are_tried_only_on_outcomes_that_they_can_change(outcome, expected):
    _, *others = variations(OTHER_RULES, RULES)
    assert [can_change(variation, RULES, outcome) for variation in others] == expected


@pytest.mark.parametrize(
    ("section", "given"),
    [
        (ReclassificationRule, {"min_change": 3}),
        (ReclassificationRule, {"other_changes": [-0.05]}),
        (AddedValue, {"landmarks": [2]}),
        (Sensitivity, {"early_revascularisation_days": True}),
        (Sensitivity, {"calendar_split": 2012}),
        (Sensitivity, {"calendar_split": 0}),
        (Sensitivity, {"calendar_split": "01/02/2012"}),
    ],
)
def test_a_setting_that_could_be_misread_is_refused(section, given):
    with pytest.raises(ValidationError):
        section.model_validate(given)
