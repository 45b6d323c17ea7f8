"""Tables that stack batches, and deliveries that must not be merged."""

from datetime import date

import polars as pl
import pytest

from finesse_sde.contracts.receipt import Receipt
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.extracts.delivery import find_files
from finesse_sde.extracts.opening import open_source
from finesse_sde.linkage.batches import BatchFilter, resolve_batches
from finesse_sde.linkage.snapshots import check_snapshots
from tests.linkage.delivery import Delivery, with_mi
from tests.linkage.histories import Death, Person
from tests.linkage.verdicts import (
    get_end_dates,
    get_refusal,
    read_end_dates,
    read_tallies,
)

HES, DEATHS, DEMOGRAPHICS = "HES_APC.txt", "deaths.txt", "demographics.txt"
OLD, NEW = "2011-09-27", "2012-01-30"
END, MI_DAY, DEATH_DAY = date(2011, 3, 31), date(2010, 9, 1), date(2011, 2, 1)


def create_deliveries(directory):
    """The later one withdraws an MI and an emigration, adds an MI and corrects a cause."""
    old = [with_mi(MI_DAY), Person(removal=("EMB", date(2010, 7, 1)))]
    new = [Person(), with_mi(MI_DAY)]
    old.append(Person(deaths=[Death(DEATH_DAY, DEATH_DAY, "C349")]))
    new.append(Person(deaths=[Death(DEATH_DAY, DEATH_DAY, "I251")]))
    return [Delivery(directory, people, hes_end=END, deaths_end=END) for people in (old, new)]


def create_stacked_delivery(directory):
    old, delivery = create_deliveries(directory)
    for name in (HES, DEATHS, DEMOGRAPHICS):
        batches = ((NEW, delivery.tables[name]), (OLD, old.tables[name]))
        delivery.tables[name] = pl.concat(
            table.with_columns(archived_on=pl.lit(day)) for day, table in batches
        )
    return delivery


def assert_latest_outcomes(delivery):
    assert get_end_dates(delivery, "mi") == {1: MI_DAY}
    assert read_end_dates(delivery, "cv_death") == {2: DEATH_DAY}


def test_the_latest_batch_is_read_unless_the_job_names_another(tmp_path):
    delivery = create_stacked_delivery(tmp_path)
    assert_latest_outcomes(delivery)
    assert read_tallies(delivery)[DEMOGRAPHICS] == {"kept": 3, "superseded": 3}
    for dataset in ("hes_apc", "deaths", "demographics"):
        delivery.job["inputs"][dataset]["batch"] = date.fromisoformat(OLD)
    assert get_end_dates(delivery, "mace3") == {0: MI_DAY}
    delivery.job["inputs"]["deaths"]["batch"] = "2011-09-28"
    assert "that `inputs.deaths.batch` names" in get_refusal(delivery)


def test_the_latest_batch_is_that_of_the_whole_table(tmp_path):
    delivery = create_stacked_delivery(tmp_path)
    # The old batch has a file to itself, and the cohort has no death in the new one.
    hes = delivery.tables.pop(HES).rename({"archived_on": "ProductionDate"})
    for number, table in enumerate(hes.partition_by("ProductionDate")):
        delivery.tables[f"HES_APC_part{number}.txt"] = table
    delivery.alter(DEATHS, STUDY_ID=pl.Series(["stranger", delivery.ids[2]]))
    assert get_end_dates(delivery, "mi") == {1: MI_DAY}
    assert read_end_dates(delivery, "all_cause_death") == {}
    tallies = read_tallies(delivery)
    assert tallies["HES_APC_part1.txt"] == {"superseded": 1}
    assert tallies[DEATHS] == {"superseded": 1, "not_in_cohort": 1}


def test_an_old_batch_does_not_cover_a_year_that_the_latest_lacks(tmp_path):
    delivery = create_stacked_delivery(tmp_path)
    days = pl.Series(["2009-09-01", "2010-09-01"])
    delivery.alter(HES, ADMIDATE=days, EPISTART=days, EPIEND=days)
    assert "2010-11" in get_refusal(delivery)


