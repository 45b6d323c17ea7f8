"""Opt-outs fail closed: a doubtful list stops the job, and a stopped job still honours them."""

import csv
import shutil
import subprocess
import sys

import polars as pl
import pytest

from finesse_sde.core.files import files_under
from finesse_sde.core.written_files import WrittenFiles
from tests.commands import finesse
from tests.linkage.delivery import small_delivery
from tests.linkage.histories import Person

ROW = pl.int_range(pl.len())
COHORT_FILE = "identifiable/nhs_england_cohort.csv"
REQUEST = "identifiable/opt_out_check.dat"
CORRECTIONS = "identifiable/records_to_correct.csv"


@pytest.fixture
def site(tmp_path):
    return small_delivery(tmp_path, [Person() for _ in range(30)])


@pytest.fixture
def table_site(site):
    site.tables = {"t.csv": pl.DataFrame({"ref": [f"P.{n}" for n in range(12)], "y": [0, 1] * 6})}
    site.alter("t.csv", x=ROW % 5)
    table = {"path": "t.csv", "id": "ref", "event": "y", "predictors": ["x"]}
    site.job["inputs"] = {"table": table}
    return site


def run_command(site, command="pseudonymise", *options, expected_code=0):
    finished = finesse(command, site.save(), *options)
    assert finished.code == expected_code, finished.output
    return finished.output


def set_list(site, key, lines, **settings):
    (site.folder / f"{key}.txt").write_text("".join(f"{line}\n" for line in lines))
    site.job["inputs"][key] = {"path": f"{key}.txt", **settings}


def find_files_with(site, *texts):
    def read_text(path):
        if path.suffix == ".parquet":
            return str(pl.read_parquet(path).rows())
        return path.read_text(errors="replace")

    return {
        path.relative_to(site.work.parent).as_posix().removeprefix("study/")
        for path in files_under(site.work.parent)
        if any(text in read_text(path) for text in texts)
    }


def read_deletions(site, path=COHORT_FILE):
    return [row["NHS_NO"] for row in site.rows_of(path) if row["STATUS"] == "delete"]


def opt_out_by_list(site):
    set_list(site, "opt_outs", [site.ids[0].upper()])


def opt_out_by_flag(site):
    site.alter("register.csv", opted_out=pl.when(ROW == 0).then(pl.lit("Y")))


def opt_out_by_reply(site):
    set_list(site, "opt_out_reply", list(site.people)[1:])
    site.job["linkage"] = {"cohort_file": {"sent_before_check": True}}


def break_the_plan(site):
    site.job["inputs"]["deaths"]["path"] = "absent.txt"


def break_the_register(site):
    site.alter("register.csv", se_date=pl.lit("06/15/2010"))


def mistype_another_id(site):
    set_list(site, "opt_outs", [site.ids[0], site.ids[1][:-1]])


def test_a_refused_run_leaves_the_person_only_in_a_delete_row(site, tmp_path_factory):
    run_command(site)
    run_command(site, "run", "--until", "outcomes")
    earlier = shutil.copytree(site.work, tmp_path_factory.mktemp("earlier") / "study")
    number = next(iter(site.people))
    assert len(find_files_with(site, site.ids[0], number)) > 6
    register, inputs = site.tables["register.csv"], site.job["inputs"]
    for opt_out, break_job, command in [
        (opt_out_by_list, break_the_plan, "run"),
        (opt_out_by_list, mistype_another_id, "validate"),
        (opt_out_by_flag, break_the_register, "pseudonymise"),
        (opt_out_by_reply, break_the_register, "run"),
    ]:
        shutil.rmtree(site.work)
        shutil.copytree(earlier, site.work)
        site.tables["register.csv"] = register
        site.job["inputs"] = {name: dict(value) for name, value in inputs.items()}
        opt_out(site)
        break_job(site)
        assert finesse(command, site.save()).code in (2, 3)
        assert find_files_with(site, site.ids[0], number) == {COHORT_FILE}
        assert read_deletions(site) == [number]


def test_a_removal_that_is_interrupted_resumes(site, monkeypatch):
    run_command(site)
    opt_out_by_list(site)
    discard = WrittenFiles.discard

    def interrupt_at_request(self, path):
        if path.name == "opt_out_check.dat":
            raise PermissionError(13, "in use")
        discard(self, path)

    with monkeypatch.context() as patch:
        patch.setattr(WrittenFiles, "discard", interrupt_at_request)
        run_command(site, expected_code=2)
    break_the_register(site)
    run_command(site, expected_code=3)
    assert find_files_with(site, site.ids[0], next(iter(site.people))) == {COHORT_FILE}


