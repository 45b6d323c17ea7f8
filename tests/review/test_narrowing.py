"""Releases about the very same people, which print different counts."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from finesse_sde.disclosure.facts import write_facts
from finesse_sde.disclosure.gate import control
from finesse_sde.runner.step import Step
from finesse_sde.studies import running
from tests.disclosure.cohorts import OUTCOMES, RULES, life_tables, people, times_of

PARTS, COMPOSITE = ["mace3", "unplanned_revasc"], ["mace4"]
STORED = Path(__file__).resolve().parents[2] / "fixtures" / "ledger_v2"


def write_pack(context):
    outcomes, events, size = context.step.settings.values()
    times = {
        "mi": times_of(size, {2.5: events[0]}),
        "unplanned_revasc": times_of(size, {2.5: events[1]}, start=100),
    }
    chosen = {name: OUTCOMES[name] for name in outcomes}
    pack = control([life_tables(people(size), times, np.full(size, 9.5), outcomes=chosen)], RULES)
    review = context.output("review")
    pack.write(review, lambda tables: "")
    write_facts(pack, review, context.output("restricted/pack"))


def release(study, outcomes, events=(9, 9), size=300):
    settings = {"outcomes": outcomes, "events": events, "size": size}
    step = Step("pack", "Pack", f"{__name__}:write_pack", settings=settings)
    study.write_job()
    with mock.patch.object(running, "plan", lambda job: [step]):
        assert study("run", by="analyst").code == 0
    study.approve()
    return study("release")


@pytest.mark.parametrize(("first", "second"), [(PARTS, COMPOSITE), (COMPOSITE, PARTS)])
def test_a_pack_that_would_pin_a_count_with_an_earlier_release_is_held(study, first, second):
    """Two counts under 10 whose composite prints as 20 are both 9."""
    assert release(study, first).code == 0
    refused = release(study, second)
    told = "would give away a small count if read with study-001-training"
    assert (refused.code, told in refused.output) == (4, True)
    assert told in study("status").output

    assert study("review").code == 0
    page = (study.folder.checking / "review.html").read_text(encoding="utf-8")
    assert "prints other counts" in page and "mace3, All: events" in page

    study.approve("--exception", "The first release was never published")
    assert study("release").code == 0
    assert study("release").code == 0


def test_a_release_still_counts_after_many_others(study):
    for outcomes in (PARTS, ["stroke"], ["cv_death"], ["all_cause_death"], ["stroke", "cv_death"]):
        assert release(study, outcomes).code == 0
    assert release(study, COMPOSITE).code == 4


def test_other_counts_of_the_same_people_pass_if_they_pin_nothing(study):
    assert release(study, PARTS, (7, 8)).code == 0
    assert release(study, COMPOSITE, (7, 8)).code == 0


@pytest.mark.parametrize("change", [{"events": (40, 9)}, {"size": 400}])
def test_counts_of_other_events_or_other_people_are_not_combined(study, change):
    assert release(study, PARTS).code == 0
    assert release(study, COMPOSITE, **change).code == 0


def test_the_ledgers_counts_are_verified(study):
    release(study, PARTS)
    (study.workspace / "ledger" / "000001" / "claims.json").write_text('{"made": []}')
    refused = study("release")
    assert (refused.code, "damaged" in refused.output) == (4, True)


def test_a_stored_ledger_still_knows_its_counts(study):
    """It holds a release of `PARTS`, in format 2. Never write it again: add another."""
    shutil.copytree(STORED, study.workspace / "ledger")
    assert "would give away a small count" in release(study, COMPOSITE).output
