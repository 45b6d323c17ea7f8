"""What stops a job, what only warns, and that nothing is lost or leaked on the way."""

import json
from dataclasses import replace
from datetime import date, timedelta

import polars as pl
import pytest

import finesse_sde as fs
from finesse_sde.contracts.expectations import expectations
from finesse_sde.contracts.receipt import FATES
from tests.commands import finesse
from tests.linkage.delivery import small_delivery, with_mi
from tests.linkage.histories import Death, Person
from tests.linkage.test_damage import DAMAGE

YEAR = "HES_APC_201199.txt"
LAST_YEAR = "HES_APC_201299.txt"
ROW = pl.int_range(pl.len())


@pytest.fixture
def delivery(tmp_path):
    """An admission on almost every day for three years."""
    people = [with_mi(date(2010, 4, 1) + timedelta(day)) for day in range(1090)]
    people[0].deaths = [Death(date(2012, 1, 1), date(2012, 1, 2))]
    return small_delivery(tmp_path, people)


def validate(delivery, *options):
    finished = finesse("validate", delivery.folder / "job.yaml", *options)
    return finished, json.loads((delivery.work / "restricted/validation/report.json").read_text())


def spoil(delivery, name, column, text, rows):
    delivery.alter(name, **{column: pl.when(rows > ROW).then(pl.lit(text)).otherwise(column)})


def keep(delivery, name, wanted):
    delivery.tables[name] = delivery.tables[name].filter(wanted)


def by_nhs_number_with_wrong_births(delivery):
    numbers = dict(zip(delivery.ids, delivery.people, strict=True))
    delivery.alter(YEAR, NHS_NO=pl.col("STUDY_ID").replace(numbers), DOB=pl.lit("1950-01-01"))
    delivery.job["linkage"] = {"keyed_by": "nhs_number"}


def strangers(delivery, *names):
    for name in names:
        delivery.alter(name, STUDY_ID=pl.col("STUDY_ID").str.reverse())


FAILURES = {
    "years_present": lambda d: d.tables.pop("HES_APC_201099.txt"),
    "complete_to": lambda d: keep(d, LAST_YEAR, pl.col("EPIEND") < "2013-02-20"),
    "no_holes": lambda d: keep(d, YEAR, pl.col("EPIEND") < "2012-01-01"),
    "usable_rows": lambda d: spoil(d, YEAR, "EPISTART", "soon", 6),
    "right_key": lambda d: strangers(d, "HES_APC_201099.txt", YEAR, LAST_YEAR),
    "right_key_in_each_file": lambda d: strangers(d, YEAR),
    "births_agree": by_nhs_number_with_wrong_births,
    "deaths_delivered": lambda d: spoil(d, YEAR, "DISMETH", "4", 30),
    "deaths_registered": lambda d: spoil(d, YEAR, "DISMETH", "4", 29),
    "link_rate": lambda d: [
        keep(d, n, ROW > 100) for n in ("HES_APC_201099.txt", "demographics.txt")
    ],
    "monthly_volume": lambda d: keep(
        d, LAST_YEAR, ~pl.col("EPIEND").is_between(pl.lit("2012-06-01"), pl.lit("2012-06-22"))
    ),
    "row_counts": lambda d: d.job.update(validation={"row_counts": {YEAR: 400}}),
    "unknown_codes": lambda d: spoil(d, YEAR, "DIAG_4_01", "R69X", 30),
}


def test_every_check_has_a_failing_case():
    damaged = {case.values[1].partition(".")[0] for case in DAMAGE}
    assert damaged | set(FAILURES) == set(expectations())


@pytest.mark.parametrize("name", FAILURES)
def test_every_expectation_can_fail(delivery, name):
    FAILURES[name](delivery)
    delivery.save()
    finished, verdict = validate(delivery)
    severity = expectations()[name].severity
    assert {check["name"]: check["result"] for check in verdict["checks"]}[name] == severity
    assert finished.code == (3 if severity == "stop" else 0)


