"""Sets of people: from a pack, as the ledger stores them, and how two of them differ."""

import hashlib
import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review.pack import people_file

Digests = NDArray[np.uint64]

_TRAITS = ("se_date", "age", "sex")


@dataclass(frozen=True)
class Members:
    """One set, as a bit for each person."""

    bits: NDArray[np.uint8]
    size: int

    @classmethod
    def of(cls, mask: NDArray[np.bool]) -> Members:
        return cls(np.packbits(mask), int(np.count_nonzero(mask)))

    def among(self, values: NDArray[np.integer]) -> NDArray[np.integer]:
        return values[np.unpackbits(self.bits, count=len(values)).view(bool)]


@dataclass(frozen=True)
class People:
    """Everyone behind a pack, known only by keyed digests."""

    ids: Digests
    traits: Digests
    """Digests of test date, age and sex, which survive a change of pseudonym key. May be empty."""
    sets: dict[str, Members]

    def to_bytes(self, keys: Iterable[str]) -> bytes:
        """The named sets, and only the people who are in one of them."""
        names = sorted(set(keys))
        anyone = np.zeros(-(-len(self.ids) // 8), dtype=np.uint8)
        for name in names:
            anyone |= self.sets[name].bits
        kept = np.flatnonzero(np.unpackbits(anyone, count=len(self.ids)))
        stored = io.BytesIO()
        np.savez_compressed(
            stored,
            ids=self.ids[kept],
            traits=self.traits[kept] if len(self.traits) else self.traits,
            keys=np.array(names, dtype=str),
            sizes=np.array([self.sets[name].size for name in names], dtype=np.int64),
            bits=np.array([np.packbits(np.unpackbits(self.sets[n].bits)[kept]) for n in names]),
        )
        return stored.getvalue()

    @classmethod
    def from_file(cls, path: Path) -> People:
        with np.load(path, allow_pickle=False) as stored:
            parts = zip(stored["keys"], stored["bits"], stored["sizes"], strict=True)
            sets = {str(key): Members(bits, int(size)) for key, bits, size in parts}
            return cls(stored["ids"], stored["traits"], sets)


class PackPeople:
    """The people behind a pack, read once and digested under each ledger's key."""

    def __init__(self, folder: StudyFolder) -> None:
        self._people = pl.read_parquet(people_file(folder), glob=False)
        ids = self._people.select("study_id")
        self._traits = _traits_of(ids, folder.restricted / "cohort.parquet")
        self._digested: dict[bytes, People] = {}

    def under(self, key: bytes) -> People:
        if key not in self._digested:
            ids, traits = _digests(self._people["study_id"], key), _digests(self._traits, key)
            # In order of digest, so that position says nothing of a person's study_id.
            order = np.argsort(ids)
            ordered = self._people.drop("study_id").select(pl.all().gather(order))
            sets = {flags.name: Members.of(flags.to_numpy()) for flags in ordered}
            self._digested[key] = People(ids[order], traits[order] if len(traits) else traits, sets)
        return self._digested[key]


def _traits_of(ids: pl.DataFrame, cohort_file: Path) -> pl.Series:
    if not cohort_file.is_file():
        return pl.Series(dtype=pl.String)
    traits = pl.concat_str(_TRAITS, separator="|", ignore_nulls=True)
    cohort = pl.scan_parquet(cohort_file, glob=False).select("study_id", traits=traits).collect()
    return ids.join(cohort, on="study_id", how="left", maintain_order="left")["traits"].fill_null(
        ""
    )


def _digests(values: pl.Series, key: bytes) -> Digests:
    keyed = hashlib.blake2b(key=key, digest_size=8)
    digests = bytearray()
    for value in values.cast(pl.Binary):
        state = keyed.copy()
        state.update(value)
        digests += state.digest()
    return np.frombuffer(digests, dtype="<u8")


@dataclass(frozen=True)
class Difference:
    joined: int
    left: int

    @property
    def total(self) -> int:
        return self.joined + self.left


class Comparison:
    """Lines up the people behind a pack with those behind an earlier release."""

    def __init__(self, new: People, old: People) -> None:
        self.new, self.old = new, old
        self._known: dict[tuple[bytes, bytes], Difference] = {}
        self.overlaps = self._line_up(new.ids, old.ids) > 0
        if not self.overlaps and _tell_apart(new.traits) and _tell_apart(old.traits):
            # Strangers share a test date, age and sex by chance, but not most of them.
            shared = self._line_up(new.traits, old.traits)
            self.overlaps = 2 * shared > min(len(new.ids), len(old.ids))

    def _line_up(self, new: Digests, old: Digests) -> int:
        """Give equal digests one code. Returns how many people the two sides share."""
        distinct, codes = np.unique(np.concatenate([new, old]), return_inverse=True)
        self._distinct = len(distinct)
        self._new_codes, self._old_codes = codes[: len(new)], codes[len(new) :]
        return len(new) - self._difference(self._new_codes, self._old_codes).joined

    def within(self, limit: int, new_key: str, old_key: str) -> Difference | None:
        """How two sets differ, if it is by fewer than `limit` people."""
        new, old = self.new.sets[new_key], self.old.sets[old_key]
        if abs(new.size - old.size) >= limit:
            return None
        # Many outputs share one population.
        pair = (new.bits.tobytes(), old.bits.tobytes())
        if pair not in self._known:
            self._known[pair] = self._difference(
                new.among(self._new_codes), old.among(self._old_codes)
            )
        return self._known[pair] if self._known[pair].total < limit else None

    def _difference(self, new: NDArray[np.integer], old: NDArray[np.integer]) -> Difference:
        surplus = np.bincount(new, minlength=self._distinct)
        surplus -= np.bincount(old, minlength=self._distinct)
        joined = int(np.maximum(surplus, 0).sum())
        return Difference(joined, joined - (len(new) - len(old)))


def _tell_apart(traits: Digests) -> bool:
    return len(traits) > 0 and len(np.unique(traits)) >= min(len(traits) // 2, 1000)
