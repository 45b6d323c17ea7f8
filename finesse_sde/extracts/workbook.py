"""Excel and OpenDocument workbooks."""

import calendar
import fnmatch
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import fastexcel
import polars as pl

from finesse_sde.core.errors import LINES_PER_SHEET
from finesse_sde.core.wording import listed
from finesse_sde.extracts.header import find_header
from finesse_sde.extracts.in_memory import MAX_CELLS, InMemorySource
from finesse_sde.extracts.source import (
    HEADER_SEARCH_ROWS,
    LINE,
    NHS_NUMBER_PATTERN,
    TypeHint,
    header_key,
)

MAX_UNPACKED_BYTES = 1_000_000_000

_TOO_LARGE = "Delete unused sheets, rows and columns, or save the table as CSV."
# A sheet of definitions has at most a name and a label in one row.
_MIN_TABLE_MATCHES = 3
_YEAR = re.compile(r"(?<!\d)((19|20)\d\d([-_ ]?\d\d)?|\d\d[-_]\d\d)(?!\d)")
_OPT_OUT_SHEET = re.compile(r"(?i)opt|ndoo|dissent|object|withdr|exclu|remov|consent")
_MONTHS = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
_PERIOD = re.compile(rf"(?i){_YEAR.pattern}|q[1-4]|(?<![a-z])({_MONTHS})(?![a-z])")

_DAYS_FROM_1900_TO_1904 = 1462
# fastexcel applies the date system to date cells, but does not report it.
_DATE_SYSTEM_1904 = {
    "xl/workbook.xml": rb"""date1904=["'](1|true)""",
    "content.xml": rb"""null-date [^>]*date-value=["']1904""",
}
_XLS_DATE_SYSTEM_1904 = b"\x22\x00\x02\x00\x01\x00\x0e\x00\x02\x00"
"""The records Date1904, set to 1, and CalcPrecision, which follows it."""


@dataclass(frozen=True)
class Sheet:
    number: int
    name: str
    header: list[str]
    score: tuple[int, int]
    rows: pl.DataFrame


