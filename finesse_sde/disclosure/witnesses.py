"""The integer programme behind the audit.

A witness is another cohort, made by adding and removing whole people, that meets every bound of
a family. Swapping a few people finds most witnesses in a fraction of the solver's time, so the
solver gets only what is left. Neither is trusted: integer arithmetic checks each witness.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from finesse_sde.disclosure.family import Family

_OPTIMAL, _INFEASIBLE = 0, 2
_MOST_SWAPS = 120
_MOST_CHOICES = 1000
_ATTEMPTS = 3
_TOLERANCE = 1e-6
_WHOLE_PROGRAMME = 150
"""With more variables than this the solver gets only those that swaps or the relaxation moved.
That can miss a witness, and so cause a needless repair, but it cannot pass a leak."""


class Programme:
    """Its variables and rows are changes from the true counts, so all zeros is a solution."""

    def __init__(self, family: Family, witnesses: list[np.ndarray]) -> None:
        self._counts, self._rules, self._witnesses = family.counts, family.labels.rules, witnesses
        # Secrets come first. A secret's row has limits only if it is also a bound.
        bounds = family.bounds
        keys = list(dict.fromkeys([*family.secrets, *bounds]))
        self._cells = np.array([np.frombuffer(key, bool) for key in keys])
        self._truth = np.array([family.count(cells) for cells in self._cells])
        limits = [bounds.get(key, (0, np.inf)) for key in keys]
        self._limits = np.array(limits, float).T - self._truth
        self.seen = [{int(value)} for value in self._truth[: len(family.secrets)]]

        # The search leaves out rows with room to spare, and joins cells that no row tells apart.
        self._reach = self._rules.threshold + self._rules.round_to
        is_tight = (np.abs(self._limits) < self._reach).any(axis=0)
        is_tight[: len(self.seen)] = True
        self._low, self._high = self._limits[:, is_tight]
        _, first, self._variable = np.unique(
            np.packbits(self._cells[is_tight].T, axis=1),
            axis=0,
            return_index=True,
            return_inverse=True,
        )
        # The last variable is nobody, so that a swap may also add or remove one person.
        columns = np.vstack([self._cells[is_tight].T[first], np.zeros(len(self._low))])
        self._columns = columns.astype(np.float32)
        self._people = np.append(np.bincount(self._variable, self._counts), np.inf)
        self._random = np.random.default_rng(0)
        for witness in witnesses:
            self._accept(witness)

    def explore(self, secret: int) -> bool:
        """Look for enough values of one secret. False if the budget ran out before they were."""
        tried = np.zeros(len(self._people), bool)
        is_small = len(tried) <= _WHOLE_PROGRAMME
        for direction in (1, -1) * (1 if is_small else _ATTEMPTS):
            changes = np.zeros(len(self._people))
            for distance in range(1, self._rules.min_candidates):
                change = direction * distance
                if self._is_proven(secret) or not self._low[secret] <= change <= self._high[secret]:
                    break
                if not self._swap_towards(secret, change, changes, tried):
                    break
        return self._settle(secret, tried | is_small) or self._is_proven(secret)

    def _is_proven(self, secret: int) -> bool:
        return len(self.seen[secret]) >= self._rules.min_candidates

    def _swap_towards(
        self, secret: int, change: int, changes: np.ndarray, tried: np.ndarray
    ) -> bool:
        """Mend the worst broken row by the swap that breaks least. Stubborn rows gain weight."""
        low, high = self._fixing(secret, change)
        # Whole numbers, so that sums do not depend on the order that a machine adds them in.
        weight = np.where(low == high, 32, 8) + self._random.integers(0, 8, len(low))
        weight = weight.astype(np.float32)
        rows = changes.astype(np.float32) @ self._columns
        swap = [-1, -1]
        for _ in range(_MOST_SWAPS):
            under, over = rows < low, rows > high
            if not (under | over).any():
                self._keep(changes)
                return True
            weight[under | over] += 8
            worst = (weight * (under | over)).argmax()
            helps = (self._columns[:, worst] > 0) == under[worst]
            joiners = self._some_of(helps)
            leavers = self._some_of(~helps & (changes > -self._people))
            if not (len(joiners) and len(leavers)):
                break
            rise = weight * (rows >= high) - weight * under
            fall = weight * (rows <= low) - weight * over
            # A row that counts both people does not move.
            edges = np.flatnonzero(rise + fall)
            joining, leaving = self._columns[joiners], self._columns[leavers]
            cost = (joining @ rise)[:, None] + leaving @ fall
            cost -= (joining[:, edges] * (rise + fall)[edges]) @ leaving[:, edges].T
            # Undoing the last swap would often be cheapest, and lead nowhere.
            cost[np.ix_(joiners == swap[1], leavers == swap[0])] = np.inf
            best = np.unravel_index(cost.argmin(), cost.shape)
            swap = [joiners[best[0]], leavers[best[1]]]
            changes[swap] += (1, -1)
            tried[swap] = True
            rows += self._columns[swap[0]] - self._columns[swap[1]]
        return False

    def _some_of(self, variables: np.ndarray) -> np.ndarray:
        """A sample where there are many, since every pair of joiner and leaver is costed."""
        places = np.flatnonzero(variables)
        is_few = len(places) <= _MOST_CHOICES
        return places if is_few else self._random.choice(places, _MOST_CHOICES, replace=False)

    def _settle(self, secret: int, tried: np.ndarray) -> bool:
        """Ask for each value in turn, since the extremes say nothing of the values between."""
        is_settled = True
        for direction, limit in ((1, self._high[secret]), (-1, -self._low[secret])):
            for distance in range(1, int(min(limit, self._rules.threshold)) + 1):
                change = direction * distance
                if self._is_proven(secret) or self._truth[secret] + change in self.seen[secret]:
                    continue
                if not tried.all():
                    relaxed = self._relaxed(secret, change)
                    if relaxed is None:
                        break
                    tried = tried | (np.abs(relaxed) > _TOLERANCE)
                    starts = (np.rint(relaxed) for _ in range(_ATTEMPTS))
                    if any(self._swap_towards(secret, change, start, tried) for start in starts):
                        continue
                is_settled &= self._solve(secret, change, np.flatnonzero(tried))
        return is_settled

    def _relaxed(self, secret: int, change: int) -> np.ndarray | None:
        """The least change if people could be split. None if even that cannot give the value."""
        rows = sparse.csc_array(self._columns.T)
        removable = np.minimum(self._people, self._reach)
        solved = milp(
            np.ones(2 * len(removable)),
            constraints=LinearConstraint(
                sparse.hstack([rows, -rows]), *self._fixing(secret, change)
            ),
            bounds=Bounds(0, np.append(np.full(len(removable), self._reach), removable)),
        )
        return None if solved.x is None else np.subtract(*solved.x.reshape(2, -1))

    def _fixing(self, secret: int, change: int) -> tuple[np.ndarray, np.ndarray]:
        low, high = self._low.copy(), self._high.copy()
        low[secret] = high[secret] = change
        return low, high

    def _solve(self, secret: int, change: int, variables: np.ndarray) -> bool:
        solved = milp(
            np.zeros(len(variables)),
            constraints=LinearConstraint(self._columns[variables].T, *self._fixing(secret, change)),
            integrality=np.ones(len(variables)),
            bounds=Bounds(-np.minimum(self._people[variables], self._reach), self._reach),
            options={"node_limit": self._rules.audit_nodes},
        )
        if solved.x is not None:
            changes = np.zeros(len(self._people))
            changes[variables] = np.rint(solved.x)
            self._keep(changes)
        return solved.status in (_OPTIMAL, _INFEASIBLE)

    def _keep(self, changes: np.ndarray) -> None:
        """From variables back to cells. Multiples of a witness often widen the range for free."""
        for direction in (1, -1):
            for times in range(direction, direction * self._rules.threshold, direction):
                witness = np.zeros(len(self._counts), np.int64)
                for variable in np.flatnonzero(changes[:-1]):
                    left = times * int(changes[variable])
                    cells = np.flatnonzero(self._variable == variable)
                    for cell in cells[np.argsort(-self._counts[cells], kind="stable")]:
                        witness[cell] = max(left, -self._counts[cell])
                        if not (left := left - witness[cell]):
                            break
                if not self._accept(witness):
                    break
                self._witnesses.append(witness)

    def _accept(self, witness: np.ndarray) -> bool:
        moved = np.flatnonzero(witness)
        rows = self._cells[:, moved] @ witness[moved]
        is_possible = (self._counts + witness >= 0).all()
        if not (
            is_possible and (self._limits[0] <= rows).all() and (rows <= self._limits[1]).all()
        ):
            return False
        for seen, value in zip(self.seen, (self._truth + rows).tolist(), strict=False):
            seen.add(value)
        return True
