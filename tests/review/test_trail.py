import json
import random
import shutil
import subprocess
import sys
import time

import pytest

from finesse_sde.core.errors import DataRefused, FinesseError, UsageError
from finesse_sde.core.files import sha256_json
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review.trail import read_trail, record, recording, trail_file

WRITER = """
import sys
from pathlib import Path
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review.trail import record
folder = StudyFolder(Path(sys.argv[1]), sys.argv[2])
print(flush=True)
sys.stdin.readline()
for count in range(int(sys.argv[3])):
    record(folder, "validate", count=count)
"""


@pytest.fixture
def folder(tmp_path):
    folder = StudyFolder(tmp_path, "study")
    folder.restricted.mkdir(parents=True)
    for count in range(5):
        record(folder, "validate", count=count)
    return folder


def lines_of(folder):
    return trail_file(folder.workspace).read_bytes().splitlines(keepends=True)


def rewrite(folder, lines):
    trail_file(folder.workspace).write_bytes(b"".join(lines))


def problems(folder):
    return " ".join(read_trail(folder.workspace).problems)


def start_writers(workspace, names, count):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, workspace, name, str(count)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for name in names
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
        writer.stdout.close()
    return writers


def test_an_untouched_trail_verifies(folder):
    trail = read_trail(folder.workspace)
    assert trail.problems == []
    assert [entry["details"]["count"] for entry in trail.entries] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("index", range(5))
def test_any_removed_entry_is_found_even_after_more_are_added(folder, index):
    lines = lines_of(folder)
    rewrite(folder, lines[:index] + lines[index + 1 :])
    assert f"Entry {index + 1} is missing" in problems(folder)
    record(folder, "run")
    assert f"Entry {index + 1} is missing" in problems(folder)


def test_any_changed_character_is_found(folder):
    whole = b"".join(lines_of(folder))
    for position in random.Random(0).sample(range(len(whole)), 200):
        other = b"3" if whole[position : position + 1] != b"3" else b"4"
        rewrite(folder, [whole[:position], other, whole[position + 1 :]])
        try:
            assert problems(folder), position
        except UsageError as error:
            assert "later finesse-sde" in str(error)


@pytest.mark.parametrize("index", [1, 4])
def test_an_edit_with_a_fresh_hash_is_found(folder, index):
    lines = lines_of(folder)
    entry = json.loads(lines[index]) | {"account": "another"}
    del entry["hash"]
    lines[index] = json.dumps(entry | {"hash": sha256_json(entry)}).encode() + b"\n"
    rewrite(folder, lines)
    assert "rewritten" in problems(folder)


def test_swapped_entries_are_found(folder):
    first, second, *rest = lines_of(folder)
    rewrite(folder, [second, first, *rest])
    assert "out of order" in problems(folder)


def test_a_deleted_audit_folder_is_found_even_after_another_job_runs(folder):
    shutil.rmtree(folder.workspace / "audit")
    assert "Entries 1 to 5 are missing" in problems(folder)
    record(StudyFolder(folder.workspace, "other"), "run")
    assert "Entries 1 to 5 are missing" in problems(folder)


def test_a_write_cut_at_any_byte_leaves_a_sound_trail(folder, tmp_path_factory):
    before = tmp_path_factory.mktemp("before")
    shutil.copytree(folder.workspace, before, dirs_exist_ok=True)
    record(folder, "run")
    *lines, last = lines_of(folder)
    for cut in [1, 50, len(last) - 2, len(last) - 1, len(last)]:
        shutil.copytree(before, folder.workspace, dirs_exist_ok=True)
        rewrite(folder, [*lines, last[:cut]])
        assert problems(folder) == ""
        assert record(folder, "run")["number"] == (7 if cut >= len(last) - 1 else 6)
        assert problems(folder) == ""


def test_a_long_entry_is_followed(folder):
    record(folder, "approve", note="x" * 100_000)
    (folder.workspace / "audit" / "last-entry.json").unlink()
    shutil.rmtree(folder.root)
    assert record(folder, "run")["number"] == 7


def test_concurrent_jobs_share_one_chain(tmp_path):
    writers = start_writers(tmp_path, "abc", 30)
    while any(writer.poll() is None for writer in writers):
        assert read_trail(tmp_path).problems == []
        time.sleep(0.05)
    trail = read_trail(tmp_path)
    assert (len(trail.entries), trail.problems) == (90, [])


@pytest.mark.slow
def test_killed_writers_never_break_the_chain(tmp_path):
    chance = random.Random(1)
    for _ in range(25):
        for writer in start_writers(tmp_path, "ab", 100_000):
            time.sleep(chance.uniform(0.05, 0.2))
            writer.kill()
            writer.wait()
        assert read_trail(tmp_path).problems == []
    assert len(read_trail(tmp_path).entries) > 50


@pytest.mark.parametrize(("error", "code"), [(DataRefused("refused"), 3), (KeyError("MARKER"), 1)])
def test_a_failure_is_recorded_without_its_text(folder, error, code):
    with pytest.raises(FinesseError), recording(folder, "explain"):
        raise error
    assert read_trail(folder.workspace).entries[-1]["details"] == {
        "result": "failed",
        "exit_code": code,
    }


@pytest.mark.parametrize("left", [lambda line: b"", lambda line: line[:-20] + b"\n"])
def test_status_does_not_call_a_pack_approved_when_its_rejection_is_lost(study, left):
    study.run()
    study.approve()
    assert study("reject", "--reason", "Not covered", by="first").code == 0
    *earlier, rejection = lines_of(study.folder)
    trail_file(study.workspace).write_bytes(b"".join([*earlier, left(rejection)]))
    told = study("status").output
    assert "trail is broken" in told and "approved" not in told