def test_what_is_just_within_the_limits_is_accepted_and_accounted_for(delivery, page):
    keep(delivery, LAST_YEAR, pl.col("EPIEND") < "2013-03-05")
    spoil(delivery, YEAR, "EPISTART", "soon", 5)
    rows = delivery.tables[YEAR]
    extra = [
        rows.tail(2),
        rows.tail(3).with_columns(EPISTAT=pl.lit("1")),
        rows.tail(4).with_columns(STUDY_ID=pl.lit("someone-else")),
        rows.tail(1).with_columns(STUDY_ID=pl.lit(delivery.ids[0]), EPIKEY=pl.lit("2")),
    ]
    delivery.tables[YEAR] = pl.concat([rows, *extra])
    delivery.tables["HES_APC_201106.txt"] = rows.head(7).with_columns(EPIEND=pl.lit("?!"))
    delivery.save()
    finished, verdict = validate(delivery)
    assert finished.code == 0
    assert len(finished.output.splitlines()) < 24
    assert [c["name"] for c in verdict["checks"] if c["result"] == "warning"] == ["monthly_volume"]
    tallies = {file["file"]: [file["tally"][fate] for fate in FATES] for file in verdict["files"]}
    assert tallies[YEAR] == [rows.height - 5, 0, 2, 4, 4, 5]
    assert tallies["HES_APC_201106.txt"] == [0, 7, 0, 0, 0, 0]
    assert all(sum(tallies[file["file"]]) == file["rows_read"] for file in verdict["files"])
    assert {
        (r["file"], r["line"], r["column"]) for r in delivery.rows_of("restricted/quarantine.csv")
    } == {(YEAR, str(line), "epistart") for line in range(2, 7)}
    page.goto((delivery.work / "restricted/validation/report.html").as_uri())
    assert page.get_by_text("Accepted").is_visible()
    assert page.locator("figure").count() >= 2


def test_a_part_of_a_year_may_hold_none_of_the_cohort(delivery):
    delivery.tables["HES_APC_201199_north.txt"] = delivery.tables[YEAR]
    strangers(delivery, "HES_APC_201199_north.txt")
    assert finesse("run", delivery.save(), "--until", "outcomes").code == 0


@pytest.fixture
def few(tmp_path):
    return small_delivery(
        tmp_path, [with_mi(), with_mi(), Person(deaths=[Death(date(2012, 1, 1), None)])]
    )


def without(name, *columns):
    return lambda d: d.tables.update({name: d.tables[name].drop(columns)})


def lost_keys(delivery):
    deaths = delivery.tables["deaths.txt"].with_columns(STUDY_ID=pl.lit("#REF!"))
    delivery.tables["deaths.txt"] = pl.concat([deaths] * 6)


def three_characters(delivery):
    delivery.tables[LAST_YEAR] = (
        delivery.tables[LAST_YEAR]
        .with_columns(pl.col("^DIAG.*$").str.head(3))
        .rename(lambda name: name.replace("DIAG_4", "DIAG_3"))
    )


@pytest.mark.parametrize(
    ("damage", "cause", "still_possible"),
    [
        (
            without(LAST_YEAR, "OPERTN_4_01", "OPERTN_4_02"),
            "opertn_01, which unplanned_revasc",
            "mace3",
        ),
        (without(LAST_YEAR, "DIAG_4_01"), "diag_01", "unplanned_revasc"),
        (three_characters, "three characters, which cannot show angina_admission, mace5", "mace4"),
        (without("deaths.txt", "S_UNDERLYING_COD_ICD10"), "which cv_death", "all_cause_death"),
        (lost_keys, "must be a study ID", None),
        (without(LAST_YEAR, "EPISTAT"), "No column is headed epistat", None),
        (without(LAST_YEAR, "STUDY_ID"), "No column is headed study_id", None),
        (without("demographics.txt", "DERIVED_RFR"), "No column is headed derived_rfr", None),
        (lambda d: strangers(d, LAST_YEAR, "deaths.txt", "demographics.txt"), "`key_file`", None),
    ],
)
def test_a_job_stops_rather_than_guess(few, damage, cause, still_possible):
    damage(few)
    finished = finesse("run", few.save(), "--until", "outcomes")
    assert (finished.code, cause in finished.output) == (3, True), finished.output
    assert not (few.work / "restricted/outcomes.parquet").exists()
    if still_possible:
        few.job["outcomes"] = [still_possible]
        assert finesse("run", few.save(), "--until", "outcomes").code == 0


