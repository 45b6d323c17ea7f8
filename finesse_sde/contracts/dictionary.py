"""The data dictionary, written from `schemas/`. `make docs` saves it."""

from collections.abc import Iterator

from finesse_sde.contracts.expectations import expectations
from finesse_sde.contracts.schema import Column, Contract, contract_names, load_contract
from finesse_sde.core.wording import listed

_IF_BAD = {
    "required": "Row quarantined, also if empty",
    "readable": "Row quarantined",
    "counted": "Missing; the row counts as unusable",
    "column": "Missing; the column must be there",
    "optional": "Missing",
}
_INTRODUCTION = """\
# Data dictionary

Generated from `schemas/` by `make docs`. Headings match whatever their case, spaces and
punctuation, and a column's label matches too. [Input files](inputs.md) lists the spellings of
values.
"""
_ROW_EXPECTATIONS = """\
An expectation fails if the count reaches the minimum, and has a binomial probability of 0.00001 or
less at the tolerated percentage. Those marked †, and `yearly_volume`, assume a general case mix.
They apply only to an extract with more than 10 distinct primary diagnoses, or causes of death.
"""


def choices(column: Column) -> list[str]:
    return ["Yes", "No"] if column.type == "flag" else list(column.levels)


def allowed(column: Column) -> str:
    if levels := choices(column):
        return listed(levels, "or")
    if column.type in ("number", "integer"):
        kind = "A whole number" if column.type == "integer" else "A number"
        span = f" from {column.range[0]} to {column.range[1]}" if column.range else ""
        return f"{kind}{span} {column.unit}".strip()
    if column.form:
        return column.form[0].upper() + column.form[1:]
    date = "A date, not in the future" if column.range else "A date"
    return {"nhs_number": "Ten digits", "date": date}.get(column.type, "Text")


def as_markdown() -> str:
    contracts = (line for name in contract_names() for line in _table(load_contract(name)))
    return "\n".join([_INTRODUCTION, *contracts, *_delivery_checks()]) + "\n"


def _table(contract: Contract) -> Iterator[str]:
    yield from (f"## {contract.title}", "", contract.grain, "")
    yield from ("| Column | Meaning | Values | If a value is bad |", "|---|---|---|---|")
    families: dict[str, list[Column]] = {}
    for column in contract.columns.values():
        families.setdefault(column.family, []).append(column)
    for first, *others in families.values():
        name = f"`{first.name}`" + "".join(f" to `{last.name}`" for last in others[-1:])
        also = f"Also `{'`, `'.join(first.aliases)}`." if first.aliases else ""
        meaning = " ".join(filter(None, [f"{first.label}.", first.note, also]))
        yield f"| {name} | {meaning} | {allowed(first)} | {_IF_BAD[first.need]} |"
    yield ""


def _delivery_checks() -> Iterator[str]:
    yield from ("## Checks on a delivery", "", "| Name | Check | Measure | Passes if | Otherwise |")
    yield "|---|---|---|---|---|"
    for name, check in expectations().items():
        limits = {"at least": check.at_least, "at most": check.at_most, "below": check.below}
        passes = ", ".join(f"{words} {n:g}" for words, n in limits.items() if n is not None)
        passes = passes or "its expectations below pass"
        yield f"| `{name}` | {check.title} | {check.measure} | {passes} | {check.severity} |"
    yield from ("", "## Expectations on the cohort's rows", "", _ROW_EXPECTATIONS)
    yield from ("| Name | Counts how many | Tolerated | Minimum count |", "|---|---|---|---|")
    for name, check in expectations().items():
        for subject, rule in check.rows.items():
            minimum = f"{rule.min_failure_count}" + f" of {rule.min_row_count}" * (
                rule.min_row_count > 1
            )
            tolerated = f"{rule.tolerated * 100:g}%" + " †" * rule.needs_case_mix
            yield f"| `{name}.{subject}` | {rule.problem} | {tolerated} | {minimum} |"


if __name__ == "__main__":
    print(as_markdown(), end="")
