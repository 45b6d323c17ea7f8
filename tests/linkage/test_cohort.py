"""Who is in the cohort, and the flow between the hospital and the TRE."""

import copy
import shutil
from datetime import date

import polars as pl
import pytest

from finesse_sde.linkage.pseudonyms import pseudonyms
from tests.commands import finesse
from tests.linkage.delivery import KEY, small_delivery, study_id, with_mi
from tests.linkage.histories import Death, Episode, Person


def run(delivery):
    finished = finesse("run", delivery.save(), "--until", "outcomes")
    assert finished.code == 0, finished.output
    return finished


def flow(delivery):
    return dict(delivery.result("flow").select("reason", "n").rows())


@pytest.fixture
def hospital(tmp_path):
    """Four people to keep, and one or two for each reason to exclude."""
    people = [with_mi(), Person(), Person(), Person(), *(Person() for _ in range(4))]
    people += [
        Person(traced=False),
        Person(deaths=[Death(date(2010, 6, 14), None)]),
        Person(removal=("EMB", date(2010, 6, 15))),
    ]
    delivery = small_delivery(tmp_path / "hospital", people)
    n = list(delivery.people)
    more = [
        {"nhs_number": n[1], "se_date": "2010-05-01", "indication": "Valve"},
        {"nhs_number": n[2], "se_date": "2010-05-02", "date_of_birth": "1946-03-14"},
        {"nhs_number": n[4], "se_date": "unreadable", "opted_out": "Yes"},
        {"nhs_number": "9990000019"},
        {"nhs_number": "9990000019"},
    ]
    rows = delivery.tables["register.csv"].to_dicts()
    rows += [rows[0] | row for row in more]
    rows[5]["poor_images"], rows[6]["allergy"], rows[7]["date_of_birth"] = "1", "1", "1992-06-16"
    register = pl.DataFrame(rows, infer_schema_length=None)
    delivery.tables["register.csv"] = register.with_columns(
        Surname=pl.lit("Secret"), modality=pl.lit("=exercise"), lvef=pl.lit("55,5")
    )
    delivery.job["extra_predictors"] = ["modality"]
    return delivery


EXPECTED_FLOW = {
    "opted_out": 1,
    "unusable": 1,
    "no_eligible_test": 3,
    "not_traced": 1,
    "death_before_test": 1,
    "no_follow_up": 1,
    "included": 4,
}


def test_each_person_is_counted_under_their_first_reason(hospital):
    run(hospital)
    assert flow(hospital) == EXPECTED_FLOW
    tests = {
        person: (day, age)
        for person, day, age in hospital.result("cohort")
        .select("study_id", "se_date", "age")
        .rows()
    }
    assert tests[hospital.ids[1]] == (date(2010, 6, 15), 65)
    assert tests[hospital.ids[2]] == (date(2010, 5, 2), 64)


def test_a_ragged_row_that_may_hold_an_opt_out_keeps_its_person_out(hospital):
    job_file = hospital.save()
    with (hospital.folder / "register.csv").open("a") as register:
        register.write(f"{next(iter(hospital.people))},1945-03-14,2011-01-01{',Yes' * 20}\n")
    assert finesse("run", job_file, "--until", "outcomes").code == 0
    assert flow(hospital) == EXPECTED_FLOW | {"unusable": 2, "included": 3}


def test_the_hospital_is_told_what_to_correct(hospital):
    assert finesse("pseudonymise", hospital.save()).code == 0
    listed = [
        (r["line"], r["nhs_number"])
        for r in hospital.rows_of("identifiable/records_to_correct.csv")
    ]
    twice_born = list(hospital.people)[2]
    assert listed == [
        ("4", twice_born),
        ("14", twice_born),
        ("16", "9990000019"),
        ("17", "9990000019"),
    ]


