"""The counts that life tables are made of, and the repairs for a secret among them."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from finesse_sde.disclosure.family import Secret
from finesse_sde.disclosure.histories import Histories
from finesse_sde.disclosure.labels import Cell, known
from finesse_sde.disclosure.splits import Group
from finesse_sde.results.kinds import Outcome
from finesse_sde.results.tables import WITHHELD

ANY = "any"
"""In a repair, which is (grouping, outcome, year): every outcome, or every year."""
LARGEST_GROUP = "largest group"
"""In a repair, instead of a year: withhold the largest group while another group is hidden."""
AT_RISK = "at risk"
"""In a repair, with a year: withhold the numbers at risk at that year."""


@dataclass(frozen=True)
class Subject:
    grouping: str
    outcome: Outcome = field(hash=False)
    years: tuple[float, ...]
    """The points that a secret rests on."""
    horizons: tuple[float, ...]
    is_at_risk_count: bool

    @property
    def scopes(self) -> dict[tuple[str, str], str]:
        return {
            (self.grouping, self.outcome.name): f"{self.outcome.label} ({self.grouping})",
            (self.grouping, ANY): f"Every outcome ({self.grouping})",
        }


def repair_ladder(secret: Secret) -> list[tuple[Hashable, str]]:
    """Return repairs for the outcome, then for all outcomes. Horizons are merged last."""
    subject = secret.subject
    assert isinstance(subject, Subject)
    years = sorted(subject.years, reverse=True)
    merge = "intervals were merged across year {:g}"
    stages: list[list[tuple[Hashable, str]]] = [
        [(year, merge.format(year)) for year in years if year not in subject.horizons],
        [
            ((AT_RISK, year), f"numbers at risk at year {year:g} were withheld")
            for year in years
            if year in subject.horizons and subject.is_at_risk_count
        ],
        [(year, merge.format(year)) for year in years if year in subject.horizons],
        [(LARGEST_GROUP, "the largest group was withheld beside any hidden group")],
    ]
    repairs: list[tuple[Hashable, str]] = [
        ((*scope, key), f"{name}: {wording}.")
        for stage in stages
        for scope, name in subject.scopes.items()
        for key, wording in stage
    ]
    return repairs + blocking_ladder(secret)


def blocking_ladder(secret: Secret) -> list[tuple[Hashable, str]]:
    assert isinstance(secret.subject, Subject)
    return [((*scope, ANY), f"{name}: withheld.") for scope, name in secret.subject.scopes.items()]


@dataclass(eq=False)
class Series:
    """One outcome in one group: the cells of each count, and what is printed of them."""

    outcome: Outcome
    group: Group
    histories: Histories
    cells: np.ndarray
    corrected: Series | None = None
    """The same counts for the group's `true_members`, if a few people were counted in or out."""

    total: Cell = WITHHELD
    cumulative: dict[float, int] = field(default_factory=dict)
    """Events by each time that has a point, before the last window's end."""
    remaining: dict[float, Cell] = field(default_factory=dict)
    last_window: Cell = WITHHELD
    """Events after the last window end that has a point."""
    followed_to: set[float] = field(default_factory=set)
    """The times that enough people reached for a risk to be given."""

    @property
    def printed(self) -> Series:
        return self.corrected or self

    @property
    def variants(self) -> list[Series]:
        return [self, self.corrected] if self.corrected else [self]

    def get_label(self, year: float) -> int:
        """Return the label of the events by `year`: 0, one of its points, or the grid's end."""
        is_last = year == self.histories.grid.last
        return known(self.total) if is_last else self.cumulative.get(year, 0)

    def find_span(self, year: float, *, window_ends_only: bool = False) -> tuple[float, float]:
        """Return the points before and after `year`."""
        grid = self.histories.grid
        chosen = [y for y in self.cumulative if y in grid.window_ends or not window_ends_only]
        points = [0, *chosen, grid.last]
        return max(y for y in points if y < year), min(y for y in points if y >= year)

    def events(self, start: float, end: float) -> np.ndarray:
        return self.cells & self.histories.events(self.outcome.name, start, end)

    def left(self, year: float) -> np.ndarray:
        return self.cells & self.histories.left(self.outcome.name, year)

    def at_risk(self, year: float) -> np.ndarray:
        return self.cells & self.histories.at_risk(self.outcome.name, year)

    def reached(self, year: float) -> np.ndarray:
        return self.cells & self.histories.reached(self.outcome.name, year)

    def about(self, what: str, *years: float, at_risk: bool = False) -> tuple[str, Subject]:
        """A secret's name and subject."""
        grid = self.histories.grid
        points = tuple(year for year in years if 0 < year < grid.last)
        name = f"{self.outcome.label}, {self.group.name}: {what}"
        return name, Subject(
            self.group.grouping, self.outcome, points, tuple(grid.horizons), at_risk
        )

    def about_span(self, what: str, start: float, end: float) -> tuple[str, Subject]:
        return self.about(f"{what} in years {start:g} to {end:g}", start, end)
