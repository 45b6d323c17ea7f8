"""Gathers each table's claims, and finds which of their groups lie inside which."""

import hashlib
import math
import re
from collections.abc import Container, Hashable, Iterable, Iterator
from functools import reduce
from operator import or_

import numpy as np

from finesse_sde.disclosure.claims import EVER, WHOLE_RESULT, Claim, Claims, Count, Nesting
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.labels import Cell
from finesse_sde.disclosure.printed_sets import Events, PrintedSets, ResultSets


class Casebook:
    """The claims of a whole pack."""

    def __init__(self, sets: PrintedSets) -> None:
        self.labels = sets.labels
        self.made: list[Claim] = []
        self.splits: dict[tuple[str, ...], None] = {}
        self._cohort = sets.fingerprint
        self._members: dict[str, int] = {}

    def group(self, bits: int, origin: str) -> str:
        """The same people get the same name, in any pack about the same cohort."""
        digest = hashlib.sha256(self._cohort.encode())
        digest.update(bits.to_bytes(math.ceil(bits.bit_length() / 8)))
        # Small groups coincide by chance, which no reader could know.
        if self.labels.is_small(bits.bit_count()):
            digest.update(origin.encode())
        name = digest.hexdigest()[:16]
        self._members[name] = bits
        return name

    def claims(self, sources: Container[str]) -> Claims:
        made = [claim for claim in self.made if claim.source in sources]
        return Claims(made, list(self._nestings(dict.fromkeys(c.count.group for c in made))))

    def _nestings(self, groups: Iterable[str]) -> Iterator[Nesting]:
        sizes = {group: self._members[group].bit_count() for group in groups}
        for parts in self.splits | dict.fromkeys((group,) for group in sizes):
            union = reduce(or_, (self._members[part] for part in parts))
            size = union.bit_count()
            for parent in () if self.labels.is_small(size) else sizes:
                inside = sizes[parent] >= size and self._members[parent] & union == union
                if inside and parent not in parts:
                    yield Nesting(parent, parts, sizes[parent] == size)


class Claimant:
    """Makes one result's claims, through masks over that result's people."""

    def __init__(self, casebook: Casebook, own: ResultSets) -> None:
        self._casebook, self._own = casebook, own

    def group(self, members: np.ndarray, name: str = "") -> str:
        """`name` tells small groups of one result apart."""
        return self._casebook.group(self._own.bits(members), f"{self._own.source}/{name}")

    def split(self, groups: Iterable[str]) -> None:
        """Say that these groups share nobody."""
        if parts := tuple(groups):
            self._casebook.splits[parts] = None

    def add(
        self,
        count: Count,
        truth: int,
        limits: tuple[int, float],
        secret: str = "",
        repair: Hashable = WHOLE_RESULT,
    ) -> None:
        high = int(limits[1]) if math.isfinite(limits[1]) else None
        claim = Claim(count, truth, limits[0], high, secret, self._own.source, repair)
        self._casebook.made.append(claim)

    def printed(
        self,
        label: Cell,
        members: np.ndarray,
        events: Events | None = None,
        repair: Hashable = WHOLE_RESULT,
    ) -> None:
        """A label that may be the count's own. One that repeats another's tells nothing new."""
        labels = self._casebook.labels
        truth = int(np.count_nonzero(members & events.case if events else members))
        if isinstance(label, int) and label == labels.of(truth):
            group = self.group(members)
            count = by_horizon(group, events.definition) if events else Count(group)
            self.add(count, truth, labels.covers(truth), repair=repair)

    def told(self, family: Family, cells: np.ndarray, count: Count, repair: Hashable) -> None:
        """Whatever a family's table has let on about these cells."""
        key = cells.tobytes()
        secret = family.secrets.get(key)
        if secret or key in family.told:
            limits = family.told.get(key, (0, math.inf))
            self.add(count, family.count(cells), limits, secret.name if secret else "", repair)


def by_horizon(group: str, definition: str) -> Count:
    """Any other form of definition, such as a landmark's, is an outcome of its own."""
    if timed := re.fullmatch(r"(.*)@([\d.]+)", definition):
        return Count(group, timed[1], 0, float(timed[2]))
    return Count(group, definition, 0, EVER)
