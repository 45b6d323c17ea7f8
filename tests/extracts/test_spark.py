"""Both engines on real Spark, bound to loopback."""

import gzip
import json
import os
import random
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl
import pytest

import finesse_sde as fs
from finesse_sde.core.errors import DataRefused
from finesse_sde.core.files import files_under
from finesse_sde.extracts.opening import open_source
from finesse_sde.extracts.source import RowFilter
from finesse_sde.linkage.links import Links
from tests.linkage.delivery import KEY, Delivery
from tests.linkage.histories import crowded_person
from tests.linkage.test_layouts import EXTRACTS, HES, concatenated, rekey
from tests.linkage.test_rules import assert_agree, read

LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
LOG_SETTINGS = """\
rootLogger.level = info
rootLogger.appenderRef.file.ref = file
appender.file.type = File
appender.file.name = file
appender.file.fileName = {}
"""


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A session like a notebook's, which logs everything and reads files in small splits."""
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    (folder / "logs").mkdir()
    (folder / "log4j2.properties").write_text(LOG_SETTINGS.format(folder / "logs/driver.log"))
    settings = LOOPBACK | {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.files.maxPartitionBytes": "20k",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(folder / "logs"),
        "spark.driver.extraJavaOptions": f"-Dlog4j.configurationFile={folder}/log4j2.properties",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = SparkSession.builder.config(map=settings).getOrCreate()
    yield session, folder / "logs"
    session.stop()


@pytest.fixture
def delivery(tmp_path):
    """Extracts keyed by NHS number, in which half of the people are outside the cohort."""
    source = random.Random(11)
    delivery = Delivery(tmp_path / "study [1]", [crowded_person(source) for _ in range(300)])
    spelt = [
        n if place % 3 else f"{n[:3]} {n[3:6]} {n[6:]}" for place, n in enumerate(delivery.people)
    ]
    rekey(delivery, "NHS_NUMBER", spelt)
    delivery.tables["register.csv"] = delivery.tables["register.csv"].head(150)
    delivery.people, delivery.ids = dict(list(delivery.people.items())[:150]), delivery.ids[:150]
    delivery.job["linkage"] = {"keyed_by": "nhs_number"}
    return delivery


def read_with(delivery, engine):
    delivery.job["engine"] = engine
    rows = read(delivery)
    folders = [folder for _, folder in rows.files]
    receipts = [json.loads((folder / "receipt.json").read_text()) for folder in folders]
    tables = [
        pl.read_parquet(folder / f"{name}-00000.parquet", glob=False).rows()
        for folder in folders
        for name in ("rows", "codes")
    ]
    return rows, tables, receipts


def test_files_give_the_same_rows_lines_and_counts_and_log_no_identifier(spark, delivery):
    hes = concatenated(delivery.tables.pop(HES)).write_csv().splitlines(keepends=True)
    stranger = hes[-1].replace(",", ",,", 1)
    deaths, demographics = (
        delivery.tables.pop(f"{name}.txt") for name in ("deaths", "demographics")
    )
    delivery.job["inputs"]["deaths"]["path"] = "deaths.parquet"
    delivery.job["inputs"]["demographics"]["path"] = "demographics.txt.gz"
    delivery.save()
    (delivery.folder / "HES_APC.csv").write_text(
        "".join(["A title\n\n", *hes[:400], "\n", stranger, *hes[400:]]), newline="\r\n"
    )
    with (delivery.folder / "deaths.parquet").open("wb") as file:
        deaths.write_parquet(file)
    (delivery.folder / "demographics.txt.gz").write_bytes(
        gzip.compress(demographics.write_csv(separator="|").encode())
    )
    _, *by_duckdb = read_with(delivery, "duckdb")
    rows, *by_spark = read_with(delivery, "spark")
    assert by_spark == by_duckdb
    assert by_spark[1][0]["tally"]["not_in_cohort"] > 300
    assert_agree(delivery, rows)
    logs = "".join(file.read_text(errors="replace") for file in files_under(spark[1]))
    assert "BroadcastHashJoin" in logs and "FileScanRDD" in logs
    assert [text for text in (*delivery.people, KEY.hex()) if text in logs] == []


def test_a_catalogue_table_is_read_until_the_job_gives_its_version(spark, delivery):
    spark[0].createDataFrame(delivery.tables.pop("deaths.txt").to_arrow()).write.saveAsTable(
        "deaths"
    )
    deaths = delivery.job["inputs"]["deaths"]
    deaths["table"] = "default." + deaths.pop("path").removesuffix(".txt")
    assert_agree(delivery, read_with(delivery, "spark")[0])

    def read_again():
        manifest = json.loads((delivery.work / "restricted/manifest.json").read_text())
        step = next(name for name in manifest["steps"] if name.startswith("deaths"))
        return step in fs.run(delivery.save(), until=step, quiet=True).ran

    assert read_again()
    deaths["version"] = "2024-11"
    assert (read_again(), read_again()) == (True, False)


def test_both_engines_read_the_latest_batch(spark, delivery):
    for name in EXTRACTS:
        latest = delivery.tables[name].with_columns(archived_on=pl.lit("2024-10-24"))
        # The old batch gives each row to the next row's person.
        old = latest.with_columns(pl.col("NHS_NUMBER").shift(), archived_on=pl.lit("2024-09-02"))
        delivery.tables[name] = pl.concat([old, latest])
    delivery.save()
    with zipfile.ZipFile(delivery.folder / "demographics.zip", "w") as archive:
        archive.write(delivery.folder / "demographics.txt", "demographics.txt")
    delivery.job["inputs"]["demographics"]["path"] = "demographics.zip"
    deaths = delivery.tables.pop("deaths.txt").with_columns(pl.col("archived_on").str.to_date())
    with (delivery.folder / "deaths.parquet").open("wb") as file:
        deaths.write_parquet(file)
    delivery.job["inputs"]["deaths"]["path"] = "deaths.parquet"
    _, *by_duckdb = read_with(delivery, "duckdb")
    rows, *by_spark = read_with(delivery, "spark")
    assert by_spark == by_duckdb
    assert all(2 * file["tally"]["superseded"] == file["rows_read"] for file in by_spark[1])
    assert_agree(delivery, rows)


def rows_of_person_7(path, opener=None):
    from finesse_sde.extracts.spark import Spark

    source = (opener or Spark({}, path.with_name("unused")).open_file)(path, {"a"}, None)
    only = RowFilter({"a": 0}, lambda cells: cells["a"] == "7", pl.Series(["7"]))
    return source.read({"b": 1, "c": 2}, only).rows(), source.rows_read


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("1|3", "cut short"), ('1|"3\n3"|1\n', "Spark cannot split"), ('"', "Spark cannot split")],
)
def test_a_damaged_file_is_refused(spark, tmp_path, ending, cause):
    (tmp_path / "f.txt").write_text("a|b|c\n" + "2|3|4\n" * 9 + ending)
    with pytest.raises(DataRefused, match=f"line 11.*{cause}"):
        rows_of_person_7(tmp_path / "f.txt")


