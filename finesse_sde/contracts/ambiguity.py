"""Detects columns whose conversion would lose or misread values. Each error names its setting."""

from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
import polars as pl

from finesse_sde.contracts.coding import TICK_MARKS
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import Ambiguous, format_setting, parse_flags
from finesse_sde.contracts.words import BOUND_PATTERN, EQUIVOCAL_PATTERN, RANGE_PATTERN
from finesse_sde.extracts.source import HANDFUL
from finesse_sde.settings.coding import UNDECLARED

MAX_LOSS_FRACTION = 0.1
_MIN_BLANK_COUNT = 3
_MIN_TICKS_PER_NO = 20
_MIN_CONTINUOUS_VALUES = 8
_MIN_SAMPLE_SIZE = 15
_LOWEST_VALUE_COUNT = 20
_MIN_SPACING_SAMPLE_SIZE = 200
_NINES = [float(f"{'9' * width}.{decimals}") for width in range(1, 9) for decimals in (0, 9, 99)]
_CODES = [*_NINES, 7, 8, 77, 88, 97, 98, 666, 777, 888, 996, 997, 998, 7777, 8888, 9996, 9997, 9998]
_MISSING_CODES = frozenset([0, -1, -2, -3, *_CODES, *(-code for code in _CODES)])


@dataclass(frozen=True)
class DistinctCells:
    """The distinct texts of a column, and the number of rows that hold each."""

    text: pl.Series
    counts: np.ndarray

    @property
    def row_count(self) -> int:
        return int(self.counts.sum())

    @property
    def is_empty(self) -> bool:
        return self.text.is_empty()

    def filter(self, mask: pl.Series) -> Self:
        mask = mask.fill_null(False)
        return type(self)(self.text.filter(mask), self.counts[mask.to_numpy()])

    def select_recurring(self) -> Self:
        """Keep the texts that occur more than once, ignoring case and the number in `(2.5)`."""
        key = self.text.str.to_lowercase()
        masked = key.str.replace_all(r"\d+(?:[.,]\d+)?", "0")
        key = masked.zip_with(key.cast(pl.Float64, strict=False).is_null(), key)
        frame = pl.DataFrame({"key": key, "count": self.counts})
        return self.filter(frame.select(pl.col("count").sum().over("key") > 1).to_series())

    def is_stray(self, population: Self) -> bool:
        """Whether these cells could be typing errors in `population`: few, and none repeated."""
        is_few = self.row_count <= MAX_LOSS_FRACTION * population.row_count
        return is_few and self.select_recurring().is_empty


def is_heavy_loss(lost_count: int, total_count: int) -> bool:
    """Whether too many of a column's `total_count` values were lost for them to be errors."""
    if lost_count >= HANDFUL:
        return lost_count > MAX_LOSS_FRACTION * total_count
    return lost_count >= 3 and lost_count > total_count / 2


def check_conversion(cells: DistinctCells, results: pl.DataFrame, column: Column) -> None:
    """Raise `Ambiguous` unless the conversion of `cells` is the only reasonable one.

    `results` has a row for each text: `value`, `unknown`, `is_parsed`, `is_declared_missing` and
    the `rule` that it breaks.
    """
    if column.type == "text" and not column.family:
        levels = results["value"].drop_nulls().unique()
        is_tick = levels.str.to_lowercase().is_in(TICK_MARKS) | parse_flags(levels).fill_null(False)
        if levels.len() == 1 or (levels.len() and is_tick.all()):
            _check_blanks(cells, results, column)
        return
    # An unreadable eligibility answer quarantines its row, and a blank one means no.
    if column.type not in ("number", "integer", "flag", "category") or column.need == "readable":
        return
    coding = column.coding or UNDECLARED
    if coding.invalid is None and (results["rule"].is_not_null() & ~results["unknown"]).any():
        _check_losses(cells, results, column)
    if column.type != "category":
        _check_tick_only(cells, results, column)
    if column.type in ("number", "integer") and coding.missing is None:
        _check_missing_codes(cells, results["value"], column)


