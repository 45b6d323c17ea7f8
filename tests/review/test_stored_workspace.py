"""A workspace of made-up people in the first stored formats. Never write it again: add another."""

import shutil
from pathlib import Path

import pytest

from finesse_sde.core.files import read_json, write_json
from finesse_sde.review.case import Case
from finesse_sde.review.pack import claims_file, facts_file
from finesse_sde.settings.policy import load_policy
from tests.commands import finesse
from tests.review.packs import Study

STORED = Path(__file__).resolve().parents[2] / "fixtures" / "workspace_v1"


@pytest.fixture
def study(tmp_path):
    return Study(shutil.copytree(STORED, tmp_path / "work"))


def test_its_trail_verifies_and_grows(study):
    listed = finesse("audit", study.workspace)
    assert (listed.code, "exception: A late registration" in listed.output) == (0, True)
    study.run()
    assert finesse("audit", study.workspace).code == 0


@pytest.mark.parametrize(("command", "code"), [("status", 0), ("review", 4), ("release", 4)])
def test_an_earlier_versions_pack_is_not_taken_for_a_changed_one(study, command, code):
    study.run()
    facts = facts_file(study.folder)
    write_json(facts, read_json(facts) | {"format_version": 1})
    claims_file(study.folder).unlink()
    told = study(command)
    assert told.code == code
    assert "Another version" in told.output and "finesse run" in told.output


def test_its_decisions_still_count(study):
    assert "first rejected report.html: Not needed again" in study.run().output
    decisions = Case(study.folder, load_policy(study.workspace)).decisions
    assert decisions.state_of("sizes.csv") == "approved"


def test_its_ledger_still_knows_its_people(study):
    rekeyed = {"cohort": [range(500, 599)], "deaths": [range(500, 560)]}
    assert "held" in study.run(**rekeyed, traits=[f"day {n}" for n in range(99)]).output
    assert "study-001-training and study-002-training" in study.release(cohort=[range(99)]).output
    assert "study-003-training" in study.release(deaths=[range(31)]).output


@pytest.mark.parametrize("name", ["audit/trail.jsonl", "ledger/000001/entry.json"])
def test_a_later_format_asks_for_an_upgrade(study, name):
    path = study.workspace / name
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 99'))
    refused = finesse("audit", study.workspace)
    assert (refused.code, "Upgrade" in refused.output) == (2, True)
