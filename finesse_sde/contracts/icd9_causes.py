"""Causes of death before 2001, which are coded in ICD-9."""

from datetime import date

import polars as pl

from finesse_sde.contracts.schema import load_contract
from finesse_sde.settings.rules import CardiovascularDeath, Infarction, Stroke

ICD10_START = date(2001, 1, 1)
ICD9_PREFIX = "ICD9:"
"""Marks an ICD-9 code in a cause column. It also preserves the code's leading zeros."""

_UNDERLYING = "s_underlying_cod_icd10"
_ICD9_COLUMNS = {_UNDERLYING: "s_underlying_cod_icd9"} | {
    name: name.replace("s_cod_code", "icd9_orig_mention")
    for name in load_contract("deaths").columns
    if name.startswith("s_cod_code")
}


def list_cause_codes(rule: CardiovascularDeath | Infarction | Stroke) -> list[str]:
    """Return the prefixes of `rule` in both revisions, spelt as in the merged cause columns."""
    return [*rule.codes, *(ICD9_PREFIX + code for code in rule.icd9_codes or ())]


def merge_icd9_causes(cells: pl.DataFrame) -> pl.DataFrame:
    """Put ICD-9 codes, with `ICD9_PREFIX`, in the cause columns of rows with no ICD-10 cause.

    A code comes from its ICD-9 column, or else from the ICD-10 column, where some extracts put it.
    """
    columns = {
        name: icd9_name
        for name, icd9_name in _ICD9_COLUMNS.items()
        if name in cells.columns or (icd9_name in cells.columns and name != _UNDERLYING)
    }

    def get_text(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String) if name in cells.columns else pl.lit(None, pl.String)

    has_icd10 = get_text(_UNDERLYING).str.contains(r"^\W*[A-Za-z]\d\d").fill_null(False)
    merged = {}
    for name, icd9_name in columns.items():
        text, icd9_text = get_text(name), get_text(icd9_name)
        # ICD-9's E and V codes look like ICD-10 codes, so they count only in an ICD-9 column.
        code = pl.coalesce(
            _extract_code(icd9_text, r"(?:[Ee]?\d|[Vv])\d\d"),
            _extract_code(text, r"\d{3}"),
            # This fails the contract's pattern, so an unreadable code is counted as a fault.
            pl.when(icd9_text.str.contains(r"\d")).then(pl.lit("?")),
        )
        merged[name] = pl.coalesce(pl.when(~has_icd10).then(ICD9_PREFIX + code), text)
    return cells.with_columns(**merged)


def _extract_code(text: pl.Expr, category_pattern: str) -> pl.Expr:
    """A spreadsheet takes a four-digit code for a number, and may save it as 4,109 or 4109.0."""
    digits = text.str.replace(r"^(\d)[.,\s]?(\d{3})(?:[.,]0+)?$", "$1$2")
    return digits.str.extract(rf"^\W*({category_pattern}(?:\.?\d\d?)?)[\WXx]*$")
