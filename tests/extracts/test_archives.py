"""Zip archives, read as a stream."""

import gzip
import zipfile

import pytest

from finesse_sde.core.errors import DataRefused
from finesse_sde.extracts import archives, lines
from finesse_sde.extracts.delivery import find_files
from finesse_sde.extracts.opening import open_source

TABLE = b"\xef\xbb\xbfa|b\r\n" + b"".join(b"%d|x\r\n" % number for number in range(3000))


def write_archive(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def read_rows(path):
    return open_source(path, {"a", "b"}).read({"a": 0, "b": 1}).rows()


@pytest.mark.parametrize("content", [TABLE, gzip.compress(TABLE)], ids=["plain", "gzipped"])
def test_an_archive_of_one_table_is_read_as_the_table(tmp_path, monkeypatch, content):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 5000)
    (tmp_path / "table.txt").write_bytes(TABLE)
    members = {"d/": "", "d/t.txt": content, "__MACOSX/d/._t.txt": "x", "README.txt": "x"}
    archive = write_archive(tmp_path / "table.zip", members)
    assert read_rows(archive) == read_rows(tmp_path / "table.txt")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*hes_apc*", {"a.txt": 2009, "HES_APC_201006.txt": None, "HES_APC_201099.txt": 2010}),
        ("HES_APC_200999.zip", {"a.txt": 2009}),
        ("*.zip/*201099*", {"HES_APC_201099.txt": 2010}),
        ("HES_APC_and_deaths.zip/x/*06.txt", {"HES_APC_201006.txt": 2010}),
    ],
)
def test_members_are_matched_and_superseded_as_files_are(tmp_path, pattern, expected):
    write_archive(tmp_path / "HES_APC_200999.zip", {"a.txt": TABLE})
    names = ("x/HES_APC_201006.txt", "x/HES_APC_201099.txt", "x/deaths.txt")
    write_archive(tmp_path / "HES_APC_and_deaths.zip", dict.fromkeys(names, TABLE))
    files = find_files("hes_apc", tmp_path / pattern)
    assert {file.label: None if file.superseded else file.year for file in files} == expected


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"a.txt": TABLE, "b.txt": TABLE}, "has 2 data files"),
        ({"../a.txt": TABLE}, "leads outside"),
        ({"/a.txt": TABLE}, "leads outside"),
        ({"a.parquet": b"PAR1"}, "Only text"),
        ({"a.txt": b"a|b\n" * 200_000}, "200 times its size"),
    ],
)
def test_an_unusable_archive_is_refused(tmp_path, monkeypatch, members, cause):
    monkeypatch.setattr(archives, "_SMALL_UNPACKED_BYTES", 100_000)
    with pytest.raises(DataRefused, match=cause):
        read_rows(write_archive(tmp_path / "f.zip", members))


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:-40], lambda content: content.replace(b"2999|x", b"2999|y")],
    ids=["truncated", "changed"],
)
def test_a_damaged_archive_is_refused(tmp_path, damage):
    path = write_archive(tmp_path / "f.zip", {"a.txt": TABLE}, zipfile.ZIP_STORED)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataRefused, match="damaged or was cut short"):
        read_rows(path)
