"""Turns hospital stays into coded consultant episodes, with the faults of real ones."""

import numpy as np
import polars as pl

from finesse_sde.synthetic.draws import Draws

LOCAL_PROVIDERS = ["ZZA00", "ZZB00", "ZZC00"]
HEART_CENTRE = "ZZH00"

# K409 is a hernia as a diagnosis and a bypass graft as a procedure; G459 and I208 are near misses.
_PRIMARY_DIAGNOSES = {
    "mi": ["I214", "I214", "I210", "I211", "I219"],
    "stroke": ["I639", "I639", "I635", "I619", "I64X", "I609"],
    "angina": ["I200"],
    "presentation": ["R074", "R072", "I200"],
    "planned_pci": ["I251", "I208"],
    "heart_failure": ["I500", "I501", "I509"],
    "last_illness": ["J181", "A419", "J690", "N179"],
    "acute": ["J181", "N390", "R074", "R55X", "S720", "J441", "G459", "L031", "K358"],
    "routine": ["H269", "K573", "K409", "M179", "K219", "C443", "D509", "N40X"],
}
_UNKNOWN_DIAGNOSIS = "R69X"
_ROUTINE_PROCEDURES = {
    "H269": "C751",
    "K573": "H229",
    "K409": "T202",
    "M179": "W903",
    "K219": "G451",
    "C443": "S065",
    "N40X": "M459",
}
_REVASCULARISED = {"mi": 0.5, "angina": 0.3, "planned_pci": 1.0}
_REVASCULARISATIONS = {"K751": 5, "K491": 2, "K453": 1, "K403": 1}
COMORBIDITIES = {
    "hypertension": "I10X",
    "diabetes_type1": "E109",
    "diabetes_type2": "E119",
    "prior_cad": "I259",
    "atrial_fibrillation": "I489",
    "chronic_kidney_disease": "N183",
}


def code_episodes(
    rng: np.random.Generator, stays: pl.DataFrame, people: pl.DataFrame
) -> pl.DataFrame:
    """A row for each episode. `people` has a flag for each of `COMORBIDITIES`."""
    stays = stays.join(people.select("person", *COMORBIDITIES), on="person", maintain_order="left")
    episodes = _split(Draws(rng, stays.height), _coded(Draws(rng, stays.height), stays))
    draw = Draws(rng, episodes.height)
    kind, last = pl.col("kind"), pl.col("last")
    revascularised = pl.col("revascularised") & last
    procedure = (
        pl.when(revascularised)
        .then(draw.one_of(_REVASCULARISATIONS))
        .otherwise(pl.col("diagnosis").replace_strict(_ROUTINE_PROCEDURES, default="-"))
    )
    next_day = pl.min_horizontal(pl.col("start") + 1, "end")
    return episodes.with_columns(procedure=procedure).with_columns(
        revascularised=revascularised,
        procedure_day=pl.when(pl.col("procedure") != "-").then(next_day),
        elective=kind.is_in(["routine", "planned_pci"]),
    )


def hospital_events(episodes: pl.DataFrame) -> pl.DataFrame:
    """The events that these episodes were coded to show."""
    kind = pl.col("kind")
    found = [
        episodes.filter("first", kind.is_in(["mi", "stroke"])).select(
            "person", event=kind, day="start"
        ),
        episodes.filter(pl.col("diagnosis") == "I200").select(
            "person", event=pl.lit("angina_admission"), day="start"
        ),
        episodes.filter("revascularised", ~pl.col("elective")).select(
            "person", event=pl.lit("unplanned_revasc"), day="procedure_day"
        ),
    ]
    return pl.concat(found)


def _coded(draw: Draws, stays: pl.DataFrame) -> pl.DataFrame:
    kind = pl.col("kind")
    pick = pl.lit(pl.Series(draw.rng.random(draw.size)))
    codes = pl.Series([code for options in _PRIMARY_DIAGNOSES.values() for code in options])
    sizes = {name: len(options) for name, options in _PRIMARY_DIAGNOSES.items()}
    offsets = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    place = kind.replace_strict(offsets) + (pick * kind.replace_strict(sizes)).cast(pl.Int64)
    chance = pl.lit(pl.Series(draw.rng.random(draw.size)))
    return stays.with_columns(
        *(pl.col(flag) & draw.flag(0.75) for flag in COMORBIDITIES),
        diagnosis=pl.when(kind == "acute", draw.flag(0.01))
        .then(pl.lit(_UNKNOWN_DIAGNOSIS))
        .otherwise(pl.lit(codes).gather(place)),
        revascularised=chance < kind.replace_strict(_REVASCULARISED, default=0.0),
        provider=draw.one_of(LOCAL_PROVIDERS),
        method=draw.one_of({"21": 75, "22": 15, "24": 4, "28": 6}),
    )


def _split(draw: Draws, stays: pl.DataFrame) -> pl.DataFrame:
    """Hand some stays to a second consultant, or transfer them to the heart centre."""
    long_enough = pl.col("end") - pl.col("start") >= 2
    transferred = long_enough & (draw.flag(0.03) | pl.col("revascularised") & draw.flag(0.5))
    stays = stays.with_columns(
        transferred=transferred,
        divided=transferred | long_enough & draw.flag(0.4),
        handover=(pl.col("start") + pl.col("end")) // 2,
        admitted=pl.col("start"),
    )
    divided, moved = pl.col("divided"), pl.col("transferred")
    first = stays.with_columns(
        end=pl.when(divided).then("handover").otherwise("end"), first=True, last=~divided
    )
    second = stays.filter(divided).with_columns(
        start="handover",
        admitted=pl.when(moved).then("handover").otherwise("admitted"),
        provider=pl.when(moved).then(pl.lit(HEART_CENTRE)).otherwise("provider"),
        method=pl.when(moved).then(pl.lit("81")).otherwise("method"),
        first=False,
        last=True,
    )
    return pl.concat([first, second]).drop("divided", "handover")
