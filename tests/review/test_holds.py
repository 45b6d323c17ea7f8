import shutil
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finesse_sde.core.errors import ReleaseRefused
from finesse_sde.review import holds, ledger
from finesse_sde.review.accounts import Actor
from finesse_sde.review.case import Case
from finesse_sde.review.people import Comparison, Members, People
from finesse_sde.review.release import release
from finesse_sde.settings.policy import load_policy
from tests.review.packs import DEATHS, EVERYONE, Study, people, training_workspace

ONE_FEWER = {"cohort": [range(99)]}


@pytest.fixture
def released(study):
    assert study.release().code == 0
    return study


def findings_of(study):
    return Case(study.folder, load_policy(study.workspace)).findings


@pytest.mark.parametrize(
    ("pack", "held"),
    [
        ({}, None),
        (ONE_FEWER, "sizes.csv"),
        ({"cohort": [range(109)]}, "sizes.csv"),
        ({"cohort": [range(110)]}, None),
        ({"cohort": [range(90)]}, None),
        ({"cohort": [range(96), range(200, 205)]}, "sizes.csv"),
        ({"cohort": [range(95), range(200, 205)]}, None),
        ({"cohort": [range(99), range(200, 201)]}, "sizes.csv"),
        ({"deaths": [range(31)]}, "events.csv"),
        ({"deaths": [range(1, 31)]}, "events.csv"),
        ({"deaths": [range(40)]}, None),
        ({"cohort": [range(500)], "deaths": [range(39)]}, "events.csv"),
    ],
)
def test_one_to_nine_joiners_and_leavers_hold_any_job(released, pack, held):
    other = Study(released.workspace, "other")
    told = other.run(**pack).output
    other.approve()
    finished = other("release")
    if held:
        for output in (told, finished.output):
            assert f"behind {held} differ by 1 to 9 from those in study-001-training" in output
    else:
        assert "held" not in told
    assert (finished.code, len(other.releases)) == ((4, 1) if held else (0, 2))


def test_every_earlier_release_counts(released):
    assert released.release(cohort=[range(200)]).code == 0
    assert "study-001-training" in released.release(**ONE_FEWER).output


def test_a_first_event_is_a_difference(study):
    study.release(deaths=[])
    assert study.release(deaths=[range(1)]).code == 4


def test_the_few_events_of_strangers_are_not_a_difference(study):
    study.release(deaths=[range(2)])
    assert study.release(cohort=[range(200, 300)], deaths=[range(200, 203)]).code == 0


def test_a_changed_group_holds_only_an_unchanged_cohort(study):
    study.release(sets={"group/result/positive": people(range(40))})
    moved = {"group/result/positive": people(range(41))}
    assert study.release(sets=moved).code == 4
    assert study.release(cohort=[range(150)], sets=moved).code == 0


def test_near_sets_within_one_pack_never_hold_it(study):
    near = {"cohort/complete": people(range(97)), f"{DEATHS}#2": people(range(28))}
    assert study.release().code == 0
    assert study.release(sets=near).code == 0
    assert study.release(sets=near, label="Relabelled").code == 0
    assert study.release(label="Without them").code == 0


@pytest.mark.parametrize("pack", [{"cohort": [range(97)]}, {"deaths": [range(28)]}])
def test_a_set_that_the_gate_repaired_cannot_leave_later_on_its_own(study, pack):
    study.release(sets={"cohort/complete": people(range(97)), f"{DEATHS}#2": people(range(28))})
    assert study.release(**pack).code == 4


def test_an_unlike_output_about_nearly_the_same_people_warns(released):
    released.run(deaths=[range(60)], sets={"events/death+mi": people(range(32))})
    findings = findings_of(released)
    assert findings.holds == []
    assert [(match.earlier_key, match.joined) for match in findings.lookalikes] == [(DEATHS, 2)]


def test_a_new_pseudonym_key_does_not_hide_a_difference(study):
    def pack(start, size):
        return {
            "cohort": [range(start, start + size)],
            "deaths": [range(start, start + 30)],
            "traits": [f"day {number}" for number in range(size)],
        }

    study.release(**pack(0, 100))
    assert study.release(**pack(1000, 99)).code == 4
    assert study.release(**pack(2000, 100)).code == 0


