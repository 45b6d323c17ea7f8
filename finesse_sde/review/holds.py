"""Finds the files of a pack that an earlier release would let someone difference."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from finesse_sde.review.ledger import Release
from finesse_sde.review.narrowing import Narrowing, narrowings
from finesse_sde.review.pack import Pack, PackFile

if TYPE_CHECKING:
    from finesse_sde.review.people import Comparison, PackPeople

Pair = tuple[str, str]
"""The key of a set in the pack, and of one in an earlier release."""


@dataclass(frozen=True)
class NearMatch:
    """A set of people behind the pack that is almost one behind an earlier release."""

    release: Release
    key: str
    earlier_key: str
    joined: int
    left: int
    files: tuple[str, ...]


@dataclass
class Findings:
    holds: list[NearMatch] = field(default_factory=list)
    lookalikes: list[NearMatch] = field(default_factory=list)
    """Near matches between outputs that are defined differently. They warn, and do not hold."""
    narrowings: list[Narrowing] = field(default_factory=list)
    """They hold the pack too."""
    same_people: dict[str, list[Release]] = field(default_factory=dict)
    """For each file, the releases that had a file of its name about exactly the same people."""
    related: list[Release] = field(default_factory=list)
    """The releases that share anyone with the pack."""

    @cached_property
    def held(self) -> dict[str, list[str]]:
        """Each held file, and the releases that it is held against."""
        against: dict[str, set[str]] = {}
        causes = [(hold.files, (hold.release.name,)) for hold in self.holds]
        for files, releases in causes + [(each.files, each.releases) for each in self.narrowings]:
            for name in files:
                against.setdefault(name, set()).update(releases)
        return {name: sorted(against[name]) for name in sorted(against)}

    @property
    def for_trail(self) -> dict[str, Any]:
        """Enough to say which files are held and why, without comparing again."""
        narrowing = sorted({name for each in self.narrowings for name in each.files})
        return {"held": self.held} | ({"narrowing": narrowing} if narrowing else {})


class LedgerCheck:
    def __init__(self, pack: Pack) -> None:
        self._pack = pack
        self._limit = pack.safe_difference
        self._keys = sorted({key for file in pack.files.values() for key in file.sets})

    @cached_property
    def people(self) -> PackPeople:
        # NumPy and Polars are slow to import, and an empty ledger needs neither.
        from finesse_sde.review.people import PackPeople

        return PackPeople(self._pack.folder)

    def against(self, releases: Sequence[Release]) -> Findings:
        findings = Findings(narrowings=narrowings(self._pack, releases))
        near: list[tuple[list[NearMatch], NearMatch]] = []
        for release, comparison in self._comparisons(releases):
            findings.related.append(release)
            for file in self._pack.files.values():
                if self._same_people(file, release, comparison):
                    findings.same_people.setdefault(file.name, []).append(release)
            near += [
                (findings.holds if alike else findings.lookalikes, match)
                for alike, match in self._near_matches(release, comparison)
            ]
        # A file that has already left, about the same people, can reveal nothing new.
        repeats = {
            name
            for name, earlier in findings.same_people.items()
            if any(r.files[name]["sha256"] == self._pack.files[name].sha256 for r in earlier)
        }
        for matches, match in near:
            if files := tuple(name for name in match.files if name not in repeats):
                matches.append(replace(match, files=files))
        held = set(findings.held)
        findings.lookalikes = [m for m in findings.lookalikes if not held.issuperset(m.files)]
        return findings

    def _comparisons(self, releases: Sequence[Release]) -> Iterator[tuple[Release, Comparison]]:
        for release in releases:
            from finesse_sde.review.people import Comparison, People

            earlier = People.from_file(release.people_file())
            comparison = Comparison(self.people.under(release.key()), earlier)
            if comparison.overlaps:
                yield release, comparison

    def _same_people(self, file: PackFile, release: Release, comparison: Comparison) -> bool:
        earlier = release.files.get(file.name)
        return (
            earlier is not None
            and set(earlier["sets"]) == set(file.sets)
            and all(comparison.within(1, key, key) for key in file.sets)
        )

    def _near_matches(
        self, release: Release, comparison: Comparison
    ) -> Iterator[tuple[bool, NearMatch]]:
        """Each near match, and whether it is between like-defined sets."""
        close = {
            (key, earlier): difference
            for key in self._keys
            for earlier in comparison.old.sets
            if (difference := comparison.within(self._limit, key, earlier))
        }
        equal = [pair for pair, difference in close.items() if difference.total == 0]
        same_cohort = any(_family(key) == _family(earlier) == "cohort" for key, earlier in equal)
        same = _in_both_packs(equal, close)
        unchanged, kept = {key for key, _ in same}, {earlier for _, earlier in same}
        reported = set()
        for (key, earlier), difference in sorted(close.items(), key=lambda item: item[1].total):
            # If either set is in both packs, the gate has met the pair within one, and repaired it.
            if difference.total == 0 or key in unchanged or earlier in kept:
                continue
            alike = _family(key) == _family(earlier) and (
                same_cohort or not key.startswith("group/")
            )
            shared = comparison.new.sets[key].size - difference.joined
            if (alike or shared >= self._limit) and (key, alike) not in reported:
                reported.add((key, alike))
                files = tuple(name for name, file in self._pack.files.items() if key in file.sets)
                match = NearMatch(release, key, earlier, difference.joined, difference.left, files)
                yield alike, match


def _in_both_packs(equal: Sequence[Pair], close: Collection[Pair]) -> list[Pair]:
    """Equal sets that were printed alike.

    Adding or dropping an analysis renumbers the sets after it. Such a set is printed as before
    only while the set whose counts it repeats is still there.
    """
    steady = [key for key, earlier in equal if key == earlier]
    return [
        (key, earlier)
        for key, earlier in equal
        if any(
            (other, earlier) in close and len({*map(_unnumbered, (key, earlier, other))}) == 1
            for other in steady
        )
    ]


def _family(key: str) -> str:
    """Sets are like-defined when this is the same. Any population is like any other."""
    return "cohort" if key.startswith("cohort/") else _unnumbered(key)


def _unnumbered(key: str) -> str:
    return key.partition("#")[0]
