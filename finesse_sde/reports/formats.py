"""Numbers as a journal prints them. Markers such as `*` pass through, and nothing becomes `-`."""

import math
from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

from finesse_sde.results.tables import EMPTY

Cell = str | float | None
Record = dict[str, str]

LIMITS_NOTE = "Brackets hold 95% confidence intervals."
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def value(cell: Cell) -> float | None:
    """The finite number in a cell, if it has one."""
    try:
        parsed = float("nan" if cell is None else cell)
    except ValueError:
        return None
    return parsed if math.isfinite(parsed) else None


def number(cell: Cell, decimals: int = 0, *, times: int = 1, unit: str = "") -> str:
    parsed = value(cell)
    if parsed is None:
        return cell if isinstance(cell, str) and cell not in ("", "NaN", "nan") else EMPTY
    rounded = _ROUNDING.quantize(Decimal(repr(parsed)) * times, Decimal(10) ** -decimals)
    return f"{rounded or abs(rounded):,}{unit}".replace("-", "−")


def significant(cell: Cell, figures: int = 3) -> str:
    """For numbers of unknown size. Whole numbers keep every digit."""
    parsed = value(cell)
    if parsed is None or parsed.is_integer():
        return number(cell)
    text = number(cell, max(0, figures - 1 - math.floor(math.log10(abs(parsed)))))
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(proportion: Cell, decimals: int = 1) -> str:
    return number(proportion, decimals, times=100, unit="%")


def interval(
    estimate: Cell, lower: Cell, upper: Cell, decimals: int = 2, *, times: int = 1, unit: str = ""
) -> str:
    """The estimate and its limits in brackets, or the estimate alone if it has none."""
    middle = number(estimate, decimals, times=times, unit=unit)
    if None in (value(estimate), value(lower), value(upper)):
        return middle
    low, high = (number(limit, decimals, times=times) for limit in (lower, upper))
    return f"{middle} ({low}{' to ' if low.startswith('−') else '–'}{high})"


def limits_of(
    row: Record, columns: Sequence[str] = ("estimate", "lower", "upper")
) -> tuple[str, str, str]:
    estimate, lower, upper = (row[column] for column in columns)
    return estimate, lower, upper


def p_value(cell: Cell, *, named: bool = False) -> str:
    """`0.031` or `<0.001`; if named, `p = 0.031` or `p < 0.001`."""
    p = value(cell)
    if p is None:
        sign, text = "=", number(cell)
    elif p < 0.001:
        sign, text = "<", "0.001"
    elif p >= 0.995:
        sign, text = ">", "0.99"
    else:
        sign, text = "=", number(p, 3 if p < 0.1 else 2)
    return f"p {sign} {text}" if named else sign.strip("=") + text


def in_sentence(label: str) -> str:
    """A label without its opening capital, unless that begins an abbreviation."""
    return label if label[1:2].isupper() else label[:1].lower() + label[1:]


def grouped(records: Iterable[Record], column: str) -> dict[str, list[Record]]:
    """Records by their value in a column, in order of first appearance."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record[column], []).append(record)
    return groups
