"""History, interleaved spells, removal reasons and ICD-9 causes, on worked examples."""

import csv
import json
from dataclasses import replace
from datetime import date

import polars as pl
import pytest

from finesse_sde.contracts.death_notifications import parse_month_end
from finesse_sde.contracts.icd9_causes import merge_icd9_causes
from finesse_sde.linkage.derivation import deriving
from tests.linkage.delivery import Delivery, small_delivery
from tests.linkage.histories import Death, Episode, Person
from tests.linkage.test_rules import DEFAULTS, from_sql, read
from tests.linkage.verdicts import get_end_dates, get_refusal, read_end_dates, run_to_outcomes

TEST_DAY = Person().tested


def derive_history(directory, episodes):
    """Return the conditions of a person for each episode, by landmark."""
    delivery = Delivery(directory, [Person(episodes=[episode]) for episode in episodes])
    rows = replace(read(delivery), covered_years=range(2000, 2024))
    with deriving(rows, DEFAULTS, DEFAULTS.outcome_names, None) as database:
        history = database.fetch("history").select("study_id", "landmark", "lists")
    conditions = {(key, landmark): set(lists) for key, landmark, lists in history.rows()}
    return {year: [conditions[key, year] for key in delivery.ids] for year in (0, 1)}


def test_an_episode_that_starts_on_the_day_of_the_test_is_history_only_at_a_landmark(tmp_path):
    landmark_day = date(2011, 6, 15)
    spans = [
        (date(2010, 6, 14), TEST_DAY),
        (TEST_DAY, TEST_DAY),
        (landmark_day, landmark_day),
        (landmark_day, date(2011, 6, 16)),
    ]
    history = derive_history(tmp_path, [Episode(*span, ["I251"]) for span in spans])
    assert list(map(bool, history[0])) == [True, False, False, False]
    assert list(map(bool, history[1])) == [True, True, True, False]


def test_kidney_disease_is_found_in_every_edition_of_icd10(tmp_path):
    day = date(2009, 3, 2)
    listed, unlisted = ["N180", "N188", "N189", "I120", "N183", "N185"], ["N181", "N179"]
    history = derive_history(tmp_path, [Episode(day, day, [code]) for code in listed + unlisted])
    assert history[0] == [{"history_kidney_disease"}] * len(listed) + [set()] * len(unlisted)


@pytest.mark.parametrize(
    ("condition", "file_name"),
    [
        ("heart_failure", "caliber_ICD_hf.csv"),
        ("mi", "opencodelists_user-RochelleKnight-ami_icd10.csv"),
    ],
)
def test_a_history_list_includes_the_published_codes(shared, condition, file_name):
    with (shared / "data/more-datasets" / file_name).open(encoding="utf-8") as file:
        codes = [row.get("ICD10code") or row["code"] for row in csv.DictReader(file)]
    prefixes = tuple(DEFAULTS.history[condition].diagnoses)
    assert len(codes) > 3
    assert [code for code in codes if not code.replace(".", "").startswith(prefixes)] == []


def test_day_cases_elsewhere_do_not_split_a_spell(tmp_path):
    def create_episode(first, last, code, **fields):
        return Episode(date(2011, 3, first), date(2011, 3, last), [code], str(first), **fields)

    admitted = date(2011, 3, 1)
    elsewhere = {"provider": "RTH00", "method": "12"}
    spell = [
        create_episode(1, 5, "I214", admitted=admitted),
        create_episode(3, 3, "I251", **elsewhere),
        create_episode(5, 9, "R074", admitted=admitted),
        create_episode(7, 7, "I251", procedures=[("K751", None)], **elsewhere),
        create_episode(9, 12, "I200", admitted=admitted),
    ]
    after_discharge = [*spell[:-1], create_episode(10, 12, "I200", admitted=admitted)]
    delivery = Delivery(tmp_path, [Person(episodes=spell), Person(episodes=after_discharge)])
    results = from_sql(read(delivery))
    events = [{event for event, _ in results[key][0]} for key in delivery.ids]
    assert events == [{"mi", "nonfatal_mi"}, {"mi", "nonfatal_mi", "angina_admission"}]


