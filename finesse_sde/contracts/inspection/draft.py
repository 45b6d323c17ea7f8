"""Builds the settings for one export, and checks them with the job's own reader."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.contracts.headings import open_table
from finesse_sde.contracts.inspection.coding_draft import CodingDraft, draft_coding
from finesse_sde.contracts.inspection.profiles import ColumnProfile, is_header, profile_columns
from finesse_sde.contracts.inspection.suggestions import (
    has_words,
    list_suggestion_keys,
    suggest_positions,
    suggest_unit,
)
from finesse_sde.contracts.opt_out_columns import find_flag_headings, may_record_consent
from finesse_sde.contracts.predictors import predictor_columns, refuse_identifiers
from finesse_sde.contracts.register import read_register
from finesse_sde.contracts.row_names import has_row_names
from finesse_sde.contracts.schema import Column, load_contract
from finesse_sde.contracts.stage_rows import STAGE, list_layout_columns
from finesse_sde.contracts.table import Table, check_table, read_table
from finesse_sde.contracts.units import in_given_units
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.wording import printable
from finesse_sde.extracts.delimited import DelimitedFile
from finesse_sde.extracts.opening import open_source
from finesse_sde.extracts.source import LINE, RAGGED, Source, header_key
from finesse_sde.settings.coding import ColumnCoding
from finesse_sde.settings.inputs import Input

MAX_FILE_BYTES = 500_000_000

_ROLE_PATTERNS = {
    "id": r"id|identifier|(patient|subject|study|record|nhs) (no|number)",
    "event": r"event|status|outcome|dead|death|died|mace",
    "time": r"time|futime|follow\w*|fu|surv\w*",
}
_CONSENT = r"agree\w*|share"


@dataclass
class Draft:
    path: Path
    profiles: list[ColumnProfile]
    row_count: int
    has_header: bool
    is_register: bool = True
    positions: dict[str, int] = field(default_factory=dict)
    """The position of each column that the draft reads, by the job's name for it."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The input's settings, other than `path` and `coding`."""
    codings: dict[str, CodingDraft] = field(default_factory=dict)
    unread_flags: list[str] = field(default_factory=list)
    open_questions: list[str] = field(default_factory=list)
    result: str = ""
    """What the reader makes of the file under these settings."""

    def build_input(self) -> Input:
        coding = {name: each.settings for name, each in self.codings.items() if each.settings}
        settings = {key: value for key, value in self.settings.items() if key in Input.model_fields}
        return Input.model_validate({"path": self.path, "coding": coding} | settings)


def draft_settings(path: Path, sheet: str | None = None, as_table: bool = False) -> Draft:
    """Draft a register's settings if the file has NHS numbers and dates, or else a table's."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{path.name} is over 500 MB. Inspect a copy of its first rows.")
    contract = list(load_contract("stress_echo").columns.values())
    columns = {column.name: column for column in (*contract, *list_layout_columns(contract))}
    source, matched = open_table(
        Input(path=path, sheet=sheet, row_names=False), columns.values(), opener=_open_unfamiliar
    )
    settings: dict[str, Any] = {"sheet": sheet} if sheet else {}
    if isinstance(source, DelimitedFile) and source.sample_rows_with_row_names():
        by_position = {position: columns[name] for name, position in matched.items()}
        settings["row_names"] = _guess_row_names(source, by_position)
        if settings["row_names"]:
            source.skip_row_names()
            matched = {name: position + 1 for name, position in matched.items()}
    cells = source.read({str(position): position for position in range(len(source.header))})
    # A title, total or footnote fills one or two cells.
    filled_count = pl.sum_horizontal(pl.exclude(LINE, RAGGED).is_not_null())
    cells = cells.filter(~pl.col(RAGGED), filled_count > min(2, len(source.header) // 4))
    profiles = profile_columns(source.header, source.labels, cells)
    has_header = bool(source.labels) or is_header(profiles, len(matched))
    draft = Draft(path, profiles, cells.height, has_header, settings=settings)
    if cells.is_empty():
        source.refuse("It has no rows that fit its header.", "Check that it is the right file.")
    if not has_header:
        return draft
    kinds = {profile.kind for profile in profiles}
    has_numbers = "NHS numbers" in kinds or "nhs_number" in matched
    draft.is_register = has_numbers and "dates" in kinds and not as_table
    if draft.is_register:
        _draft_register(draft, source, columns, matched, cells[LINE])
    else:
        _draft_table(draft, cells[LINE])
    return draft


def _open_unfamiliar(path: Path, known: Collection[str], sheet: str | None) -> Source:
    return open_source(path, {*known, *list_suggestion_keys()}, sheet)


def _guess_row_names(source: DelimitedFile, columns: dict[int, Column]) -> bool:
    try:
        return has_row_names(source, columns, None)
    except DataRefused:
        rows = source.sample_rows_with_row_names()
        return any(row[-1] for row in rows) or len({row[1] for row in rows}) == len(rows)


def _list_patients(profiles: Sequence[ColumnProfile], lines: pl.Series) -> pl.Series:
    """Return a key for each row's patient, so that one patient's many rows count once."""
    keys = [p for p in profiles if p.kind == "NHS numbers"]
    keys += [p for p in profiles if has_words(p, f"{_ROLE_PATTERNS['id']}|nhs|mrn|surname")]
    return keys[0].cells.str.replace_all(r"\W", "") if keys else lines


def _draft_register(
    draft: Draft,
    source: Source,
    columns: dict[str, Column],
    matched: dict[str, int],
    lines: pl.Series,
) -> None:
    profiles, patients = draft.profiles, _list_patients(draft.profiles, lines)
    suggested = suggest_positions(profiles, columns, matched)
    contract = load_contract("stress_echo").columns
    if "stage" not in matched | suggested or patients.n_unique() > 0.75 * patients.len():
        matched = {name: position for name, position in matched.items() if name in contract}
        suggested = suggest_positions(profiles, contract, matched)
    draft.positions = matched | suggested
    units = {
        name: unit
        for name, position in draft.positions.items()
        if name in contract and (unit := suggest_unit(profiles[position], contract[name]))
    }
    unread = {
        profile.position: profile.heading
        for profile in profiles
        if profile.position not in draft.positions.values() and header_key(profile.heading)
    }
    draft.unread_flags = find_flag_headings(source, unread)
    for position, heading in list(unread.items()):
        is_consent = has_words(profiles[position], _CONSENT) or may_record_consent(heading)
        if is_consent and heading in draft.unread_flags:
            del unread[position]
            draft.open_questions.append(
                f"Column {position + 1} may record opt-outs or consent. Map it as `opted_out`, "
                "with `coding` if yes means consent, or list it under `unused`."
            )
    draft.settings |= {
        "columns": {name: printable(profiles[n].heading) for name, n in suggested.items()},
        "units": units,
        "unused": list(dict.fromkeys(map(printable, unread.values()))),
    }
    for column in in_given_units([*contract.values(), STAGE], draft.build_input()):
        if column.name in draft.positions:
            profile = profiles[draft.positions[column.name]]
            draft.codings[column.name] = draft_coding(profile, column, patients, lines)
    try:
        draft.result = _describe_table(read_register(draft.build_input(), []).table)
    except (DataRefused, UsageError) as error:
        draft.result = f"The reader refuses it: {error}"


def _draft_table(draft: Draft, lines: pl.Series) -> None:
    profiles = [profile for profile in draft.profiles if header_key(profile.heading)]
    patients, contract = _list_patients(profiles, lines), load_contract("table").columns
    fits = {
        "id": lambda profile: profile.cells.n_unique() == profile.cells.len(),
        "event": lambda profile: profile.known_cells.n_unique() in (2, 3),
        "time": lambda profile: profile.kind == "numbers" and profile.numbers.n_unique() > 3,
    }
    columns: dict[int, Column] = {}
    for role, pattern in _ROLE_PATTERNS.items():
        candidates = [p for p in profiles if has_words(p, pattern) and fits[role](p)]
        # "Status" is likelier to be the outcome than "Smoking status".
        for profile in sorted(candidates, key=lambda p: (p.words != role, len(p.words.split())))[
            :1
        ]:
            name = draft.settings[role] = printable(profile.heading)
            definition = contract["study_id" if role == "id" else role]
            columns[profile.position] = replace(definition, name=name, label=name, aliases=[])
    if "event" not in draft.settings:
        draft.open_questions.append("Give `event`, the outcome's heading, and any `time`.")
    opted_out = load_contract("stress_echo").columns["opted_out"]
    for position in suggest_positions(profiles, {"opted_out": opted_out}, {}).values():
        draft.settings["columns"] = {"opted_out": printable(draft.profiles[position].heading)}
        columns[position] = opted_out
    predictors = {p.position: p for p in profiles if p.position not in columns and _is_predictor(p)}
    draft.settings["predictors"] = [printable(profile.heading) for profile in predictors.values()]
    for position, profile in predictors.items():
        (columns[position],) = predictor_columns([printable(profile.heading)])
    for position, column in columns.items():
        draft.positions[column.name] = position
        draft.codings[column.name] = draft_coding(draft.profiles[position], column, patients, lines)
    try:
        draft.result = _describe_table(read_table(draft.build_input(), columns.values()))
    except (DataRefused, UsageError) as error:
        draft.result = f"The reader refuses it: {error}"


def _is_predictor(profile: ColumnProfile) -> bool:
    """Return whether a job would accept the column as a predictor, and not as an identifier."""
    if profile.kind not in ("numbers", "categories") or has_words(
        profile, r"\w*name|comments?|notes?"
    ):
        return False
    try:
        (column,) = predictor_columns([printable(profile.heading)])
        lenient = ColumnCoding(missing=[], blank="missing", invalid="missing")
        column = replace(column, type="number" if profile.kind == "numbers" else "text")
        cells = profile.cells.to_frame(column.name).with_row_index(LINE).cast({LINE: pl.Int64})
        cells = cells.with_columns(pl.lit(False).alias(RAGGED))
        refuse_identifiers(check_table("", cells, [replace(column, coding=lenient)]), [column.name])
    except DataRefused as error:
        # An ambiguous column is still a predictor, and `draft_coding` resolves it.
        return "`coding" in str(error)
    except UsageError:
        return False
    return True


def _describe_table(table: Table) -> str:
    table.refuse_if_unusable()
    return f"The reader accepts it: {table.rows.height:,} rows, {table.quarantined:,} unusable."
