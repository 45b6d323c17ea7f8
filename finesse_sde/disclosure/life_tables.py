"""Released life tables: rates, risks and curves worked out from the printed counts."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import polars as pl

from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.claiming import Claimant
from finesse_sde.disclosure.claims import EVER, Count
from finesse_sde.disclosure.confidence_limits import estimate_rate, estimate_risk, get_design_effect
from finesse_sde.disclosure.derived_counts import SUBTRACTION_RULE
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.histories import Histories
from finesse_sde.disclosure.labels import Cell, Labels, known, nearest
from finesse_sde.disclosure.life_counts import ANY, Series, blocking_ladder, repair_ladder
from finesse_sde.disclosure.life_plan import Plan
from finesse_sde.disclosure.printed_sets import Events
from finesse_sde.disclosure.splits import Tree, tree_of
from finesse_sde.results.kinds import EVERYONE, LifeTables, Outcome, definition_from
from finesse_sde.results.life_tables import (
    FollowUp,
    Grid,
    curve_start,
    empty_window,
    flag_horizon,
    follow_ups,
    grid_of,
    test_rows,
)
from finesse_sde.results.rows import CUMULATIVE, LIFE_TABLES, RATE, RISK, Row, table_of
from finesse_sde.results.tables import EMPTY, WITHHELD

_AT_RISK_FOR_GAP = 100


def control_life_tables(result: LifeTables, checkpoint: Checkpoint) -> list[pl.DataFrame]:
    labels, grid, everyone = checkpoint.labels, grid_of(result), follow_ups(result)
    tree = tree_of(result.people, result.groupings, checkpoint.size(), labels)
    checkpoint.note_groups(tree)
    plan = _audited_plan(result, everyone, tree, grid, checkpoint)
    _claim_events(plan, grid, checkpoint.claims)
    tables: dict[str, list[Row]] = {part: [] for part in LIFE_TABLES}
    for outcome in result.outcomes:
        people = everyone[outcome.name]
        _note_events(outcome, people, plan.series[tree.root, outcome.name], grid, checkpoint)
        for group in (tree.root, *tree.groups):
            series = plan.series[group, outcome.name].printed
            follow_up = people.among(group.members)
            printed = _Printed(series, group.printed_size, follow_up, grid, labels)
            curve = printed.curve()
            name = {"outcome": outcome.name, "outcome_label": outcome.label}
            name |= {"grouping": group.grouping, "group": group.name}
            tables["totals"].append(name | printed.total())
            tables["windows"] += [name | row for row in printed.windows(curve, result.windows[-1])]
            tables["curves"] += [name | flag_horizon(row, grid) for row in curve]
            if (gap := _gap(curve, people.among(group.true_members))) is not None:
                found = {"outcome": outcome.label, "group": group.name, "gap_points": gap}
                checkpoint.curve_gaps.append(found)
    tables["tests"] = list(_tests(result, tree, plan, labels))
    _state_rules(checkpoint)
    return [table_of(tables[part], columns) for part, columns in LIFE_TABLES.items()]


def _audited_plan(
    result: LifeTables,
    everyone: dict[str, FollowUp],
    tree: Tree,
    grid: Grid,
    checkpoint: Checkpoint,
) -> Plan:
    histories = Histories(result.outcomes, everyone, tree, grid, checkpoint.rules.threshold)
    misleading: set[Hashable] = set()
    for outcome in result.outcomes:
        case = everyone[outcome.name].events_by(grid.last)
        events = Events(definition_from(outcome.events), case)
        earlier, apart = checkpoint.sets.nearest(tree.root.members, events)
        if earlier and apart:
            misleading.add((EVERYONE, outcome.name, ANY))
            checkpoint.repairs.append(
                f"{outcome.label}: withheld, as its events are nearly those in {earlier.source}."
            )

    def build(withheld: set[Hashable]) -> tuple[Family, Plan]:
        plan = Plan(result.outcomes, histories, tree, checkpoint.labels, withheld | misleading)
        for outcome in result.outcomes:
            for year in (*grid.years, None):
                if definition_from(outcome.events, year) in checkpoint.shared_events:
                    plan.family.hold(histories.events(outcome.name, 0, year or grid.last))
        return plan.family, plan

    return checkpoint.audit.passing(build, repair_ladder, blocking_ladder)


def _claim_events(plan: Plan, grid: Grid, claims: Claimant) -> None:
    """Totals first and points last, so that the joint audit's repair is a merge where it can be."""
    groups = {group: claims.group(group.members) for group in {g: 0 for g, _ in plan.series}}
    spans = [
        (series, span)
        for series in plan.series.values()
        for span in dict.fromkeys(
            [
                *((0, year) for year in (grid.last, *series.cumulative)),
                *pairwise([*sorted(series.cumulative), grid.last]),
                *combinations([0, *(end for end in grid.window_ends if end <= grid.last)], 2),
            ]
        )
    ]
    for series, (start, end) in sorted(spans, key=lambda each: each[1] != (0, grid.last)):
        outcome, year = series.outcome, end if end < grid.last else start or ANY
        until = end if end < grid.last else EVER
        count = Count(groups[series.group], definition_from(outcome.events), start, until)
        if year == ANY:
            claims.add(count._replace(start=grid.last), 0, (0, 0))
        repair = (series.group.grouping, outcome.name, year)
        claims.told(plan.family, series.events(start, end), count, repair)


