"""Chooses the times at which one outcome's counts are printed for the parts of one split."""

import math
from dataclasses import dataclass
from itertools import pairwise

from finesse_sde.disclosure.derived_counts import (
    Difference,
    correct_label,
    fit_cumulative_label,
    fit_label,
    keep_or_round,
    protect_difference,
)
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.labels import Cell, known
from finesse_sde.disclosure.life_counts import Series
from finesse_sde.results.life_tables import Grid
from finesse_sde.results.tables import WITHHELD


@dataclass(frozen=True)
class Points:
    family: Family
    grid: Grid
    parent: Series
    parts: list[Series]
    largest: Series | None
    """Printed as the parent less the other parts, at each point that they all have."""
    at_risk_labels: dict[bytes, Cell]
    """By the bytes of the mask, since outcomes and groups can share a set of people at risk."""

    @property
    def _others(self) -> list[Series]:
        return [part for part in self.parts if part is not self.largest]

    @property
    def _largest_last(self) -> list[Series]:
        return [*self._others, *([self.largest] if self.largest else [])]

    def choose(self, offered: list[float]) -> None:
        """Add horizons, then window ends, then other years, where each step has enough events."""
        grid = self.grid
        priorities = [(y not in grid.horizons, y not in grid.window_ends, y) for y in offered]
        for *_, year in sorted(priorities):
            for part in self._select_parts(year):
                self._add_point(part, year)
        for part in self.parts:
            for series in part.variants:
                if known(series.total):
                    self._finish_series(series)

    def _select_parts(self, year: float) -> list[Series]:
        """Return the parts that get a point. Only at a horizon may the largest have its own."""
        is_horizon = year in self.grid.horizons
        if not (self.largest and all(known(part.total) for part in self.parts)):
            candidates = self._largest_last if is_horizon else self._others
            return [part for part in candidates if self._accepts(part, year)]
        if all(self._accepts(part, year) for part in self.parts):
            return self._largest_last
        return [
            part
            for part in self._largest_last
            if is_horizon and self._exceeds_lowest_step(part, year) and self._accepts(part, year)
        ]

    def _exceeds_lowest_step(self, part: Series, year: float) -> bool:
        """Without this test, two parts with no point under a parent of 20 would both have 9."""
        labels, (before, _) = self.family.labels, part.find_span(year)
        _, highest = labels.covers(part.get_label(before) + labels.lowest)
        return self.family.reaches(part.events(0, year), highest + 1)

    def _accepts(self, part: Series, year: float) -> bool:
        return all(self._has_enough_events(series, year) for series in part.variants)

    def _has_enough_events(self, series: Series, year: float) -> bool:
        grid, labels = self.grid, self.family.labels
        # The lowest label covers so few values that any split of it is nearly exact.
        if known(series.total) <= labels.lowest:
            return False
        before, after = series.find_span(year)
        if year not in grid.window_ends and year not in grid.horizons:
            masks = (series.events(before, year), series.events(year, after), series.reached(year))
            return not labels.is_small(min(map(self.family.count, masks)))
        if not self._check_step(series, before, year):
            return False
        if year not in grid.window_ends and not self.family.is_large(series.reached(year)):
            return False
        # The last step may be small, unless that would cost the point at a horizon.
        if after == grid.last and (year in grid.horizons or not self._ends_at_horizon(series)):
            return True
        return self._check_step(series, year, after)

    def _ends_at_horizon(self, series: Series) -> bool:
        last = self.grid.last
        return last in self.grid.horizons and self.family.is_large(series.reached(last))

    def _check_step(self, series: Series, start: float, end: float) -> bool:
        """Return whether the step has enough events. If not, the audit protects its count."""
        events = series.events(start, end)
        self.family.protect(events, *series.about_span("events", start, end))
        return self.family.is_large(events)

    def _add_point(self, part: Series, year: float) -> None:
        events, about = part.events(0, year), part.about_span("events", 0, year)
        others = [other.cumulative.get(year) for other in self._others]
        if part is self.largest and None not in others:
            label = self.parent.cumulative[year] - sum(filter(None, others))
            fitted = self._fit_point(part, year, label, part.group.term_count)
        else:
            fitted = self._fit_point(part, year, known(self.family.show(events, *about)), 1)
        if fitted and part.corrected and self._fit_point(part.corrected, year, fitted, 1) != fitted:
            protect_difference(self.family, events, part.corrected.events(0, year), *about)

    def _fit_point(self, series: Series, year: float, label: int, term_count: int) -> int | None:
        """Add the point nearest to `label` at which the windows on both sides are valid too."""
        family, lowest = self.family, self.family.labels.lowest
        differences, highest = [], math.inf
        before, after = series.find_span(year)
        if year in self.grid.window_ends and self._needs_fitting(series):
            start, end = series.find_span(year, window_ends_only=True)
            differences = [Difference(series.events(start, year), series.get_label(start), 1)]
            if family.is_large(series.events(year, end)):
                differences.append(Difference(series.events(year, end), series.get_label(end), -1))
                highest = series.get_label(end) - lowest
        last_step = lowest * family.is_large(series.events(year, after))
        highest = min(highest, series.get_label(after) - last_step)
        label_range = (series.get_label(before) + lowest, highest)
        fitted = fit_cumulative_label(
            family, label, series.events(0, year), term_count, differences, label_range
        )
        if fitted:
            series.cumulative = dict(sorted([*series.cumulative.items(), (year, fitted)]))
        return fitted

    def _needs_fitting(self, series: Series) -> bool:
        """A difference of two rounded counts is already valid, and more bounds slow the audit."""
        rules = self.family.labels.rules
        return series not in self._others or rules.threshold % rules.round_to != 0

    def _finish_series(self, series: Series) -> None:
        last = self.grid.last
        for start, year in pairwise([0, *series.cumulative, last]):
            if self._check_step(series, start, year) and self.family.is_large(series.reached(year)):
                series.followed_to.add(year)
        start, _ = series.find_span(last, window_ends_only=True)
        events = series.events(start, last)
        if self.family.is_large(events):
            series.last_window = series.get_label(last) - series.get_label(start)
        else:
            series.last_window = self.family.show(events, *series.about_span("events", start, last))

    def show_at_risk(self, year: float, is_allowed: bool) -> None:
        for part in (part for part in self._largest_last if year in part.cumulative):
            at_risk = part.at_risk(year)
            about = part.about(f"at risk after year {year:g}", year, at_risk=True)
            label: Cell = WITHHELD
            if is_allowed:
                left = part.about(f"left without it by year {year:g}", year, at_risk=True)
                self.family.protect(part.left(year), *left)
                if (key := at_risk.tobytes()) not in self.at_risk_labels:
                    self.at_risk_labels[key] = (
                        self._derive_at_risk(part, year)
                        if self.family.is_large(at_risk)
                        else self.family.show(at_risk, *about)
                    )
                label = self.at_risk_labels[key]
            part.remaining[year] = label
            if part.corrected:
                part.corrected.remaining[year] = correct_label(
                    self.family, label, at_risk, part.corrected.at_risk(year), *about
                )

    def _derive_at_risk(self, part: Series, year: float) -> int:
        """Return the group less its events, unless that is too far out because people left."""
        family, group, at_risk = self.family, part.group, part.at_risk(year)
        event_free = part.cells & ~part.events(0, year)
        label = group.size - part.cumulative[year]
        if self._needs_fitting(part):
            label = fit_label(family, label, event_free, 2 * group.term_count)
        terms = [known(series.remaining.get(year, 0)) for series in (self.parent, *self._others)]
        if part is not self.largest or not all(terms):
            return keep_or_round(family, label, at_risk)
        if family.reaches(at_risk, label - family.labels.max_error):
            return label
        return fit_label(family, terms[0] - sum(terms[1:]), at_risk, group.term_count)
