import duckdb
import pytest

from finesse_sde.core.errors import UsageError, redacted
from finesse_sde.linkage import database
from finesse_sde.steps import outcomes
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse
from tests.runner.test_bad_day import results


@pytest.mark.slow
def test_a_cohort_too_large_for_memory_spills_in_the_workspace(tmp_path, monkeypatch):
    roomy, cramped = (
        synthesise(tmp_path / name, patients=100_000).job_file for name in ("roomy", "cramped")
    )
    assert finesse("run", roomy, "--until", "outcomes").code == 0
    spilt, write_table = set(), outcomes.write_table

    def watching(*arguments):
        spilt.update(tmp_path.rglob("duckdb_temp*"))
        write_table(*arguments)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(database, "MEMORY_LIMIT", "150MB")
    monkeypatch.setattr(outcomes, "write_table", watching)
    assert finesse("run", cramped, "--until", "outcomes").code == 0
    assert results(cramped) == results(roomy)
    assert spilt
    assert all(file.is_relative_to(cramped.parent / "work/synthetic/restricted") for file in spilt)
    assert not any(file.exists() for file in spilt)


def test_no_room_to_spill_is_reported_as_a_full_disk(tmp_path):
    limits = {"memory_limit": "30MB", "max_temp_directory_size": "1MB", "threads": 1}
    connection = duckdb.connect(config=limits | {"temp_directory": str(tmp_path)})
    with pytest.raises(UsageError, match="disk is full"), redacted():
        connection.execute("CREATE TABLE large AS SELECT hash(range) FROM range(20_000_000)")