def _note_events(
    outcome: Outcome, people: FollowUp, series: Series, grid: Grid, checkpoint: Checkpoint
) -> None:
    """The ledger needs hidden counts too: 9 events now and 10 later are one person apart."""
    printed = {None: known(series.total)} | series.cumulative
    for year, label in printed.items():
        definition = definition_from(outcome.events, year)
        events = people.events_by(year or grid.last)
        if label:
            checkpoint.sets.note(label, checkpoint.sets.everyone, Events(definition, events))
        if year is None or year in grid.window_ends:
            checkpoint.sets.remember(f"events/{definition}", events)
    # A landmark analysis counts these people, and rounding them again would expose those who left.
    for year, remaining in series.remaining.items():
        if known(remaining):
            checkpoint.sets.note(known(remaining), people.years > year)


@dataclass(frozen=True)
class _Printed:
    """The exact follow-up gives only person-years and weights, and both are rounded."""

    series: Series
    size: int
    people: FollowUp
    grid: Grid
    labels: Labels

    def total(self) -> Row:
        events = self.series.total
        return {"n": self.size, "n_events": events} | self._rate(
            events, self.size, 0, self.grid.last
        )

    def curve(self) -> list[Row]:
        series = self.series
        points = {year: series.get_label(year) for year in sorted(series.followed_to)}
        rows, steps = [curve_start(self.size)], []
        for start, year in pairwise([0, *points]):
            weight = self._weight(self.people, start, year, self.size)
            steps.append((points[year] - points.get(start, 0), weight))
            row = {"year": year, "n_at_risk": series.remaining.get(year, EMPTY)}
            row |= {"n_events": points[year], "weight": weight}
            risk = self._estimate_risk(steps, self.size, self.people, year)
            rows.append(row | _percentages(CUMULATIVE, risk))
        return rows if points else []

    def windows(self, curve: list[Row], job_end: int) -> Iterator[Row]:
        series, last = self.series, self.grid.last
        on_curve = {row["year"]: row for row in curve}
        ends = [year for year in series.cumulative if year in self.grid.window_ends]
        for start, end in pairwise([0, *ends, last]):
            entered = series.remaining[start] if start else self.size
            if end < last:
                events: Cell = series.cumulative[end] - series.cumulative.get(start, 0)
            else:
                events = series.last_window if known(series.total) else series.total
            if start >= job_end and not known(events):
                continue
            row = empty_window(start, end) | {"n_entered": entered, "n_events": events}
            row |= self._rate(events, entered, start, end)
            if not (known(events) and known(entered)):
                row |= dict.fromkeys([*RISK, "weight", *CUMULATIVE], WITHHELD)
            elif end in on_curve:
                entrants = self.people.entering(start)
                weight = self._weight(entrants, start, end, known(entered))
                risk = self._estimate_risk([(known(events), weight)], known(entered), entrants, end)
                row |= _percentages(RISK, risk) | {"weight": weight}
            if end in on_curve:
                row |= {column: on_curve[end][column] for column in CUMULATIVE}
            if any(start < year < end for year in self.grid.window_ends):
                row["note"] = "Windows are pooled."
            yield row
        yield from (empty_window(*window) for window in self.grid.beyond_follow_up)

    def _rate(self, events: Cell, entered: Cell, start: float, end: float) -> Row:
        if not (known(events) and known(entered)):
            return dict.fromkeys(RATE, WITHHELD)
        entrants = self.people.entering(start)
        # From the mean, since an exact sum over equal follow-up would give the exact count.
        years = known(entered) * entrants.person_years(start, end) / len(entrants.years)
        base = self.labels.rules.round_to
        years = max(base, self.labels.estimate(nearest(years, base)))
        cells = estimate_rate(known(events), known(entered), years, self.labels)
        return {column: self.labels.estimate(value) for column, value in cells.items()}

    def _estimate_risk(
        self, steps: list[tuple[int, float]], person_count: int, follow_up: FollowUp, year: float
    ) -> tuple[float, float, float]:
        design_effect = get_design_effect(follow_up.incidence.at(year), len(follow_up.years))
        return estimate_risk(steps, person_count, design_effect, self.labels)

    def _weight(self, people: FollowUp, start: float, end: float, size: int) -> float:
        """How many events each one observed in this time stands for, given the censoring."""
        before, after = people.incidence.at([start or -1, end]).estimate
        events = people.events_in(start, end)
        return self.labels.weight((after - before) * len(people.years) / events, size)


