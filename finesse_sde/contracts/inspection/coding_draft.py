"""Drafts one column's `coding`, by resolving each ambiguity that the reader itself reports."""

import re
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from finesse_sde.contracts.ambiguity import is_heavy_loss
from finesse_sde.contracts.checks import propose_reading
from finesse_sde.contracts.coding import TICK_MARKS, apply_coding, recode_text
from finesse_sde.contracts.inspection.profiles import MIN_PATIENT_COUNT, ColumnProfile
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import Ambiguous, convert
from finesse_sde.contracts.words import EQUIVOCAL_PATTERN, select_pressure
from finesse_sde.settings.coding import MISSING, ColumnCoding

_MAX_ROUNDS = 10
_MISSING_TEXT = (
    r"^(not? (done|measured|assessed|available|taken|seen|visuali[sz]ed|asked|given|applicable"
    r"|data|entered|performed)|n/?[dmr]|unk\w*|refused|declined|unable|pending|awaited|tbc"
    r"|don.?t know|prefer not|ha?emolysed|insufficient|unsure)\b"
)
_UNMEASURED_TEXT = r"^(poor|inadequate|suboptimal) (view|window|image|quality)|^see\b|^not \w+ed$"
_NEGATION = r"\b(no|not|non|nil|never|none|neg\w*|absent|normal)\b"
# For each column, the value that the first matching pattern stands for.
_GUESSES: dict[str, dict[str, bool | int | str]] = {
    "smoking": {
        r"\b(ex|former|previous|past|quit|stopped|gave up)": "ex_smoker",
        rf"{_NEGATION}|^n$": "non_smoker",
        r"^y(es)?$|current|active|smok": "current",
    },
    "ethnicity": {
        "mixed": "other",
        "white": "white",
        **{word: word for word in ("indian", "pakistani", "bangladeshi", "chinese")},
        r"african$": "black_african",
        r"caribbean$": "black_caribbean",
        "asian": "other_asian",
        "black": "other_black",
        "other|arab": "other",
    },
    "indication": {
        "viab": "viability",
        r"valv|stenosis|mitral|aortic|regurg|\b(as|ms|mr|ar)\b": "valve",
        r"isch|chest|angina|cad|ihd|coronary|breath|dyspn|\bsob|pre.?op": "ischaemia",
    },
    "poor_images": {
        "poor|inadequate|non.?diag|uninterp": True,
        "good|fair|adequate|excellent|moderate|average|satisfactory": False,
    },
    "opted_out": {rf"{_NEGATION}|opt\w*.in\b": False, "out|object|dissent|withdr": True},
    "se_positive": {EQUIVOCAL_PATTERN: MISSING, "abnormal": True},
    "event": {
        rf"{_NEGATION}|alive|censor|surviv": 0,
        "dead|died|death|deceased|event|mace": 1,
    },
    "diabetes": {_NEGATION: False, r"type|insulin|diet|tablet|oral|dm\b|diabet": True},
    "stage": {"rest|base|pre": "rest", "low": "low", "peak|max": "peak", "rec|post": "recovery"},
}
_FLAG_GUESSES: dict[str, bool | int | str] = {_NEGATION: False, r"^(yes|pos|taking)": True}