def at_the_tre(hospital, tmp_path):
    job = copy.deepcopy(hospital.job)
    hospital.job["inputs"] = {"stress_echo": job["inputs"].pop("stress_echo")}
    assert finesse("pseudonymise", hospital.save()).code == 0
    tre = copy.copy(hospital)
    tre.folder, tre.job = tmp_path / "tre", job
    tre.tables = {name: table for name, table in hospital.tables.items() if name != "register.csv"}
    del job["key_file"]
    job["inputs"]["cohort"] = {"path": "cohort.csv"}
    tre.folder.mkdir()
    shutil.copy(hospital.work / "restricted/pseudonymised_cohort.csv", tre.folder / "cohort.csv")
    return tre


def test_two_sites_get_the_outcomes_of_one(hospital, tmp_path):
    run(hospital)
    tre = at_the_tre(hospital, tmp_path)
    run(tre)
    for table in ("cohort", "flow", "events", "outcomes", "windows", "history"):
        assert tre.result(table).equals(hospital.result(table)), table
    sent = (tre.folder / "cohort.csv").read_text()
    assert not [text for text in (*hospital.people, "1945-03-14", "Secret", ",=") if text in sent]
    assert not (tre.work / "identifiable").exists()
    for_nhs_england = hospital.rows_of("identifiable/nhs_england_cohort.csv")
    assert len(for_nhs_england) == 7
    assert all(
        study_id(r["NHS_NO"]) == r["UNIQUE_REFERENCE"] and r["STATUS"] == "add"
        for r in for_nhs_england
    )


def test_a_cohort_that_lost_rows_on_the_way_is_refused(hospital, tmp_path):
    tre = at_the_tre(hospital, tmp_path)
    lines = (tre.folder / "cohort.csv").read_text().splitlines(keepends=True)
    (tre.folder / "cohort.csv").write_text("".join(lines[:-1]))
    finished = finesse("run", tre.save())
    assert (finished.code, "6 of the 7 rows" in finished.output) == (3, True)


def holding(folder, person):
    def text(file):
        return (
            str(pl.read_parquet(file).rows())
            if file.suffix == ".parquet"
            else file.read_bytes().decode(errors="replace")
        )

    return [file.name for file in folder.rglob("*") if file.is_file() and person in text(file)]


def test_a_later_opt_out_leaves_every_derived_file(hospital, tmp_path):
    tre = at_the_tre(hospital, tmp_path)
    assert finesse("run", tre.save(), "--until", "features").code == 0
    assert "features.parquet" in holding(tre.work, tre.ids[0])
    (tre.folder / "gone.txt").write_text(f"study_id\r\n{tre.ids[0].upper()}\r\n")
    tre.job["inputs"]["opt_outs"] = "gone.txt"
    run(tre)
    assert holding(tre.work, tre.ids[0]) == []
    assert flow(tre) == EXPECTED_FLOW | {"opted_out": 2, "included": 3}


def test_the_opt_out_reply_lists_those_who_may_be_kept(hospital):
    numbers = list(hospital.people)
    hospital.job["inputs"]["opt_out_reply"] = "reply.dat"
    hospital.save()
    (hospital.folder / "reply.dat").write_text("".join(f"{n},\n" for n in numbers[1:]))
    run(hospital)
    assert holding(hospital.work, hospital.ids[0]) == holding(hospital.work, numbers[0]) == []
    assert flow(hospital) == EXPECTED_FLOW | {"opted_out": 2, "included": 3}
    (hospital.folder / "reply.dat").write_text(f"{numbers[0]},\n")
    finished = finesse("pseudonymise", hospital.save())
    assert (finished.code, "may be kept" in finished.output) == (3, True)


def test_pseudonyms_are_hmacs():
    numbers = ["9990000018", "9434765919"]
    assert pseudonyms(pl.Series(numbers), KEY).to_list() == [study_id(number) for number in numbers]


