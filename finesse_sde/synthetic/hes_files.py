"""Deals episodes into yearly HES files, among those of people outside the cohort."""

import math
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl

from finesse_sde.synthetic.draws import Draws
from finesse_sde.synthetic.episodes import COMORBIDITIES, code_episodes
from finesse_sde.synthetic.identities import identify
from finesse_sde.synthetic.layouts import hes_rows
from finesse_sde.synthetic.recipe import FINANCIAL_YEARS, Recipe, day_number

IDENTIFIERS = ("nhs_number", "date_of_birth", "study_id", "token")
_ROWS_AT_ONCE = 200_000
_MOST_OUTSIDERS = 1_000_000
_LAST_YEAR_WITH_UNFINISHED = 2016
_OUTSIDERS_STAYS = {"routine": 60, "acute": 33, "mi": 2, "stroke": 2, "heart_failure": 2}


class HesFiles:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.serial = 0
        self.rng = np.random.default_rng([recipe.seed, 0])
        self.outsiders = self._outsiders()

    def deal(self, episodes: pl.DataFrame, extra: int) -> Iterator[tuple[str, pl.DataFrame]]:
        """File names with rows to append to them, a bounded number at a time."""
        episodes = self._numbered(episodes)
        for year, year_extra in zip(
            FINANCIAL_YEARS, shares(extra, len(FINANCIAL_YEARS)), strict=True
        ):
            own = self._of_year(episodes, year)
            parts = max(1, math.ceil(year_extra / _ROWS_AT_ONCE))
            for part, part_extra in enumerate(shares(year_extra, parts)):
                rows = own.gather_every(parts, offset=part)
                if part_extra:
                    rows = pl.concat([rows, self._outside(year, part_extra).select(own.columns)])
                rows = rows.sort("end", "serial")
                yield self._file(rows, year, "99")
                if year == FINANCIAL_YEARS[-1]:
                    yield self._file(self._provisional(own if part == 0 else own[:0]), year, "06")

    def _file(self, rows: pl.DataFrame, year: int, suffix: str) -> tuple[str, pl.DataFrame]:
        draw = Draws(self.rng, rows.height)
        laid_out = hes_rows(draw, rows, year, self.recipe.keyed_by, self.recipe.wide)
        return f"FILE0001_NIC000000_HES_APC_{year}{suffix}.txt", laid_out

    def _numbered(self, episodes: pl.DataFrame) -> pl.DataFrame:
        serial = np.arange(self.serial, self.serial + episodes.height)
        self.serial += episodes.height
        return episodes.with_columns(serial=serial, finished=True)

    def _of_year(self, episodes: pl.DataFrame, year: int) -> pl.DataFrame:
        """Those that ended in the year, some of them twice, and those unfinished at its end."""
        opens, closes = _bounds(year)
        ended = episodes.filter(pl.col("end").is_between(opens, closes))
        rows = [ended, ended.filter(Draws(self.rng, ended.height).chance(0.003))]
        if year <= _LAST_YEAR_WITH_UNFINISHED:
            running = episodes.filter(pl.col("start") <= closes, pl.col("end") > closes)
            rows.append(running.with_columns(finished=False))
        return pl.concat(rows)

    def _provisional(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The first six months, with infarctions that the final file has corrected away."""
        september = day_number(date(FINANCIAL_YEARS[-1], 9, 30))
        miscoded = pl.col("diagnosis").replace({"R074": "I219"})
        return rows.filter(pl.col("end") <= september).with_columns(miscoded).sort("end", "serial")

    def _outsiders(self) -> pl.DataFrame:
        draw = Draws(self.rng, min(math.ceil(self.recipe.extra_episodes / 4), _MOST_OUTSIDERS))
        born = draw.between(day_number(date(1925, 1, 1)), day_number(date(1980, 1, 1)))
        return identify(self.recipe.patients + np.arange(draw.size), self.recipe).with_columns(
            *(draw.flag(0.12).alias(flag) for flag in COMORBIDITIES),
            date_of_birth=pl.Series(born).cast(pl.Date),
        )

    def _outside(self, year: int, count: int) -> pl.DataFrame:
        draw = Draws(self.rng, count)
        people = self.outsiders[draw.between(0, self.outsiders.height - 1)].with_columns(
            person=np.arange(count)
        )
        end = draw.between(*_bounds(year))
        kind = draw.one_of(_OUTSIDERS_STAYS)
        start = end - (kind != "routine").to_numpy() * draw.between(0, 1)
        stays = people.select("person", kind=kind, start=start, end=end, died=False)
        episodes = code_episodes(self.rng, stays, people)
        return self._numbered(with_identifiers(episodes, people))


def with_identifiers(episodes: pl.DataFrame, people: pl.DataFrame) -> pl.DataFrame:
    return episodes.join(people.select("person", *IDENTIFIERS), on="person", maintain_order="left")


def shares(total: int, parts: int) -> list[int]:
    """Whole numbers that are as equal as can be and add up to `total`."""
    return [(total + part) // parts for part in range(parts)]


def _bounds(year: int) -> tuple[int, int]:
    return day_number(date(year, 4, 1)), day_number(date(year + 1, 3, 31))
