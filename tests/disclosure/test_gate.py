import json
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finesse_sde.core.errors import ReleaseRefused, UsageError
from finesse_sde.core.files import sha256_file
from finesse_sde.disclosure import gate
from finesse_sde.disclosure.facts import write_facts
from finesse_sde.disclosure.gate import control
from finesse_sde.disclosure.labels import Labels
from finesse_sde.results import kinds
from finesse_sde.results.exact import exact_tables
from finesse_sde.results.rows import infos_of
from finesse_sde.results.tables import Tables
from finesse_sde.settings.disclosure import DisclosureRules, JobDisclosure
from tests.disclosure.cohorts import ABOUT, RULES, flow, people, released, small_study

POLICIES = [
    DisclosureRules(preset="hes"),
    DisclosureRules(preset="opensafely"),
    DisclosureRules(threshold=12),
    DisclosureRules(threshold=20, round_to=10, min_candidates=5),
]


@pytest.mark.parametrize(
    ("preset", "printed"),
    [
        ("nhs_sde", ["*", "*", "*", "*", "*", "10", "10", "15"]),
        ("hes", ["0", "*", "*", "10", "10", "10", "10", "15"]),
        ("opensafely", ["0", "[REDACTED]", "[REDACTED]", "10", "10", "10", "10", "15"]),
    ],
)
def test_each_preset_prints_counts_as_its_owner_does(preset, printed):
    steps = flow(people(101), 0, 1, 7, 8, 9, 10, 12, 13)
    counts = released(steps, rules=DisclosureRules(preset=preset))["flow"]["n"].to_list()
    assert counts[1:] == [*printed, "25" if preset == "nhs_sde" else "10", "100"]
    assert int(counts[0]) == sum(int(count) for count in counts[1:] if count.isdigit())


@given(st.lists(st.integers(0, 9), min_size=1, max_size=7))
def test_the_number_assessed_takes_in_hidden_steps_that_add_up(steps):
    assessed, *counts = released(flow(people(1485), *steps))["flow"]["n"]
    assert counts[: len(steps)] == ["*"] * len(steps)
    assert abs(int(assessed) - 1485 - sum(steps)) <= 4
    if sum(steps) < 5 or sum(steps) >= 10:
        assert int(assessed) == sum(int(count) for count in counts if count != "*")


@pytest.mark.parametrize("step_count", [1, 2])
@pytest.mark.parametrize("size", range(18, 23))
def test_hidden_steps_each_keep_three_values_even_if_the_size_is_known(size, step_count):
    by_export = {}
    for steps in product(range(10), repeat=step_count):
        counts = tuple(released(flow(people(size), *steps))["flow"]["n"])
        assert abs(int(counts[0]) - size - sum(steps)) <= 4
        by_export.setdefault(counts, set()).add(steps[0])
    assert min(map(len, by_export.values())) >= 3


@pytest.mark.parametrize("empty", [1, 4])
def test_hidden_steps_keep_three_values_when_a_reader_knows_that_others_are_empty(empty):
    """The definitions can show it: nobody is untraced where tracing is assumed."""
    by_export = {}
    for steps in product(range(10), repeat=2):
        counts = tuple(released(flow(people(20), *steps, *[0] * empty))["flow"]["n"])
        by_export.setdefault(counts, set()).add(steps[0])
    assert min(map(len, by_export.values())) >= 3


@given(st.integers(0, 300), st.sampled_from([RULES, *POLICIES]))
def test_a_label_covers_exactly_the_counts_that_print_it(count, rules):
    labels = Labels(rules)
    low, high = labels.covers(count)
    assert [n for n in range(330) if labels.of(n) == labels.of(count)] == list(range(low, high + 1))


@pytest.mark.parametrize(
    "looser",
    [
        {"threshold": 8},
        {"round_to": 3},
        {"round_to": 7},
        {"hide_zeros": False},
        {"min_candidates": 2},
    ],
)
def test_a_job_cannot_loosen_the_policy(looser):
    with pytest.raises(UsageError, match=f"disclosure.{next(iter(looser))}.* would loosen"):
        RULES.tightened(JobDisclosure(**looser))