def test_tracing_must_be_shown_or_assumed(few):
    del few.job["inputs"]["demographics"]
    finished = finesse("run", few.save())
    assert (finished.code, "assume_traced" in finished.output) == (2, True)


def test_a_refused_delivery_leaves_earlier_results_and_reports_every_file(few):
    assert finesse("run", few.save(), "--until", "outcomes").code == 0
    before = few.result("outcomes")
    for name in (LAST_YEAR, "deaths.txt"):
        (few.folder / name).write_bytes((few.folder / name).read_bytes()[:-20])
    finished, verdict = validate(few)
    assert (finished.code, ["cut short" in stop for stop in verdict["stops"]]) == (3, [True, True])
    assert finesse("run", few.folder / "job.yaml").code == 3
    assert few.result("outcomes").equals(before)
    assert "to run" in next(
        line
        for line in finesse("status", few.folder / "job.yaml").output.splitlines()
        if line.startswith("outcomes")
    )


def test_a_new_yearly_file_is_the_only_one_read(few):
    assert finesse("run", few.save(), "--until", "outcomes").code == 0
    few.tables["HES_APC_201399.txt"] = few.tables[YEAR]
    ran = fs.run(few.save(), until="outcomes", quiet=True).ran
    assert ["201399" in ran[0], *ran[1:]] == [True, "validate", "outcomes"]


MARKER = "ZQXMARKER"


def test_no_cell_reaches_a_message_a_log_or_a_report(few):
    """Each column of each file in turn holds a marker; then each file is broken around one."""
    markers = (MARKER, *few.people, "1945-03-14", "000102030405")
    originals = dict(few.tables)
    cases = [
        {
            name: table.with_columns(
                pl.when(ROW == 0).then(pl.lit(f"{MARKER} <b>")).otherwise(column).alias(column)
                for column in table.columns[start::3]
            )
            for name, table in originals.items()
        }
        for start in range(3)
    ]
    outputs = []
    for few.tables in cases:
        outputs.append(finesse("validate", few.save()))
    few.tables = originals
    for name in ("register.csv", LAST_YEAR, "site.key"):
        for ending in (f'\n"{MARKER}', f"\n{MARKER}|1,2", f"\n{MARKER}\xff" * 20_000):
            few.save()
            with (few.folder / name).open("a", encoding="latin-1") as file:
                file.write(ending)
            outputs.append(finesse("run", few.folder / "job.yaml", "--until", "outcomes"))
    assert {finished.code for finished in outputs} <= {0, 2, 3}
    files = [
        f
        for f in (few.folder / "work").rglob("*")
        if f.suffix in (".log", ".json", ".jsonl", ".html", ".csv")
        and "identifiable" not in f.parts
    ]
    text = "".join([*(f.output for f in outputs), *(f.read_text() for f in files)])
    assert [marker for marker in markers if marker in text] == []


def test_changes_since_the_previous_delivery(tmp_path):
    moved, later = with_mi(date(2011, 5, 1)), with_mi(date(2012, 5, 1))
    before = small_delivery(
        tmp_path / "old", [moved, with_mi(date(2011, 6, 1)), Person(), later, Person()]
    )
    before.job["inputs"]["hes_apc"]["complete_to"] = date(2012, 3, 31)
    del before.tables[LAST_YEAR]
    now = [
        with_mi(date(2011, 5, 2)),
        Person(),
        with_mi(date(2011, 7, 1)),
        later,
        replace(Person(), traced=False),
        Person(),
    ]
    after = small_delivery(tmp_path / "new", now)
    after.save()
    finished, verdict = validate(after, "--previous", before.save())
    changes = verdict["changes"]
    assert (changes["people_gained"], changes["people_lost"], changes["years_gained"]) == (
        1,
        1,
        ["2012-13"],
    )
    listed = {
        r["study_id"]: r["change"]
        for r in after.rows_of("restricted/validation/changes.csv")
        if r["outcome"] == "mi"
    }
    assert listed == dict(
        zip(after.ids, ["moved", "vanished", "appeared", "appeared_later"], strict=False)
    )
    assert "People gained: 1; lost: 1." in finished.output
    assert not (after.folder / "work/study.previous").exists()
