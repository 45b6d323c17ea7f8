import pytest

from finesse_sde.core.errors import UsageError
from finesse_sde.settings.job import load_job

JOB = """\
name: study
key_file: site.key
inputs:
  stress_echo: {path: register.csv}
  deaths: {path: deaths.txt, complete_to: 2024-09-30}
"""


def test_paths_are_relative_to_the_job_file(tmp_path):
    (tmp_path / "job.yaml").write_bytes(b"\xef\xbb\xbf" + JOB.replace("\n", "\r\n").encode())
    job = load_job(tmp_path / "job.yaml")
    assert (job.workspace, job.inputs.deaths.path) == (tmp_path / "work", tmp_path / "deaths.txt")
    assert len(job.outcome_names) == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB + "outcome: [mi]", "line 6: `outcome` is not a setting here. Did you mean `outcomes`"),
        (JOB + "rules: {admissions: {x: {diagnosis: [I50]}}}", "Did you mean `diagnoses`"),
        (JOB + "outcomes: [mace6]", "`mace6` is not an outcome"),
        (JOB + "name: again", "line 6: This key is given twice"),
        (JOB + "\tlinkage: {", "line 6: This is not valid YAML"),
        (JOB.replace("09-30", "09-31"), "line 5: `inputs.deaths.complete_to`"),
        (JOB.replace("2024-09-30", "20240930"), "line 5: `inputs.deaths.complete_to`.*YYYY-MM-DD"),
        (JOB.replace("2024-09-30", "2124-09-30"), "future"),
        (JOB.replace(", complete_to: 2024-09-30", ""), "complete_to` is missing"),
        (JOB.replace("name: study", "name: ../study"), "line 1: `name`"),
        (JOB.replace("name: study", "name: released"), "line 1: `name`"),
        (JOB + "rules: {mi: {codes: [heart]}}", "not a code"),
        (JOB + "rules: {composites: {a: [b], b: [a]}}", "contains itself"),
        (JOB + "rules: {admissions: {mi: {diagnoses: [I21]}}}", "one name"),
        (
            JOB + "rules: {admissions: {x: {diagnoses: [K40], procedures: [K40]}}}",
            "or `procedures`",
        ),
        (JOB + "rules: {windows: [5, 1]}", "must rise"),
        (JOB + "rules: {history: {admissions: {diagnoses: [I50]}}}", "already a count"),
        ("a" * 64, "not a settings file"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_job(tmp_path / "job.yaml")
