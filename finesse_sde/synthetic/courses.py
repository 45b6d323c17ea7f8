"""What happens to each patient: exclusion, emigration, hospital stays and death."""

import numpy as np
import polars as pl

from finesse_sde.settings.values import DAYS_IN_YEAR
from finesse_sde.synthetic.draws import Draws
from finesse_sde.synthetic.hazard import draw_days
from finesse_sde.synthetic.recipe import DEATHS_END, HES_END, HES_START, NEVER

EXCLUSIONS = {
    "opted_out": 0.006,
    "unusable_identifiers": 0.002,
    "no_eligible_test": 0.012,
    "not_traced": 0.004,
    "death_before_test": 0.0005,
    "no_follow_up": 0.0005,
}
LONGEST_STAY = 14
# Stays begin this far apart, so that no rule joins two of them.
_CLEARANCE = LONGEST_STAY + 7
# Longer than any washout, so that every planted event counts.
_RECOVERY_DAYS = 60
_RECURRENCE_HAZARD_RATIO = 2.0
_MACE3_MIX = {"mi": 0.47, "stroke": 0.31, "cv_death": 0.22}
_CARDIOVASCULAR_CAUSES = {"I251": 32, "I259": 14, "I219": 22, "I500": 12, "I64": 9, "I713": 6}
_OTHER_CAUSES = {"C349": 16, "C189": 9, "C259": 7, "C809": 12, "J449": 14, "J189": 16, "F03": 18}
_FATAL_STAY_CAUSES = {"mi": "I219", "stroke": "I639"}
_CERTIFIED_EVENTS = {"I219": "mi", "I64": "stroke"}


