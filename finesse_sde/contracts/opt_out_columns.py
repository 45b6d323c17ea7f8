"""Finds the columns that no contract reads and that may record opt-outs."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from finesse_sde.contracts.values import NOT_KNOWN
from finesse_sde.core.errors import located
from finesse_sde.core.wording import abridged, printable
from finesse_sde.extracts.source import LINE, Source, header_key
from finesse_sde.settings.inputs import Input

OPT_OUT_TEXT = (
    r"(?i)opt(ed|s|ing)?[\W_]*out|(^|[\W_])ndo([op]|[\W_]|$)|dissent|objection"
    r"|do[\W_]*not[\W_]*share|withdr\w*[\W_]*consent|consent[\W_]*withdr"
)
_CONSENT_TEXT = r"(?i)consent|permission|(^|[\W_])(opt(ed)?[\W_]*in|sharing|research)($|[\W_])"
_NEGATED_TEXT = r"(?i)(^|[\W_])(no|not|non|without)[\W_]+[a-z]|declin|refus|withdr|exclu|object"
_EXCLUSION_HEADING = r"(?i)withdr|(^|[\W_])(excl(uded?|usions?)?|s251|mesh)($|[\W_])"
_FLAG_TEXT = (
    r"^(y(es)?|no?|t(rue)?|f(alse)?|-?[01]([.,]0+)?|[x+*✓✔☑☒☐✗√]|(un)?(checked|ticked)"
    r"|oui|non|ja|nein|nee|nej|s[iíì]|tak|nie|wahr|falsch|vrai|faux|in|out)$"
)
# 9Nu0 and 9Nu4 are the Read codes of the type 1 and type 2 objections.
_OPT_OUT_CELL = (
    r"opt(ed|s)?[\W_]*out|\bndoo\b|dissent|\bobject(s|ed) to\b|\b9nu[04]"
    r"|(withdr|declin|refus)\w* consent|consent (withdr|declin|refus)"
    r"|\bnot? consent|do not (share|use)|^(withdrawn|excluded|removed)$"
)
_MIN_FLAG_FRACTION = 0.8
_REMEDY = (
    "If a column records opt-outs, map it in the job, as `columns: {opted_out: Its heading}`. "
    "Otherwise list it in that input, as `unused: [Its heading]`."
)


def mark_opt_outs(rows: pl.DataFrame, faults: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with no null `opted_out`: a blank cell is no, and an unreadable one is yes."""
    is_unreadable = pl.col(LINE).is_in(faults.filter(column="opted_out")["line"].implode())
    return rows.with_columns(pl.col("opted_out").fill_null(False) | is_unreadable)


def find_unread_headings(
    source: Source, positions: Collection[int], given: Input
) -> dict[int, str]:
    """Return the headings, by column index, that are neither read nor listed under `unused`."""
    unused_keys = {header_key(heading) for heading in given.unused}
    return {
        index: heading
        for index, heading in enumerate(source.header)
        if heading.strip() and index not in positions and header_key(heading) not in unused_keys
    }


def name_unheaded_columns(source: Source, given: Input) -> dict[int, str]:
    """Return a name such as `column 5` for each column with no heading, unless it is `unused`."""
    names = {n: f"column {n + 1}" for n, heading in enumerate(source.header) if not heading.strip()}
    unused_keys = set(map(header_key, given.unused))
    return {index: name for index, name in names.items() if header_key(name) not in unused_keys}


def is_consent_heading(heading: str) -> bool:
    """Whether a yes under `heading` may mean that the patient takes part, and not the reverse."""
    is_negated = bool(re.search(_NEGATED_TEXT, heading))
    if re.search(OPT_OUT_TEXT, heading):
        return bool(re.search(r"(?i)\bnot[\W_]*opt", heading))
    return bool(re.search(_CONSENT_TEXT, heading)) and not is_negated


def may_record_consent(heading: str) -> bool:
    return any(re.search(p, heading) for p in (OPT_OUT_TEXT, _CONSENT_TEXT, _EXCLUSION_HEADING))


def refuse_opt_out_headings(source: Source, unread: Mapping[int, str], is_mapped: bool) -> None:
    """Refuse an unread column whose heading names opt-outs.

    If `opted_out` is mapped, only a second flag is refused, and not an opt-out's date or reason.
    """
    suspects = {
        index: heading
        for index, heading in unread.items()
        if re.search(OPT_OUT_TEXT, source.describe_column(index))
    }
    for heading in find_flag_headings(source, suspects) if is_mapped else suspects.values():
        remedy = "Merge it into the `opted_out` column, or list it as `unused: [Its heading]`."
        source.refuse(
            f"The column `{printable(heading)}` seems to record opt-outs, and is not read.",
            remedy if is_mapped else _REMEDY,
        )


def find_flag_headings(source: Source, unread: Mapping[int, str]) -> list[str]:
    """Return the `unread` headings whose cells are yes/no values, or may record consent."""
    if not unread:
        return []
    cells = source.read({str(index): index for index in unread})
    return [
        heading
        for index, heading in unread.items()
        if _is_flag(cells[str(index)], source.describe_column(index))
    ]


def describe_unread_flags(file: str, headings: Collection[str]) -> str:
    names = abridged((f"`{printable(heading)}`" for heading in headings), most=20)
    problem = f"Nothing can be sent, because unread columns may record opt-outs: {names}."
    return located(problem, _REMEDY, file=file)


def _is_flag(cells: pl.Series, description: str) -> bool:
    text = pl.col("text")
    counts = (
        cells.drop_nulls()
        .alias("text")
        .value_counts()
        .with_columns(text.cast(pl.String).str.strip_chars().str.to_lowercase())
        .filter(~text.is_in(NOT_KNOWN))
    )
    flag_count = counts.filter(text.str.contains(_FLAG_TEXT))["count"].sum()
    total_count = int(counts["count"].sum())
    # A date or reason beside `opted_out` adds nothing, and any other opt-out heading is refused.
    is_consent = may_record_consent(description) and not re.search(OPT_OUT_TEXT, description)
    return (
        (is_consent and total_count > 0)
        or counts["text"].str.contains(_OPT_OUT_CELL).any()
        or set(counts["text"]) == {"1", "2"}
        or flag_count > _MIN_FLAG_FRACTION * total_count
    )
