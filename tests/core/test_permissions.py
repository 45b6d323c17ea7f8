"""Other accounts get no access to patient-level files, unless an administrator admits them."""

import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from finesse_sde.core import permissions
from finesse_sde.runner.execution import run_steps
from finesse_sde.runner.step import Step
from finesse_sde.settings.job import Job
from tests.commands import finesse
from tests.review.packs import Study, training_workspace

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX permissions")

THREAT_MODEL = Path(__file__).parents[2] / "docs/reference/threat-model.md"
GROUP_IDS = {"analysts": 61001, "checkers": 61002, "managers": 61003, "strangers": 61004}


@pytest.fixture(autouse=True)
def permissive_umask():
    previous = os.umask(0o002)
    yield
    assert os.umask(previous) == 0o002


def list_open_paths(*directories, bits=0o077):
    paths = [path for directory in directories for path in (directory, *directory.rglob("*"))]
    return [path for path in paths if path.stat().st_mode & bits]


def write_outputs(context):
    for name in ("identifiable/a.csv", "restricted/tables/a.csv"):
        context.output(name).write_text("rows")
    subprocess.run(["touch", context.scratch / "spill", context.cache / "case"], check=True)
    folder = context.job.folder
    assert list_open_paths(folder.identifiable, folder.restricted, bits=0o007) == []


def run_job(directory, name="toy"):
    table = {"path": "input", "event": "y", "predictors": ["x"]}
    job = Job.model_validate(
        {"name": name, "inputs": {"table": table}}, context={"folder": directory}
    )
    run_steps(job, [Step("write", "Write", f"{__name__}:write_outputs")], quiet=True)
    return job.folder


def test_new_and_existing_zones_are_closed(tmp_path):
    folder = run_job(tmp_path)
    assert list_open_paths(folder.identifiable, folder.restricted) == []
    subprocess.run(["chmod", "-R", "go+rX", folder.workspace], check=True)
    run_job(tmp_path)
    assert list_open_paths(folder.identifiable, folder.restricted) == []


def test_a_link_does_not_close_its_target(tmp_path):
    folder = run_job(tmp_path)
    (tmp_path / "public").touch()
    (folder.restricted / "link").symlink_to(tmp_path / "public")
    folder.restricted.chmod(0o755)
    run_job(tmp_path)
    assert stat.S_IMODE((tmp_path / "public").stat().st_mode) == 0o664


def test_the_ledger_and_decisions_are_closed_but_not_a_release(tmp_path):
    study = Study(training_workspace(tmp_path))
    study.run()
    for command in (["review"], ["approve", "--as", "a"], ["approve", "--as", "b"], ["release"]):
        assert finesse(command[0], study.job, *command[1:]).code == 0
    folder = study.folder
    assert list_open_paths(folder.restricted, folder.checking, folder.workspace / "ledger") == []
    (release,) = study.releases
    assert all(path.stat().st_mode & stat.S_IROTH for path in (release, *release.iterdir()))


@pytest.mark.parametrize(("mode", "expected"), [(0o2770, 0o660), (0o2775, 0o600)])
def test_a_setgid_directory_shares_only_if_it_is_closed_to_others(tmp_path, mode, expected):
    tmp_path.chmod(mode)
    folder = run_job(tmp_path)
    assert stat.S_IMODE((folder.identifiable / "a.csv").stat().st_mode) == expected


def test_a_system_without_extended_attributes_works(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "getxattr", raising=False)
    (tmp_path / "file").touch()
    permissions.restrict_access(tmp_path, recheck_contents=True)
    assert list_open_paths(tmp_path) == []


@pytest.fixture
def acl_directory():
    """A directory that other accounts can reach, on a filesystem with ACLs."""
    with tempfile.TemporaryDirectory() as name:
        if os.geteuid() or not shutil.which("setfacl"):
            pytest.skip("needs root and setfacl")
        if subprocess.run(["setfacl", "-m", "u:0:r", name], capture_output=True).returncode:
            pytest.skip("the filesystem has no ACLs")
        Path(name).chmod(0o755)
        yield Path(name)


def apply_recipe(workspace, job_name):
    """Run the threat model's recipe, with numeric groups and without the append-only flag."""
    script = re.search(r"```sh\n(.*?)```", THREAT_MODEL.read_text(), re.DOTALL)[1]
    script = script.replace("/srv/study/work", str(workspace))
    script = script.replace("JOB=finesse", f"JOB={job_name}").replace("chattr", "true")
    for group, group_id in GROUP_IDS.items():
        script = script.replace(f"g:{group}:", f"g:{group_id}:")
    subprocess.run(["sh", "-e", "-c", script], check=True)


def run_as(group, *command, user_offset=0):
    user_id = GROUP_IDS[group] + user_offset
    account = {"user": user_id, "group": GROUP_IDS[group], "extra_groups": []}
    return subprocess.run(command, capture_output=True, text=True, **account)


def list_readers(path):
    return [group for group in GROUP_IDS if run_as(group, "cat", path).returncode == 0]


@pytest.mark.parametrize("has_run_before", [False, True])
def test_the_recipe_admits_its_groups(acl_directory, has_run_before):
    if has_run_before:
        run_job(acl_directory)
    apply_recipe(acl_directory / "work", "toy")
    folder = run_job(acl_directory)
    assert list_readers(folder.identifiable / "a.csv") == ["analysts", "managers"]
    assert list_readers(folder.restricted / "tables/a.csv") == ["analysts", "checkers", "managers"]


def test_an_inherited_acl_keeps_its_groups_and_admits_no_others(acl_directory):
    entry = f"g:{GROUP_IDS['analysts']}:rx,o:rx"
    subprocess.run(["setfacl", "-d", "-m", entry, acl_directory], check=True)
    folder = run_job(acl_directory)
    assert list_open_paths(folder.identifiable, folder.restricted, bits=0o007) == []
    assert list_readers(folder.identifiable / "a.csv") == ["analysts"]


@pytest.mark.slow
def test_four_accounts_release_a_pack_under_the_recipe(acl_directory):
    if run_as("analysts", "sh", "-c", f"{sys.executable} -c 'import finesse_sde'").returncode:
        pytest.skip("other accounts cannot run this Python")
    assert finesse("synth", acl_directory, "--patients", 100).code == 0
    job = acl_directory / "job.yaml"
    job.write_text(job.read_text() + "outcomes: [mace3]\n")
    apply_recipe(acl_directory / "work", "synthetic")
    for group, user_offset, command in [
        ("managers", 0, "validate"),
        ("analysts", 0, "run"),
        ("checkers", 0, "review"),
        ("checkers", 0, "approve"),
        ("checkers", 100, "review"),
        ("checkers", 100, "approve"),
        ("checkers", 0, "release"),
        ("analysts", 100, "run"),
    ]:
        arguments = [sys.executable, "-m", "finesse_sde", command, job]
        finished = run_as(group, *arguments, user_offset=user_offset)
        assert finished.returncode == 0, (command, finished.stderr)
    assert list_open_paths(acl_directory / "work", bits=0o007) == []
