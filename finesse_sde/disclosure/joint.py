"""The joint audit: what a reader could work out from several tables, or releases, together.

A linear programme holds the claims, and what is true of any cohort. It seldom raises a needless
alarm, but it gives no witness, so it backs the audit of each family and does not replace it.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from finesse_sde.disclosure.claims import WHOLE_RESULT, Claim, Claims, Nesting
from finesse_sde.disclosure.labels import Labels
from finesse_sde.disclosure.relations import Relations, Sum

_TOLERANCE = 1e-6
_LATE_CLAIM_WEIGHT, _OUTCOME_RULE_WEIGHT = 0.9, 0.01


class Leak(NamedTuple):
    secret: str
    culprit: Claim
    """The first claim at which, with those before it, the secret has too few values left."""


def leak_between_tables(claims: Claims, labels: Labels) -> Leak | None:
    """The culprit is in the latest table that is involved, and has a mild repair if any has."""
    if len({claim.source for claim in claims.made if claim.count.outcome}) < 2:
        return None  # With no model there is one table of events, which its own audit covers.
    made = sorted(claims.made, key=lambda claim: claim.repair != WHOLE_RESULT)
    return find_leak([], made, claims.nestings, labels)


def find_leak(
    settled: Sequence[Claim],
    open_claims: Sequence[Claim],
    nestings: Iterable[Nesting],
    labels: Labels,
) -> Leak | None:
    """A small count that the open claims narrow further than the settled ones alone do."""
    claims = list(dict.fromkeys([*settled, *open_claims]))
    start = len(set(settled))
    if len(claims) == start:
        return None
    programme = _Programme(claims, list(dict.fromkeys(nestings)), labels)
    narrowed = programme.narrowed(range(len(programme.names)), len(claims))
    leaked = sorted(set(narrowed) - set(programme.narrowed(narrowed, start)))[:1]
    if not leaked:
        return None
    needed = bisect_left(
        range(len(claims)), True, start, key=lambda some: bool(programme.narrowed(leaked, some))
    )
    return Leak(programme.names[leaked[0]], claims[needed - 1])


class _Programme:
    def __init__(
        self, claims: Sequence[Claim], nestings: Sequence[Nesting], labels: Labels
    ) -> None:
        model = Relations(claims, nestings)
        self._width, self._needed = len(model.variables), labels.rules.min_candidates - 1
        rules = self._matrix(terms for terms, _ in model.rules)
        self._rules = [LinearConstraint(rules, 0, [limit for _, limit in model.rules])]
        self._claimed, between = self._matrix(model.claimed), self._matrix(model.outcome_rules)
        truths = np.array([claim.truth for claim in claims])
        self._truth = self._closest(truths, between)
        # What the true counts contradict was said of other data, such as a later delivery.
        holds = np.abs(self._claimed @ self._truth - truths) < _TOLERANCE
        self._rules.append(LinearConstraint(between[between @ self._truth > -_TOLERANCE], 0))
        self._places = np.flatnonzero(holds)
        self._limits = np.array([(c.low, math.inf if c.high is None else c.high) for c in claims])

        hidden = [
            (claims[p].secret, model.claimed[p]) for p in self._places.tolist() if claims[p].secret
        ]
        values = np.rint(self._matrix(terms for _, terms in model.remainders) @ self._truth)
        hidden += [
            remainder
            for remainder, value in zip(model.remainders, values, strict=True)
            if value >= 0 and isinstance(labels.of(int(value)), str)
        ]
        self.names = [name for name, _ in hidden]
        self._secrets = self._matrix(terms for _, terms in hidden)
        self._reach = 2 * (labels.rules.threshold + labels.rules.round_to)

    def narrowed(self, secrets: Iterable[int], claims: int) -> list[int]:
        """Those secrets that have too few values, given so many of the claims."""
        places, kept = np.array(list(secrets), int), self._places[self._places < claims]
        rows, seen = self._secrets[places], [np.zeros(self._width)]
        limits = [*self._rules, LinearConstraint(self._claimed[kept], *self._limits[kept].T)]

        def get_ranges() -> np.ndarray:
            return np.ptp(rows @ np.transpose(seen), axis=1)

        def still_narrow() -> np.ndarray:
            return get_ranges() < self._needed - _TOLERANCE

        # Small changes free nearly every secret, and leave few rows that can bind.
        for reach, pulls in (
            (self._needed, _joint_pulls),
            (self._reach, _joint_pulls),
            (self._reach, _single_pulls),
        ):
            # If a random combination of them could not move either way, each one is constant.
            if pulls is _single_pulls and (get_ranges()[still_narrow()] < _TOLERANCE).all():
                break
            changes = self._changes_within(reach, limits)
            for pull in pulls(still_narrow):
                for direction in (1, -1):
                    if (pull * still_narrow()).any():
                        found = milp(direction * pull @ rows, **changes).x
                        seen += [] if found is None else [found]
        return places[still_narrow()].tolist()

    def _changes_within(self, reach: int, limits: Sequence[LinearConstraint]) -> dict[str, Any]:
        """The solver's arguments, for changes from the true counts."""
        rows = sparse.vstack([limit.A for limit in limits], "csr")
        now = rows @ self._truth
        low = np.concatenate([limit.lb for limit in limits]) - now
        high = np.concatenate([limit.ub for limit in limits]) - now
        can_bind = np.minimum(-low, high) < reach * abs(rows).sum(axis=1)
        return {
            "constraints": LinearConstraint(rows[can_bind], low[can_bind], high[can_bind]),
            "bounds": Bounds(-np.minimum(self._truth, reach), reach),
        }

    def _closest(self, truths: np.ndarray, between: sparse.csr_array) -> np.ndarray:
        """Values that keep every rule, and as many true counts as can be, the earliest first."""
        claims, outcomes = len(truths), between.shape[0]
        weights = np.linspace(1, _LATE_CLAIM_WEIGHT, claims)
        costs = [np.zeros(self._width), weights, weights, np.full(outcomes, _OUTCOME_RULE_WEIGHT)]
        rules, misses = self._rules[0], sparse.eye_array(claims)
        rows = sparse.block_array(
            [
                [rules.A, None, None, None],
                [self._claimed, misses, -misses, None],
                [between, None, None, sparse.eye_array(outcomes)],
            ]
        )
        low = np.concatenate([rules.lb, truths, np.zeros(outcomes)])
        high = np.concatenate([rules.ub, truths, np.full(outcomes, np.inf)])
        solved = milp(np.concatenate(costs), constraints=LinearConstraint(rows, low, high))
        return solved.x[: self._width]

    def _matrix(self, sums: Iterable[Sum]) -> sparse.csr_array:
        rows = list(sums)
        starts = np.cumsum([0, *map(len, rows)])
        columns = [variable for row in rows for variable in row]
        values = [value for row in rows for value in row.values()]
        return sparse.csr_array((values, columns, starts), (len(rows), self._width), float)


def _joint_pulls(still_narrow: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
    """Many secrets at once, each way at random, for as long as that frees any."""
    random, before = np.random.default_rng(0), math.inf
    while 0 < (left := still_narrow()).sum() < before:
        yield left * random.choice([-1, 1], len(left)) * random.uniform(1, 2, len(left))
        before = left.sum()


def _single_pulls(still_narrow: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
    left = still_narrow()
    return (1 * (np.arange(len(left)) == place) for place in np.flatnonzero(left))
