"""The cells of the outcome audit: each history that someone had, and simple ones besides."""

from bisect import bisect_right

import numpy as np

from finesse_sde.disclosure.splits import Tree
from finesse_sde.results.kinds import DEATH, Outcome
from finesse_sde.results.life_tables import FollowUp, Grid

# What comes with an event. An MI that is not also a non-fatal MI comes with a death.
_OCCURRENCES = {
    "cv_death": [{"cv_death", DEATH}],
    "nonfatal_mi": [{"nonfatal_mi", "mi"}],
    "mi": [{"nonfatal_mi", "mi"}, {"mi", DEATH}, {"mi", "cv_death", DEATH}],
}


def implied_by(event: str) -> set[str]:
    """The events that always come with this one, itself included."""
    return set.intersection(*_OCCURRENCES.get(event, [{event}]))


class Histories:
    """A history is a stratum and, for each outcome, whether and when follow-up ended with it.

    Times are twice an index into the grid: odd within a step, and even for someone who left,
    without the event, exactly at its end.
    """

    def __init__(
        self,
        outcomes: list[Outcome],
        follow_ups: dict[str, FollowUp],
        tree: Tree,
        grid: Grid,
        threshold: int,
    ) -> None:
        self.grid = grid
        self._place = {outcome.name: place for place, outcome in enumerate(outcomes)}
        self._strata = tree.strata()
        observed = np.column_stack([self._coded(follow_ups[o.name]) for o in outcomes])
        possible = _simple_histories(outcomes, observed, grid, threshold)
        rows = [np.column_stack([self._strata, observed])] + [
            np.insert(possible, 0, stratum, axis=1) for stratum in range(self._strata.max() + 1)
        ]
        histories, cell = _distinct(np.vstack(rows))
        self.counts = np.bincount(cell[: len(observed)], minlength=len(histories))
        self.stratum = histories[:, 0]
        self._time = np.ascontiguousarray(np.abs(histories[:, 1:]).T)
        self._event = np.ascontiguousarray(histories[:, 1:].T > 0)

    def within(self, members: np.ndarray) -> np.ndarray:
        """Return the cells of `members`, a mask over people that is a union of strata."""
        return np.bincount(self._strata, members)[self.stratum] > 0

    def events(self, outcome: str, start: float, end: float) -> np.ndarray:
        time, event = self._of(outcome)
        return event & (time > self._at(start)) & (time <= self._at(end))

    def left(self, outcome: str, year: float) -> np.ndarray:
        """Censored, or dead without the event."""
        time, event = self._of(outcome)
        return ~event & (time <= self._at(year))

    def at_risk(self, outcome: str, year: float) -> np.ndarray:
        return self._of(outcome)[0] > self._at(year)

    def reached(self, outcome: str, year: float) -> np.ndarray:
        return self._of(outcome)[0] >= self._at(year)

    def _of(self, outcome: str) -> tuple[np.ndarray, np.ndarray]:
        return self._time[self._place[outcome]], self._event[self._place[outcome]]

    def _at(self, year: float) -> int:
        return 2 * bisect_right(self.grid.years, year)

    def _coded(self, people: FollowUp) -> np.ndarray:
        """The time, negated for those without the event."""
        step = np.searchsorted(self.grid.years, people.years) + 1
        is_within_step = ~np.isin(people.years, self.grid.years)
        return np.where(people.event == 1, 2 * step - 1, -(2 * step - is_within_step))


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` over rows, a column at a time, which is many times quicker."""
    cell = np.zeros(len(rows), np.int64)
    for column in rows.T:
        spread = column - column.min()
        _, first, cell = np.unique(
            cell * (spread.max() + 1) + spread, return_index=True, return_inverse=True
        )
    return rows[first], cell


def _simple_histories(
    outcomes: list[Outcome], observed: np.ndarray, grid: Grid, threshold: int
) -> np.ndarray:
    """Leaving in any step with no event, or one event and then leaving in any later window."""
    events = dict.fromkeys([DEATH, *(event for o in outcomes for event in o.events)])
    occurrences = [happened for e in events for happened in _OCCURRENCES.get(e, [{e}])]
    times = range(1, 2 * len(grid.years), 2)
    exits = [2 * grid.years.index(end) + 1 for end in grid.window_ends if end <= grid.last]
    histories = [np.full(len(outcomes), -time) for time in times]
    for happened in occurrences:
        hit = np.array([bool(happened & set(outcome.events)) for outcome in outcomes])
        hit = _with_implied(hit, observed, threshold)
        for time in times:
            ends = [time] if DEATH in happened else [time, *(e for e in exits if e > time)]
            histories += [np.where(hit, time, -end) for end in ends]
    return np.array(histories)


def _with_implied(hit: np.ndarray, observed: np.ndarray, threshold: int) -> np.ndarray:
    """A job's own outcome may imply another by its codes, which only the data show."""
    hit = hit.copy()
    for place in np.flatnonzero(hit):
        cases = observed[observed[:, place] > 0]
        if len(cases) >= threshold:
            hit |= ((cases > 0) & (cases <= cases[:, [place]])).all(axis=0)
    return hit