def _check_losses(cells: DistinctCells, results: pl.DataFrame, column: Column) -> None:
    is_lost = results["rule"].is_not_null() & ~results["unknown"]
    is_lost &= ~_is_impossible_code(cells.text, column)
    unreadable = cells.filter(is_lost & ~results["is_parsed"])
    for pattern in (BOUND_PATTERN, RANGE_PATTERN, EQUIVOCAL_PATTERN):
        if unreadable.filter(unreadable.text.str.contains(pattern)).row_count > 1:
            raise_unreadable(unreadable.filter(unreadable.text.str.contains(pattern)), column)
    if not (recurring := unreadable.select_recurring()).is_empty:
        raise_unreadable(recurring, column)
    lost, total_count = cells.filter(is_lost), cells.filter(~results["unknown"]).row_count
    # A row that lacks a required value is quarantined, under a stricter limit.
    if column.need != "required" and is_heavy_loss(lost.row_count, total_count):
        rule = results["rule"].filter(is_lost)[0]
        unit_remedy = "Give its unit under `units`, or map" if column.type == "number" else "Map"
        raise Ambiguous(
            f"It {rule}, and {lost.row_count:,} of its {total_count:,} values would be lost.",
            f"{unit_remedy} them with {format_setting(column, 'values: {Their text: value}')}. If "
            "they are errors, `invalid: missing` for that column discards them.",
            lost.text[0],
            {"invalid": "missing"},
        )


def _is_impossible_code(text: pl.Series, column: Column) -> pl.Series:
    """Mark the usual missing codes that cannot be an answer in `column` under any numbering."""
    numbers = text.cast(pl.Float64, strict=False)
    codes = set(_MISSING_CODES)
    if column.need == "required" or not column.family:
        codes = set()
    elif column.type == "flag":
        # Access stores yes as -1.
        codes -= set() if 1.0 in numbers else {-1}
    elif column.name == "sex":
        # Beside 1 and 2, the NHS code 0 means not known.
        codes -= set() if 2.0 in numbers else {0}
    elif column.type == "category":
        codes -= {0, 9}
    elif column.range is None or column.range[0] < 5:
        # A score of 0 may be the first point of another scale.
        codes -= {0}
    return numbers.is_in(pl.Series(list(codes), dtype=pl.Float64).implode()).fill_null(False)


def raise_unreadable(unreadable: DistinctCells, column: Column) -> NoReturn:
    """Explain the first of the `unreadable` texts by its kind."""
    example, first = unreadable.text[0], unreadable.text.head(1)
    count = f"({unreadable.row_count:,} rows)"
    is_numeric = column.type in ("number", "integer")
    as_category = "" if column.family else ", or read every value as a level with `type: category`"
    if is_numeric and first.str.contains(f"{BOUND_PATTERN}|{RANGE_PATTERN}").item():
        raise Ambiguous(
            f"It holds bounds or ranges among its numbers {count}.",
            f"Give {format_setting(column, 'bounds: limit')} to read a bound as its limit and a "
            f"range as its midpoint. Or give `bounds: missing`{as_category}.",
            example,
            {"bounds": "limit"},
        )
    if column.type == "flag" and first.str.contains(EQUIVOCAL_PATTERN).item():
        problem, target = f"It holds equivocal results {count}.", "false"
    elif not is_numeric and first.cast(pl.Float64, strict=False).count():
        our_numbering = {"flag": "1 for yes and 0 for no", "category": "our levels"}[column.type]
        our_numbering = "1 for male and 2 for female" if column.name == "sex" else our_numbering
        problem = f"Its answers are numbered in another way than {our_numbering} {count}."
        target = next(iter(column.levels)) if column.type == "category" else "true"
    elif column.type == "category":
        problem = f"It holds recurring text that is none of {', '.join(column.levels)} {count}."
        target = next(iter(column.levels))
    elif column.type == "flag":
        problem, target = f"It holds recurring text that is neither yes nor no {count}.", "true"
    else:
        kind = "a whole number" if column.type == "integer" else "a number"
        problem, target = f"It holds recurring text that is not {kind} {count}.", "1"
    mapping = format_setting(column, f"values: {{Their text: {target}}}")
    raise Ambiguous(
        problem,
        f"Say what it means with {mapping}. Or, for that column, list it under `missing`, or "
        f"discard every unreadable value with `invalid: missing`{as_category}.",
        example,
        {"values": {}},
    )


def _check_tick_only(cells: DistinctCells, results: pl.DataFrame, column: Column) -> None:
    # A contract's numeric column that is always 1, such as a wall motion score, is no tick box.
    is_flag = column.type == "flag" or not column.family
    if not is_flag or set(results["value"]) - {None, 0} != {1}:
        return
    yes_count, no_count = (cells.filter(results["value"].cast(int) == n).row_count for n in (1, 0))
    # An occasional "no" among ticks does not show that the blanks are unknown.
    if _MIN_TICKS_PER_NO * no_count <= min(yes_count, cells.filter(cells.text == "").row_count):
        _check_blanks(cells, results, column)


