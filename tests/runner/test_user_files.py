"""A job removes or overwrites only what it wrote, unedited, and never an input."""

import os

import pytest

from finesse_sde.core.errors import UsageError
from finesse_sde.core.written_files import WrittenFiles
from finesse_sde.runner.execution import run_steps
from finesse_sde.runner.manifest import Manifest
from finesse_sde.runner.step import Step
from finesse_sde.settings.job import Job

OUTPUTS = ("identifiable/list.csv", "restricted/tables/a.csv", "review/a.csv")


def write_outputs(context):
    text = context.step.settings["text"]
    context.output("identifiable/list.csv").write_text(text)
    for name in ("restricted/tables", "review"):
        directory = context.output(name)
        directory.mkdir()
        (directory / "a.csv").write_text(text)
        (directory / f"{text}.csv").write_text(text)


def make_job(directory, input_path="input"):
    table = {"path": input_path, "event": "y", "predictors": ["x"]}
    settings = {"name": "toy", "inputs": {"table": table}}
    return Job.model_validate(settings, context={"folder": directory})


def run_job(job, text):
    step = Step("write", "Write", f"{__name__}:write_outputs", settings={"text": text})
    return run_steps(job, [step] if text else [], quiet=True)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def read_edited(job):
    paths = (path for path in job.folder.root.glob("*/edited/**/*") if path.is_file())
    return sorted((path.relative_to(job.folder.root).parts[0], path.read_text()) for path in paths)


@pytest.fixture(params=["current", "without a journal"])
def job(tmp_path, request):
    job = make_job(tmp_path)
    run_job(job, "one")
    if request.param == "without a journal":
        (job.folder.restricted / ".written").unlink()
    return job


def test_unedited_outputs_are_replaced_and_removed(job):
    run_job(job, "two")
    assert sorted(path.name for path in job.folder.review.iterdir()) == ["a.csv", "two.csv"]
    run_job(job, None)
    assert not [name for name in OUTPUTS if (job.folder.root / name).exists()]
    assert read_edited(job) == []


def test_notes_stay_in_place_and_do_not_make_a_step_stale(job):
    notes = job.folder.restricted / "tables/drafts/notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    os.utime(notes, (2**31, 2**31))
    run_job(job, "two")
    assert list_names(notes.parents[1]) == ["a.csv", "drafts", "two.csv"]
    assert run_job(job, "two").ran == []
    run_job(job, None)
    assert (list_names(notes.parents[1]), notes.read_text()) == (["drafts"], "mine")


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("text", ["one", "two", None])
def test_an_edited_output_is_kept_in_its_zone(job, output, text, capsys):
    (job.folder.root / output).write_text("mine")
    summary = run_job(job, text)
    zone = "identifiable" if output.startswith("identifiable") else "restricted"
    assert (zone, "mine") in read_edited(job)
    assert f"{output} is not as finesse wrote it" in capsys.readouterr().err
    assert any(output in warning for warning in summary.warnings)
    path = job.folder.root / output
    assert (path.read_text() if path.exists() else None) == text


def test_review_holds_only_what_the_step_wrote(job):
    (job.folder.review / "notes.txt").write_text("mine")
    os.utime(job.folder.review / "notes.txt", (2**31, 2**31))
    run_job(job, "one")
    assert list_names(job.folder.review) == ["a.csv", "one.csv"]
    assert read_edited(job) == [("restricted", "mine")]


def test_a_file_that_has_the_name_of_a_new_output_is_kept(tmp_path):
    job = make_job(tmp_path)
    job.folder.identifiable.mkdir(parents=True)
    (job.folder.identifiable / "list.csv").write_text("mine")
    run_job(job, "one")
    assert read_edited(job) == [("identifiable", "mine")]


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_input_is_neither_replaced_nor_removed(job, tmp_path, output):
    job = make_job(tmp_path, f"work/../work/toy/{output}")
    with pytest.raises(UsageError, match="is an input of this job"):
        run_job(job, "two")
    assert {(job.folder.root / name).read_text() for name in OUTPUTS} == {"one"}
    run_job(job, None)
    assert [name for name in OUTPUTS if (job.folder.root / name).exists()] == [output]


def test_outputs_of_a_run_killed_before_its_manifest_was_saved_are_ours(tmp_path, monkeypatch):
    job = make_job(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Manifest, "save", lambda self: None)
        run_job(job, "one")
    run_job(job, "two")
    assert (read_edited(job), (job.folder.review / "one.csv").exists()) == ([], False)


def test_a_notice_does_not_name_a_patients_page(tmp_path):
    folder = make_job(tmp_path).folder
    page = folder.restricted / "pet/patients/00001-AB.html"
    page.parent.mkdir(parents=True)
    page.touch()
    written = WrittenFiles(folder)
    written.set_aside(page)
    assert "AB" not in written.notices[0]
