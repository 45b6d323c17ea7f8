"""Finds a contract's columns among a file's headings."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import polars as pl

from finesse_sde.contracts.heading_keys import (
    get_foreign_unit_keys,
    get_heading_keys,
    get_other_stage_keys,
)
from finesse_sde.contracts.opt_out_columns import is_consent_heading
from finesse_sde.contracts.row_names import has_row_names
from finesse_sde.contracts.schema import Column
from finesse_sde.core.errors import UsageError, located
from finesse_sde.extracts.delimited import DelimitedFile
from finesse_sde.extracts.opening import Opener, open_source
from finesse_sde.extracts.source import LINE, Source, TypeHint, header_key
from finesse_sde.extracts.workbook import Workbook
from finesse_sde.settings.inputs import Input

_NEEDED = ("required", "column")
# As in "Sex (1=F, 2=M)". For us, 1 is male, yes, or the event.
_REVERSED_KEY = re.compile(
    r"(?i)\b1 ?[=:] ?(f|female|n|no|alive|censored)\b|[(\[,;] ?(f|female|n|no|alive) ?[=:] ?1\b"
)


def open_table(
    given: Input, columns: Iterable[Column], strict: bool = True, opener: Opener = open_source
) -> tuple[Source, dict[str, int]]:
    """The opened file, and the position of each column that it has.

    Unless `strict`, a heading that the job gives may be absent, as it may from some years' files.
    """
    by_name = {column.name: column for column in columns}
    mapped_keys = _resolve_mapped_headings(given, by_name)
    source = opener(given.path, _collect_known_keys(given, by_name, mapped_keys), given.sheet)
    if isinstance(source, Workbook) and source.sheets[1:]:
        positions = _match_sheets(source, by_name, mapped_keys, given.unused)
    else:
        positions = _match_headings(source, source.header, by_name, mapped_keys, given.unused)
    if strict and (absent := _find_absent_headings(source, mapped_keys)):
        source.refuse(
            f"No column has the heading that the job gives for {min(absent)}.",
            "Correct `columns`, which gives each as `our_name: Their heading`.",
        )
    if isinstance(source, DelimitedFile) and given.row_names is not False:
        by_position = {position: by_name[name] for name, position in positions.items()}
        if has_row_names(source, by_position, given.row_names):
            source.skip_row_names()
            positions = {name: position + 1 for name, position in positions.items()}
    _apply_column_types(source, {position: by_name[name] for name, position in positions.items()})
    return source, positions


def _apply_column_types(source: Source, columns: Mapping[int, Column]) -> None:
    """Give `source` its type hints, and refuse a heading whose key contradicts our numbering."""
    hints: dict[int, TypeHint] = {}
    for position, column in columns.items():
        if column.coding and (declared := [*column.coding.values, *(column.coding.missing or [])]):
            source.keep_codes(position, declared)
        if column.type == "date":
            hints[position] = "date"
        elif column.coding and column.coding.values:
            continue
        elif column.type == "flag" or column.family == "event":
            hints[position] = "binary"
        is_numbered = column.family == "sex" or hints.get(position) == "binary"
        if column.family == "opted_out" and is_consent_heading(source.header[position]):
            source.refuse(
                f"Column {position + 1} is read as opted_out, and its heading suggests that yes "
                "means consent.",
                "If so, give `coding: {opted_out: {values: {Y: false, N: true}, blank: true}}` "
                "with the file's own texts. If yes is an opt-out, give `values: {Y: true}`.",
            )
        if is_numbered and column.coding and _REVERSED_KEY.search(source.describe_column(position)):
            source.refuse(
                f"The heading of column {position + 1} gives 1 another meaning than ours.",
                f"Say what each code means, with `coding: {{{column.name}: {{values: ...}}}}`.",
            )
    source.apply_type_hints(hints)


def refuse_reordered_header(
    source: Source, positions: Mapping[str, int], cells: pl.DataFrame
) -> None:
    """Refuse a row of `cells` that repeats the headings in another order, as joined exports do."""
    headings = {name: source.header[position] for name, position in positions.items()}
    others = {name: list(set(headings.values()) - {headings[name]}) for name in headings}
    moved = (pl.col(name).cast(pl.String).is_in(others[name]) for name in headings if name in cells)
    for line in cells.filter(pl.sum_horizontal(moved) > 1)[LINE][:1]:
        source.refuse(
            "This row repeats the headings in another order, so later rows would be misread.",
            "Give every part of the file the same columns, in the same order.",
            line,
        )


def _resolve_mapped_headings(input_config: Input, columns: Mapping[str, Column]) -> dict[str, str]:
    """Return the heading key that the input's `columns` gives each column, by the column's name."""
    names = {key: name for name, column in columns.items() for key in get_heading_keys(column)}
    mapped_keys = {}
    for name, heading in input_config.columns.items():
        if header_key(name) not in names:
            raise UsageError(
                f"`columns` names `{name}`, which is not one of our columns. Write each as "
                "`our_name: Their heading`; the data dictionary lists our names."
            )
        mapped_keys[name if name in columns else names[header_key(name)]] = header_key(heading)
    return mapped_keys


def _find_absent_headings(source: Source, mapped_keys: Mapping[str, str]) -> list[str]:
    headers = [s.header for s in source.sheets] if isinstance(source, Workbook) else [source.header]
    keys = {header_key(heading) for header in headers for heading in header}
    return [name for name, key in mapped_keys.items() if key not in keys]


def _collect_known_keys(
    input_config: Input, columns: Mapping[str, Column], mapped_keys: Mapping[str, str]
) -> Collection[str]:
    """Return the keys by which the header is found, and a two-row header is flattened."""
    known = {*mapped_keys.values(), *map(header_key, input_config.unused)}
    for name, column in columns.items():
        # These stop "Weight" over "lb", or "Peak" over "LVEF", from being read as our column.
        known.update(get_other_stage_keys(column))
        if name not in mapped_keys:
            known.update(get_heading_keys(column))
            known.update(() if name in input_config.units else get_foreign_unit_keys(column))
    return known


def _match_sheets(
    workbook: Workbook,
    columns: Mapping[str, Column],
    mapped_keys: Mapping[str, str],
    unused: Sequence[str],
) -> dict[str, int]:
    """Match each sheet's own headings, so that a heading may change between years."""
    positions = [
        _match_headings(workbook, s.header, columns, mapped_keys, unused) for s in workbook.sheets
    ]
    needed = {name for each in positions for name in each if columns[name].need in _NEEDED}
    for sheet, sheet_positions in zip(workbook.sheets, positions, strict=True):
        if absent := needed - sheet_positions.keys():
            workbook.refuse(
                f"Sheet {sheet.number} has no column headed {min(absent)}, as other sheets have.",
                "Give it the same heading, or leave the sheet out with `sheet` in the job.",
            )
    return workbook.stack_sheets(positions)


