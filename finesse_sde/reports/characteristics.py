"""A table of characteristics by group, laid out as a journal's Table 1."""

import re
from collections.abc import Iterator

from finesse_sde.reports.document import Row, Table
from finesse_sde.reports.formats import Record, grouped, interval, number, p_value, value
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import EVERYONE
from finesse_sde.results.rows import PEOPLE, QUARTILES, STANDARDISED_DIFFERENCE
from finesse_sde.results.tables import EMPTY, P_VALUE_GRID

_ABBREVIATIONS = {
    "ACE": "angiotensin-converting enzyme",
    "ARB": "angiotensin receptor blocker",
    "BMI": "body mass index",
    "WMSI": "wall motion score index",
}
_DIFFERENCES = " SMD is the absolute standardised mean difference between the groups."
_LARGEST_PAIR = " It is the largest for any two groups."
_RELEASED = (
    " A category’s SMD comes from the printed counts. P values are rounded up, and a chi-square"
    " p value is given only where the printed counts determine it."
)


def group_sizes(records: list[Record]) -> dict[str, Record]:
    return {record["group"]: record for record in records if record["variable"] == PEOPLE}


def characteristics_table(report: Report, name: str) -> Table:
    records = report.records(name)
    sizes = group_sizes(records)
    measured = [record for record in records if record["variable"] != PEOPLE]
    has_gaps = any(record["n_missing"] not in ("", EMPTY, "0") for record in measured)
    extras = {"Missing": "n_missing"} if has_gaps else {}
    # Packs from earlier releases lack this column, and their p values follow other rules.
    has_differences = len(sizes) > 1 and STANDARDISED_DIFFERENCE in records[0]
    if has_differences:
        extras["SMD"] = STANDARDISED_DIFFERENCE
    if len(sizes) > 1:
        extras["p\N{NO-BREAK SPACE}value"] = "p_value"
    rows = []
    for heading, under in grouped(measured, "heading").items():
        rows += [Row([heading], "heading")] if heading else []
        for variable in grouped(under, "variable").values():
            rows += _variable_rows(
                variable, list(sizes), list(extras.values()), has_differences and not report.exact
            )
    key = "Values are median (interquartile range) or n (%)."
    if len(sizes) > 1:
        ranks = "Kruskal–Wallis" if len(sizes) > 3 else "Mann–Whitney"
        key += f" Groups are compared by the {ranks} test or the chi-square test."
        if has_differences:
            key += _DIFFERENCES + _LARGEST_PAIR * (len(sizes) > 3) + _RELEASED * (not report.exact)
        elif not report.exact:
            key += " Chi-square tests use the printed counts, so borderline p values are rough."
    words = {word for record in records for word in re.findall(r"\w+", record["variable"])}
    spelled = "; ".join(
        f"{short}, {long}" for short, long in _ABBREVIATIONS.items() if short in words
    )
    info = report.info(name)
    return Table(
        info.title,
        [
            "Characteristic",
            *(f"{group}\n(n = {number(size['n'])})" for group, size in sizes.items()),
            *extras,
        ],
        rows,
        [f"{info.description} {key}", *([f"{spelled}."] if spelled else []), *report.notes(name)],
    )


def _variable_rows(
    records: list[Record], groups: list[str], extras: list[str], is_upper_bound: bool
) -> Iterator[Row]:
    overall = next((record for record in records if record["group"] == EVERYONE), records[0])
    wording = {
        "n_missing": number(overall["n_missing"]),
        STANDARDISED_DIFFERENCE: number(overall.get(STANDARDISED_DIFFERENCE), 2),
        "p_value": (_format_p_bound if is_upper_bound else p_value)(overall["p_value"]),
    }
    trailing = [wording[column] for column in extras]
    levels = grouped(records, "level")
    decimals = _decimals(records)
    if "" not in levels:
        yield Row([overall["variable"], *[""] * len(groups), *trailing])
    for level, in_level in levels.items():
        cells = {record["group"]: _cell(record, decimals) for record in in_level}
        shown = [cells.get(group, EMPTY) for group in groups]
        if level:
            yield Row([level[0].upper() + level[1:], *shown, *[""] * len(extras)], "indented")
        else:
            yield Row([overall["variable"], *shown, *trailing])


def _format_p_bound(cell: str) -> str:
    bound = value(cell)
    if bound is None:
        return number(cell)
    return f">{P_VALUE_GRID[-2]:g}" if bound == 1 else f"≤{bound:g}"


def _cell(record: Record, decimals: int) -> str:
    if record["median"] not in ("", EMPTY):
        median, lower, upper = (record[column] for column in QUARTILES)
        return interval(median, lower, upper, decimals)
    share = value(record["percent"])
    if share is None or value(record["n"]) is None:
        return number(record["n"])
    rounded = (
        "<1%" if 0 < share < 0.5 else ">99%" if 99.5 <= share < 100 else number(share, unit="%")
    )
    return f"{number(record['n'])} ({rounded})"


def _decimals(records: list[Record]) -> int:
    """About three significant figures, alike across the row, and none for whole numbers."""
    found = [v for r in records for c in QUARTILES if (v := value(r[c])) is not None]
    largest = max(map(abs, found), default=0)
    if all(quartile.is_integer() for quartile in found) or largest >= 50:
        return 0
    return 1 if largest >= 3 else 2