def test_a_row_with_no_batch_is_quarantined(tmp_path):
    delivery = create_stacked_delivery(tmp_path)
    delivery.alter(HES, archived_on=pl.Series([NEW, None]))
    assert_latest_outcomes(delivery)
    assert read_tallies(delivery)[HES] == {"kept": 1, "quarantined": 1}


def create_batch_filter(directory, values, requested=None):
    path = directory / "table.txt"
    path.write_text("\n".join(["key|archived_on", *(f"a|{value}" for value in values)]))
    return BatchFilter(open_source(path, {"key", "archivedon"}), 1, requested)


@pytest.mark.parametrize(
    ("values", "requested", "selected", "superseded_count"),
    [
        (["27/12/2011", "13/01/2012", "2012-01-13"], None, "2012-01-13", 1),
        (["27DEC2011:09:00:00", "13JAN2012:08:00:00", ""], None, "2012-01-13", 1),
        (["20111227", "20120113", "20120113"], "2011-12-27", "2011-12-27", 2),
        (["2012-01-13 9:05:01.25", "2012-01-13T10:00"], "2012-01-13 09:05", "2012-01-13 09:05", 1),
    ],
)
def test_batches_are_compared_as_dates(tmp_path, values, requested, selected, superseded_count):
    batch_filter = create_batch_filter(tmp_path, values, requested)
    assert batch_filter.selected_batch == selected
    assert batch_filter.superseded_count == superseded_count


def test_a_batch_that_is_not_a_date_is_refused(tmp_path):
    with pytest.raises(DataRefused, match=r"line 3.*archived_on has values that are not dates"):
        create_batch_filter(tmp_path, [OLD, "release 7"])


def create_receipt(batch_rows, year=2010, issue=None):
    batch = max(batch_rows)[:10] if batch_rows else None
    return Receipt(
        "hes_apc", "file", 1, years=[year], issue=issue, batch=batch, batch_rows=batch_rows
    )


def test_each_delivered_year_may_have_its_own_production_date():
    years = [(OLD, 2009), (OLD, 2010), (NEW, 2010)]
    files = [create_receipt({f"{day} 00:00:00": 1}, year, 99) for day, year in years]
    receipts, errors = resolve_batches(files, {"hes_apc": None})
    assert ([receipt.superseded for receipt in receipts], errors) == ([False, True, False], [])


@pytest.mark.parametrize(
    ("files", "requested", "cause"),
    [
        ([{f"{OLD} 00:00:00": 100, f"{NEW} 00:00:00": 49}], None, "not a whole batch"),
        ([{f"{NEW} 09:00:00": 1}, {f"{NEW} 10:00:00": 1}], None, "several times"),
        ([{f"{NEW} 00:00:00": 1}, {}], None, "another copy of the table"),
        ([{}], NEW, "remove `inputs.hes_apc.batch`"),
    ],
)
def test_a_doubtful_batch_stops_the_job(files, requested, cause):
    _, errors = resolve_batches(list(map(create_receipt, files)), {"hes_apc": requested})
    assert [cause in error for error in errors] == [True]


def test_a_table_partitioned_by_batch_is_read_at_one_directory(tmp_path):
    for day in (OLD, NEW):
        (tmp_path / f"archived_on={day}").mkdir()
        for name in ("part-0.parquet", "_SUCCESS"):
            (tmp_path / f"archived_on={day}" / name).touch()

    def list_selected(batch):
        return [f.batch for f in find_files("deaths", tmp_path / "*/*", batch) if not f.superseded]

    assert (list_selected(None), list_selected(OLD)) == ([NEW], [OLD])
    with pytest.raises(UsageError, match=r"inputs\.deaths\.batch"):
        list_selected("2011-01-01")


