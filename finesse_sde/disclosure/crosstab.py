"""One variable against one split, as a family for the audit."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from finesse_sde.disclosure.derived_counts import (
    MINIMAL_CORRECTION,
    correct_label,
    keep_or_round,
    show_derived,
)
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.labels import Cell, Labels, known
from finesse_sde.disclosure.splits import Split
from finesse_sde.results.members import any_of
from finesse_sde.results.tables import WITHHELD

RECORDED, BY_GROUP, WHOLE = "recorded", "by group", "whole"
"""A repair is one of these, or `MINIMAL_CORRECTION`, after the variable's name."""


class LabelledCount(NamedTuple):
    """A label before `Crosstab.correct`. `cells` may include a few people that it should not."""

    label: Cell
    cells: np.ndarray
    term_count: int = 1


class Crosstab:
    """Its lists of counts are for the split's parent, then for each part."""

    def __init__(
        self,
        name: str,
        split: Split,
        classes: Sequence[np.ndarray],
        withheld: set[Hashable],
        labels: Labels,
    ) -> None:
        self.name, self.split, self.labels = name, split, labels
        self._is_withheld = (name, WHOLE) in withheld
        self.shows_recorded = (name, RECORDED) not in withheld
        self._is_minimal = (name, MINIMAL_CORRECTION) in withheld
        self._is_split = (name, BY_GROUP) not in withheld and bool(split.parts)
        self.groups = [split.parent, *split.parts]
        strata = [group.true_members for group in split.parts or self.groups]
        ungrouped = split.parent.members & ~any_of(strata)
        strata += [ungrouped] if ungrouped.any() else []
        columns = [*classes, ~any_of(classes)]
        counts = [(stratum & column).sum() for stratum in strata for column in columns]
        self.family = Family(np.array(counts, np.int64), labels)
        column = np.tile(np.arange(len(columns)), len(strata))
        self.classes = [column == index for index in range(len(classes))]
        self.missing = column == len(classes)

        def get_cells(members: np.ndarray) -> np.ndarray:
            return np.repeat([(stratum & members).any() for stratum in strata], len(columns))

        self.group_cells = [get_cells(group.members) for group in self.groups]
        self.true_cells = [get_cells(group.true_members) for group in self.groups]
        self._outside = ~any_of(self.group_cells[1:] or self.group_cells)
        for group, cells, true_cells in zip(
            self.groups, self.group_cells, self.true_cells, strict=True
        ):
            self.family.hold(cells)
            if group.is_altered:
                keep_or_round(self.family, group.size, true_cells)

    def show(
        self, cells: np.ndarray, what: str, opposite: np.ndarray | None = None, split: bool = True
    ) -> list[LabelledCount]:
        """A count in each group, unless it leaves few people in `opposite`."""
        names = self._get_names(what)
        masks = [cells & group_cells for group_cells in self.group_cells]
        counts = [LabelledCount(WITHHELD, mask) for mask in masks]
        if self._is_withheld or self._covers_nearly_all(cells, opposite, names[0]):
            return counts
        total = self.family.show(cells, names[0])
        counts[0] = LabelledCount(total, cells)
        if not (split and self._is_split) or any(
            self._covers_nearly_all(cells & part, None if opposite is None else opposite & part, n)
            for part, n in zip(self.group_cells[1:], names[1:], strict=True)
        ):
            return counts
        self.family.protect(cells & self._outside, f"{names[0]}, in no group")
        derived = None if self.split.derived is None or not known(total) else 1 + self.split.derived
        others = [index for index in range(1, len(masks)) if index != derived]
        for index in others:
            counts[index] = LabelledCount(
                self.family.show(masks[index], names[index]), masks[index]
            )
        labels = [counts[index].label for index in others]
        # Beside a hidden count it stays withheld whatever its size, lest its marker say more.
        if derived and all(isinstance(label, int) for label in labels):
            remainder = known(total) - sum(map(known, labels))
            count = LabelledCount(remainder, masks[derived], self.groups[derived].term_count)
            counts[derived] = self.fit(count, names[derived])
        return counts

    def show_levels(
        self, levels: dict[str, np.ndarray], totals: Sequence[LabelledCount], split: bool
    ) -> dict[str, list[LabelledCount]]:
        """Levels that pooling has made large. The largest is the total less the others."""
        largest = max(levels, key=lambda name: self.labels.rounded(self.family.count(levels[name])))
        counts = {
            n: self.show(cells, n, split=split) for n, cells in levels.items() if n != largest
        }
        remainders = []
        for name, total, *others in zip(
            self._get_names(largest), totals, *counts.values(), strict=True
        ):
            labels = [count.label for count in (total, *others)]
            label = (
                WITHHELD if WITHHELD in labels else known(labels[0]) - sum(map(known, labels[1:]))
            )
            cells = total.cells & ~any_of([other.cells for other in others])
            term_count = sum(count.term_count for count in (total, *others))
            remainders.append(self.fit(LabelledCount(label, cells, term_count), name))
        return {name: counts.get(name, remainders) for name in levels}

    def show_recorded(self) -> tuple[list[Cell], list[LabelledCount]]:
        """Return the printed numbers with no value, and the unfitted numbers with one."""
        missing = self.show(self.missing, "missing", ~self.missing)
        recorded = []
        for index, (group, cells) in enumerate(zip(self.groups, self.group_cells, strict=True)):
            label, present = missing[index].label, cells & ~self.missing
            if isinstance(label, int):
                term_count = group.term_count + missing[index].term_count
                recorded.append(LabelledCount(group.size - label, present, term_count))
            elif label != WITHHELD:
                recorded.append(LabelledCount(group.size, cells, group.term_count))
            elif not self._is_split or missing[0].label == WITHHELD:
                recorded.append(LabelledCount(WITHHELD, present))
            else:
                is_shown = self.shows_recorded and self.family.is_large(present)
                label = self.family.show(present, self.name) if is_shown else WITHHELD
                recorded.append(LabelledCount(label, present))
        return self.correct(missing, self.missing, "missing"), recorded

    def record_pool(self, levels: dict[str, np.ndarray], by_group: bool) -> None:
        """Record which of a pool's `levels` are small, overall or by part, and protect those."""
        if len(levels) < 2 or self._is_withheld or (by_group and not self._is_split):
            return
        for level, cells in levels.items():
            named_groups = list(zip(self._get_names(level), self.group_cells, strict=True))
            for name, group_cells in named_groups[1:] if by_group else named_groups[:1]:
                if not self.family.is_large(cells & group_cells):
                    self.family.protect(cells & group_cells, name)

    def fit(self, count: LabelledCount, name: str) -> LabelledCount:
        """Return a derived `count` without its accumulated rounding error."""
        if isinstance(count.label, str):
            return count
        label = show_derived(self.family, count.label, count.cells, count.term_count, name)
        return count._replace(label=label)

    def correct(self, counts: Sequence[LabelledCount], cells: np.ndarray, what: str) -> list[Cell]:
        """Return the cell to print for `cells` among each group's true members."""
        return [
            correct_label(
                self.family, count.label, count.cells, cells & group, name, minimal=self._is_minimal
            )
            for count, group, name in zip(
                counts, self.true_cells, self._get_names(what), strict=True
            )
        ]

    def _get_names(self, what: str) -> list[str]:
        name = f"{self.name}: {what}"
        return [name, *(f"{name}, {part.name}" for part in self.split.parts)]

    def _covers_nearly_all(self, cells: np.ndarray, opposite: np.ndarray | None, name: str) -> bool:
        if opposite is None or not self.family.is_large(cells) or self.family.is_large(opposite):
            return False
        self.family.protect(opposite, f"{name}, the rest")
        return True
