"""Decides which estimates may leave together.

An estimate comes from the exact data, so two of them can be subtracted to describe the people who
are behind one and not the other. Estimates are therefore admitted in order of priority, and one is
refused if its people, events or non-events are a small count away from those of an admitted one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from finesse_sde.disclosure.printed_sets import PrintedSets
from finesse_sde.disclosure.subsets import find_partitions
from finesse_sde.results.kinds import DEFAULT_PRIORITY, Estimates, Importances, Metrics, Result
from finesse_sde.results.members import mask_of, subset_of
from finesse_sde.results.rows import Row
from finesse_sde.settings.disclosure import DisclosureRules

_TOO_FEW = "they rest on a count of too few people, events or non-events"


class Basis(NamedTuple):
    """What some rows of one result rest on: a subset, optionally split by a classification."""

    subset: str | None
    classification: str | None = None


type Refusals = dict[Basis, str]
"""The reason for each refused basis, for the checkers only."""


def list_bases(row: Row) -> list[Basis]:
    """Return the bases that must all be admitted for `row` to leave."""
    return [Basis(row.get("subset"), name) for name in (None, *(row.get("classifications") or ()))]


def find_refusals(
    results: Sequence[Result], sets: PrintedSets
) -> tuple[dict[str, Refusals], set[str]]:
    """Return the refused bases of each result by its name, and the refused event definitions."""
    registries: defaultdict[object, _Registry] = defaultdict(lambda: _Registry(sets.labels.rules))
    screens = [
        _ResultScreen(result, sets, registries[_get_registry_key(result)])
        for result in results
        if isinstance(result, Estimates)
    ]
    queue = [
        (priority, basis.classification is not None, index, basis)
        for index, screen in enumerate(screens)
        for basis, priority in screen.list_priorities()
    ]
    for *_, index, basis in sorted(queue, key=lambda entry: entry[:3]):
        screens[index].admit(basis)
    refusals = {screen.result.name: screen.refusals for screen in screens}
    return refusals, _find_refused_definitions(screens)


def _find_refused_definitions(screens: Iterable[_ResultScreen]) -> set[str]:
    """Return the definitions whose first-priority results all conflict on their largest subset."""
    verdicts: defaultdict[str, list[tuple[int, bool]]] = defaultdict(list)
    for screen in screens:
        for basis, priority in screen.list_priorities()[:1]:
            has_conflict = screen.refusals.get(basis, _TOO_FEW) != _TOO_FEW
            verdicts[screen.result.definition].append((priority, has_conflict))
    return {definition for definition, own in verdicts.items() if definition and min(own)[1]}


def _get_registry_key(result: Estimates) -> tuple[bool, bool, bool]:
    """Only like estimates can be subtracted, unless both are functions of a small table."""
    is_like_metrics = isinstance(result, Metrics) or "classifications" in result.values
    return is_like_metrics, isinstance(result, Importances), "event" in result.people


@dataclass(frozen=True)
class _Population:
    """Sets of people, with one bit for each person in the pack."""

    people: int
    events: int | None

    def __or__(self, other: _Population) -> _Population:
        events = None if self.events is None else self.events | (other.events or 0)
        return _Population(self.people | other.people, events)

    @property
    def sides(self) -> tuple[int, ...]:
        """The events and the non-events, if there is an outcome."""
        return () if self.events is None else (self.events, self.people ^ self.events)


class _Registry:
    """The sets of people behind the admitted estimates."""

    def __init__(self, rules: DisclosureRules) -> None:
        self._rules = rules
        self._sources_by_size: defaultdict[int, dict[int, str]] = defaultdict(dict)
        self._people_by_side: dict[int, tuple[int, str]] = {}

    def add(self, population: _Population, source: str) -> None:
        for bits in (population.people, *population.sides):
            self._sources_by_size[bits.bit_count()].setdefault(bits, source)
        for side in population.sides:
            self._people_by_side.setdefault(side, (population.people, source))

    def find_conflicts(self, population: _Population) -> Iterator[str]:
        """Yield the name of each result that has a population too near to this one."""
        threshold = self._rules.threshold
        for bits in (population.people, *population.sides):
            size = bits.bit_count()
            if bits not in self._sources_by_size[size]:
                for other_size in range(size - threshold + 1, size + threshold):
                    for other, source in self._sources_by_size[other_size].items():
                        if (bits ^ other).bit_count() < threshold:
                            yield source
        # The same events among other people show that those between them had none.
        for side in population.sides if self._rules.hide_zeros else ():
            people, source = self._people_by_side.get(side, (population.people, ""))
            if people != population.people:
                yield source


class _ResultScreen:
    """Admits or refuses each basis of one result."""

    def __init__(self, result: Estimates, sets: PrintedSets, registry: _Registry) -> None:
        self.result, self._sets, self._registry = result, sets, registry
        self.refusals: Refusals = {}
        self._rows, people = result.values.to_dicts(), result.people
        names = dict.fromkeys(row.get("subset") for row in self._rows)
        self._subsets = {name: subset_of(people, name) for name in names}
        self._case = mask_of(people["event"].cast(pl.Int8) == 1) if "event" in people else None
        # Scores add up over subgroups, so a total less some subgroups describes the remainder.
        is_additive = isinstance(result, Metrics) and self._case is not None
        self._partitions = find_partitions(self._rows, self._subsets) if is_additive else []
        self._unions: dict[tuple[int, str | None, int], _Population] = {}

    def list_priorities(self) -> list[tuple[Basis, int]]:
        """Return each basis with its rows' lowest priority number, the largest subsets first."""
        priorities: dict[Basis, int] = {}
        for row in self._rows:
            priority = row.get("priority", DEFAULT_PRIORITY)
            for basis in list_bases(row):
                priorities[basis] = min(priority, priorities.get(basis, priority))
        sizes = {name: int(members.sum()) for name, members in self._subsets.items()}
        return sorted(priorities.items(), key=lambda item: -sizes[item[0].subset])

    def admit(self, basis: Basis) -> None:
        if Basis(basis.subset) in self.refusals:
            return
        cells = self._split_into_cells(basis)
        unions = {
            key: self._unions[key] | cell if key in self._unions else cell
            for index, partition in enumerate(self._partitions)
            if basis.subset in partition
            for level, cell in cells.items()
            for key in [(index, basis.classification, level)]
        }
        populations = dict.fromkeys([*cells.values(), *unions.values()])
        if reason := self._find_reason(cells.values(), populations):
            self.refusals[basis] = reason
            return
        self._unions |= unions
        for population in populations:
            self._registry.add(population, self.result.name)

    def _find_reason(self, cells: Iterable[_Population], populations: Iterable[_Population]) -> str:
        minimum = self._sets.labels.min_estimate_count
        if any(bits.bit_count() < minimum for c in cells for bits in (c.people, *c.sides)):
            return _TOO_FEW
        for population in populations:
            for source in self._registry.find_conflicts(population):
                return f"their people or events are nearly those of an estimate in {source}"
        return ""

    def _split_into_cells(self, basis: Basis) -> dict[int, _Population]:
        """Return the population at each level, or the whole subset at level 0."""
        members = self._subsets[basis.subset]
        masks = {0: members}
        if basis.classification:
            levels = self.result.people[basis.classification]
            present = levels.drop_nulls().unique().sort()
            masks = {level: members & mask_of(levels == level) for level in present}
        return {level: self._to_population(mask) for level, mask in masks.items()}

    def _to_population(self, members: np.ndarray) -> _Population:
        name, case = self.result.name, self._case
        events = None if case is None else self._sets.bits(name, members & case)
        return _Population(self._sets.bits(name, members), events)
