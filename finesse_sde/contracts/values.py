"""Turns a column's text into values of its type. Text that cannot be read becomes null."""

import re
import string
from collections.abc import Callable, Mapping

import polars as pl

from finesse_sde.contracts.dates import SENTINELS, Doubt, parse_dates
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.words import BOUND_PATTERN, RANGE_PATTERN, parse_test_result
from finesse_sde.extracts.source import HANDFUL, header_key
from finesse_sde.settings.coding import UNDECLARED

# Spaces, what fixed-width fields and word processors pad with, and the same outside UTF-8.
PADDING = " \0\t\r\n\u00a0\u202f\u200b\ufeff\ufffd"

_BLANK_MARKERS = [
    *("", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "nat", "<na>", "null"),
    *("\\n", "none", "unknown", "not known", "nk", "n/k", "not recorded", "not stated", "missing"),
]
NOT_KNOWN = [
    *_BLANK_MARKERS,
    # Excel's error values, then the missing values of SPSS, SAS and Stata.
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
    *("sysmis", "$sysmis", "._", *(f".{letter}" for letter in string.ascii_lowercase)),
]
_FLAGS = {
    "true": ["yes", "y", "t", "1", "checked"],
    "false": ["no", "n", "f", "0", "unchecked"],
}
# A predictor with these two levels is inferred as a category, which stored models rely on.
_FLAG_SYNONYMS = {"true": ["present", "ticked"], "false": ["absent", "unticked", "not checked"]}
_MIN_UNORDERED_DATES = 8
_NUMERIC_DATE = r"^(\d\d?)([/. -])(\d\d?)([/. -]\d\d)"
_ENOUGH_DATES = 10
_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+"


