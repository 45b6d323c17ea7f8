"""`finesse inspect`, on synthetic exports with a hospital's own headings and habits."""

import csv
import random
import re
from datetime import date, timedelta

import openpyxl
import polars as pl
import pytest
import yaml

from finesse_sde.contracts.values import is_nhs_number
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse

PATIENT_COUNT = 120
CANDIDATES = pl.select(digits=pl.int_range(9990000000, 9990002000).cast(pl.String))
NUMBERS = CANDIDATES.filter(is_nhs_number(pl.col("digits")))["digits"].to_list()


def make_export():
    generator = random.Random(1)
    choose, draw = generator.choice, generator.randint
    rows = [
        {
            "Hosp No": f"RX{draw(100000, 999999)}",
            "Surname": choose(["Quillfeather", "Thistlewood", "Marchbanks"]),
            "Pt NHS#": f"{number[:3]} {number[3:6]} {number[6:]}",
            "Born": f"{date(1935, 1, 1) + timedelta(draw(0, 15000)):%d/%m/%Y}",
            "Requested": f"{date(2014, 1, 1) + timedelta(draw(0, 300)):%d/%m/%Y}",
            "Exam Date": f"{date(2015, 1, 1) + timedelta(draw(0, 900)):%d/%m/%Y}",
            "M/F": choose("MF"),
            "Referral reason": choose(["Chest pain", "Pre-op assessment", "Valve assessment"]),
            "Ht": draw(150, 190) / 100,
            "Wt (lbs)": draw(120, 240),
            "Smoker?": choose(["Y", "N", "Ex-smoker"]),
            "Diab": choose(["No", "No", "Type 2", "Insulin"]),
            "On statin": choose(["Y", ""]),
            "B-blocker": "x" * (index % 2),
            "Resting Pulse Rate": draw(55, 90),
            "Max HR": choose([draw(120, 170)] * 4 + ["Not done"]),
            "Target HR": draw(120, 160),
            "Pre BP": f"{draw(110, 160)}/{draw(60, 95)}",
            "LV EF %": choose(["55-60%", ">55", "45"]),
            "Conclusion": choose(["Positive for ischaemia", "Negative", "Negative", "Equivocal"]),
            "Contrast used": choose("YN"),
            "Data opt out?": "Y" if index == 7 else "N",
            "Comments": f"Lives at {index} Larkspur Mews" if index % 3 == 0 else "",
        }
        for index, number in enumerate(NUMBERS[:PATIENT_COUNT])
    ]
    rows[5]["Wt (lbs)"] = 487
    return rows


def write_csv(path, rows, title=(), has_header=True):
    with path.open("w", newline="") as file:
        header = [list(rows[0])] * has_header
        csv.writer(file).writerows([*title, *header, *(row.values() for row in rows)])
    return path


def inspect_file(path, *options):
    result = finesse("inspect", path, *options)
    assert result.code == 0, result.output
    return result.output


def run_draft(directory, output, *command):
    job = directory / "job.yaml"
    job.write_text(f"name: site\nkey_file: site.key\n{output}", "utf-8")
    finesse("keygen", directory / "site.key")
    result = finesse(command[0], job, *command[1:])
    assert result.code == 0, result.output
    return directory / "work/site/restricted"


def assert_no_patient_values(output, rows):
    for heading in ("Hosp No", "Surname", "Pt NHS#", "Born", "Exam Date", "Pre BP", "Comments"):
        assert not [row for row in rows if row[heading] and row[heading] in output], heading
    assert not re.search(r"\b487\b|9990000|Larkspur", output)


def test_the_draft_for_an_unfamiliar_register_makes_the_job_run(tmp_path):
    rows = make_export()
    title = [["Cardiology export"], ["Printed for Quillfeather", "01/02/2020"], []]
    output = inspect_file(write_csv(tmp_path / "export.csv", rows, title))
    assert_no_patient_values(output, rows)
    assert "TO DO" not in output
    restricted = run_draft(tmp_path, output, "pseudonymise")
    cohort = pl.read_csv(restricted / "pseudonymised_cohort.csv")
    kept = [r for r in rows if "Valve" not in r["Referral reason"] and r["Data opt out?"] == "N"]
    expected = {
        "height_cm": sum(row["Ht"] * 100 for row in kept),
        "weight_kg": sum(row["Wt (lbs)"] * 0.45359237 for row in kept),
        "diabetes": sum(row["Diab"] != "No" for row in kept),
        "statin": sum(row["On statin"] == "Y" for row in kept),
        "beta_blocker": sum(row["B-blocker"] == "x" for row in kept),
        "hr_peak": sum(row["Max HR"] for row in kept if row["Max HR"] != "Not done"),
        "dbp_rest": sum(int(row["Pre BP"].split("/")[1]) for row in kept),
        "se_positive": sum("Positive" in row["Conclusion"] for row in kept),
    }
    assert cohort.select(list(expected)).sum().row(0, named=True) == pytest.approx(expected)
    assert (cohort.height, cohort["statin"].null_count()) == (len(kept), 0)
    assert cohort["se_date"].min() >= "2015"
    assert (cohort["smoking"] == "current").sum() == sum(row["Smoker?"] == "Y" for row in kept)


