"""How a count, or any other number, is printed."""

import math
from dataclasses import dataclass

from finesse_sde.results.tables import P_FLOOR
from finesse_sde.settings.disclosure import DisclosureRules

Cell = int | str
"""A printed count, or a marker."""


@dataclass(frozen=True)
class Labels:
    rules: DisclosureRules

    @property
    def lowest(self) -> int:
        """The smallest count that is printed."""
        return self.rules.round_to * math.ceil(self.rules.threshold / self.rules.round_to)

    @property
    def max_error(self) -> int:
        """The most that any printed count differs from the true count."""
        return self.rules.round_to - 1

    @property
    def min_estimate_count(self) -> int:
        """The fewest people, events and non-events that an estimate may rest on."""
        return max(self.rules.min_events, self.rules.threshold)

    def is_small(self, count: int) -> bool:
        return count < self.rules.threshold

    def of(self, count: int) -> Cell:
        if not self.is_small(count):
            return self.rounded(count)
        return self.rules.marker if count or self.rules.hide_zeros else 0

    def rounded(self, count: float) -> int:
        """The label of a count that is not small."""
        return max(self.lowest, int(nearest(count, self.rules.round_to)))

    def covers(self, count: int) -> tuple[int, int]:
        """The least and the greatest count with the same label."""
        label, base = self.of(count), self.rules.round_to
        if isinstance(label, str):
            return 0 if self.rules.hide_zeros else 1, self.rules.threshold - 1
        if not label:
            return 0, 0
        least = self.rules.threshold if label == self.lowest else label - base // 2
        return least, label + (base - 1) // 2

    def estimate(self, value: float, figures: int = 3) -> float:
        return significant(value, min(figures, self.rules.significant_figures))

    def p_value(self, p: float) -> float:
        return max(self.estimate(p, 2), P_FLOOR) if math.isfinite(p) else p

    def weight(self, weight: float, people: int) -> float:
        """A censoring weight, too coarse to count the censored more closely than a label does."""
        step = math.ceil(100 * self.rules.round_to / people) / 100
        return significant(1 + nearest(weight - 1, step), 3) if math.isfinite(weight) else weight

    def in_words(self) -> list[str]:
        least = 0 if self.rules.hide_zeros else 1
        return [
            f"Counts of {least} to {self.rules.threshold - 1} print as {self.rules.marker}. Others "
            f"print as a multiple of {self.rules.round_to} that is within {self.max_error} of the "
            "true count."
        ]


def nearest(value: float, step: float) -> float:
    """The nearest multiple of `step`. Halves go up."""
    return step * math.floor(value / step + 0.5)


def significant(value: float, figures: int) -> float:
    return float(f"{value:.{figures}g}")


def known(cell: Cell) -> int:
    """What a cell adds to a sum of printed cells."""
    return cell if isinstance(cell, int) else 0
