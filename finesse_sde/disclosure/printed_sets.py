"""The sets of people that a pack has printed, with their labels."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from finesse_sde.disclosure.labels import Labels


@dataclass(frozen=True)
class Events:
    """Picks out, from some people, those who had an outcome."""

    definition: str
    case: np.ndarray


@dataclass(frozen=True)
class Printed:
    """Its sets are bits, one for each person in the pack."""

    population: int
    counted: int
    label: int
    source: str


class PrintedSets:
    def __init__(self, populations: Mapping[str, pl.DataFrame], labels: Labels) -> None:
        """`populations` has each result's people, by its name."""
        ids = {name: people["study_id"].cast(pl.String) for name, people in populations.items()}
        # Most results list the same people in the same order, and sorting them is slow.
        lists: list[pl.Series] = []
        for each in ids.values():
            lists += [] if any(map(each.equals, lists)) else [each]
        self.everyone = pl.concat(lists).unique().sort()
        self.fingerprint = hashlib.sha256(self.everyone.str.join("\n").item().encode()).hexdigest()
        found = [(each, self.everyone.search_sorted(each).to_numpy()) for each in lists]
        self.places = {
            name: next(places for same, places in found if same.equals(each))
            for name, each in ids.items()
        }
        self.labels = labels
        self.printed: dict[str | None, list[Printed]] = {}
        """By the definition of their events. Populations are under None."""
        self.for_ledger: dict[str, int] = {}
        """The people under each key, as bits."""

    def bits(self, source: str, members: np.ndarray | bool = True) -> int:
        """Some of a result's people, as a bit for each person in the pack."""
        flags = np.zeros(len(self.everyone), bool)
        flags[self.places[source]] = members
        return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")

    def people(self, keys: Iterable[str]) -> pl.DataFrame:
        """`study_id`, and whether each person is in each of those sets."""
        size = len(self.everyone)

        def flags(key: str) -> pl.Series:
            packed = np.frombuffer(self.for_ledger[key].to_bytes(-(-size // 8), "little"), np.uint8)
            return pl.Series(key, np.unpackbits(packed, count=size, bitorder="little").view(bool))

        return pl.DataFrame([self.everyone, *map(flags, keys)])


class ResultSets:
    """The pack's sets as one result sees them, through masks over that result's people."""

    def __init__(self, sets: PrintedSets, source: str) -> None:
        self._pack, self.source = sets, source
        self.everyone = np.ones(len(sets.places[source]), bool)
        self.keys: list[str] = []

    def people_apart(self, other: str) -> int:
        """How many people are in this result or in another, and not in both."""
        return (self._pack.bits(self.source) ^ self._pack.bits(other)).bit_count()

    def label(self, members: np.ndarray, events: Events | None = None) -> int:
        """Return the label of a set that is not small. A set always has the same label."""
        if (label := self.find_label(members, events)) is not None:
            return label
        counted = members & events.case if events else members
        return self.note(self._pack.labels.rounded(int(counted.sum())), members, events)

    def find_label(self, members: np.ndarray, events: Events | None = None) -> int | None:
        """Return the label under which the pack has already printed this set, if it has."""
        earlier, distance = self.nearest(members, events)
        return earlier.label if earlier and not distance else None

    def note(self, label: int, members: np.ndarray, events: Events | None = None) -> int:
        printed = Printed(*self._bits(members, events), label, self.source)
        self._pack.printed.setdefault(events.definition if events else None, []).append(printed)
        return label

    def nearest(
        self, members: np.ndarray, events: Events | None = None
    ) -> tuple[Printed | None, int]:
        """A printed set that is at most a small count of people from this one, and that count."""
        population, counted = self._bits(members, events)
        near = [
            (printed, apart)
            for printed in self._pack.printed.get(events.definition if events else None, [])
            if self._pack.labels.is_small((printed.population ^ population).bit_count())
            and self._pack.labels.is_small(apart := (printed.counted ^ counted).bit_count())
        ]
        return min(near, key=lambda found: found[1], default=(None, 0))

    def remember(self, key: str, members: np.ndarray) -> None:
        """Keep a set for the ledger. Other people under a key in use get `#2`, and so on."""
        bits, kept = self.bits(members), self._pack.for_ledger
        numbered, number = key, 1
        while kept.setdefault(numbered, bits) != bits:
            number += 1
            numbered = f"{key}#{number}"
        self.keys.append(numbered)

    def bits(self, members: np.ndarray) -> int:
        return self._pack.bits(self.source, members)

    def _bits(self, members: np.ndarray, events: Events | None) -> tuple[int, int]:
        population = self.bits(members)
        return population, self.bits(members & events.case) if events else population
