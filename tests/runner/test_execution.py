"""The runner, on toy steps that copy text."""

import errno
import json
import subprocess
import sys
import threading

import pytest

from finesse_sde.core.errors import DataRefused, FinesseError, UsageError
from finesse_sde.core.files import sha256_file
from finesse_sde.runner import fingerprints, manifest
from finesse_sde.runner.execution import holding, run_steps
from finesse_sde.runner.step import Step
from finesse_sde.settings.job import Job

ACTION = "tests.runner.test_execution:copy"


def copy(context):
    step = context.step
    sources = [*step.inputs.values(), *(context.job.folder.restricted / n for n in step.needs)]
    context.output(f"restricted/{step.name}").write_text(sources[0].read_text().strip())
    match step.settings.get("trouble"):
        case "bug":
            raise ValueError("9990000018")
        case "exit":
            sys.exit(0)
        case "full disk":
            raise OSError(errno.ENOSPC, "No space left on device")
        case "input changes":
            sources[0].write_text("something else")


@pytest.fixture
def job(tmp_path):
    (tmp_path / "input").write_text("one")
    table = {"path": "input", "event": "y", "predictors": ["x"]}
    return Job.model_validate(
        {"name": "toy", "inputs": {"table": table}}, context={"folder": tmp_path}
    )


def chain(job, **settings):
    first = Step("a", "A", ACTION, inputs={"input": job.inputs.table.path}, settings=settings)
    return [first, Step("b", "B", ACTION, ("a",)), Step("c", "C", ACTION, ("b",))]


def outputs(job):
    return {f.name: f.read_text() for f in job.folder.restricted.iterdir() if len(f.name) == 1}


def test_only_what_is_out_of_date_runs(job, monkeypatch):
    def ran(**settings):
        return "".join(run_steps(job, chain(job, **settings), quiet=True).ran)

    assert (ran(), ran()) == ("abc", "")
    job.inputs.table.path.write_text("one")
    assert ran() == ""
    job.inputs.table.path.write_text("one\n")
    assert ran() == "a"
    job.inputs.table.path.write_text("two\n")
    assert (ran(), outputs(job)["c"]) == ("abc", "two")
    assert ran(seed=2) == "a"
    (job.folder.restricted / "b").write_text("damaged")
    assert (ran(seed=2), outputs(job)["b"]) == ("b", "two")
    job.folder.manifest.write_text('{"steps": {"a"')
    assert ran(seed=2) == "abc"
    monkeypatch.setattr(manifest, "code_hash", lambda action: "a later release")
    assert ran(seed=2) == "abc"


def test_the_manifest_holds_hashes_versions_and_settings(job):
    run_steps(job, chain(job, seed=7), quiet=True)
    stored = json.loads(job.folder.manifest.read_text())
    one = "7692c3ad3540bb803c020b3aee66cd8887123234ea0c6e7143c0add73ff431ed"
    assert (stored["steps"]["a"]["inputs"], stored["steps"]["a"]["settings"]) == (
        {"input": one},
        {"seed": 7},
    )
    assert {"finesse_sde", "python", "duckdb", "polars"} <= set(stored["versions"])


def test_results_of_an_earlier_input_do_not_stay_to_look_finished(job):
    run_steps(job, chain(job), quiet=True)
    job.inputs.table.path.write_text("two")
    run_steps(job, chain(job), until="a", quiet=True)
    assert outputs(job) == {"a": "two"}
    run_steps(job, chain(job), quiet=True)
    run_steps(job, chain(job)[:2], quiet=True)
    assert outputs(job) == {"a": "two", "b": "two"}


@pytest.mark.parametrize(
    ("trouble", "error", "message"),
    [
        ("bug", FinesseError, "raised ValueError"),
        ("exit", FinesseError, "A bug"),
        ("full disk", UsageError, "disk is full"),
        ("input changes", DataRefused, "input changed while"),
    ],
)
def test_a_step_that_fails_changes_nothing(job, trouble, error, message):
    run_steps(job, chain(job), quiet=True)
    job.inputs.table.path.write_text("two")
    with pytest.raises(error, match=message) as failure:
        run_steps(job, chain(job, trouble=trouble), quiet=True)
    assert failure.value.__context__ is None
    assert "9990000018" not in str(failure.value) + (job.folder.restricted / "run.log").read_text()
    assert outputs(job) == dict.fromkeys("abc", "one")
    assert not (job.folder.restricted / ".staging").exists()


def test_a_second_process_is_kept_out(job):
    script = (
        "import sys, pathlib; from finesse_sde.core.workspace import StudyFolder;"
        "from finesse_sde.runner.execution import holding;"
        "holding(StudyFolder(pathlib.Path(sys.argv[1]), sys.argv[2])).__enter__()"
    )

    def other(name):
        return subprocess.run(
            [sys.executable, "-c", script, job.workspace, name], capture_output=True, text=True
        )

    with holding(job.folder):
        assert "Another command is working on the job" in other("toy").stderr
        assert other("another-job").returncode == 0


def test_an_unknown_step_is_a_usage_error(job):
    with pytest.raises(UsageError, match="a, b, c"):
        run_steps(job, chain(job), until="z")


def test_a_step_depends_on_the_code_and_sql_that_it_reaches(monkeypatch):
    def hashes(changed):
        read = fingerprints._read_unit.__wrapped__
        monkeypatch.setattr(
            fingerprints,
            "_read_unit",
            lambda unit: ("new" if unit.name == changed else read(unit)[0], read(unit)[1]),
        )
        found = [
            fingerprints.code_hash.__wrapped__(f"finesse_sde.steps.{name}:f")
            for name in ("outcomes", "report")
        ]
        monkeypatch.undo()
        return found

    outcomes, report = hashes(None)
    assert hashes("sql")[0] != outcomes
    assert hashes("schemas")[0] != outcomes
    assert hashes("reports")[0] == outcomes
    assert hashes("reports")[1] != report


def test_a_run_that_stops_does_not_wait_for_a_later_input_to_be_hashed(tmp_path, monkeypatch):
    begun, errors = threading.Event(), []

    def slow_to_begin(path, abandoned):
        begun.set()
        assert abandoned.wait(60)
        try:
            return sha256_file(path, abandoned)
        except InterruptedError as error:
            errors.append(error)
            raise

    monkeypatch.setattr(fingerprints, "sha256_file", slow_to_begin)
    (tmp_path / "vast").write_text("rows")
    hashes = fingerprints.FileHashes({})
    with hashes.working_ahead([tmp_path / "vast"]):
        assert begun.wait(60)
    assert (len(errors), hashes.seen) == (1, {})