@pytest.mark.parametrize("first_row", [{}, {"Surname": "Sex", "Diab": "Diabetes", "Max HR": "AF"}])
def test_the_first_row_of_a_headerless_file_is_not_printed(tmp_path, first_row):
    rows = make_export()
    rows[0] |= first_row
    result = finesse("inspect", write_csv(tmp_path / "export.csv", rows, has_header=False))
    assert (result.code, "NHS numbers" in result.output) == (3, True)
    assert_no_patient_values(result.output, rows)


def test_a_headerless_file_of_names_is_not_printed(tmp_path):
    rows = [
        {"a": f"Quill{chr(97 + n)}", "b": f"Larkspur{chr(97 + n)}", "c": 50 + n} for n in range(20)
    ]
    rows[0]["c"] = "unknown"
    result = finesse("inspect", write_csv(tmp_path / "names.csv", rows, has_header=False))
    assert (result.code, re.findall("Quill|Larkspur", result.output)) == (3, [])


def test_what_cannot_be_guessed_is_left_to_the_user(tmp_path):
    rows = make_export()
    for index, row in enumerate(rows):
        row |= {"M/F": index % 2, "Consented": "N" if index == 3 else "Y"}
        # One patient's many tests do not make their value common.
        if index < 12:
            row |= {"Pt NHS#": NUMBERS[0], "Diab": "MODY"}
    output = inspect_file(write_csv(tmp_path / "export.csv", rows))
    settings = yaml.safe_load(output)["inputs"]["stress_echo"]
    assert "sex" not in settings["coding"]
    assert "Consented" not in settings["unused"]
    assert re.findall(r"TO DO: (\w+)", output) == ["Column", "sex"]
    assert settings["coding"]["diabetes"]["invalid"] == "missing"
    assert "MODY" not in output
    assert "The reader refuses it" in output


def test_yearly_sheets_of_stages_under_two_header_rows_are_drafted(tmp_path):
    book = openpyxl.Workbook()
    for year, rows in (("2015", make_export()[:60]), ("2016", make_export()[60:])):
        sheet = book.create_sheet(year)
        sheet.append(["Patient", None, None, "Test", None, None, None])
        sheet.append(["NHS no", "DOB", "Gender", "Date", "Step", "Pulse rate", "BP"])
        for row in rows:
            patient = [row[name] for name in ("Pt NHS#", "Born", "M/F", "Exam Date")]
            sheet.append([*patient, "Baseline", 60, "120/80"])
            sheet.append([*patient, "Peak (40 mcg)", 150, "170/90"])
    book.save(tmp_path / "export.xlsx")
    restricted = run_draft(tmp_path, inspect_file(tmp_path / "export.xlsx"), "pseudonymise")
    cohort = pl.read_csv(restricted / "pseudonymised_cohort.csv")
    assert cohort.select("hr_rest", "hr_peak", "dbp_peak").rows() == PATIENT_COUNT * [(60, 150, 90)]


def test_the_draft_for_a_ready_table_makes_the_job_run(tmp_path):
    generator = random.Random(2)
    rows = [
        {
            "Patient ID": f"P{index}",
            "Hospital number": 7_000_003 + 7 * index,
            "Smoking status": generator.choice(["Never", "Ex", "Current"]),
            "Status": generator.choice(["Alive", "Dead"]),
            "Follow-up days": generator.randint(10, 3000),
            "Chol": 0 if index % 6 == 0 else generator.randint(35, 80) / 10,
            "eGFR": generator.choice([">90", generator.randint(30, 89)]),
        }
        for index in range(PATIENT_COUNT)
    ]
    output = inspect_file(write_csv(tmp_path / "table.csv", rows))
    table = pl.read_parquet(
        run_draft(tmp_path, output, "run", "--until", "table") / "table.parquet"
    )
    assert set(table.columns) == {"study_id", "event", "time", "Smoking status", "Chol", "eGFR"}
    assert table["event"].sum() == sum(row["Status"] == "Dead" for row in rows)
    assert (table["Chol"].null_count(), table["eGFR"].max()) == (20, 90)


@pytest.mark.slow
def test_the_guide_takes_a_renamed_export_to_the_same_verdict(tmp_path):
    original_job = synthesise(tmp_path, patients=400).job_file
    expected = finesse("validate", original_job)
    headings = {"nhs_number": "Pt NHS#", "date_of_birth": "Born", "se_date": "Exam Date"}
    headings |= {"sex": "M/F", "hr_peak": "Max HR", "opted_out": "Data opt out?"}
    register = pl.read_csv(tmp_path / "stress_echo.csv", infer_schema=False)
    register.rename(headings).write_csv(tmp_path / "export.csv")
    draft = yaml.safe_load(inspect_file(tmp_path / "export.csv"))
    settings = yaml.safe_load(original_job.read_text("utf-8"))
    settings["inputs"] |= draft["inputs"]
    job = tmp_path / "drafted.yaml"
    job.write_text(yaml.safe_dump(settings | {"name": "drafted"}), "utf-8")
    assert finesse("pseudonymise", job).code == 0
    result = finesse("validate", job)
    verdicts = [re.search(r"ACCEPTED.*\n.*", each.output)[0] for each in (result, expected)]
    assert verdicts[0] == verdicts[1]