def test_a_refusal_with_no_new_opt_out_removes_nothing(site):
    opt_out_by_list(site)
    run_command(site)
    break_the_register(site)
    run_command(site, expected_code=3)
    assert len(site.rows_of("restricted/pseudonymised_cohort.csv")) == 29
    assert len(site.rows_of(COHORT_FILE)) == 29


def test_a_register_with_a_row_for_each_stage_gives_a_delete_row(site):
    tests = site.tables["register.csv"]
    site.tables["register.csv"] = pl.concat(
        tests.with_columns(Phase=pl.lit(stage), HR=rate)
        for stage, rate in [("rest", 70), ("peak", 140)]
    )
    site.job["inputs"]["stress_echo"]["columns"] = {"stage": "Phase"}
    run_command(site)
    opt_out_by_flag(site)
    run_command(site)
    assert read_deletions(site) == list(site.people)[:1]


def test_a_cohort_file_with_no_history_or_journal_gives_a_delete_row(site):
    run_command(site)
    for name in ("identifiable/cohort_history.json", "restricted/.written"):
        (site.work / name).unlink()
    opt_out_by_list(site)
    break_the_register(site)
    run_command(site, expected_code=3)
    assert find_files_with(site, site.ids[0], next(iter(site.people))) == {COHORT_FILE}
    assert read_deletions(site) == list(site.people)[:1]


