"""The hashes that decide whether an output is as we wrote it."""

from finesse_sde.core.files import sha256_file
from finesse_sde.runner.fingerprints import FileHashes


def test_a_directory_of_one_file_does_not_share_its_hash(tmp_path):
    """If it did, a rerun would report the file as edited."""
    file = tmp_path / "results.json"
    file.write_text("{}")
    hashes = FileHashes({})
    assert hashes.of(tmp_path) != hashes.of(file) == sha256_file(file)
