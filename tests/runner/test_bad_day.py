"""Real processes that are killed, starved of disk or run side by side."""

import os
import random
import shutil
import subprocess
import sys
import time

import pytest

from finesse_sde.core.files import files_under, sha256_file
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX limits and permissions")


def results(job_file):
    """The hash of every finished table and page."""
    (root,) = job_file.parent.glob("work/*/restricted")
    files = [*root.glob("*.parquet"), *root.glob("*.html"), *files_under(root.parent / "review")]
    return {str(file.relative_to(root.parent)): sha256_file(file) for file in files}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A study's files, the results of an undisturbed run, and how long that took."""
    folder = tmp_path_factory.mktemp("study")
    job_file = synthesise(
        folder / "inputs", patients=300, seed=3, extra_settings="outcomes: [mace3]\n"
    ).job_file
    copy = shutil.copytree(job_file.parent, folder / "undisturbed") / job_file.name
    started = time.monotonic()
    assert start(copy).wait() == 0
    return job_file, results(copy), time.monotonic() - started


@pytest.fixture
def job_file(study, tmp_path):
    return shutil.copytree(study[0].parent, tmp_path / "study") / study[0].name


def bound_by_permissions():
    """What to put before a command so that a read-only folder is so, even for root."""
    if os.geteuid() == 0 and shutil.which("setpriv"):
        return ["setpriv", "--bounding-set", "-dac_override"]
    return []


def start(job_file, *options, **popen):
    command = [*bound_by_permissions(), sys.executable, "-m", "finesse_sde", "run", job_file]
    command += options
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **popen
    )


def assert_recovers(job_file, expected):
    assert finesse("run", job_file).code == 0
    assert results(job_file) == expected
    assert finesse("audit", job_file.parent / "work").code == 0
    assert not list(job_file.parent.rglob(".staging"))


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_killed_at_random_moments(study, job_file, kills):
    _, expected, seconds = study
    moments = random.Random(kills)
    killed = 0
    while killed < kills:
        process = start(job_file)
        try:
            process.communicate(timeout=moments.uniform(0.05, 0.7) * seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
            killed += 1
        if list(job_file.parent.glob("work/*/restricted")):
            assert results(job_file).items() <= expected.items()
            assert finesse("audit", job_file.parent / "work").code == 0
        if process.returncode == 0:
            assert results(job_file) == expected
            shutil.rmtree(next(job_file.parent.glob("work/*/restricted")).parent)
    assert_recovers(job_file, expected)


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [40, 200, 600, 900, 1200, 1600])
def test_a_full_disk(study, job_file, kilobytes):
    work = job_file.parent / "work"
    work.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", work]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this account cannot mount a small disk")
    try:
        full = finesse("run", job_file)
        assert (full.code, "disk is full" in full.output) == (2, True), full.output
        assert results(job_file).items() <= study[1].items()
        subprocess.run(["mount", "-o", "remount,size=100m", work], check=True)
        assert_recovers(job_file, study[1])
    finally:
        subprocess.run(["umount", work], check=True)


def test_the_same_job_twice_at_once_on_read_only_inputs(study, job_file, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (job_file.parent / "work").mkdir(exist_ok=True)

    def inputs():
        found = (
            path
            for path in job_file.parent.rglob("*")
            if "work" not in path.relative_to(job_file.parent).parts
        )
        return {path: path.stat().st_mtime_ns for path in found}

    for path in inputs():
        path.chmod(0o555)
    job_file.parent.chmod(0o555)
    stray = subprocess.run([*bound_by_permissions(), "touch", job_file.with_name("stray")])
    assert stray.returncode
    before = inputs()
    options = {"cwd": elsewhere, "env": os.environ | {"TMPDIR": str(elsewhere)}}
    pair = [start(job_file, **options) for _ in range(2)]
    messages = "".join(process.communicate()[1] for process in pair)
    assert sorted(process.returncode for process in pair) == [0, 2]
    assert "Another command is working" in messages
    assert (inputs(), files_under(elsewhere)) == (before, [])
    assert_recovers(job_file, study[1])


def test_two_jobs_share_a_workspace_and_a_damaged_cache_is_rebuilt(study, job_file):
    other = job_file.with_name("other.yaml")
    other.write_text(job_file.read_text().replace("\nname: ", "\nname: other-"))
    pair = [start(file, "--until", "outcomes") for file in (job_file, other)]
    assert [(process.communicate(), process.returncode)[1] for process in pair] == [0, 0]
    shutil.rmtree(next(job_file.parent.glob("work/other-*")))
    cache = max(job_file.parent.rglob("rows-*.parquet"), key=lambda file: file.stat().st_size)
    cache.write_bytes(cache.read_bytes()[:-100])
    assert_recovers(job_file, study[1])