class Ambiguous(Exception):
    """A column that can be read in two ways.

    `example` is a cell that shows it, and `draft` holds `coding` keys that would resolve it.
    """

    def __init__(
        self, problem: str, remedy: str, example: str, draft: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(problem)
        self.problem, self.remedy, self.example = problem, remedy, example
        self.draft = dict(draft or {})


def format_setting(column: Column, setting: str) -> str:
    """Return `setting` as the job file would declare it for `column`."""
    return f"`coding: {{{column.name}: {{{setting}}}}}`"


def tidy(text: pl.Series) -> pl.Series:
    """Remove padding, odd forms of characters, and the marks that keep a cell as text in Excel."""
    if not text.str.contains(r"^[ '=]| $|[^ -~]").any():
        return text
    bare = text.str.normalize("NFKC").str.strip_chars(PADDING).str.strip_prefix("'")
    return bare.str.replace(r'^="(.*)"$', "$1")


def nhs_digits(text: pl.Series) -> pl.Series:
    """NHS numbers as ten digits, however they were spaced. Other text is left to fail the check."""
    lengths = text.str.len_bytes()
    is_plain = (lengths == 0) | ((lengths == 10) & text.cast(pl.UInt64, strict=False).is_not_null())
    if is_plain.all():
        return text
    places = (~is_plain).arg_true()
    return text.clone().scatter(places, _spelt_nhs_digits(text.gather(places)))


def _spelt_nhs_digits(text: pl.Series) -> pl.Series:
    digits = tidy(text).str.replace(r"^(\d)[.,](\d{9})0*[eE]\+?0*9$", "$1$2")
    digits = digits.str.replace(r"[.,]0{1,2}$", "")
    rounded = digits.str.contains(r"^\d(?:[.,]\d+)?[eE]\+?\d{1,3}$")
    digits = digits.zip_with(rounded, digits.str.replace_all(rf"[{PADDING},.\-–]", ""))
    # A spreadsheet drops the zero that begins some Scottish numbers.
    return digits.str.replace(r"^([0-9]{9})$", "0$1")


def exact_nhs_digits(text: pl.Series) -> pl.Series:
    """As `nhs_digits`, for a column that must not have been rounded."""
    digits = nhs_digits(text)
    if digits is not text:
        for example in digits.filter(digits.str.contains(r"^\d[.,\d]*[eE]\+?\d+$")).head(1):
            raise Ambiguous(
                "A spreadsheet has put these numbers in scientific notation, which loses digits.",
                "Export the data again, with the column formatted as text.",
                example,
            )
    return digits


def is_nhs_number(digits: pl.Expr) -> pl.Expr:
    """Ten digits that pass the modulus 11 check and are not one digit repeated."""
    number = pl.when(digits.str.contains(r"^[0-9]{10}$")).then(digits.cast(pl.Int64, strict=False))
    weighted = pl.sum_horizontal(number // 10**place % 10 * (place + 1) for place in range(10))
    return ((weighted % 11 == 0) & (number % 1_111_111_111 != 0)).fill_null(False)


def convert(text: pl.Series, column: Column) -> tuple[pl.Series, pl.Series]:
    """The value of each distinct, tidy text, and whether that text means "not known"."""
    unknown = is_missing_marker(text, column)
    values = _CONVERTERS[column.type](text, column)
    if column.type == "date":
        unknown |= values.is_in(list(SENTINELS)).fill_null(False)
    elif column.type in ("flag", "category", "integer"):
        unknown &= values.is_null()
    if column.type in ("number", "integer") and (column.coding or UNDECLARED).bounds == "missing":
        unknown |= text.str.contains(f"{BOUND_PATTERN}|{RANGE_PATTERN}")
    return pl.select(pl.when(~unknown).then(values)).to_series().alias("value"), unknown


def is_missing_marker(text: pl.Series, column: Column) -> pl.Series:
    """Mark the texts that mean "not known" in `column`."""
    # A blank eligibility answer means no, but the #REF! of a broken formula may hide an opt-out.
    markers = {*(_BLANK_MARKERS if column.need == "readable" else NOT_KNOWN), *column.missing}
    if _is_none_an_answer(column):
        markers.remove("none")
    if column.type in ("text", "flag") and not column.pattern and _has_plus_signs(text):
        markers -= {"-", "–"}
    is_marker = text.str.to_lowercase().is_in(list(markers))
    return is_marker & ~text.is_in(column.literals) if column.literals else is_marker


def _is_none_an_answer(column: Column) -> bool:
    """Whether "none" may mean no, zero or a level. Otherwise it is Python's missing value."""
    if column.coding is None or column.need == "readable":
        return column.type == "text"
    if column.type in ("number", "integer"):
        return column.range is None or column.range[0] == 0
    return column.type in ("text", "flag", "category") and column.name not in ("sex", "ethnicity")


def _has_plus_signs(text: pl.Series) -> bool:
    """Beside `+` or `++`, a dash is a negative result."""
    return text.str.contains(r"^\++$").any()


def _texts(text: pl.Series, column: Column) -> pl.Series:
    if column.coding and column.family == "study_id" and text.str.contains(r"^(\d+\.0)?$").all():
        # A data frame turns a column of integer IDs into floats.
        return text.str.strip_suffix(".0")
    usual = {other: level for level, others in column.levels.items() for other in others}
    return text.replace(usual) if usual else text


def _nhs_numbers(text: pl.Series, column: Column) -> pl.Series:
    return exact_nhs_digits(text)


def _codes(text: pl.Series, column: Column) -> pl.Series:
    # A column of digits comes back from a data frame as 21.0, and a coder may type 04.
    number = text.str.replace(r"^0*([0-9]+?)(?:\.0+)?$", "$1")
    return number.str.replace_all(r"[.\s]", "").str.to_uppercase()


def _dates(text: pl.Series, column: Column) -> pl.Series:
    dates = _parse_date_cells(text, column)
    if column.coding and column.coding.date_order != "day_first":
        _refuse_months_as_days(text, dates, column)
    return dates


def _refuse_months_as_days(text: pl.Series, dates: pl.Series, column: Column) -> None:
    """A day-first spreadsheet converts every `MM/01/YYYY` to a date cell in January."""
    known = dates.drop_nulls().filter(~dates.drop_nulls().is_in(list(SENTINELS)))
    days = known.dt.day().unique()
    is_early_january = (known.dt.month() == 1).all() and (days <= 12).all()
    if is_early_january and days.len() >= 6 and known.dt.year().n_unique() >= 3:
        raise Ambiguous(
            "Every date is between 1 and 12 January, so days and months may have been swapped.",
            "Export them again from the source, as YYYY-MM-DD. If they are right, give "
            f"{format_setting(column, 'date_order: day_first')}.",
            text.filter(dates.is_not_null())[0],
        )


def _parse_date_cells(text: pl.Series, column: Column) -> pl.Series:
    if column.coding and column.coding.date_order == "month_first":
        text = text.str.replace(_NUMERIC_DATE, "${3}${2}${1}${4}")
        text = text.str.replace(r"^(\d\d)(\d\d)((?:19|20)\d\d)$", "${2}${1}${3}")
    # Nearly every date in an extract is in one of two plain forms, which need no judgement.
    digits = text.str.replace_all("-", "", literal=True)
    is_plain = text.str.contains(r"^(?:\d{4}-\d\d-\d\d|\d{4}[01]\d[0-3]\d)$")
    plain = pl.select(
        pl.when(is_plain).then(digits).str.to_date("%Y%m%d", strict=False, cache=False)
    ).to_series()
    places = (plain.is_null() & (text != "")).arg_true()
    if places.is_empty():
        return plain
    spelt = text.gather(places)
    dates = plain.scatter(places, _days_in_england(spelt).fill_null(_spelt_dates(spelt, column)))
    _refuse_half_converted(text, dates)
    return dates


def _days_in_england(text: pl.Series) -> pl.Series:
    """Of times in UTC, null for the rest. A database stores a summer midnight as 23:00."""
    late = text.str.extract(r"^(\d{4}-\d\d-\d\d[ T]23:\d\d)[\d:. ]*(?:Z|UTC|\+00(?::?00)?)$")
    times = late.str.replace("T", " ").str.to_datetime("%F %R", time_zone="UTC", strict=False)
    return times.dt.convert_time_zone("Europe/London").dt.date()


def _refuse_half_converted(text: pl.Series, dates: pl.Series) -> None:
    """A month-first spreadsheet makes 01/02/2010 into 2 January, and leaves 13/02/2010 as text."""
    read = pl.DataFrame({"text": text, "is_early": dates.dt.day() <= 12}).drop_nulls()
    is_typed = pl.col("text").str.contains(r"^\d\d?[/.-]\d\d?[/.-]")
    typed, converted = read.filter(is_typed), read.filter(~is_typed)
    if (
        min(typed.height, converted.height) >= _ENOUGH_DATES
        and typed["is_early"].sum() < typed.height / 10
        and (~converted["is_early"]).sum() < converted.height / 10
    ):
        raise Ambiguous(
            "Only dates up to the 12th are date cells and the rest are text, so a spreadsheet set "
            "to month first has swapped their day and month.",
            "Export them again from the source, as YYYY-MM-DD.",
            converted["text"][0],
        )


def _spelt_dates(text: pl.Series, column: Column) -> pl.Series:
    parsed = parse_dates(text)
    showing: dict[Doubt, list[str]] = {doubt: [] for doubt in Doubt}
    for cell, doubts in zip(text, parsed.doubts, strict=True):
        for doubt in doubts:
            showing[doubt].append(cell)
    # A stray slip among dates that are plainly day first spoils only its own cell.
    if len(showing[Doubt.MONTH_FIRST]) > min(HANDFUL, len(showing[Doubt.DAY_FIRST]) / 2):
        example = showing[Doubt.MONTH_FIRST][0]
        if column.coding and column.coding.date_order:
            problem = "Some dates contradict the `date_order` under `coding`."
            raise Ambiguous(problem, "Correct it, or export them again as YYYY-MM-DD.", example)
        remedy = "Export them again day first, or as YYYY-MM-DD."
        if column.coding and not showing[Doubt.DAY_FIRST]:
            remedy = f"Give {format_setting(column, 'date_order: month_first')}."
        problem = "The dates are month first, or mix month first with day first."
        raise Ambiguous(problem, remedy, example, {"date_order": "month_first"})
    if column.coding and not (column.coding.date_order or showing[Doubt.DAY_FIRST]):
        _check_date_order(showing[Doubt.EITHER_ORDER], column)
    if showing[Doubt.SHORT_YEAR] and column.name == "date_of_birth":
        raise Ambiguous(
            "Years of birth have two digits, which leaves the century open.",
            "Export them again with four-digit years.",
            showing[Doubt.SHORT_YEAR][0],
        )
    return pl.Series(parsed.dates, dtype=pl.Date)


def _check_date_order(texts: list[str], column: Column) -> None:
    """Raise if dates that are valid in either order would be implausible when read day first."""
    dates = {day for day in parse_dates(texts).dates if day}
    days, months = {day.day for day in dates}, {day.month for day in dates}
    year_count = len({day.year for day in dates})
    if days == {1} or (len(months) == year_count == 1 and months != {1}):
        # Dates truncated to their month, or the first days of a single month.
        return
    is_truncated_month_first = len(months) == 1 and len(days) >= 3 and year_count > 1
    # Of real dates 61% have a day over 12, so 8 without one occur by chance once in 1,700 files.
    if is_truncated_month_first or len(dates) >= _MIN_UNORDERED_DATES:
        raise Ambiguous(
            "No date has a day over 12, so the dates could be month first or day first.",
            f"Give {format_setting(column, 'date_order: month_first')}, or `day_first`.",
            texts[0],
            {"date_order": "month_first"},
        )


def parse_numbers(text: pl.Series, column: Column) -> pl.Series:
    """Return the number in each text, in the unit of `column`."""
    if column.words:
        scores = _look_up(text, column.words).fill_null(text)
        text = scores.zip_with(text.str.contains("[A-Za-z]"), text)
    if ((column.coding or UNDECLARED).bounds or column.bounds) != "limit":
        return _parse_plain_numbers(text, column)
    text = text.str.replace(BOUND_PATTERN, "$1").str.replace(r"(?i)^(?:~|approx\.?|about) ?", "")
    ends = pl.concat([text.str.replace(RANGE_PATTERN, group) for group in ("$1", "$2")])
    numbers = _parse_plain_numbers(ends, column)
    lower, upper = numbers.head(text.len()), numbers.tail(text.len())
    return pl.select(pl.when(lower <= upper).then((lower + upper) / 2)).to_series()


def _parse_plain_numbers(text: pl.Series, column: Column) -> pl.Series:
    bare = text.str.replace(rf"(?i)\s*{re.escape(column.unit)}$", "") if column.unit else text
    bare = bare.str.replace(r"^−", "-").str.replace_all(rf"(\d)[{PADDING}'](\d{{3}})", "$1$2")
    if column.range and column.range[0] < 0:
        # A spreadsheet's accounting format. Elsewhere brackets may mark a value as doubtful.
        bare = bare.str.replace(r"^\(([\d.,]+)\)$", "-$1")
    if _has_decimal_commas(bare, column):
        grouped = bare.str.contains(_GROUPED % r"\." + r"(,\d+)?$") & (not _is_small(column))
        bare = bare.str.replace_all(".", "", literal=True).zip_with(grouped, bare)
        bare = bare.str.replace(",", ".", literal=True)
    else:
        grouped = bare.str.contains(_GROUPED % "," + r"(\.\d+)?$")
        bare = bare.str.replace_all(",", "", literal=True).zip_with(grouped, bare)
    numbers = bare.cast(pl.Float64, strict=False)
    if column.factor != 1:
        # In floating point, 0.55 times 100 is over 55.
        numbers = (numbers * column.factor).round_sig_figs(12)
    elif column.unit == "%" and column.range and column.range[0] > 1:
        # A spreadsheet's cell that shows 55% holds 0.55, which could be nothing else.
        numbers = (numbers * 100).round_sig_figs(12).zip_with(numbers < 1, numbers)
    return pl.select(pl.when(numbers.is_finite()).then(numbers)).to_series()


def _has_decimal_commas(text: pl.Series, column: Column) -> bool:
    if column.coding and column.coding.decimal:
        return column.coding.decimal == "comma"
    commas = text.filter(text.str.contains(r"^[+-]?[\d.]*,[\d,.]+$"))
    if commas.is_empty():
        return bool(column.coding) and not _is_small(column) and _has_thousands_points(text, column)
    if _is_small(column) or not commas.str.contains(_GROUPED % "," + r"(\.\d+)?$").all():
        return True
    if commas.str.contains(r",.*[,.]").any() or text.str.contains(r"^[+-]?\d+\.\d+$").any():
        return False
    raise Ambiguous(
        "A comma before three digits could mark thousands or decimals.",
        _format_decimal_remedy(column),
        commas[0],
        {"decimal": "point"},
    )


def _has_thousands_points(text: pl.Series, column: Column) -> bool:
    """Whether the points in numbers without commas group thousands."""
    pointed = text.filter(text.str.contains(r"^[+-]?\d*\.[\d.]*\d$"))
    if pointed.is_empty() or not pointed.str.contains(_GROUPED % r"\." + "$").all():
        return False
    if pointed.str.contains(r"\..*\.").any():
        return True
    # A program that writes three decimals would not write 850 beside 1.234.
    if column.is_in_comma_locale or text.str.contains(r"^[+-]?[1-9]\d\d$").any():
        raise Ambiguous(
            "A point before three digits could mark thousands or decimals.",
            _format_decimal_remedy(column),
            pointed[0],
            {"decimal": "comma"},
        )
    return False


def _format_decimal_remedy(column: Column) -> str:
    if column.coding is None:
        return "Save the column with no thousands separator and a decimal point."
    return f"Name the decimal mark, as {format_setting(column, 'decimal: point')} or `comma`."


def _is_small(column: Column) -> bool:
    """Whether no valid value has thousands to group."""
    return column.range is not None and column.range[1] / column.factor < 1000


def _integers(text: pl.Series, column: Column) -> pl.Series:
    numbers = parse_numbers(text, column)
    whole = pl.select(pl.when(numbers == numbers.floor()).then(numbers)).to_series()
    return whole.cast(pl.Int32, strict=False)


def _categories(text: pl.Series, column: Column) -> pl.Series:
    return _look_up(text, column.levels)


def parse_flags(text: pl.Series, synonyms: Mapping[str, list[str]] | None = None) -> pl.Series:
    """Return the boolean in each text. `synonyms` has more words for "true" and "false"."""
    if _has_plus_signs(text):
        text = text.replace({"+": "yes", "-": "no", "–": "no"})
    levels = {level: words + (synonyms or {}).get(level, []) for level, words in _FLAGS.items()}
    return _look_up(text, levels) == "true"


def _flags(text: pl.Series, column: Column) -> pl.Series:
    synonyms = {key: words + column.levels.get(key, []) for key, words in _FLAG_SYNONYMS.items()}
    flags = parse_flags(text, synonyms)
    if column.name != "se_positive":
        return flags
    return flags.fill_null(pl.Series(map(parse_test_result, text), dtype=pl.Boolean))


def _look_up(text: pl.Series, levels: dict[str, list[str]]) -> pl.Series:
    spellings = {header_key(word): level for level in levels for word in (level, *levels[level])}

    def level_of(cell: str) -> str | None:
        # Punctuation is ignored between words, but -1 and 1? are not 1.
        whole = re.sub(r"^([0-9])[.,]0+$", r"\1", cell)
        return spellings.get(header_key(whole)) if re.fullmatch(r"\w([^?]*)", whole) else None

    return pl.Series([level_of(cell) for cell in text], dtype=pl.String)


_CONVERTERS: dict[str, Callable[[pl.Series, Column], pl.Series]] = {
    "text": _texts,
    "nhs_number": _nhs_numbers,
    "code": _codes,
    "date": _dates,
    "number": parse_numbers,
    "integer": _integers,
    "category": _categories,
    "flag": _flags,
}
