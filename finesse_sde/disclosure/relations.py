"""What is true of any cohort, as linear relations among the counts that a pack makes claims on."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise, permutations

from finesse_sde.disclosure.claims import EVER, WHOLE_GROUP, Claim, Count, Nesting
from finesse_sde.disclosure.histories import implied_by

Sum = dict[int, int]
"""Each variable's coefficient."""


class Relations:
    """Its variables are each group's size, and its events of each outcome by each time."""

    def __init__(self, claims: Sequence[Claim], nestings: Sequence[Nesting]) -> None:
        self.variables: dict[tuple[str, str, float], int] = {}
        self.claimed = [self._sum([claim.count]) for claim in claims]
        self._printed = {c.count for c in claims if c.high is not None and not c.secret}
        self._times: dict[str, dict[str, set[float]]] = defaultdict(dict)
        for group, outcome, time in self.variables:
            self._times[group].setdefault(outcome, set()).add(time)
        self.rules: list[tuple[Sum, float]] = []
        """Each lies between 0 and its limit."""
        self.outcome_rules: list[Sum] = []
        """Each is 0 or more, unless outcomes were followed to different dates."""
        self.remainders: list[tuple[str, Sum]] = []
        """What subtracting some printed counts from another leaves."""
        for nesting in nestings:
            self._nest(nesting)
        for group in list(self._times):
            self._relate_outcomes(group)
        self._order_in_time()

    def _sum(self, added: Iterable[Count], taken: Iterable[Count] = ()) -> Sum:
        terms: Counter[int] = Counter()
        for sign, counts in ((1, added), (-1, taken)):
            for group, outcome, start, end in counts:
                for side, time in ((sign, end), (-sign, start)):
                    key = (group, "" if time == WHOLE_GROUP else outcome, time)
                    if time:
                        terms[self.variables.setdefault(key, len(self.variables))] += side
        return terms

    def _nest(self, nesting: Nesting) -> None:
        parent, parts, is_whole = nesting
        for outcome in list(self._times[parent]):
            times = {time for part in parts for time in self._times[part].get(outcome, ())}
            for span in pairwise(sorted({0, *times, WHOLE_GROUP})) if times else ():
                inside = (Count(part, outcome, *span) for part in parts)
                rest = self._sum([Count(parent, outcome, *span)], inside)
                self.rules.append((rest, 0 if is_whole else math.inf))
            for time in sorted(times):
                whole, *inner = (Count(group, outcome, 0, time) for group in (parent, *parts))
                shown = [count for count in inner if count in self._printed]
                if whole in self._printed and shown and not (is_whole and shown == inner):
                    self._add_remainders(whole, shown)

    def _add_remainders(self, whole: Count, parts: list[Count]) -> None:
        what = f"Events ({_in_words(whole)})" if whole.outcome else "People"
        self.remainders.append((f"{what} outside some groups", self._sum([whole], parts)))
        if whole.outcome:
            name = f"Non-events ({_in_words(whole)}) outside some groups"
            self.remainders.append((name, self._sum([whole.rest()], map(Count.rest, parts))))

    def _relate_outcomes(self, group: str) -> None:
        times = self._times[group]
        events = {outcome: frozenset(outcome.split("+")) for outcome in times if outcome}
        for inner, outer in permutations(events, 2):
            if all(implied_by(event) & events[outer] for event in events[inner]):
                for time in sorted(times[inner] | times[outer]):
                    more, fewer = (Count(group, outcome, 0, time) for outcome in (outer, inner))
                    self.outcome_rules.append(extra := self._sum([more], [fewer]))
                    if {more, fewer} <= self._printed:
                        name = f"Events ({_in_words(more)}) beyond those of {_in_words(fewer)}"
                        self.remainders.append((name, extra))
        for composite in events:
            for parts in _covers(composite, events):
                shared = {time for name in (composite, *parts) for time in times[name]}
                for span in pairwise(sorted({0, *shared})):
                    each = (Count(group, part, *span) for part in parts)
                    self.outcome_rules.append(self._sum(each, [Count(group, composite, *span)]))

    def _order_in_time(self) -> None:
        series = defaultdict(list)
        for group, outcome, time in self.variables:
            if outcome:
                series[group, outcome].append(time)
        for key, times in series.items():
            for span in pairwise([*sorted(times), WHOLE_GROUP]):
                self.rules.append((self._sum([Count(*key, *span)]), math.inf))


def _covers(composite: str, events: dict[str, frozenset[str]]) -> list[tuple[str, ...]]:
    """Ways to make up a composite: one outcome inside it, and each other event on its own."""
    whole = events[composite]
    ways = {tuple(sorted([name, *(whole - own)])) for name, own in events.items() if own < whole}
    # Sorted, since the solver's choice among equal answers depends on the order of its rows.
    return sorted(way for way in ways if events.keys() >= set(way))


def _in_words(count: Count) -> str:
    events = count.outcome.replace("+", ", ").replace("_", " ")
    return events if count.end == EVER else f"{events}, by time {count.end:g}"
