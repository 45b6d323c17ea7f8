"""Rows in the layouts that NHS England delivers."""

import polars as pl

from finesse_sde.synthetic.draws import Draws
from finesse_sde.synthetic.episodes import COMORBIDITIES
from finesse_sde.synthetic.recipe import DEATHS_END, NEVER, KeyedBy

DIAGNOSIS_SLOTS = 20
PROCEDURE_SLOTS = 24
CAUSE_SLOTS = 15
MISSING_DATE = "1800-01-01"
_FIRST_YEAR_OF_LONG_KEYS = 2021
_EMPTY = pl.lit(None, pl.String)

# Columns that no rule reads, with values of a realistic width.
_UNUSED = {
    "ADMINCAT": ["01", "02"],
    "CCG_RESIDENCE": ["04F", "06F", "10Y"],
    "CCG_TREATMENT": ["04F", "06F", "10Y"],
    "CLASSPAT": ["1", "2"],
    "EPIDUR": ["0", "1", "4"],
    "EPITYPE": ["1"],
    "ETHNOS": ["A", "H", "Z", "99"],
    "FAE": ["0", "1"],
    "FCE": ["1"],
    "FDE": ["0", "1"],
    "GORTREAT": ["F", "G", "J"],
    "GPPRAC": ["Z00001", "Z00002", "Z00003"],
    "IMD04_DECILE": ["Least deprived 10%", "More deprived 20-30%"],
    "LSOA11": ["E01999001", "E01999002", "E01999003"],
    "MAINSPEF": ["100", "300", "320"],
    "MSOA11": ["E02999001", "E02999002"],
    "PURCODE": ["04F00", "06F00"],
    "RESGOR": ["F", "G", "J"],
    "RURURB_IND": ["5", "6"],
    "SITETRET": ["ZZA01", "ZZB01"],
    "SPELBGIN": ["0", "2"],
    "SPELEND": ["N", "Y"],
    "SUSHRG": ["EB10C", "DZ11V", "BZ34C"],
    "TRETSPEF": ["100", "300", "320"],
}


def person_key(keyed_by: KeyedBy, date_format: str) -> list[pl.Expr]:
    if keyed_by == "nhs_number":
        born = pl.col("date_of_birth").dt.strftime(date_format).str.to_uppercase()
        return [pl.col("nhs_number").alias("NHS_NUMBER"), born.alias("DOB")]
    if keyed_by == "bridge":
        return [pl.col("token").alias("TOKEN_PERSON_ID")]
    return [pl.col("study_id").alias("STUDY_ID")]


def hes_rows(
    draw: Draws, episodes: pl.DataFrame, year: int, keyed_by: KeyedBy, wide: bool
) -> pl.DataFrame:
    """Episodes as one financial year's file holds them. Each has a `serial` and `finished`."""
    first, last, moved = pl.col("first"), pl.col("last"), pl.col("transferred")
    finished = pl.col("finished")
    discharged = finished & (last | moved)
    died = finished & last & pl.col("died")
    digits = 20 if year >= _FIRST_YEAR_OF_LONG_KEYS else 12
    undated = draw.flag(0.15) & (pl.col("procedure_day") == pl.col("start"))
    columns = {
        "FYEAR": pl.lit(f"{year % 100:02}{(year + 1) % 100:02}"),
        "EPIKEY": "9" + pl.col("serial").cast(pl.String).str.zfill(digits - 1),
        "EPISTAT": _code({"3": finished}, "1"),
        "EPIORDER": _code({"1": first | moved}, "2"),
        "ADMIDATE": _or_sentinel("admitted", first & last & draw.flag(0.003)),
        "EPISTART": _date("start"),
        "EPIEND": pl.when(finished).then(_date("end")),
        "DISDATE": pl.when(discharged).then(_date("end")),
        "ADMIMETH": pl.when("elective").then(draw.one_of(["11", "12", "13"])).otherwise("method"),
        "ADMISORC": _code({"51": moved & ~first}, "19"),
        "DISDEST": _code({"79": died, "98": ~discharged, "51": ~last}, "19"),
        "DISMETH": _code({"4": died, "1": discharged}, "8"),
        "PROCODE5": pl.col("provider"),
        **_slots("DIAG_4_{:02}", DIAGNOSIS_SLOTS, [pl.col("diagnosis"), *_comorbidities()]),
        **_slots("OPERTN_4_{:02}", PROCEDURE_SLOTS, [pl.col("procedure")]),
        **_slots("OPDATE_{:02}", PROCEDURE_SLOTS, [_or_sentinel("procedure_day", undated)]),
        **{name: pl.lit(draw.one_of(values)) for name, values in _UNUSED.items() if wide},
    }
    return episodes.lazy().select(*person_key(keyed_by, "%Y-%m-%d"), **columns).collect()