def test_removal_reasons_and_notified_deaths(tmp_path):
    day, end = date(2011, 2, 10), date(2013, 3, 31)
    people = [Person(removal=(reason, day)) for reason in ("SCT", "TRA", "CGA", "QQ")]
    people += [Person(formal_death=day) for _ in range(2)] + [Person()]
    delivery = small_delivery(tmp_path, people)
    statuses = pl.Series([None] * 4 + ["2", "U", "1"])
    delivery.alter("demographics.txt", DEATH_NOTIFICATION_STATUS=statuses)
    output = " ".join(run_to_outcomes(delivery).output.split())
    assert "line 5, column derived_rfr: Rows with an unknown removal reason: 1" in output
    assert "QQ" not in output
    expected = dict(enumerate([day, end, end, end, date(2011, 2, 28), end, end]))
    assert read_end_dates(delivery, "all_cause_death", "censored") == expected
    counts = json.loads((delivery.work / "restricted/linkage.json").read_text())["counts"]
    assert [count["n"] for count in counts if "followed past" in count["label"]] == [2, 1, 1]


def test_a_month_of_death_is_read_however_it_was_saved():
    months = [
        "201202",
        "2012-02",
        "201202.0",
        "201,202",
        "20120203",
        "02/2012",
        "01/02/2012",
        "Feb-12",
    ]
    parsed = pl.DataFrame({"month": [*months, "2012", "soon"]}).select(parse_month_end("month"))
    assert parsed.to_series().to_list() == [date(2012, 2, 29)] * len(months) + [None, None]


def test_an_icd9_code_is_read_however_it_was_saved_or_is_marked_as_unreadable():
    codes = ["4109", "4109.0", "4,109", "E8889", "41.0", "4.109E+03", "NULL"]
    cells = pl.DataFrame({"s_underlying_cod_icd9": codes}).with_columns(
        s_underlying_cod_icd10=pl.lit(None, pl.String)
    )
    expected = [*["ICD9:4109"] * 3, "ICD9:E8889", "ICD9:?", "ICD9:?", None]
    assert merge_icd9_causes(cells)["s_underlying_cod_icd10"].to_list() == expected


def create_icd9_delivery(directory, deaths):
    people = [Person(date(2000, 4, 3), deaths=[death]) for death in deaths]
    end = date(2001, 3, 31)
    return Delivery(directory, people, yearly=True, hes_end=end, deaths_end=end)


def test_icd9_causes_are_classified_in_either_column(tmp_path):
    early, late = date(2000, 12, 31), date(2001, 1, 1)
    deaths = [Death(early, early, "") for _ in range(5)]
    deaths += [Death(early, early, "436"), Death(early, early, "C349"), Death(late, late, "410")]
    delivery = create_icd9_delivery(tmp_path, deaths)
    delivery.alter(
        "deaths.txt",
        S_UNDERLYING_COD_ICD9=pl.Series(
            ["410.9", "4599", "0410", "460", "1629", None, "410", None]
        ),
        ICD9_ORIG_MENTION_1=pl.Series([None] * 4 + ["4109"] + [None] * 3),
    )
    assert set(get_end_dates(delivery, "cv_death")) == {0, 1, 5}
    assert set(read_end_dates(delivery, "mi")) == {0, 4}
    assert set(read_end_dates(delivery, "stroke")) == {5}
    delivery.job["rules"] = {"cv_death": {"codes": ["I20-I25"]}}
    assert "`rules.cv_death.icd9_codes`" in get_refusal(delivery)
    delivery.job["rules"]["cv_death"]["icd9_codes"] = ["410-414"]
    assert set(get_end_dates(delivery, "cv_death")) == {0}


def test_an_early_death_with_no_column_for_its_cause_is_refused(tmp_path):
    delivery = create_icd9_delivery(tmp_path, [Death(date(2000, 8, 1), None, "")])
    assert "No column is headed s_underlying_cod_icd9" in get_refusal(delivery)