def _percentages(columns: list[str], risk: tuple[float, float, float]) -> Row:
    return {column: round(100 * value, 1) for column, value in zip(columns, risk, strict=True)}


def _gap(curve: list[Row], exact: FollowUp) -> float | None:
    """The furthest that a released point lies from the exact curve, while many are at risk."""
    points = [row for row in curve[1:] if (exact.years >= row["year"]).sum() >= _AT_RISK_FOR_GAP]
    if not points:
        return None
    truth = 100 * exact.incidence.at([row["year"] for row in points]).estimate
    return round(float(np.abs(truth - [row[CUMULATIVE[0]] for row in points]).max()), 2)


def _tests(result: LifeTables, tree: Tree, plan: Plan, labels: Labels) -> Iterator[Row]:
    levels = {grouping.label: grouping.levels for grouping in result.groupings}
    for row in test_rows(result):
        groups = [group for group in tree.groups if group.grouping == row["grouping"]]
        is_supported = len(groups) == len(levels[row["grouping"]]) and all(
            _supports_test(plan.series[group, row["outcome"]].printed, labels) for group in groups
        )
        p = EMPTY if row["p_value"] is None else labels.p_value(row["p_value"])
        yield row | {"p_value": p if is_supported else WITHHELD}


def _supports_test(series: Series, labels: Labels) -> bool:
    """Decide from printed counts, since a decision on the true counts would narrow them."""
    event_count, rules = known(series.total), labels.rules
    fewest_events = max(event_count - labels.max_error, rules.threshold) if event_count else 0
    fewest_non_events = series.group.printed_size - event_count - 2 * labels.max_error
    return min(fewest_events, fewest_non_events) >= max(rules.min_events, rules.threshold)


def _state_rules(checkpoint: Checkpoint) -> None:
    checkpoint.footnote = (
        "Windows with few events are pooled. Rates and risks come from the printed counts, and "
        f"their limits allow for rounding. {SUBTRACTION_RULE}"
    )
    checkpoint.applied += [
        *checkpoint.labels.in_words(),
        checkpoint.footnote,
        f"A curve has points only on a fixed grid, each at least {checkpoint.rules.threshold} "
        "events after the last. The job's horizons are kept first. No event date leaves.",
        "Person-years and censoring weights are rounded, and need a printed count of events. Where "
        "two groups differ by a few people, both take them from the same people.",
        f"A test needs {checkpoint.rules.min_events} events and non-events in every group.",
        "All outcomes, groups, windows and curves are audited together.",
    ]