def death_rows(draw: Draws, people: pl.DataFrame, keyed_by: KeyedBy) -> pl.DataFrame:
    """Registrations, a few of them repeated exactly, or later and with another cause."""
    delay = draw.rng.geometric(0.25, draw.size) + draw.chance(0.04) * draw.between(30, 200)
    deaths = people.with_columns(
        registered=pl.min_horizontal(pl.col("death_day") + delay, DEATHS_END),
        repeated=draw.flag(0.01),
        amended=draw.flag(0.005),
    ).filter(pl.col("death_day") < NEVER, ~pl.col("unregistered"))
    amended = deaths.filter("amended", pl.col("registered") + 30 < DEATHS_END).with_columns(
        pl.col("registered") + 30, cause=pl.lit("R99")
    )
    return (
        pl.concat([deaths, deaths.filter("repeated"), amended])
        .sort("registered", "person")
        .select(
            *person_key(keyed_by, "%Y%m%d"),
            REG_DATE_OF_DEATH=_date("death_day").dt.strftime("%Y%m%d"),
            REG_DATE=_date("registered").dt.strftime("%Y%m%d"),
            S_UNDERLYING_COD_ICD10="cause",
            **_slots("S_COD_CODE_{}", CAUSE_SLOTS, [pl.col("cause"), *_comorbidities()]),
        )
        .with_columns(pl.col("^S_COD_CODE_.*$").str.strip_suffix("X"))
    )


def demographics_rows(draw: Draws, people: pl.DataFrame, keyed_by: KeyedBy) -> pl.DataFrame:
    dead, left = pl.col("death_day") < NEVER, pl.col("left_day") < NEVER
    destination = draw.one_of({"EMB": 7, "SCT": 2, "NIT": 1})
    removed = pl.when(dead).then(_date("death_day")).when(left).then(_date("left_day"))
    return people.select(
        *person_key(keyed_by, "%d%b%Y"),
        DERIVED_RFR=pl.when(dead).then(pl.lit("DEA")).when(left).then(destination),
        RFR_PDS_BUS_EFF_FROM=removed.dt.strftime("%Y%m%d"),
    )


def _date(day: str) -> pl.Expr:
    return pl.col(day).cast(pl.Date)


def _or_sentinel(day: str, lost: pl.Expr) -> pl.Expr:
    return pl.when(lost).then(pl.lit(MISSING_DATE).str.to_date()).otherwise(_date(day))


def _code(cases: dict[str, pl.Expr], otherwise: str) -> pl.Expr:
    """The first code whose condition holds."""
    found = (pl.when(condition).then(pl.lit(code)) for code, condition in cases.items())
    return pl.coalesce(*found, pl.lit(otherwise))


def _comorbidities() -> list[pl.Expr]:
    """Secondary codes with no gaps between them, looked up by the pattern of flags."""
    pattern = pl.sum_horizontal(
        pl.col(flag).cast(pl.UInt32) * 2**bit for bit, flag in enumerate(COMORBIDITIES)
    )
    lists = [
        [code for bit, code in enumerate(COMORBIDITIES.values()) if number >> bit & 1]
        for number in range(2 ** len(COMORBIDITIES))
    ]
    return [
        pl.lit(pl.Series(lists).list.get(slot, null_on_oob=True)).gather(pattern)
        for slot in range(len(COMORBIDITIES))
    ]


def _slots(name: str, count: int, values: list[pl.Expr]) -> dict[str, pl.Expr]:
    padded = values + [_EMPTY] * (count - len(values))
    return {name.format(slot): value for slot, value in enumerate(padded, start=1)}