@pytest.mark.slow
def test_a_run_killed_in_its_first_step_has_already_removed_the_person(site):
    run_command(site)
    run_command(site, "run", "--until", "outcomes")
    opt_out_by_list(site)
    script = (
        "import os, sys, finesse_sde as fs, finesse_sde.steps.register as step;"
        "step.read = lambda context: (context.scratch, os._exit(9));"
        "fs.run(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, site.save()]).returncode == 9
    assert find_files_with(site, site.ids[0], next(iter(site.people))) == {COHORT_FILE}
    assert "was killed" in run_command(site, "run", "--until", "outcomes")
    assert site.result("cohort").height == 29


def test_a_delete_row_outlives_the_record_and_a_change_of_layout(site):
    numbers = list(site.people)
    run_command(site)
    opt_out_by_list(site)
    site.tables["register.csv"] = site.tables["register.csv"].slice(2)
    assert "STATUS=delete row for 2 people" in run_command(site)
    layout = {"nic_number": "DARS-NIC-123456-A1B2C-v1.2", "date_format": "%Y%m%d"}
    site.job["linkage"] = {"cohort_file": layout | {"min_date": "1997-04-01"}}
    run_command(site)
    path = "identifiable/NIC-123456_nhs_england_cohort.csv"
    assert sorted(read_deletions(site, path)) == numbers[:2]
    assert find_files_with(site, *numbers[:2], *site.ids[:2]) == {path}
    dates = {
        (row["DATE_OF_BIRTH"], row["PERSON_MIN_DATE"], row["PERSON_MAX_DATE"])
        for row in site.rows_of(path)
    }
    assert dates == {("19450314", "19970401", "")}


def test_a_delete_row_is_written_after_the_file_was_moved_and_ends_with_the_opt_out(site):
    run_command(site)
    (site.work / COHORT_FILE).unlink()
    opt_out_by_flag(site)
    run_command(site)
    assert read_deletions(site) == list(site.people)[:1]
    site.alter("register.csv", opted_out=pl.lit("N"))
    run_command(site)
    assert [row["STATUS"] for row in site.rows_of(COHORT_FILE)] == ["add"] * 30


def test_only_a_repeated_national_check_gives_delete_rows(site):
    numbers = list(site.people)
    run_command(site)
    set_list(site, "opt_out_reply", numbers[1:])
    run_command(site)
    assert find_files_with(site, numbers[0], site.ids[0]) == set()
    set_list(site, "opt_out_reply", numbers[2:])
    run_command(site)
    assert read_deletions(site) == [numbers[1]]


def test_the_request_is_not_taken_for_the_reply(site):
    run_command(site)
    site.job["inputs"]["opt_out_reply"] = {"path": f"work/study/{REQUEST}", "removed": 0}
    assert "It is the request" in run_command(site, expected_code=3)
    shutil.copy(site.work / REQUEST, site.folder / "reply.dat")
    site.job["inputs"]["opt_out_reply"] = "reply.dat"
    assert "`removed: 0`" in run_command(site, expected_code=3)
    site.job["inputs"]["opt_out_reply"] = {"path": "reply.dat", "removed": 0}
    run_command(site)


def test_a_reply_with_a_missing_value_is_refused(site):
    set_list(site, "opt_out_reply", [*(f'"{number}",""' for number in site.people), "#N/A"])
    assert "line 31: The NHS number must be given" in run_command(site, expected_code=3)


def test_a_reply_that_omits_too_many_must_be_confirmed(site):
    run_command(site)
    set_list(site, "opt_out_reply", list(site.people)[10:])
    assert "omits 10 of 30" in run_command(site, expected_code=3)
    assert len(site.rows_of(COHORT_FILE)) == 30
    site.job["inputs"]["opt_out_reply"]["removed"] = 10
    run_command(site)
    assert len(site.rows_of(COHORT_FILE)) == 20


@pytest.mark.parametrize(("fixture", "step"), [("site", "register"), ("table_site", "table")])
def test_a_list_that_is_empty_or_unmatched_needs_a_setting(request, fixture, step):
    site = request.getfixturevalue(fixture)
    for lines, settings, message in [
        (["study_id"], {}, "allow_empty: true"),
        (["", "stranger"], {}, "line 2: `opt_outs` has 1 ID"),
        (["a", "b"], {"allow_unmatched": 1}, "allow_unmatched: 2"),
        (["#N/A"], {"allow_unmatched": True}, "line 1: The Study ID"),
        (["999-000-0018"], {"allow_unmatched": True}, "NHS numbers"),
        ([], {"allow_empty": True}, None),
        (["stranger"], {"allow_unmatched": 1}, None),
    ]:
        set_list(site, "opt_outs", lines, **settings)
        output = run_command(site, "run", "--until", step, expected_code=3 if message else 0)
        assert (message or "") in output
        assert "stranger" not in output
    site.job["inputs"]["opt_outs"] = None
    assert "names no file" in run_command(site, "run", expected_code=2)


def test_a_ready_table_honours_its_list_and_its_flag(table_site):
    site = table_site
    run_command(site, "run", "--until", "table")
    set_list(site, "opt_outs", ["ref", "p.3"])
    site.alter("t.csv", opted_out=pl.when(ROW == 4).then(pl.lit("Y")), y=pl.lit("unclear"))
    run_command(site, "run", "--until", "table", expected_code=3)
    assert find_files_with(site, "P.3", "P.4") == set()
    site.alter("t.csv", y=ROW % 2)
    run_command(site, "run", "--until", "table")
    assert site.result("table").shape == (10, 3)
    site.tables["t.csv"] = site.tables["t.csv"].rename({"opted_out": "Dissent"})
    assert "`Dissent` seems" in run_command(site, "run", "--until", "table", expected_code=3)


def test_a_ready_table_honours_the_reply_or_refuses_it(table_site):
    site, numbers = table_site, list(table_site.people)[:12]
    set_list(site, "opt_out_reply", numbers[1:])
    assert "opt_out_reply" in run_command(site, "run", "--until", "table", expected_code=2)
    site.alter("t.csv", ref=pl.Series(numbers))
    run_command(site, "run", "--until", "table")
    assert set(site.result("table")["study_id"]) == set(site.ids[1:12])


def test_nothing_is_sent_beside_an_unread_flag(site):
    site.alter("register.csv", Excl=pl.when(ROW < 3).then(pl.lit("Y")).otherwise(pl.lit("N")))
    assert "`Excl`" in run_command(site, expected_code=3)
    assert not (site.work / REQUEST).exists()
    site.job["inputs"]["stress_echo"]["unused"] = ["Excl"]
    run_command(site)


def test_an_edited_file_with_an_opted_out_person_stops_the_job_until_they_are_removed(site):
    site.alter("register.csv", se_date=pl.when(ROW < 2).then(pl.lit("soon")).otherwise("se_date"))
    run_command(site)
    with (site.work / CORRECTIONS).open("a") as file:
        csv.writer(file).writerow(["", "", "", "", "rang the ward"])
    edited = (site.work / CORRECTIONS).read_bytes()
    opt_out_by_flag(site)
    for _ in range(2):
        assert "records_to_correct.csv. Remove their rows" in run_command(site, expected_code=3)
    (copy,) = files_under(site.work / "identifiable/edited")
    assert copy.read_bytes() == edited
    number = next(iter(site.people))
    assert find_files_with(site, number) == {copy.relative_to(site.work).as_posix()}
    copy.write_text("".join(line for line in copy.open() if number not in line))
    run_command(site)


def test_a_job_keeps_its_own_cohort_when_that_is_its_input(site):
    run_command(site)
    path = site.work / "restricted/pseudonymised_cohort.csv"
    content = path.read_bytes()
    del site.job["inputs"]["stress_echo"]
    site.job["inputs"]["cohort"] = str(path)
    opt_out_by_list(site)
    run_command(site, "run", "--until", "register")
    assert path.read_bytes() == content
    assert find_files_with(site, site.ids[0]) == {"restricted/pseudonymised_cohort.csv"}


def test_a_users_copy_of_the_job_is_not_taken_for_a_comparison(site):
    run_command(site)
    copy = shutil.copytree(site.work, site.work.with_name("study.previous"))
    run_command(site)
    assert (copy / COHORT_FILE).is_file()
