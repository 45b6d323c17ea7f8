"""The cohort's rows of each NHS England extract, in the shape that the SQL reads."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import polars as pl

from finesse_sde.contracts.checks import NOTED, QUARANTINED, SPOILED, RowRule
from finesse_sde.contracts.codes import find_code_list, is_truncated
from finesse_sde.contracts.death_notifications import add_formal_deaths, parse_month_end
from finesse_sde.contracts.icd9_causes import ICD9_PREFIX, ICD10_START, merge_icd9_causes
from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.table import Table, check_table
from finesse_sde.extracts.source import LINE, RAGGED

_STEMS = {
    "hes_apc": ("diag", "opertn", "opdate"),
    "hes_apc_otr": ("opdate",),
    "deaths": ("s_cod_code",),
    "demographics": (),
}

_ICD9_MENTION = "icd9_orig_mention"

# Every episode or registration has these, so many rows with none are as good as no column.
_ALWAYS_FILLED = ("diag", "admimeth", "s_underlying_cod_icd10")
_MANY_ROWS = 30

CODES = pl.Schema(
    {LINE: pl.Int64, "slot": pl.Int64, "code": pl.String, "opdate": pl.Date, "system": pl.String}
)

_UNFINISHED = pl.col("epistat") != "3"
_IS_LATE_ICD9 = pl.col("s_underlying_cod_icd10").str.starts_with(ICD9_PREFIX) & (
    pl.coalesce("reg_date_of_death", "reg_date") >= ICD10_START
)
_RULES = {
    "hes_apc": [
        *(
            RowRule(
                name,
                "must be given in a finished episode",
                _UNFINISHED | pl.col(name).is_not_null(),
                QUARANTINED,
            )
            for name in ("epistart", "epiend")
        ),
        RowRule(
            "epiend",
            "must not be before epistart",
            _UNFINISHED | (pl.col("epistart") <= pl.col("epiend")),
            QUARANTINED,
        ),
        RowRule(
            "admidate",
            "should not be after epistart",
            pl.col("admidate") <= pl.col("epistart"),
            NOTED,
        ),
    ],
    "hes_apc_otr": [],
    "deaths": [
        RowRule(
            "reg_date_of_death",
            "must be given, unless reg_date is",
            pl.coalesce("reg_date_of_death", "reg_date").is_not_null(),
            QUARANTINED,
        ),
        RowRule(
            "reg_date",
            "should not be before the death",
            pl.col("reg_date") >= pl.col("reg_date_of_death"),
            NOTED,
        ),
        RowRule("s_underlying_cod_icd10", "must be in ICD-10 from 2001", ~_IS_LATE_ICD9, SPOILED),
        RowRule("cancelled_flag", "should not be set", ~pl.col("cancelled_flag"), NOTED),
    ],
    "demographics": [
        RowRule(
            "rfr_pds_bus_eff_from",
            "should be given with a reason for removal",
            pl.col("derived_rfr").is_null() | pl.col("rfr_pds_bus_eff_from").is_not_null(),
            NOTED,
        ),
        RowRule(
            "derived_for_dodym",
            "should be a year and month, such as 202306",
            pl.col("derived_for_dodym").is_null()
            | parse_month_end("derived_for_dodym").is_not_null(),
            NOTED,
        ),
    ],
}


class ExtractLayout:
    """The columns that one file has for a dataset, and how to check and reshape its rows."""

    def __init__(self, dataset: str, given: Collection[str]) -> None:
        self.dataset, self.given = dataset, given
        contract, stems = load_contract(dataset), _STEMS[dataset]
        # `merge_icd9_causes` moves each ICD-9 mention into its ICD-10 column, or creates that.
        merged = {name.replace(_ICD9_MENTION, "s_cod_code") for name in given}
        self._codes = {stem: find_code_list(contract, stem, merged) for stem in stems}
        numbered = (*stems, _ICD9_MENTION)
        self._plain = [c for c in contract.columns.values() if not c.name.startswith(numbered)]
        self._whole_rows = 0
        self._filled: Counter[str] = Counter()
        self._lengths = {stem: Counter[int]() for stem in stems if stem in ("diag", "opertn")}

    @property
    def truncated(self) -> list[str]:
        """The families whose codes, in the rows checked, have only three characters."""
        return [s for s, seen in self._lengths.items() if is_truncated(self._codes[s], seen)]

    @property
    def empty(self) -> list[str]:
        """The columns that every row should fill, and none of those checked does."""
        judged = _ALWAYS_FILLED if self._whole_rows >= _MANY_ROWS else ()
        return [name for name in judged if self._filled.get(name) == 0]

    @property
    def columns(self) -> list[str]:
        """The columns to read."""
        plain = [column.name for column in self._plain if column.name in self.given]
        coded = [name for codes in self._codes.values() for name in codes.columns]
        icd9_mentions = [name for name in self.given if name.startswith(_ICD9_MENTION)]
        return plain + [name for name in coded if name in self.given] + icd9_mentions

    @property
    def available(self) -> list[str]:
        """The plain columns that the file has, and each family whose first code it has."""
        families = [
            s for s, codes in self._codes.items() if 1 in codes.numbered or codes.concatenated
        ]
        diagnoses = self._codes.get("diag")
        if diagnoses and (diagnoses.concatenated or len(diagnoses.numbered) > 1):
            families.append("diag_02")
        if "diag" in families and "diag" not in self.truncated:
            families.append("diag_4")
        return [column.name for column in self._plain if column.name in self.given] + families

    def check(self, file: str, cells: pl.DataFrame) -> tuple[Table, pl.DataFrame]:
        """The rows, and their `CODES`."""
        cells = merge_icd9_causes(cells)
        plain = [column.name for column in self._plain if column.name in self.given]
        table = check_table(file, cells[[LINE, RAGGED, *plain]], self._plain, _RULES[self.dataset])
        whole = cells.filter(~cells[RAGGED])
        values, faults = {}, [table.faults]
        for stem, codes in self._codes.items():
            values[stem], found = codes.read(whole, file)
            faults.append(found)
        for stem, seen in self._lengths.items():
            seen.update(dict(values[stem]["code"].str.len_bytes().value_counts().rows()))
        self._whole_rows += whole.height
        self._filled.update({name: table.rows[name].count() for name in plain})
        self._filled.update({stem: codes.height for stem, codes in values.items()})
        rows, coded = _RESHAPE[self.dataset](table.rows, values)
        long = pl.concat([CODES.to_frame(), *coded], how="diagonal_relaxed")
        return replace(table, rows=rows, faults=pl.concat(faults)), long


Reshaped = tuple[pl.DataFrame, list[pl.DataFrame]]


def _episodes(rows: pl.DataFrame, values: Mapping[str, pl.DataFrame]) -> Reshaped:
    dates = values["opdate"].rename({"code": "opdate"})
    procedures = values["opertn"].join(dates, on=[LINE, "slot"], how="left", maintain_order="left")
    key = pl.lit(_without_number_format(rows["epikey"]))
    # Excel keeps 15 digits of a longer key and shows zeros for the rest.
    key_is_whole = key.str.contains(r"^[0-9]+$") & ~key.str.contains(r"^[0-9]{15}0{3,}$")
    primary = values["diag"].filter(slot=1).select(LINE, primary_diagnosis="code")
    rows = rows.join(primary, on=LINE, how="left", maintain_order="left").with_columns(
        epikey=key,
        key_is_whole=key_is_whole.fill_null(False),
        # Years that give only the trust's code must match years that pad it.
        procode5=pl.col("procode5").str.pad_end(5, "0"),
    )
    return rows, [
        values["diag"].with_columns(system=pl.lit("diagnosis")),
        procedures.with_columns(system=pl.lit("procedure")),
    ]


def _reshape_procedure_dates(rows: pl.DataFrame, values: Mapping[str, pl.DataFrame]) -> Reshaped:
    rows = rows.with_columns(epikey=_without_number_format(rows["epikey"]))
    return rows, [values["opdate"].rename({"code": "opdate"})]


def _without_number_format(keys: pl.Series) -> pl.Series:
    """A spreadsheet may add decimals and thousands separators, which lose no digit."""
    if not keys.str.contains_any([".", ",", " "]).any():
        return keys
    whole = keys.str.replace(r"[.,]00?$", "")
    is_grouped = whole.str.contains(r"^[0-9]{1,3}([., ][0-9]{3})+$").fill_null(False)
    return whole.str.replace_all("[., ]", "").zip_with(is_grouped, whole)


def _deaths(rows: pl.DataFrame, values: Mapping[str, pl.DataFrame]) -> Reshaped:
    rows = rows.with_columns(
        pl.when(~_IS_LATE_ICD9.fill_null(False)).then("s_underlying_cod_icd10")
    )
    underlying = rows.select(LINE, slot=0, code="s_underlying_cod_icd10").drop_nulls()
    causes = (underlying, values["s_cod_code"])
    mentions = values["s_cod_code"].sort(LINE, "slot").group_by(LINE)
    listed = mentions.agg(mentions=pl.struct("slot", "code"))
    rows = rows.join(listed, on=LINE, how="left", maintain_order="left")
    return rows, [found.with_columns(system=pl.lit("cause")) for found in causes]


_RESHAPE: dict[str, Callable[[pl.DataFrame, Mapping[str, pl.DataFrame]], Reshaped]] = {
    "hes_apc": _episodes,
    "hes_apc_otr": _reshape_procedure_dates,
    "deaths": _deaths,
    "demographics": lambda rows, values: (add_formal_deaths(rows), []),
}
