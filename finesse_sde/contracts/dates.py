"""Dates as people, spreadsheets and NHS England write them. They are day first."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import Enum, auto
from functools import lru_cache

SENTINELS = frozenset(
    [date(1800, 1, 1), date(1801, 1, 1), date(1600, 1, 1), date(1582, 10, 15), date(1900, 1, 1)]
)

_EXCEL_EPOCH = date(1899, 12, 30)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_TIME = re.compile(
    r"[ t:,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(z|utc|[+-]\d\d(:?\d\d)?)?$"
)
_WORDS_TO_DROP = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")


class Doubt(Enum):
    """What one spelling says about how its column was written."""

    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_ORDER = auto()
    SHORT_YEAR = auto()
    SERIAL = auto()
    SERIAL_OR_YEAR = auto()


@dataclass
class ParsedDates:
    dates: list[date | None] = field(default_factory=list)
    doubts: list[tuple[Doubt, ...]] = field(default_factory=list)


def parse_dates(texts: Iterable[str]) -> ParsedDates:
    readings = [_read(text.lower()) for text in texts]
    # 1945 is day 1945 only where the column is one of Excel's day numbers.
    serials = sum(Doubt.SERIAL in doubts for _, doubts in readings) * 2 >= len(readings)
    return ParsedDates(
        [
            None if Doubt.SERIAL_OR_YEAR in doubts and not serials else day
            for day, doubts in readings
        ],
        [doubts for _, doubts in readings],
    )


@lru_cache(maxsize=100_000)
def _read(text: str) -> tuple[date | None, tuple[Doubt, ...]]:
    # A spreadsheet takes YYYYMMDD for a number, and may show it as one.
    if re.fullmatch(r"[0-9]{2}([,. ][0-9]{3}){2}|[12]\.[0-9]{7,}e\+?0?7", text):
        return _read_number(re.sub(r"\D", "", text)[:8])
    if number := re.fullmatch(r"([0-9]{4,8})(?:[.,][0-9]+)?", text):
        return _read_number(number[1])
    parts = re.findall(r"[0-9]+|[^\W\d_]+", _WORDS_TO_DROP.sub(" ", _TIME.sub("", text)))
    if len(parts) != 3 or max(map(len, parts)) > 9:
        return None, ()
    first, second, year = parts
    if len(first) == 4 and first.isdigit():
        return _date(first, second, year), ()
    if len(year) not in (2, 4) or not year.isdecimal():
        return None, ()
    doubts: tuple[Doubt, ...] = ()
    if len(year) == 2:
        this_year = date.today().year
        year, doubts = str(this_year - (this_year - int(year)) % 100), (Doubt.SHORT_YEAR,)
    if first in _MONTHS:
        return _date(year, first, second), doubts
    day_first, month_first = _date(year, second, first), _date(year, first, second)
    if second.isdigit() and (day_first is None) != (month_first is None):
        doubts += (Doubt.DAY_FIRST if day_first else Doubt.MONTH_FIRST,)
    elif second.isdigit() and day_first != month_first:
        doubts += (Doubt.EITHER_ORDER,)
    return day_first, doubts


def _read_number(digits: str) -> tuple[date | None, tuple[Doubt, ...]]:
    if len(digits) <= 5:
        doubt = Doubt.SERIAL if len(digits) == 5 else Doubt.SERIAL_OR_YEAR
        return _EXCEL_EPOCH + timedelta(int(digits)), (doubt,)
    if len(digits) != 8:
        return None, ()
    # No month is 19 or 20, so YYYYMMDD and DDMMYYYY cannot be confused.
    if digits[4:6] in ("19", "20"):
        return _read(f"{digits[:2]}/{digits[2:4]}/{digits[4:]}")
    return _date(digits[:4], digits[4:6], digits[6:]), ()


def _date(year: str, month: str, day: str) -> date | None:
    try:
        return date(int(year), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