def test_an_exception_needs_both_checkers_and_covers_one_pack(released):
    study = released
    study.run(**ONE_FEWER)
    assert "held" in study("approve", by="first").output
    study("approve", "--exception", "An opt-out; the first was never published", by="second")
    assert study("release").code == 4
    study("approve", "--exception", "Agreed", by="first")
    assert study("release").code == 0
    assert "held" not in study.run(**ONE_FEWER).output
    assert study("release").code == 0
    # The rounded files are the same, so the approvals stand, but the exception does not.
    study.run(cohort=[range(98)])
    assert study("release").code == 4


def test_an_exception_does_not_cover_a_later_release(released):
    released.run(cohort=[range(95)])
    released.approve("--exception", "Agreed")
    assert Study(released.workspace, "other").release(cohort=[range(90)]).code == 0
    assert "other-001-training" in released("release").output


def test_rejecting_the_held_file_frees_the_rest(released):
    released.run(deaths=[range(31)])
    released("reject", "--file", "events.csv", "--reason", "One more death", by="first")
    released.approve()
    assert released("release").code == 0
    # The rejected set never left, so it holds nothing later.
    assert released.release(deaths=[range(40)]).code == 0


def test_two_packs_released_at_once_cannot_pass_each_other(study, monkeypatch):
    other = Study(study.workspace, "other")
    study.run()
    other.run(**ONE_FEWER)
    add_entry, refused = ledger.add_entry, []

    def slowly(*arguments, **options):
        time.sleep(0.3)
        return add_entry(*arguments, **options)

    def attempt(job):
        try:
            release(job.folder, load_policy(job.workspace), Actor("third"))
        except ReleaseRefused as error:
            refused.append(str(error))

    monkeypatch.setattr(ledger, "add_entry", slowly)
    threads = [threading.Thread(target=attempt, args=[job]) for job in (study, other)]
    study.approve()
    other.approve()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(study.releases) == len(refused) == 1
    assert "held" in refused[0]


def test_a_new_workspace_does_not_escape_the_machines_ledger(study, machine_policy, tmp_path):
    root = machine_policy()
    study.release()
    elsewhere = Study(training_workspace(tmp_path / "elsewhere"))
    assert elsewhere.release(**ONE_FEWER).code == 4
    assert [path.parent for path in elsewhere.releases] == [root / "out"]
    assert not (study.workspace / "released").exists()


def test_a_workspaces_ledger_counts_after_the_machine_gets_one(released, machine_policy):
    machine_policy()
    assert released.release(**ONE_FEWER).code == 4
    assert released.release(cohort=[range(200)]).code == 0
    assert released.release(cohort=[range(201)]).code == 4


@pytest.mark.parametrize("lost", [".", "000001", "key", "000001/people.npz", "000001/entry.json"])
def test_a_damaged_ledger_stops_every_release(released, lost):
    released.run(cohort=[range(200)])
    released.approve()
    path = released.workspace / "ledger" / lost
    shutil.rmtree(path) if path.is_dir() else path.write_bytes(b"\xff")
    refused = released("release")
    assert (refused.code, "damaged" in refused.output) == (4, True)
    assert "Not yet compared with earlier releases" in released.run(**ONE_FEWER).output


def test_the_ledger_holds_only_keyed_digests(released, tmp_path):
    elsewhere = Study(training_workspace(tmp_path / "elsewhere"))
    elsewhere.release()
    ours, theirs = (
        People.from_file(job.workspace / "ledger" / "000001" / "people.npz")
        for job in (released, elsewhere)
    )
    assert len(ours.ids) == ours.sets[EVERYONE].size == 100
    assert set(ours.ids).isdisjoint(theirs.ids)


def test_an_unchanged_rerun_remembers_its_hold(released, monkeypatch):
    released.run(**ONE_FEWER)
    monkeypatch.setattr(holds, "LedgerCheck", None)
    assert "held" in released.run(**ONE_FEWER).output


@given(*[st.sets(st.integers(0, 25))] * 4)
def test_differences_agree_with_pythons_sets(new, old, new_others, old_others):
    def as_people(members, others):
        ids = np.array(sorted(members | others | {99}), dtype=np.uint64)
        return People(ids, ids[:0], {"set": Members.of(np.isin(ids, list(members)))})

    comparison = Comparison(as_people(new, new_others), as_people(old, old_others))
    found = comparison.within(10, "set", "set")
    expected = (len(new - old), len(old - new)) if len(new ^ old) < 10 else None
    assert (found and (found.joined, found.left)) == expected