def _match_headings(
    source: Source,
    header: Sequence[str],
    columns: Mapping[str, Column],
    mapped_keys: Mapping[str, str],
    unused: Sequence[str],
) -> dict[str, int]:
    """Return each column's position in `header`. No alias matches a heading that is `unused`."""
    # Listing an opt-out column by mistake must not switch the opt-outs off.
    opt_out_keys = get_heading_keys(columns["opted_out"]) if "opted_out" in columns else []
    ignored_keys = set(map(header_key, unused)).difference(mapped_keys.values(), opt_out_keys)
    headings = {n: text for n, text in enumerate(header) if header_key(text) not in ignored_keys}
    positions: dict[str, int] = {}
    _claim(source, headings, {name: [key] for name, key in mapped_keys.items()}, positions)
    # A job's own names, such as `BP-1` and `BP1`, may differ only as they are written.
    for name, column in columns.items():
        if not column.family and header.count(name) == 1:
            positions.setdefault(name, header.index(name))
    spellings = {name: get_heading_keys(column) for name, column in columns.items()}
    _claim(source, headings, spellings, positions)
    # "Opted out (Y/N)" is our column, but "Weight (lb)" is not.
    bare = {position: re.sub(r"[(\[].*", "", heading) for position, heading in headings.items()}
    unitless = {name: keys for name, keys in spellings.items() if not columns[name].unit}
    _claim(source, bare, unitless, positions)
    return positions


def describe_missing_column(file: str, name: str, reason: str = "") -> str:
    return located(
        f"No column is headed {name}{reason}.",
        f"Add it, or give its heading in the job, as `columns: {{{name}: Their heading}}`.",
        file=file,
    )


def _claim(
    source: Source,
    headings: Mapping[int, str],
    spellings: Mapping[str, Sequence[str]],
    positions: dict[str, int],
) -> None:
    """Add to `positions` each column whose likeliest spelling heads one free column."""
    free: dict[str, list[int]] = {}
    for place in sorted(headings.keys() - positions.values()):
        free.setdefault(header_key(headings[place]), []).append(place)
    for name, keys in spellings.items():
        found = next((free[key] for key in keys if key in free), [])
        if name in positions or not found:
            continue
        if len(found) > 1:
            numbers = " and ".join(str(place + 1) for place in found)
            source.refuse(f"Columns {numbers} could each be {name}.", "Rename or remove one.")
        positions[name] = found[0]