@dataclass
class CodingDraft:
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What the user should check in `settings`."""
    open_questions: list[str] = field(default_factory=list)
    """What only the user can declare. The job stops until they do."""


def draft_coding(
    profile: ColumnProfile, column: Column, patients: pl.Series, lines: pl.Series
) -> CodingDraft:
    """Return the declaration under which the reader accepts the column, as far as it is evident."""
    draft = CodingDraft()
    common_texts = profile.list_common_texts(patients)
    cells = profile.cells
    for _ in range(_MAX_ROUNDS):
        # Any declared `missing` turns off the search for codes, so it is applied here instead.
        settings = {key: value for key, value in draft.settings.items() if key != "missing"}
        declared = apply_coding(column, ColumnCoding.model_validate(settings))
        missing_keys = [text.lower() for text in draft.settings.get("missing", [])]
        remaining = cells.filter(~cells.str.to_lowercase().is_in(missing_keys))
        reading = propose_reading(remaining, declared)
        # An unreadable eligibility answer is not ambiguous, but it quarantines the row.
        if reading.type and not (reading.invalid_count and column.need == "readable"):
            break
        example = None if reading.row_index is None else remaining[reading.row_index]
        location = "" if example is None else f" (line {lines.filter(cells == example)[0]})"
        texts = [text for text in common_texts if text.lower() not in missing_keys]
        if reading.type or "values" in reading.draft:
            unreadable = _list_unreadable(texts, declared)
            if unreadable and not _draft_values(draft, declared, unreadable):
                break
            if not unreadable and not _discard_rare_texts(draft, remaining, declared, location):
                break
        elif "missing" in reading.draft and example in texts:
            draft.settings.setdefault("missing", []).append(example)
            draft.notes.append("A usual code for missing lies far from the other values.")
        elif "missing" in reading.draft:
            draft.open_questions.append(
                f"A rare, outlying value may be a code for missing{location}. List it under "
                "`missing`, or give `missing: []` if it is real."
            )
            break
        elif reading.draft and "invalid" not in reading.draft:
            draft.settings |= reading.draft
            draft.notes.append(reading.problem)
        else:
            draft.open_questions.append(f"{reading.problem} {reading.remedy}")
            break
    return draft


def _list_unreadable(texts: list[str], column: Column) -> list[str]:
    """Return the `texts` that are neither values nor missing under the column's `coding`."""
    assert column.coding
    original = pl.Series(texts, dtype=pl.String)
    recoded = select_pressure(recode_text(original, column.coding).fill_null(""), column.name)
    if column.type == "inferred":
        column = Column(column.name, column.label, "number", coding=column.coding)
    try:
        values, is_missing = convert(recoded, column)
    except Ambiguous:
        return []
    return original.filter(values.is_null() & ~is_missing).to_list()


def _draft_values(draft: CodingDraft, column: Column, texts: list[str]) -> bool:
    """Map the unreadable `texts` whose wording is evident, and return whether any was."""
    if column.type == "flag" and {text.lower() for text in texts} <= set(TICK_MARKS):
        draft.settings["blank"] = False
        draft.notes.append("It holds ticks, so a blank is taken as no.")
        return True
    guesses = {text: _guess_value(text, column) for text in texts}
    if missing := [text for text, value in guesses.items() if value == MISSING]:
        draft.settings.setdefault("missing", []).extend(missing)
    if values := {text: value for text, value in guesses.items() if value not in (None, MISSING)}:
        draft.settings.setdefault("values", {}).update(values)
    if missing or values:
        draft.notes.append("Each text is mapped by its wording.")
        return True
    choices = {"flag": "true or false", "category": ", ".join(column.levels)}
    entries = ", ".join(f'"{text}": ?' for text in texts)
    draft.open_questions.append(
        f"Give `values: {{{entries}}}` under `coding`, with each as "
        f"{choices.get(column.type, 'a number')}; or list the text under `missing`."
    )
    return False


def _discard_rare_texts(
    draft: CodingDraft, cells: pl.Series, column: Column, location: str
) -> bool:
    """Draft `invalid: missing` if it loses few values and no row, and return whether it does."""
    assert column.coding
    problem = (
        f"Some unreadable text{location} is not printed, as it is long or under "
        f"{MIN_PATIENT_COUNT} patients have it."
    )
    lenient = apply_coding(column, column.coding.model_copy(update={"invalid": MISSING}))
    reading = propose_reading(cells, lenient)
    is_heavy = is_heavy_loss(reading.invalid_count, reading.invalid_count + reading.value_count)
    if is_heavy or column.need in ("required", "readable") or "invalid" in draft.settings:
        draft.open_questions.append(f"{problem} Map it with `values` under `coding`.")
        return False
    draft.settings["invalid"] = MISSING
    draft.notes.append(f"{problem} `invalid` discards it, unless you map it with `values`.")
    return True


def _guess_value(text: str, column: Column) -> bool | int | str | None:
    text = text.lower()
    if re.search(_MISSING_TEXT, text):
        return MISSING
    if column.type in ("number", "integer", "inferred") and re.search(_UNMEASURED_TEXT, text):
        return MISSING
    default = _FLAG_GUESSES if column.type == "flag" else {}
    guesses = _GUESSES.get(column.family, default)
    return next((value for pattern, value in guesses.items() if re.search(pattern, text)), None)