def draw_courses(draw: Draws, patients: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The patients with their fates, and a row for each hospital stay that the files will show."""
    people = _with_exclusions(draw, patients)
    people, attacks = _with_deaths(draw, people)
    fixed = pl.concat([attacks, *_earlier_illness(draw, people), _last_stays(draw, people)])
    stays = _kept_apart(fixed, pl.concat(_other_stays(draw, people)), people)
    return people, _within_the_files(draw.rng, stays, people)


def certificate_events(people: pl.DataFrame) -> pl.DataFrame:
    """Deaths, and the infarctions and strokes that only a certificate shows."""
    dead = people.filter(pl.col("death_day") < NEVER)
    cause = pl.col("cause")
    kinds = [
        pl.lit("all_cause_death"),
        pl.when(cause.str.starts_with("I")).then(pl.lit("cv_death")),
        pl.when("sudden").then(cause.replace_strict(_CERTIFIED_EVENTS, default=None)),
    ]
    return pl.concat(
        dead.select("person", event=kind, day="death_day").drop_nulls() for kind in kinds
    )


def _with_exclusions(draw: Draws, patients: pl.DataFrame) -> pl.DataFrame:
    # Fixed counts keep unusable rows under the contract's limit in a register of any size.
    counts = [int(share * draw.size) for share in EXCLUSIONS.values()]
    reasons = np.repeat(np.arange(len(counts) + 1), [*counts, draw.size - sum(counts)])
    excluded = pl.Series([*EXCLUSIONS, None]).gather(draw.rng.permutation(reasons))
    test = patients["test_day"].to_numpy()
    leaves = test + 1 + draw.rng.exponential(DAYS_IN_YEAR / 0.002, draw.size).astype(np.int64)
    leaves = np.where(excluded.eq_missing("no_follow_up"), test - 40, leaves)
    return patients.with_columns(
        excluded=excluded, left_day=np.where(leaves <= DEATHS_END, leaves, NEVER)
    )


def _with_deaths(draw: Draws, people: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Follow everyone from one MACE 3 event to the next, until death or the end of the files."""
    test = people["test_day"].to_numpy()
    hazard = people["mace3_hazard"].to_numpy()
    stop = np.minimum(people["left_day"].to_numpy(), DEATHS_END)
    death = test + draw_days(draw.rng, people["other_death_hazard"].to_numpy())
    death = np.where(people["excluded"].eq_missing("death_before_test"), test - 40, death)
    cause = draw.one_of(_OTHER_CAUSES)
    sudden = np.zeros(draw.size, bool)
    last_attack = np.full(draw.size, -NEVER)
    attacks = [_stays(people, np.zeros(draw.size, bool), "mi", test)]
    day = test + draw_days(draw.rng, hazard)
    while (struck := day <= np.minimum(death, stop)).any():
        kind = draw.one_of(_MACE3_MIX)
        dies = struck & (kind == "cv_death").to_numpy()
        admitted = struck & ~dies
        fatal_day = day + draw.between(0, 5)
        fatal = admitted & draw.chance(0.09) & (fatal_day < death)
        death = np.select([dies, fatal], [day, fatal_day], death)
        cause = draw.one_of(_CARDIOVASCULAR_CAUSES).zip_with(pl.Series(dies), cause)
        cause = kind.replace(_FATAL_STAY_CAUSES).zip_with(pl.Series(fatal), cause)
        sudden |= dies
        last_attack = np.where(admitted, day, last_attack)
        attacks.append(_stays(people, admitted, kind, day))
        again = draw_days(draw.rng, hazard * _RECURRENCE_HAZARD_RATIO, day - test + _RECOVERY_DAYS)
        day = np.where(admitted, test + again, NEVER)
    people = people.with_columns(
        death_day=np.where(death <= stop, death, NEVER),
        cause=cause,
        sudden=sudden,
        last_attack_day=last_attack,
    )
    return people, pl.concat(attacks)


def _earlier_illness(draw: Draws, people: pl.DataFrame) -> list[pl.DataFrame]:
    """Admissions in the five years before the test, each kind in its own month of a quarter."""
    latest = people["test_day"].to_numpy() - _RECOVERY_DAYS - draw.between(0, 29)
    admitted = {
        "mi": people["prior_cad"].to_numpy() & draw.chance(0.35),
        "stroke": people["prior_stroke"].to_numpy() & draw.chance(0.5),
        "heart_failure": people["history_heart_failure"].to_numpy(),
    }
    return [
        _stays(people, chosen, kind, latest - 30 * month - 90 * draw.between(0, 18))
        for month, (kind, chosen) in enumerate(admitted.items())
    ]


def _last_stays(draw: Draws, people: pl.DataFrame) -> pl.DataFrame:
    """The admissions in which people die of something other than an infarction or a stroke."""
    start = people["death_day"].to_numpy() - draw.between(0, LONGEST_STAY)
    chosen = (
        draw.chance(0.45)
        & ~people["cause"].is_in(list(_CERTIFIED_EVENTS)).to_numpy()
        & (start > people["test_day"].to_numpy())
        & (start > people["last_attack_day"].to_numpy() + _CLEARANCE)
    )
    return _stays(people, chosen, "last_illness", start)


def _other_stays(draw: Draws, people: pl.DataFrame) -> list[pl.DataFrame]:
    test = people["test_day"].to_numpy()
    extent = people["ischaemic_segments"].to_numpy()
    hazard = people["mace3_hazard"].to_numpy()
    angina = 0.0035 * (1 + people["prior_cad"].to_numpy()) * 1.35**extent
    everyone = np.ones(draw.size, bool)
    stays = [
        _stays(people, draw.chance(0.04), "presentation", test - draw.between(0, 2)),
        _stays(people, draw.chance(0.12 * extent), "planned_pci", test + draw.between(25, 150)),
        _stays(people, everyone, "angina", test + draw_days(draw.rng, angina)),
        _stays(people, everyone, "heart_failure", test + draw_days(draw.rng, 0.4 * hazard)),
    ]
    frailty = draw.rng.gamma(2, 0.5, draw.size) * np.exp((people["age"].to_numpy() - 63) / 50)
    for kind, yearly in (("routine", 0.17), ("acute", 0.09)):
        counts = draw.rng.poisson(yearly * frailty * (HES_END - HES_START) / DAYS_IN_YEAR)
        person = people["person"].gather(np.repeat(np.arange(draw.size), counts))
        start = Draws(draw.rng, len(person)).between(HES_START, HES_END)
        stays.append(person.to_frame().with_columns(kind=pl.lit(kind), start=start))
    return stays


def _stays(
    people: pl.DataFrame, chosen: np.ndarray, kind: str | pl.Series, start: np.ndarray
) -> pl.DataFrame:
    return people.select("person", kind=pl.lit(kind), start=start).filter(chosen)


def _kept_apart(fixed: pl.DataFrame, others: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    """Drop those of `others` that come too near a fixed stay, a death or one another."""
    deaths = people.select("person", kind=pl.lit("death"), start="death_day")
    anchors = pl.concat([fixed, deaths]).select("person", anchor="start").sort("anchor")
    crowded = (pl.col("start").diff() <= _CLEARANCE) & (pl.col("person").diff() == 0)
    clear = (
        others.sort("start", "person", "kind")
        .join_asof(
            anchors,
            left_on="start",
            right_on="anchor",
            by="person",
            strategy="nearest",
            check_sortedness=False,
        )
        .filter((pl.col("start") - pl.col("anchor")).abs() > _CLEARANCE)
        .sort("person", "start", "kind")
        .filter(~crowded.fill_null(False))
    )
    return pl.concat([fixed, clear.drop("anchor")]).sort("person", "start", "kind")


def _within_the_files(
    rng: np.random.Generator, stays: pl.DataFrame, people: pl.DataFrame
) -> pl.DataFrame:
    """Give each stay its end, and keep those of living residents in the years delivered."""
    fates = people.select("person", "test_day", "death_day", "left_day")
    last_day = pl.min_horizontal("death_day", "left_day", HES_END)
    stays = stays.join(fates, on="person", maintain_order="left").filter(
        pl.col("start").is_between(HES_START, last_day)
    )
    nights = pl.lit(pl.Series(rng.geometric(0.25, stays.height).clip(1, LONGEST_STAY)))
    kind = pl.col("kind")
    end = (
        pl.when(kind.is_in(["routine", "planned_pci"]))
        .then("start")
        .when(pl.col("death_day") - pl.col("start") <= LONGEST_STAY)
        .then("death_day")
        .when(kind == "presentation")
        .then(pl.col("test_day") + 1)
        .otherwise(pl.col("start") + nights)
    )
    return stays.with_columns(end=pl.min_horizontal(end, HES_END)).select(
        "person", "kind", "start", "end", died=pl.col("end") == pl.col("death_day")
    )