def _check_blanks(cells: DistinctCells, results: pl.DataFrame, column: Column) -> None:
    blanks = cells.filter(results["unknown"] & ~results["is_declared_missing"])
    coding = column.coding or UNDECLARED
    if blanks.row_count < _MIN_BLANK_COUNT or coding.blank == "missing":
        return
    is_empty = blanks.text[0] == ""
    answers = "one answer only" if results["value"].drop_nulls().n_unique() == 1 else "mainly yes"
    setting = "blank: false" if is_empty else "values: {Their text: false}"
    raise Ambiguous(
        f"It holds {answers}, and {blanks.row_count:,} rows are "
        f"{'blank' if is_empty else 'marked as not known'}, as in a column of ticks.",
        f"If those rows mean no, give {format_setting(column, setting)}. If they are not known, "
        "give `blank: missing`.",
        blanks.text[0],
        {"blank": False},
    )


def _check_missing_codes(cells: DistinctCells, values: pl.Series, column: Column) -> None:
    codes = _MISSING_CODES
    if column.range:
        # Within a contract's range, a heart rate of 99 or a score of 9 is a measurement.
        low, high = (limit / column.factor for limit in column.range)
        codes = frozenset(code for code in codes if low <= code <= high and not 0 <= code < 100)
    if not codes:
        return
    is_valid = values.is_not_null()
    valid, numbers = cells.filter(is_valid), values.drop_nulls().cast(pl.Float64).to_numpy()
    # Codes are in the file's unit.
    numbers = (numbers / column.factor).round(6)
    distinct, inverse = np.unique(numbers, return_inverse=True)
    counts = np.bincount(inverse, valid.counts, len(distinct))
    code = _find_outlying_code(distinct, counts, codes)
    if code is None:
        return
    kind = "zero" if code == 0 else "a negative code" if code < 0 else "a high code"
    raise Ambiguous(
        f"It holds {kind} that often means missing, far from its other values "
        f"({int(counts[distinct == code][0]):,} rows).",
        f"List the codes that mean missing, as in {format_setting(column, 'missing: [0, -99]')}, "
        "or give `missing: []` if every value is real.",
        valid.text[int(np.argmax(numbers == code))],
        {"missing": []},
    )


def _find_outlying_code(
    distinct: np.ndarray, counts: np.ndarray, codes: frozenset[float]
) -> float | None:
    """Return one of `codes` that is separated from the other sorted `distinct` values."""
    for values, weights in ((distinct, counts), (distinct[::-1], counts[::-1])):
        # Walk inwards from each end, past other codes and a few isolated errors.
        stray_allowance = 1 + counts.sum() // 100
        for index, value in enumerate(values[:-1]):
            if value in codes:
                others = np.repeat(values[index + 1 :], weights[index + 1 :].astype(int))
                if _is_outlying(value, int(weights[index]), others):
                    return float(value)
            # Small integers that are not outlying are the end of a scale, such as -3 to 3.
            if value not in codes or 1 < abs(value) < 9:
                stray_allowance -= weights[index]
            if stray_allowance < 0:
                break
    return None


def _is_outlying(code: float, count: int, others: np.ndarray) -> bool:
    levels = np.unique(others)
    is_continuous = len(levels) >= _MIN_CONTINUOUS_VALUES
    # A positive code lies above the data, and zero or a negative code lies below.
    if (code > 0) != (code > levels[-1]) or (code == 0 and not is_continuous):
        return False
    if 0 < code < 100 and len(others) < _MIN_SAMPLE_SIZE:
        return False
    low, lower_quartile, upper_quartile = np.quantile(others, [0.02, 0.25, 0.75])
    gap = code - levels[-1] if code > 0 else levels[0] - code
    span = levels[-1] - levels[0]
    if count == 1:
        return bool(
            (code >= 999 or code <= -99) and len(others) >= _MIN_SAMPLE_SIZE and gap > 3 * span
        )
    # On a short scale, such as -1, 0 and 1, -1 is not rare.
    is_rare = len(levels) <= 4 and count < 0.1 * len(others)
    is_off_scale = is_continuous or levels[0] > 0 or is_rare
    if code < 0 <= levels[0] and len(levels) > 1 and is_off_scale:
        return True
    if gap <= 3 * (np.median(np.diff(levels)) if len(levels) > 1 else 1):
        return False
    if gap > 0.75 * span:
        return True
    # A real zero, as of a calcium score, is followed by small values at their usual spacing.
    is_dense = len(others) >= _MIN_SPACING_SAMPLE_SIZE and len(levels) >= _LOWEST_VALUE_COUNT
    if code == 0 and count >= HANDFUL and is_dense:
        spacing = np.diff(levels[:_LOWEST_VALUE_COUNT]).mean()
        if gap > max(6 * spacing, 0.1 * np.median(others)):
            return True
    # The lowest few values may be errors. The highest are often the real tail of a skewed column.
    distance = gap if code > 0 else low - code
    tolerance = (upper_quartile - lower_quartile) * (0.6 if count >= HANDFUL else 2)
    return bool(is_continuous and distance > tolerance)
