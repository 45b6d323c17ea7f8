import pytest

from finesse_sde.reports.rule_wording import codes, definition_rows
from finesse_sde.settings.job import Job
from finesse_sde.settings.rules import Rules

INPUTS = {
    "stress_echo": {"path": "register.csv"},
    "hes_apc": {"path": "hes.txt", "complete_to": "2024-03-31"},
    "deaths": {"path": "deaths.txt", "complete_to": "2024-09-30"},
}


def definitions(**settings):
    job = Job.model_validate({"name": "study", "inputs": INPUTS, **settings})
    return {row["name"]: row for row in definition_rows(job)}


def changed(rows):
    return [name for name, row in rows.items() if row["default"]]


def each_rule_changed(rules):
    """Copies of the rules, each differing in one value."""
    for key, value in rules.items():
        if isinstance(value, dict):
            yield from ({key: change} for change in each_rule_changed(value))
        elif isinstance(value, bool):
            yield {key: not value}
        elif isinstance(value, int):
            yield {key: value + 1}
        elif isinstance(value, str):
            yield {key: "any" if value == "primary" else "primary"}
        elif value:
            yield {key: value[:-1] or ["411" if key == "icd9_codes" else "Z99"]}


def test_the_defaults_are_stated_with_the_jobs_dates():
    rows = definitions()
    assert changed(rows) == []
    assert "OPCS-4 K40–K46, K49, K50 or K75" in rows["unplanned_revasc"]["definition"]
    assert rows["censoring"]["definition"] == (
        "Deaths are followed to 30 September 2024, and all other outcomes to 31 March 2024."
    )
    assert rows["mace3"]["definition"] == (
        "The first of cardiovascular death, myocardial infarction and stroke."
    )


def test_a_change_to_any_rule_is_marked():
    # `continuing_reasons` decides only a warning, and no result.
    defaults = Rules.model_validate({}).model_dump(exclude={"labels", "continuing_reasons"})
    changes = [*each_rule_changed(defaults), {"blanking_days": {"unplanned_revasc": 90}}]
    assert len(changes) > 40
    assert [change for change in changes if not changed(definitions(rules=change))] == []


def test_a_new_outcome_is_marked_and_a_new_label_is_not():
    rules = {"admissions": {"heart_failure": {"diagnoses": ["I50"]}}, "labels": {"mi": "MI"}}
    assert changed(definitions(rules=rules)) == ["heart_failure"]


def test_only_the_outcomes_in_use_are_defined_with_their_parts():
    rows = definitions(outcomes=["mace3"])
    defined = [name for name, row in rows.items() if row["topic"] == "Outcomes"]
    assert defined == ["cv_death", "mi", "stroke", "mace3"]


@pytest.mark.parametrize(
    ("prefixes", "words"),
    [
        (["I21", "I22"], "I21 or I22"),
        (["I23", "I21", "I22", "I241"], "I21–I23 or I24.1"),
        (["I98", "I99", "J00"], "I98, I99 or J00"),
    ],
)
def test_codes_are_written_as_clinicians_write_them(prefixes, words):
    assert codes(prefixes) == words
