"""What to synthesise, and the calendar that every synthetic study shares."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, get_args

from finesse_sde.synthetic.options import check_choice, check_range

KeyedBy = Literal["study_id", "nhs_number", "bridge"]

MAX_PATIENTS = 20_000_000
MAX_EXTRA_EPISODES = 1_000_000_000
MAX_CENTRES = 100


def day_number(day: date) -> int:
    """Days since 1970, which is how Polars stores a date."""
    return (day - date(1970, 1, 1)).days


FINANCIAL_YEARS = range(1999, 2024)
HES_COMPLETE_TO = date(2024, 3, 31)
DEATHS_COMPLETE_TO = date(2024, 9, 30)

HES_START = day_number(date(FINANCIAL_YEARS[0], 4, 1))
HES_END = day_number(HES_COMPLETE_TO)
DEATHS_END = day_number(DEATHS_COMPLETE_TO)
# The files do not cover the look-back of the first six months' tests.
FIRST_TEST = day_number(date(2003, 10, 1))
LAST_TEST = day_number(date(2018, 12, 31))
NEVER = day_number(date(2200, 1, 1))


@dataclass(frozen=True)
class Recipe:
    patients: int = 2300
    """People in the register, before exclusions."""
    seed: int = 1
    keyed_by: KeyedBy = "study_id"
    extra_episodes: int = 0
    """Episodes of people outside the cohort."""
    wide: bool = False
    """Whether HES has 106 columns, as a national extract might, rather than 82."""
    hazard_multiplier: float = 1.0
    """Multiplies everyone's MACE 3 hazard, which shifts calibration in the large."""
    effect_scale: float = 1.0
    """Multiplies every log hazard ratio, which changes the calibration slope."""
    centres: int = 1
    """More than one adds a `centre` column. Their hazards span 0.8 to 1.25 times the cohort's."""

    def __post_init__(self) -> None:
        check_range("--patients", self.patients, 1, MAX_PATIENTS)
        check_range("--seed", self.seed, 0)
        check_choice("--keyed-by", self.keyed_by, get_args(KeyedBy))
        check_range("--extra-episodes", self.extra_episodes, 0, MAX_EXTRA_EPISODES)
        check_range("--hazard-multiplier", self.hazard_multiplier, 0.01, 100)
        check_range("--effect-scale", self.effect_scale, 0, 5)
        check_range("--centres", self.centres, 1, MAX_CENTRES)
