import csv
import gzip
import io
import zipfile
from datetime import date

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finesse_sde.core.errors import DataRefused
from finesse_sde.extracts import lines
from finesse_sde.extracts.delivery import find_files
from finesse_sde.extracts.opening import open_source
from finesse_sde.extracts.source import LINE, RAGGED, RowFilter

CLEAN = b"a,b,c\n1,x,p\n2,y,q\n3,z,r\n"
ROWS = [("1", "x", "p"), ("2", "y", "q"), ("3", "z", "r")]


def read(path, content=None, only=None, sheet=None):
    if content is not None:
        path.write_bytes(content)
    source = open_source(path, {"a", "b", "c"}, sheet)
    return source.read({name: source.header.index(name) for name in "abc"}, only).cast(
        dict.fromkeys("abc", pl.String)
    )


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(b",", separator) for separator in (b",", b";", b"|", b"\t")),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b"\r\r\n"),
        CLEAN.replace(b"\n", b"\n\n"),
        CLEAN.replace(b"\n", b"\n,,\n"),
        CLEAN.replace(b"\n", b",\n"),
        b"a,b,c\n1,x,p,\n2,y,q,\n3,z,r,\n",
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN,
        b'Caf\xe9 export, "2024"\n\n' + CLEAN + b"(3 rows affected)\n",
        b"sep=,\n" + CLEAN,
        b'"a","b","c"\n"1","x","p"\n"2","y","q"\n"3","z","r"\n',
        b'note,c,a,b\n"two\nlines, here",p,1,x\n5\' 8" tall,q,2,y\n"say ""hi""",r,3,z\n',
        b'note,c,a,b\r\n"two\r\nlines",p,1,x\r\n,q,2,y\r\n,r,3,z\r\n',
        b"a,b,c,d\n1,x,p\n2,y,q\n3,z,r\n",
        gzip.compress(CLEAN, mtime=0),
    ],
)
def test_a_saved_file_gives_the_clean_rows(tmp_path, content):
    rows = read(tmp_path / "f", content)
    assert rows.select(pl.col("a", "b", "c").str.strip_chars()).rows() == ROWS
    assert not rows[RAGGED].any()


@given(
    st.lists(st.lists(st.text('ab ,;"\n', max_size=5), min_size=2, max_size=2), max_size=12),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 40),
)
def test_what_the_csv_module_writes_is_read_back(
    tmp_path_factory, cells, separator, quoting, block
):
    # A cell with a line break and a row's worth of separators is refused, as a runaway quote.
    cells = [[c.replace(separator, "") if "\n" in c else c for c in row] for row in cells]
    rows = [[first, str(number), last] for number, (first, last) in enumerate(cells)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["a", "b", "c"], *rows])
    odd = RowFilter({"b": 1}, lambda found: found["b"].cast(pl.Int64) % 2 == 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_BYTES", block)
        found = read(tmp_path_factory.mktemp("csv") / "f", text.getvalue().encode(), odd)

    def words(table):
        return [[(cell or "").split() for cell in row] for row in table]

    assert words(found.select("a", "b", "c").rows()) == words(rows[1::2])


def test_lines_are_numbered_as_an_editor_shows_them(tmp_path):
    rows = read(tmp_path / "f", b'title\n\na,b,c\n1,"x\ny",p\n\n2,y,q\n')
    assert rows[LINE].to_list() == [4, 7]


@pytest.mark.parametrize("damaged", [b"2,y,extra,q", b"2,q", b"2,y,extra,"])
def test_a_row_of_the_wrong_width_is_marked(tmp_path, damaged):
    assert read(tmp_path / "f", CLEAN.replace(b"2,y,q", damaged))[RAGGED].to_list() == [
        False,
        True,
        False,
    ]


def test_a_ragged_row_is_kept_where_its_key_may_have_shifted(tmp_path):
    nobody = RowFilter({"c": 2}, lambda cells: cells["c"] == "nobody")
    assert read(tmp_path / "f", CLEAN.replace(b"2,y", b"2,,y"), nobody)[LINE].to_list() == [3]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_with_the_table(tmp_path):
    table = [
        ["Title"],
        [],
        ["a", "b", "c"],
        [9990000018, date(2010, 6, 15), True],
        [],
        [2, 1.5, "q"],
    ]
    rows = read(workbook(tmp_path / "f.xlsx", notes=[["Read me"]], data=table))
    assert rows.drop(RAGGED).rows() == [
        (4, "9990000018", "2010-06-15 00:00:00", "true"),
        (6, "2", "1.5", "q"),
    ]


def test_two_sheets_of_rows_need_a_choice(tmp_path):
    path = workbook(
        tmp_path / "f.xlsx", first=[list("abc"), ROWS[0]], second=[list("abc"), ROWS[1]]
    )
    with pytest.raises(DataRefused, match="More than one sheet"):
        read(path)
    assert read(path, sheet="second")["a"].to_list() == ["2"]


def test_parquet_is_read_as_text(tmp_path):
    pl.DataFrame({"c": [date(2010, 6, 15)], "a": [1], "b": [None]}).write_parquet(tmp_path / "f")
    assert read(tmp_path / "f").select("a", "b", "c").rows() == [("1", None, "2010-06-15")]


def sparse_workbook():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "a"
    book.save(saved)
    return saved.getvalue()


def parquet():
    saved = io.BytesIO()
    pl.DataFrame(ROWS, schema=list("abc"), orient="row").write_parquet(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (CLEAN[:-4], "line 4.*cut short"),
        (CLEAN[:-4] + b"\n", "line 4.*cut short"),
        (gzip.compress(CLEAN)[:-5], "cut short"),
        (parquet()[:-20], "cut short"),
        (sparse_workbook()[:-50], "cut short"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (CLEAN.replace(b"y", b'"y'), "line 3.*quotation mark"),
        (b'a,b,c\n1,"x,p\n2,y,q\n3,z",r\n', "line 2.*quotation mark"),
        (CLEAN + b"x" * 200_000, "line 5.*longer than"),
        (b"a,b,c" + b",x" * 2000 + b"\n", "2,000 columns"),
        (sparse_workbook(), "cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(DataRefused, match=cause):
        read(tmp_path / "f", content)


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("finesse_sde.extracts.workbook.MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "f.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 1001)
    with pytest.raises(DataRefused, match="unpacks"):
        read(tmp_path / "f.xlsx")


def test_only_the_latest_issue_of_a_year_is_current(tmp_path):
    names = {
        "FILE0220459_NIC201299_HES_APC_202399.txt": (2023, False),
        "NIC377644_HES_APC_202306_APPROVED_51668_01010001_0.txt": (2023, True),
        "nic338864_hes_apc_202213.csv": (2022, False),
        "FILE0200101_HES_APC_202203.txt.gz": (2022, True),
        "hes_apc_all.parquet": (None, False),
    }
    folder = tmp_path / "delivery [1]"
    folder.mkdir()
    for name in [*names, "~$HES_APC.xlsx", "HES_APC_202399.txt.md5", "deaths.txt"]:
        (folder / name).touch()
    found = find_files("hes_apc", folder / "*HES_APC*")
    assert {file.label: (file.year, file.superseded) for file in found} == names
