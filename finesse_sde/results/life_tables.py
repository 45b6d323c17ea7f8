"""The exact life tables, and the time grid that released ones share with them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from finesse_sde.results.kinds import LifeTables
from finesse_sde.results.members import groups_of
from finesse_sde.results.rows import CUMULATIVE, RISK, Row, rate_cells, share
from finesse_sde.results.tables import EMPTY
from finesse_sde.stats.survival import Curve, aalen_johansen

_SHORT_STUDY_YEARS = 3


@dataclass(frozen=True)
class FollowUp:
    """One outcome's `event` and `years`, in the order of the result's people."""

    event: np.ndarray
    years: np.ndarray

    def among(self, members: np.ndarray) -> FollowUp:
        return FollowUp(self.event[members], self.years[members])

    def entering(self, year: float) -> FollowUp:
        """The first window includes the day of the test."""
        return self.among(self.years > year) if year else self

    def events_by(self, year: float) -> np.ndarray:
        return (self.event == 1) & (self.years <= year)

    def events_in(self, start: float, end: float) -> int:
        return int(np.count_nonzero(self.events_by(end) & (self.years > (start or -1))))

    def person_years(self, start: float, end: float) -> float:
        return float((np.clip(self.years, start, end) - start).sum())

    @cached_property
    def incidence(self) -> Curve:
        return aalen_johansen(self.years, self.event)


@dataclass(frozen=True)
class Grid:
    window_ends: list[int]
    last: int
    """The end of the last window that anyone entered."""
    horizons: list[float]
    """The job's horizons up to `last`."""

    @cached_property
    def years(self) -> list[float]:
        """Where a curve may have a point."""
        step = 0.25 if self.last <= _SHORT_STUDY_YEARS else 1.0
        regular = (step * index for index in range(1, round(self.last / step) + 1))
        return sorted({*regular, *self.horizons})

    @property
    def beyond_follow_up(self) -> list[tuple[int, int]]:
        return list(pairwise(end for end in self.window_ends if end >= self.last))


def follow_ups(result: LifeTables) -> dict[str, FollowUp]:
    found = {}
    for outcome in result.outcomes:
        rows = result.people.select("study_id").join(
            result.follow_up.filter(outcome=outcome.name),
            on="study_id",
            how="left",
            maintain_order="left",
        )
        found[outcome.name] = FollowUp(rows["event"].to_numpy(), rows["years"].to_numpy())
    return found


def grid_of(result: LifeTables) -> Grid:
    longest = float(result.follow_up["years"].to_numpy().max(initial=0))
    ends = list(result.windows)
    # One more window, to a round number, keeps late events from going missing.
    if longest > ends[-1]:
        ends.append(5 * math.ceil(longest / 5))
    last = min(end for end in ends if end >= longest)
    return Grid(ends, last, [year for year in result.horizons if year <= last])


def life_table_rows(result: LifeTables) -> dict[str, list[Row]]:
    grid, everyone = grid_of(result), follow_ups(result)
    tables: dict[str, list[Row]] = {"totals": [], "windows": [], "curves": []}
    for outcome in result.outcomes:
        for grouping, group, members in groups_of(result.people, result.groupings):
            name = {"outcome": outcome.name, "outcome_label": outcome.label}
            name |= {"grouping": grouping, "group": group}
            people = everyone[outcome.name].among(members)
            events = int(people.events_by(grid.last).sum())
            total = {"n": int(members.sum()), "n_events": events}
            tables["totals"].append(
                name | total | rate_cells(events, people.person_years(0, grid.last))
            )
            tables["windows"] += [
                name | row
                for row in _windows(people, grid)
                if row["to_year"] in result.windows or row["n_entered"] != EMPTY
            ]
            tables["curves"] += [name | flag_horizon(row, grid) for row in _curve(people, grid)]
    return tables | {"tests": test_rows(result)}


def test_rows(result: LifeTables) -> list[Row]:
    labels = {outcome.name: outcome.label for outcome in result.outcomes}
    tests = [] if result.tests is None else result.tests.to_dicts()
    return [test | {"outcome_label": labels[test["outcome"]]} for test in tests]


def _windows(people: FollowUp, grid: Grid) -> Iterator[Row]:
    whole = people.incidence if len(people.years) else None
    for start, end in pairwise([0, *grid.window_ends]):
        entrants = people.entering(start)
        entered = len(entrants.years)
        if whole is None or not entered:
            yield empty_window(start, end)
            continue
        events = int(entrants.events_by(end).sum())
        risk = _percentages(entrants.incidence, end)
        yield {
            **{"from_year": start, "to_year": end, "n_entered": entered, "n_events": events},
            **rate_cells(events, entrants.person_years(start, end)),
            **dict(zip(RISK, risk, strict=True)),
            **dict(zip(CUMULATIVE, _percentages(whole, end), strict=True)),
            "weight": share(risk[0] / 100 * entered, events),
        }


def empty_window(start: float, end: float) -> Row:
    cells = ["n_entered", "n_events", *rate_cells(0, 0), *RISK, *CUMULATIVE, "weight"]
    return {"from_year": start, "to_year": end} | dict.fromkeys(cells, EMPTY)


def _curve(people: FollowUp, grid: Grid) -> Iterator[Row]:
    size = len(people.years)
    if not size:
        return
    yield curve_start(size)
    curve, risk_before, events_before = people.incidence, 0.0, 0
    for year in (year for year in grid.years if year <= people.years.max()):
        risk, events = _percentages(curve, year), int(people.events_by(year).sum())
        yield {
            **{"year": year, "n_at_risk": int((people.years > year).sum()), "n_events": events},
            **dict(zip(CUMULATIVE, risk, strict=True)),
            "weight": share((risk[0] - risk_before) / 100 * size, events - events_before),
        }
        risk_before, events_before = risk[0], events


def flag_horizon(point: Row, grid: Grid) -> Row:
    return point | {"horizon": "yes" if point["year"] in grid.horizons else "no"}


def curve_start(size: int) -> Row:
    start = {"year": 0, "n_at_risk": size, "n_events": EMPTY, "weight": EMPTY}
    return start | dict.fromkeys(CUMULATIVE, 0)


def _percentages(curve: Curve, year: float) -> list[float]:
    point = curve.at(year)
    return [100 * float(value[0]) for value in (point.estimate, *point.limits())]
