"""What spreadsheets and hospital databases do to a register."""

import io
import zipfile
from datetime import date, timedelta

import polars as pl
import pytest

from finesse_sde.contracts.register import read_register
from finesse_sde.core.errors import DataRefused
from finesse_sde.settings.inputs import Input

DAYS = [date(2010, 1, 1) + timedelta(3 * n) for n in range(100)]


def read(tmp_path, footer="", **columns):
    rows = pl.DataFrame({"se_date": DAYS}).with_columns(
        nhs_number=pl.lit("9990000018"), date_of_birth=pl.lit("1945-03-14"), sex=pl.lit("F")
    )
    rows = rows.with_columns(pl.Series(name, cells) for name, cells in columns.items())
    (tmp_path / "r.csv").write_text(rows.write_csv() + footer)
    return read_register(Input(path=tmp_path / "r.csv"), []).table.rows


def test_dates_that_a_month_first_spreadsheet_converted_in_part_are_refused(tmp_path):
    cells = [f"{d:%Y-%d-%m} 00:00:00" if d.day <= 12 else f"{d:%d/%m/%Y}" for d in DAYS]
    with pytest.raises(DataRefused, match=r"line 2, column se_date: .* day and month"):
        read(tmp_path, se_date=cells)


def test_a_mixture_of_date_cells_and_typed_dates_is_read(tmp_path):
    cells = [f"{d} 00:00:00" if n % 2 else f"{d:%d/%m/%Y}" for n, d in enumerate(DAYS)]
    assert read(tmp_path, se_date=cells)["se_date"].to_list() == DAYS


@pytest.mark.parametrize(
    ("column", "codes"),
    [("sex", "0101"), ("se_positive", "1222"), ("diabetes", "0012"), ("statin", ["0", "-1"] * 2)],
)
def test_another_way_of_numbering_the_answers_is_refused(tmp_path, column, codes):
    with pytest.raises(DataRefused, match=f"column {column}: .*numbered"):
        read(tmp_path, **{column: list(codes) * 25})


@pytest.mark.parametrize(
    ("column", "codes", "missing"),
    [
        ("sex", list("1202") * 25, 25),
        ("diabetes", list("0019") * 25, 25),
        ("diabetes", ["0", "0", "1", "-1"] * 25, 25),
        ("diabetes", list("01" * 49 + "02"), 1),
    ],
)
def test_a_code_for_not_known_or_a_slip_is_only_missing(tmp_path, column, codes, missing):
    assert read(tmp_path, **{column: codes})[column].null_count() == missing


def test_a_cell_shown_as_a_percentage_holds_a_fraction(tmp_path):
    assert set(read(tmp_path, lvef=["0.55", "55"] * 50)["lvef"]) == {55}


def test_a_total_below_the_rows_is_not_a_cut(tmp_path):
    assert read(tmp_path, footer="Total: 100\n").height == 100


@pytest.mark.parametrize(
    ("offset", "value"), [(8, 1), (10, 9), (10, 8)], ids=["password", "deflate64", "damaged"]
)
def test_an_archive_that_cannot_be_unpacked_is_refused(tmp_path, offset, value):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("register.csv", "x" * 100)
    content = bytearray(buffer.getvalue())
    content[content.find(b"PK\x01\x02") + offset] = value
    (tmp_path / "r.zip").write_bytes(content)
    with pytest.raises(DataRefused, match=r"Unpack it|damaged"):
        read_register(Input(path=tmp_path / "r.zip"), [])


@pytest.mark.parametrize("zone", ["Z", ".000000+00:00"])
def test_a_day_stored_as_universal_time_is_the_day_in_england(tmp_path, zone):
    cells = ["2010-06-14T23:00:00", "2010-06-15 00:00:00", "2010-01-14 23:00:00"]
    days = read(tmp_path, se_date=[cell + zone for cell in cells] + ["2010-06-14 23:00"] * 97)
    assert [day.day for day in days["se_date"].head(4)] == [15, 15, 14, 14]
