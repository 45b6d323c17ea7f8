"""One Python version is required everywhere, and `make` finds it whatever `python3` is."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VERSION = (ROOT / ".python-version").read_text().strip()

needs_shell = pytest.mark.skipif(os.name != "posix", reason="The Makefile needs a POSIX shell")


def test_every_file_requires_the_same_python_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["project"]["requires-python"].startswith(f">={VERSION},<")
    assert project["tool"]["mypy"]["python_version"] == VERSION
    assert project["tool"]["ruff"]["target-version"] == "py" + VERSION.replace(".", "")
    dockerfile_lines = (ROOT / "Dockerfile").read_text().splitlines()
    images = {line.split()[1] for line in dockerfile_lines if line.startswith("FROM")}
    assert images == {f"python:{VERSION}-slim"}


def find_python(directory, scripts, **environment):
    """Run the script with only `scripts` and a few utilities on PATH. `python3` never matches."""
    for name in ("cat", "dirname", "mktemp", "rm"):
        (directory / name).symlink_to(shutil.which(name))
    for name, body in ({"python3": "exit 1"} | scripts).items():
        (directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (directory / name).chmod(0o755)
    return subprocess.run(
        [ROOT / "scripts/find-python"],
        env={"PATH": str(directory), **environment},
        capture_output=True,
        text=True,
    )


@needs_shell
def test_a_versioned_interpreter_is_preferred_to_python3(tmp_path):
    process = find_python(tmp_path, {f"python{VERSION}": f'exec "{sys.executable}" "$@"'})
    assert (process.returncode, process.stdout.strip()) == (0, sys.executable)


@needs_shell
def test_uv_installs_a_missing_interpreter(tmp_path):
    marker = tmp_path / "installed"
    uv = f'case $2 in install) : > "{marker}";; find) [ -e "{marker}" ] && echo /uv/python;; esac'
    process = find_python(tmp_path, {"uv": uv})
    assert (process.returncode, process.stdout.strip()) == (0, "/uv/python")


@needs_shell
@pytest.mark.parametrize("environment", [{}, {"PYTHON": "python3"}])
def test_a_missing_interpreter_is_named(tmp_path, environment):
    process = find_python(tmp_path, {}, **environment)
    assert (process.returncode, process.stdout) == (1, "")
    assert f"Python {VERSION}" in process.stderr.splitlines()[-1]