class Workbook(InMemorySource):
    """The rows of every sheet that holds the table. `sheet` is a name, or a pattern with `*`."""

    def __init__(self, path: Path, known: Collection[str], sheet: str | None) -> None:
        super().__init__(path)
        try:
            self._check_size()
            book = fastexcel.read_excel(path)
            names = fnmatch.filter(book.sheet_names, sheet or "*")
            if not (names := [sheet] if sheet in book.sheet_names else names):
                self.refuse("It has no sheet of the name that the job gives.", "Correct `sheet`.")
            sheets = [_load_sheet(book, name, known) for name in names]
        # `zipfile` raises RuntimeError for a password, or a compression that it lacks.
        except fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError:
            self.refuse(
                "This cannot be opened as a workbook: it is cut short, protected by a password, "
                "or a zip archive.",
                "Unpack it, or save it again as .xlsx with no password.",
            )
        self.sheets = self._select_sheets(list(filter(None, sheets)), sheet is not None)
        self.stack_sheets([{} for _ in self.sheets])

    def _select_sheets(self, sheets: Sequence[Sheet], is_explicit: bool) -> list[Sheet]:
        if not sheets:
            self.refuse("The workbook is empty.", "Check that this is the right file.")
        best = max(sheets, key=lambda sheet: (sheet.score, sheet.rows.height))
        selected = [sheet for sheet in sheets if sheet.rows.height and _is_same_table(sheet, best)]
        # Any other sheet with the same headings could be a backup, or the excluded patients.
        if selected[1:] and not is_explicit and not all(_are_periods(s, best) for s in selected):
            numbers = listed([str(sheet.number) for sheet in selected], "and")
            self.refuse(
                f"More than one sheet holds such a table (sheets {numbers}).",
                'Name one as `sheet` (for `inspect`, --sheet), or read them all with `sheet: "*"`.',
            )
        for sheet in [] if is_explicit else sheets:
            is_named_for_opt_outs = sheet is not best and _OPT_OUT_SHEET.search(sheet.name)
            if is_named_for_opt_outs and _has_patient_numbers(sheet):
                self.refuse(
                    f"Sheet {sheet.number} seems to list patients to leave out, and is not read.",
                    "Mark them in an `opted_out` column. Then name the table's sheet as `sheet`.",
                )
        return selected or [best]

    def stack_sheets(self, positions: Sequence[Mapping[str, int]]) -> dict[str, int]:
        """Concatenate the sheets, and return each name's position in the result.

        Columns align by their name in the sheet's entry of `positions`, or else by heading.
        """
        indices: dict[tuple[str, int], int] = {}
        header: list[str] = []
        frames = []
        for sheet, sheet_positions in zip(self.sheets, positions, strict=True):
            names = {position: name for name, position in sheet_positions.items()}
            occurrences: Counter[str] = Counter()
            cells = []
            for position, heading in enumerate(sheet.header):
                occurrences[key := header_key(heading)] += 1
                identity = (names[position], 0) if position in names else (key, occurrences[key])
                if identity not in indices:
                    indices[identity] = len(header)
                    header.append(heading)
                cells.append(pl.nth(position).alias(str(indices[identity])))
            offset = sheet.number * LINES_PER_SHEET if self.sheets[1:] else 0
            frames.append(sheet.rows.select(*cells, pl.col(LINE) + offset))
        self._check_width(len(header))
        if len(header) * sum(frame.height for frame in frames) > MAX_CELLS:
            self.refuse(f"Its sheets together span more than {MAX_CELLS:,} cells.", _TOO_LARGE)
        # A column that a sheet lacks was not recorded. An empty cell could mean "no".
        columns = list(map(str, range(len(header))))
        self._rows = pl.concat(
            frame.select(*(c if c in frame else pl.lit("NA").alias(c) for c in columns), LINE)
            for frame in frames
        )
        self.header = header
        return {name: indices[name, 0] for each in positions for name in each}

    def apply_type_hints(self, hints: Mapping[int, TypeHint]) -> None:
        """Convert the day numbers of a 1904 workbook to those of the 1900 system."""
        dates = pl.nth([position for position, hint in hints.items() if hint == "date"])
        if "date" in hints.values() and self._uses_1904_dates():
            day = dates.str.extract(r"^([1-9]\d{0,4})(?:\.\d+)?$").cast(pl.Int64)
            shifted = (day + _DAYS_FROM_1900_TO_1904).cast(pl.String)
            self._rows = self._rows.with_columns(shifted.fill_null(dates))

    def _uses_1904_dates(self) -> bool:
        if not zipfile.is_zipfile(self.path):
            return _XLS_DATE_SYSTEM_1904 in self.path.read_bytes()
        with zipfile.ZipFile(self.path) as archive:
            members = _DATE_SYSTEM_1904.keys() & archive.namelist()
            return any(re.search(_DATE_SYSTEM_1904[name], archive.read(name)) for name in members)

    def _check_size(self) -> None:
        """Refuse before parsing, as a sheet is held whole in memory, empty cells included."""
        if not zipfile.is_zipfile(self.path):
            return
        with zipfile.ZipFile(self.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                self.refuse("The workbook unpacks to more than 1 GB.", _TOO_LARGE)
            for name in archive.namelist():
                with archive.open(name) as member:
                    corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
                if corner:
                    letters = reversed(corner[1])
                    width = sum((letter - 64) * 26**place for place, letter in enumerate(letters))
                    if width * int(corner[2]) > MAX_CELLS:
                        self.refuse(f"A sheet spans more than {MAX_CELLS:,} cells.", _TOO_LARGE)


def _load_sheet(book: fastexcel.ExcelReader, name: str, known: Collection[str]) -> Sheet | None:
    """Return the sheet's header and the non-empty rows below it, or None if it is empty."""
    cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    if cells.is_empty():
        return None
    is_filled = pl.any_horizontal(pl.exclude(LINE).str.strip_chars() != "").fill_null(False)
    numbered = cells.cast(pl.String).with_columns((pl.int_range(pl.len()) + 1).alias(LINE))
    rows = numbered.filter(is_filled)
    if rows.is_empty():
        return None
    header = find_header(rows.head(HEADER_SEARCH_ROWS).drop(LINE).fill_null("").rows(), known)
    number = book.sheet_names.index(name) + 1
    return Sheet(number, name, header.headings, header.score, rows.slice(header.row_index + 1))


def _is_same_table(sheet: Sheet, best: Sheet) -> bool:
    match_count = sheet.score[0]
    keys, best_keys = (set(map(header_key, each.header)) - {""} for each in (sheet, best))
    return (
        sheet is best
        or match_count >= _MIN_TABLE_MATCHES
        or match_count > max(1, best.score[0] / 2)
        or len(keys & best_keys) > len(best_keys) / 2
        or _are_periods(sheet, best)
        or (len(sheet.header) > _MIN_TABLE_MATCHES and _has_patient_numbers(sheet))
    )


def _has_patient_numbers(sheet: Sheet) -> bool:
    """Return whether a column looks like NHS numbers, as on a sheet with no header or another."""
    is_number = pl.exclude(LINE).str.contains(NHS_NUMBER_PATTERN).fill_null(False)
    fractions = sheet.rows.head(HEADER_SEARCH_ROWS).select(is_number.mean())
    return max(fraction or 0 for fraction in fractions.row(0)) > 0.5


def _are_periods(first: Sheet, second: Sheet) -> bool:
    """Return whether the names differ only by period, as "Tests 2003" and "Tests 2004-05" do."""
    stems = {header_key(_PERIOD.sub("", sheet.name)) for sheet in (first, second)}
    return len(stems) == 1 and all(_YEAR.search(sheet.name) for sheet in (first, second))