def test_two_deliveries_are_refused_and_the_parts_of_one_are_read(tmp_path):
    old, delivery = create_deliveries(tmp_path)
    for dataset in ("deaths", "demographics"):
        delivery.tables[f"{dataset}_old.txt"] = old.tables[f"{dataset}.txt"]
        delivery.job["inputs"][dataset]["path"] = f"{dataset}*"
    refusal = get_refusal(delivery)
    assert "deaths.txt and deaths_old.txt hold the same people" in refusal
    assert "Narrow `inputs.demographics.path`" in refusal
    for dataset in ("deaths", "demographics"):
        table = delivery.tables[f"{dataset}.txt"]
        delivery.tables |= {f"{dataset}.txt": table[:1], f"{dataset}_old.txt": table[1:]}
    assert_latest_outcomes(delivery)


def test_two_deliveries_of_one_hes_year_are_refused_unless_they_are_copies(tmp_path):
    _, delivery = create_deliveries(tmp_path)
    table = delivery.tables.pop(HES)
    delivery.tables |= {"HES_APC_201099.txt": table, "HES_APC_201099 (1).txt": table}
    assert_latest_outcomes(delivery)
    delivery.alter("HES_APC_201099 (1).txt", DIAG_4_01=pl.lit("R074"))
    assert "hold the same episodes" in get_refusal(delivery)


@pytest.mark.parametrize("change", ["corrected", "withdrawn"])
def test_hes_batches_under_an_unknown_heading_are_refused_until_it_is_mapped(tmp_path, change):
    people = [with_mi(MI_DAY) for _ in range(8)]
    delivery = Delivery(tmp_path, people, hes_end=END, deaths_end=END)
    old = delivery.tables[HES]
    new = old.slice(1)
    if change == "corrected":
        new = pl.concat([old.head(1).with_columns(DIAG_4_01=pl.lit("R074")), new])
    batches = ((OLD, old), (NEW, new))
    delivery.tables[HES] = pl.concat(
        rows.with_columns(Vintage=pl.lit(day)) for day, rows in batches
    )
    assert "stacks deliveries of `hes_apc`" in get_refusal(delivery)
    delivery.job["inputs"]["hes_apc"]["columns"] = {"archived_on": "Vintage"}
    assert len(get_end_dates(delivery, "mi")) == 7


def test_a_heading_that_suggests_batches_must_be_mapped_or_unused(tmp_path):
    delivery = create_stacked_delivery(tmp_path)
    delivery.tables[DEATHS] = delivery.tables[DEATHS].rename({"archived_on": "Extract date"})
    assert "suggests batches" in get_refusal(delivery)
    delivery.job["inputs"]["deaths"]["unused"] = ["Extract date"]
    assert get_end_dates(delivery, "all_cause_death") == {2: DEATH_DAY}
    delivery.job["inputs"]["deaths"]["columns"] = {"archived_on": "Extract date"}
    assert_latest_outcomes(delivery)


class SnapshotRows:
    """Stands in for the database. Each file is a list of people, and no two rows are equal."""

    def __init__(self, files):
        self.rows = [("deaths", number, p) for number, people in enumerate(files) for p in people]

    def fetch(self, name):
        rows = pl.DataFrame(self.rows, ["dataset", "file_number", "person"], orient="row")
        return rows.with_row_index("content_hash")


@pytest.mark.parametrize(
    ("files", "is_refused"),
    [
        ([range(100), range(98, 200)], False),
        ([[0], *([n, n + 1] for n in range(0, 60, 2))], False),
        ([[*range(100), *range(10)]], False),
        ([range(100), range(80, 200)], True),
        ([range(500), range(3)], True),
        ([*(range(n, 100, 10) for n in range(10)), *(range(n, 99, 9) for n in range(9))], True),
        ([[*range(20), *range(24)]], True),
    ],
    ids=["parts", "small parts", "repeats", "overlap", "corrections", "two split", "concatenated"],
)
def test_parts_are_told_from_deliveries(files, is_refused):
    receipts = [Receipt("deaths", f"{number}.txt") for number in range(len(files))]
    assert bool(list(check_snapshots(SnapshotRows(files), receipts))) == is_refused