def test_bytes_that_are_not_utf8_are_replaced_as_without_spark(spark, tmp_path):
    (tmp_path / "f.txt").write_text("a|b|c\n7|3\u00a0|é\n2|3|4\n", encoding="cp1252")
    assert rows_of_person_7(tmp_path / "f.txt") == ([(2, False, "3\ufffd", "\ufffd")], 2)


@pytest.mark.parametrize(
    ("line_end", "stray"), [("\n", "\r"), ("\r\n", "\r"), ("\r\r\n", ""), ("\r", "")]
)
def test_lines_end_where_they_do_without_spark(spark, tmp_path, line_end, stray):
    lines = ["a|b|c", *["2|3|4"] * 9, f"7|3{stray}|4", *["2|3|4"] * 9, "7|5|6", ""]
    path = tmp_path / "f.txt"
    path.write_text(line_end.join(lines), newline="")
    rows, count = rows_of_person_7(path)
    assert ([row[:2] for row in rows], count) == ([(11, False), (21, False)], 20)
    assert (rows, count) == rows_of_person_7(path, open_source)


def test_a_study_id_with_a_quote_inside_comes_back_to_be_quarantined(spark, tmp_path):
    from finesse_sde.extracts.spark import Spark

    path, links = tmp_path / "f.txt", Links.by_study_id(pl.Series(["id7"]))
    path.write_text('study_id|b\n"i""d8"|3\n' + "id9|4\n" * 9)
    only = RowFilter(
        {"study_id": 0}, lambda cells: links.holds(cells, "f"), links.table["key"], True
    )
    for opener in (open_source, Spark({}, tmp_path / "unused").open_file):
        assert opener(path, {"studyid"}, None).read({"b": 1}, only).rows() == [(2, False, "3")]


@contextmanager
def standalone_cluster(folder):
    import pyspark

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"spark://127.0.0.1:{port}"
    launcher = Path(pyspark.__file__).parent / "bin/spark-class"
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_DIRS": str(folder)}
    environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    roles = [["master.Master", "--port", str(port)]]
    roles += [
        ["worker.Worker", url, "--cores", "1", "--memory", "1g", "--work-dir", folder / name]
        for name in "ab"
    ]
    with ExitStack() as running:
        for role, *options in roles:
            command = [
                launcher,
                f"org.apache.spark.deploy.{role}",
                *options,
                "--host",
                "127.0.0.1",
                "--webui-port",
                "0",
            ]
            process = running.enter_context(
                subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            )
            running.callback(process.terminate)
            time.sleep(5)
        yield url, environment


@pytest.mark.slow
def test_a_standalone_cluster_with_two_workers(tmp_path):
    from finesse_sde.synthetic.study import synthesise

    job_file = synthesise(
        tmp_path / "study", patients=500, keyed_by="nhs_number", extra_episodes=20_000
    ).job_file
    fs.run(job_file, until="outcomes", quiet=True)
    (outcomes,) = job_file.parent.glob("work/*/restricted/outcomes.parquet")
    expected = outcomes.read_bytes()
    outcomes.unlink()
    with standalone_cluster(tmp_path) as (url, environment):
        settings = LOOPBACK | {"spark.master": url, "spark.sql.shuffle.partitions": "2"}
        job_file.write_text(
            f"{job_file.read_text()}\nengine: spark\nspark: {json.dumps(settings)}\n"
        )
        command = [sys.executable, "-m", "finesse_sde", "run", job_file, "--until", "outcomes"]
        subprocess.run(command, env=environment, check=True, timeout=900)
    assert outcomes.read_bytes() == expected
    for worker in "ab":
        assert any(
            "Finished task" in log.read_text() for log in (tmp_path / worker).rglob("stderr")
        )
