"""Chooses which counts of the life tables are printed. All outcomes are one family.

Events are rounded as cumulative counts, and windows are their differences.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise, permutations

import numpy as np

from finesse_sde.disclosure.derived_counts import correct_label, keep_or_round, show_derived
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.histories import Histories
from finesse_sde.disclosure.labels import Cell, Labels, known
from finesse_sde.disclosure.life_counts import ANY, AT_RISK, LARGEST_GROUP, Series
from finesse_sde.disclosure.life_points import Points
from finesse_sde.disclosure.splits import Group, Split, Tree
from finesse_sde.results.kinds import Outcome
from finesse_sde.results.members import any_of
from finesse_sde.results.tables import WITHHELD


class Plan:
    def __init__(
        self,
        outcomes: list[Outcome],
        histories: Histories,
        tree: Tree,
        labels: Labels,
        withheld: set[Hashable],
    ) -> None:
        self.family = Family(histories.counts, labels)
        self._histories, self._grid, self._withheld = histories, histories.grid, withheld
        groups = (tree.root, *tree.groups)
        self.series: dict[tuple[Group, str], Series] = {}
        self._at_risk_labels: dict[bytes, Cell] = {}
        for group in groups:
            cells, true_cells = map(histories.within, (group.members, group.true_members))
            if group.is_altered:
                keep_or_round(self.family, group.size, true_cells)
            for outcome in outcomes:
                corrected = Series(outcome, group, histories, true_cells)
                self.series[group, outcome.name] = Series(
                    outcome, group, histories, cells, corrected if group.is_altered else None
                )
        # The few who were counted in or out may vary, as no table prints their number.
        memberships = np.array([histories.within(group.members) for group in groups])
        for membership in np.unique(memberships, axis=1).T:
            self.family.hold((membership == memberships.T).all(axis=1))
        self._record_last_window(outcomes)
        for outcome in outcomes:
            for split in (Split(tree.root, [tree.root], None), *tree.splits):
                parts = [self.series[part, outcome.name] for part in split.parts]
                self._plan(self.series[split.parent, outcome.name], parts, split.derived)
        for inner, outer in permutations([outcome.name for outcome in outcomes], 2):
            if all(self._is_nested(inner, outer, 0, year) for year in reversed(self._grid.years)):
                for group in groups:
                    self._protect_difference(self.series[group, inner], self.series[group, outer])

    def _record_last_window(self, outcomes: list[Outcome]) -> None:
        """The grid's end shows that somebody entered the last window."""
        starts = [end for end in self._grid.window_ends if end < self._grid.last]
        if starts:
            entered = [self._histories.at_risk(outcome.name, starts[-1]) for outcome in outcomes]
            self.family.reaches(any_of(entered), 1)

    def _plan(self, parent: Series, parts: list[Series], derived: int | None) -> None:
        for part, total in zip(parts, self._totals(parent, parts, derived), strict=True):
            part.total = total
            if part.corrected:
                events = (variant.events(0, self._grid.last) for variant in part.variants)
                part.corrected.total = correct_label(
                    self.family, total, next(events), next(events), *part.about("events")
                )
        years = self._grid.years[:-1] if parent in parts else list(parent.cumulative)
        offered = [year for year in years if self._allows(parts[0], year)]
        shown = [part for part in parts if known(part.total)]
        largest = None if derived is None else parts[derived]
        points = Points(self.family, self._grid, parent, parts, largest, self._at_risk_labels)
        points.choose(offered)
        for year in (year for year in offered if year in self._grid.window_ends):
            points.show_at_risk(year, is_allowed=self._allows(parts[0], (AT_RISK, year)))
        self._protect_rest(parent, shown)
        for year in self._grid.horizons:
            self._protect_rest(parent, [part for part in shown if year in part.cumulative])

    def _totals(self, parent: Series, parts: list[Series], derived: int | None) -> list[Cell]:
        total = 0 if parent in parts else parent.total
        if total == WITHHELD or not self._allows(parts[0], ANY):
            return [WITHHELD] * len(parts)
        events = [part.events(0, self._grid.last) for part in parts]
        for part, cells in zip(parts, events, strict=True):
            if self.family.is_large(cells) and not self.family.is_large(part.cells & ~cells):
                self.family.protect(part.cells & ~cells, *part.about("those without it"))
                return [WITHHELD] * len(parts)
        derived = derived if known(total) else None
        totals = [
            WITHHELD if index == derived else self.family.show(cells, *part.about("events"))
            for index, (part, cells) in enumerate(zip(parts, events, strict=True))
        ]
        if derived is None:
            return totals
        largest, cells = parts[derived], events[derived]
        if sum(isinstance(label, str) for label in totals) == 1:
            label, term_count = known(total) - sum(map(known, totals)), largest.group.term_count
            about = largest.about("events")
            totals[derived] = show_derived(self.family, label, cells, term_count, *about)
        elif self._allows(largest, LARGEST_GROUP):
            totals[derived] = self.family.show(cells, *largest.about("events"))
        return totals

    def _allows(self, series: Series, year: Hashable) -> bool:
        repairs = {(series.group.grouping, name, year) for name in (series.outcome.name, ANY)}
        return not repairs & self._withheld

    def _protect_rest(self, parent: Series, shown: list[Series]) -> None:
        """What subtracting the printed parts from their parent leaves."""
        if shown:
            outside = ~np.any([part.cells for part in shown], axis=0)
            for span in self._common_spans(shown):
                about = shown[0].about_span(f"events in the rest of {parent.group.name}", *span)
                self.family.protect(parent.events(*span) & outside, *about)

    def _protect_difference(self, inner: Series, outer: Series) -> None:
        if not (known(inner.total) and known(outer.total)):
            return
        for span in self._common_spans([inner, outer]):
            if self._is_nested(inner.outcome.name, outer.outcome.name, *span):
                about = outer.about_span(f"events beyond those of {inner.outcome.label}", *span)
                self.family.protect(outer.events(*span) & ~inner.events(*span), *about)

    def _common_spans(self, series: Sequence[Series]) -> list[tuple[float, float]]:
        """From the test to each point that they share, and from each such point to the next."""
        shared = sorted(set.intersection(*(set(member.cumulative) for member in series)))
        ends = [*shared, self._grid.last]
        return [(0, end) for end in ends] + list(pairwise(ends))

    def _is_nested(self, inner: str, outer: str, start: float, end: float) -> bool:
        inside, outside = (self._histories.events(name, start, end) for name in (inner, outer))
        return not (inside & ~outside).any()