def test_a_job_can_tighten_the_policy():
    tighter = {"threshold": 20, "round_to": 10, "hide_zeros": True, "allow_coefficients": False}
    rules = DisclosureRules(preset="hes").tightened(JobDisclosure(**tighter))
    assert rules.model_dump(include=set(tighter)) == tighter
    with pytest.raises(UsageError, match="would loosen"):
        rules.tightened(JobDisclosure(allow_coefficients=True))


@pytest.mark.parametrize("rules", POLICIES)
def test_every_policy_gives_tables_with_the_exact_tables_columns(rules):
    for seed in range(6):
        results = small_study(seed)
        tables = released(*results, rules=rules)
        for result in results:
            for info, table in zip(infos_of(result), exact_tables(result), strict=True):
                assert tables.get(info.name) is None or tables[info.name].columns == table.columns
        assert tables["outcome_totals"] is not None


def test_a_kind_with_no_rule_is_refused():
    @dataclass(frozen=True, kw_only=True)
    class Residuals(kinds.Notes):
        pass

    with pytest.raises(ReleaseRefused, match="no rule for Residuals"):
        released(Residuals(name="residuals", table=pl.DataFrame({"value": [1.5]}), **ABOUT))


def test_results_for_the_analyst_leave_no_trace():
    private = kinds.AnalystOnly(name="private", table=people(30), **ABOUT)
    assert list(released(private)) == ["disclosure_rules"]


@pytest.mark.parametrize("column", ["n", "n_events", "study_id"])
def test_notes_cannot_carry_counts_or_people(column):
    notes = kinds.Notes(name="notes", table=pl.DataFrame({column: ["15"]}), **ABOUT)
    assert released(notes)["notes"] is None


@pytest.mark.parametrize("count", ["5", "12", "0", "-10", "10.0"])
def test_a_rule_that_lets_a_count_through_stops_the_pack(monkeypatch, count):
    monkeypatch.setitem(gate._RULES, kinds.Flow, lambda *_: [pl.DataFrame({"n_kept": [count]})])
    with pytest.raises(ReleaseRefused, match="uncontrolled"):
        released(flow(people(20), 0))


def test_two_tables_cannot_share_a_file():
    with pytest.raises(ReleaseRefused, match="Two tables are called index"):
        released(replace(flow(people(20), 0), name="index"))


def test_too_few_people_give_a_pack_that_says_so(tmp_path):
    control(small_study(0, n=9), RULES).write(tmp_path, lambda tables: "")
    tables = Tables(tmp_path)
    assert [info.name for info in tables] == ["disclosure_rules"]
    assert {info.notes for info in tables.absent} == {"It describes too few people."}


def test_the_facts_cover_every_file_and_stay_outside_the_pack(tmp_path):
    results = small_study(4)
    for run in ("first", "second"):
        pack = control(results, RULES)
        pack.write(tmp_path / run, lambda tables: ",".join(info.name for info in tables))
        write_facts(pack, tmp_path / run, tmp_path / "facts")
    facts = json.loads((tmp_path / "facts" / "facts.json").read_text())
    files = {file["file"]: file for file in facts["files"]}
    assert {name: file["sha256"] for name, file in files.items()} == {
        path.name: sha256_file(path) for path in (tmp_path / "first").iterdir()
    }
    curves = files["outcome_curves.csv"]
    assert min(found["candidates"] for found in curves["audit"]["ranges"]) >= 3
    assert curves["curve_gaps"] and "outcome_curves.csv" in files["report.html"]["sources"]

    sets = pl.read_parquet(tmp_path / "facts" / "people.parquet")
    strokes = results[2].follow_up.filter(outcome="stroke", event=1)["study_id"]
    assert "events/stroke" in curves["sets"]
    assert sets.filter("events/stroke")["study_id"].to_list() == sorted(strokes)
    assert not any("person0" in path.read_text() for path in (tmp_path / "first").iterdir())


def test_the_order_of_people_does_not_matter():
    results = small_study(9)
    order = np.random.default_rng(0).permutation(len(results[0].people))
    shuffled = released(*(replace(result, people=result.people[order]) for result in results))
    assert all(table.equals(shuffled[name]) for name, table in released(*results).items())