def test_open_pseudonymisers_published_digest(tmp_path):
    delivery = small_delivery(tmp_path, [Person(born=date(1973, 11, 29))])
    delivery.alter("register.csv", nhs_number=pl.lit("943 476 5919"))
    digest = "ED72F814B7905F3D3958749FA90FE657C101EC657402783DB68CBE3513E76087"
    delivery.alter("demographics.txt", STUDY_ID=pl.lit(digest))
    fields = {"NHSNumber": "nhs_number", "DOB": "date_of_birth"}
    delivery.job |= {"key_file": "salt.txt", "linkage": {"open_pseudonymiser": {"fields": fields}}}
    (tmp_path / "salt.txt").write_text("mackerel\n")
    run(delivery)
    assert delivery.result("cohort")["study_id"].to_list() == [digest]


def test_a_job_adds_an_outcome_and_explain_shows_why(tmp_path):
    failure = Episode(
        date(2011, 1, 5), date(2011, 1, 9), ["I500", "I219"], admitted=date(2011, 1, 5)
    )
    carried = Episode(
        date(2011, 1, 20),
        date(2011, 1, 20),
        ["I251", "I219"],
        key="2",
        method="11",
        procedures=[("K752", None)],
    )
    delivery = small_delivery(tmp_path, [Person(episodes=[failure, carried])])
    delivery.job["rules"] = {
        "admissions": {"heart_failure": {"diagnoses": ["I50", "I11.0"], "position": "primary"}},
        "composites": {"failure_or_death": ["heart_failure", "all_cause_death"]},
    }
    run(delivery)
    ends = dict(
        delivery.result("outcomes").filter(status="event").select("outcome", "end_date").rows()
    )
    assert ends["heart_failure"] == ends["failure_or_death"] == date(2011, 1, 5)
    story = finesse("explain", delivery.save(), delivery.ids[0]).output
    assert "-> Heart failure on 2011-01-05: after the test" in story
    assert "x  Myocardial infarction: taken as the MI already counted" in story
    assert "x  Unplanned revascularisation: the stay did not begin as an emergency" in story
    assert "[HES_APC_201099.txt, line 3]" in story
    number = next(iter(delivery.people))
    refused = finesse("explain", delivery.save(), number)
    assert (refused.code, number in refused.output) == (2, False)


def test_history_is_unknown_where_the_files_do_not_reach(tmp_path):
    def tested(day, mi_ended):
        return Person(tested=day, episodes=[Episode(mi_ended, mi_ended, ["I210"])])

    day = date(2011, 6, 15)
    people = [
        tested(day, date(2011, 6, 14)),
        tested(day, date(2011, 6, 16)),
        tested(day, date(2010, 6, 15)),
        tested(day, date(2010, 6, 14)),
        tested(date(2011, 3, 31), date(2010, 6, 15)),
    ]
    delivery = small_delivery(tmp_path, people)
    delivery.job["rules"] = {"look_back_years": 1}
    run(delivery)
    history = {
        (person, year): mi
        for person, year, mi in delivery.result("history")
        .select("study_id", "landmark", "history_mi")
        .rows()
    }
    assert [history[person, 0] for person in delivery.ids] == [True, False, True, False, None]
    assert [history[delivery.ids[1], year] for year in (1, 3)] == [True, None]


def test_a_ready_table_keeps_no_nhs_number(tmp_path):
    delivery = small_delivery(tmp_path, [Person()] * 3)
    delivery.tables = {
        "t.csv": pl.DataFrame(
            {"ID": list(delivery.people), "Died?": ["Yes", "No", "0"], "EF": ["55,5", "", "60"]}
        )
    }
    delivery.job["inputs"] = {
        "table": {"path": "t.csv", "id": "id", "event": "died", "predictors": ["ef"]}
    }
    assert finesse("run", delivery.save(), "--until", "table").code == 0
    assert sorted(delivery.result("table").rows()) == sorted(
        zip(delivery.ids, [1, 0, 0], [55.5, None, 60], strict=True)
    )
    del delivery.job["key_file"]
    finished = finesse("run", delivery.save(), "--until", "table")
    assert (finished.code, "NHS numbers" in finished.output) == (3, True)
