"""The SQL against a second statement of the rules."""

import itertools
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from finesse_sde.linkage.derivation import LinkedRows, deriving
from finesse_sde.runner.execution import run_steps
from finesse_sde.settings.job import load_job
from finesse_sde.settings.rules import Rules
from finesse_sde.studies import linked
from tests.linkage import plain_rules
from tests.linkage.delivery import Delivery
from tests.linkage.histories import (
    DEATHS_END,
    HES_END,
    Person,
    create_interleaved_person,
    crowded_person,
)

DEFAULTS = Rules.model_validate({})


def read(delivery):
    """Read the files as a job does, without judging a delivery that no hospital would send."""
    job = load_job(delivery.save())
    steps = list(itertools.takewhile(lambda step: step.name != "validate", linked.steps(job)))
    run_steps(job, steps, quiet=True)
    extracts = job.folder.restricted / "extracts"
    reading = [step for step in steps if step.group]
    files = [(s.settings["file"]["dataset"], extracts / s.name) for s in reading]
    return LinkedRows(extracts / "eligible.parquet", files, [], HES_END, DEATHS_END, False)


def from_sql(rows, rules=DEFAULTS):
    with deriving(rows, rules, rules.outcome_names, None) as database:
        events, outcomes = (database.fetch(name).drop("person") for name in ("events", "outcomes"))
        windows = database.fetch("windows")
    statuses = windows.group_by("study_id", "outcome").agg(windows="status")
    results = {person: (set(), {}) for person in outcomes["study_id"]}
    for person, event, day, _ in events.rows():
        results[person][0].add((event, day))
    for person, outcome, status, end, _, in_windows in outcomes.join(
        statuses, on=["study_id", "outcome"]
    ).rows():
        results[person][1][outcome] = (status, end, *in_windows)
    return results


def from_python(delivery):
    results = (plain_rules.results_of(p, HES_END, DEATHS_END) for p in delivery.people.values())
    return {person: result for person, result in zip(delivery.ids, results, strict=True) if result}


def assert_agree(delivery, rows):
    ours, expected = from_sql(rows), from_python(delivery)
    for person, history in zip(delivery.ids, delivery.people.values(), strict=True):
        assert ours.get(person) == expected.get(person), history


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(st.lists(st.randoms(use_true_random=False).map(crowded_person), min_size=10, max_size=20))
def test_the_sql_agrees_on_generated_histories(people):
    with tempfile.TemporaryDirectory() as folder:
        delivery = Delivery(Path(folder), [Person(), *people])
        assert_agree(delivery, read(delivery))


def crowd(folder, seed, size):
    source = random.Random(seed)
    delivery = Delivery(folder, [crowded_person(source) for _ in range(size)])
    return delivery, read(delivery)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    delivery, rows = crowd(tmp_path_factory.mktemp("crowd"), seed=1, size=2500)
    return delivery, rows, from_python(delivery)


def test_the_sql_agrees_on_a_crowd(crowded):
    delivery, rows, expected = crowded
    assert_agree(delivery, rows)
    assert {event for events, _ in expected.values() for event, _ in events} == set(
        plain_rules.SINGLE
    )


def test_the_sql_agrees_on_interleaved_spells(tmp_path):
    source = random.Random(3)
    delivery = Delivery(tmp_path, [create_interleaved_person(source) for _ in range(1500)])
    assert_agree(delivery, read(delivery))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2, 6))
def test_the_sql_agrees_on_larger_crowds(tmp_path, seed):
    assert_agree(*crowd(tmp_path, seed, size=25_000))


THRESHOLDS = [
    ("stays", "transfer_days"),
    *(
        ("mi", name)
        for name in (
            "washout_days",
            "certificate_mentions",
            "certificate_washout_days",
            "fatal_within_days",
        )
    ),
    ("stroke", "washout_days"),
    ("stroke", "certificate_washout_days"),
]
NEIGHBOURS = {
    ("leaving_reasons",): ["TRA", "ORR"],
    ("stays", "transfer_places"): ["50", "54"],
    ("stays", "transfer_methods"): ["2A", "2C", "80", "82"],
    ("stays", "emergency_methods"): ["20", "26", "27", "29", "81"],
    ("cv_death", "codes"): ["H95", "J00"],
    ("mi", "codes"): ["I20", "I23"],
    ("mi", "recurrence_codes"): ["I21"],
    ("stroke", "codes"): ["I59", "I62", "I65"],
    ("admissions", "unplanned_revasc", "procedures"): ["K39", "K47", "K48", "K51", "K74", "K76"],
    ("admissions", "angina_admission", "diagnoses"): ["I199", "I201"],
    ("composites", "mace3"): ["all_cause_death"],
    ("composites", "mace4"): ["angina_admission"],
    ("composites", "mace5"): [],
}
SWITCHES = {
    ("mi", "position"): "primary",
    ("stroke", "position"): "primary",
    ("admissions", "unplanned_revasc", "emergency"): False,
    ("admissions", "angina_admission", "emergency"): False,
    ("admissions", "angina_admission", "position"): "any",
    ("admissions", "angina_admission", "without_mi"): False,
    ("count_in_index_stay",): True,
    ("blanking_days",): {"unplanned_revasc": 1},
}


def default_at(path):
    value = DEFAULTS.model_dump()
    for key in path:
        value = value[key]
    return value


def one_step_changes():
    yield from SWITCHES.items()
    for path in THRESHOLDS:
        yield from ((path, default_at(path) + step) for step in (-1, 1))
    for path, neighbours in NEIGHBOURS.items():
        codes = default_at(path)
        yield from ((path, [*codes, code]) for code in neighbours)
        for gone in codes if len(codes) < 20 else (codes[0], codes[-1]):
            if len(codes) > 1:
                yield path, [code for code in codes if code != gone]
    for place, year in enumerate(DEFAULTS.windows):
        yield ("windows",), [*DEFAULTS.windows[:place], year + 1, *DEFAULTS.windows[place + 1 :]]


def assert_noticed(crowded, path, value):
    _, rows, expected = crowded
    for key in reversed(path):
        value = {key: value}
    assert from_sql(rows, Rules.model_validate(value)) != expected


@pytest.mark.parametrize(("path", "value"), list(one_step_changes())[::8], ids=str)
def test_a_change_of_one_step_is_noticed(crowded, path, value):
    assert_noticed(crowded, path, value)


@pytest.mark.slow
@pytest.mark.parametrize(("path", "value"), list(one_step_changes()), ids=str)
def test_every_change_of_one_step_is_noticed(crowded, path, value):
    assert_noticed(crowded, path, value)
