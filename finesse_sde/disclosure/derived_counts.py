"""Keeps a count that is derived from other printed counts within `max_error` of its true value.

There are two corrections, in this order, and both record their bounds in the family:

1. `fit_label` removes accumulated rounding error. It compares the label with the count that the
   subtraction describes, which includes any hidden remainder, so it reveals nothing about that
   remainder.
2. `correct_label` compares the label with the count that the cell names, which excludes the
   remainder. It keeps the label while that is valid, so a remainder near 0 is never revealed.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.labels import Cell, Labels, known
from finesse_sde.results.tables import WITHHELD

MINIMAL_CORRECTION = "minimal correction"
"""The repair that sets `minimal` in `correct_label`."""
SUBTRACTION_RULE = (
    "Some counts are derived from other printed counts. Where that would be too far from the true "
    "count it is corrected, so parts may not add up to their total."
)


class Difference(NamedTuple):
    """The count of `cells`, which is printed as `sign * (label - offset)`."""

    cells: np.ndarray
    offset: int
    sign: int


def fit_label(family: Family, label: int, cells: np.ndarray, term_count: int) -> int:
    """Return the valid label nearest to `label`, a sum of `term_count` rounded counts."""
    fitted = fit_cumulative_label(family, label, cells, term_count, [], (0, math.inf))
    assert fitted is not None
    return fitted


def fit_cumulative_label(
    family: Family,
    label: int,
    cells: np.ndarray,
    term_count: int,
    differences: Sequence[Difference],
    label_range: tuple[int, float],
) -> int | None:
    """As `fit_label`, within `label_range` and with valid `differences`. None if impossible."""
    labels, base = family.labels, family.labels.rules.round_to
    # With three terms, correcting only above `max_error` would leave each term two values.
    tolerances = [labels.max_error - (term_count == 3), *[labels.max_error] * len(differences)]
    constraints = list(zip([Difference(cells, 0, 1), *differences], tolerances, strict=True))

    def get_bounds(candidate: int) -> list[tuple[np.ndarray, int, int]]:
        bounds = []
        for (mask, offset, sign), tolerance in constraints:
            printed = sign * (candidate - offset)
            low = labels.rules.threshold if printed == labels.lowest else printed - tolerance
            bounds.append((mask, min(low, printed - tolerance), printed + tolerance))
        return bounds

    def find_violation(candidate: int) -> tuple[np.ndarray, int, int] | None:
        violations = (b for b in get_bounds(candidate) if not b[1] <= family.count(b[0]) <= b[2])
        return next(violations, None)

    lowest, highest = max(labels.lowest, label_range[0]), label_range[1]
    floor = family.count(cells) // base * base
    valid = [c for c in (floor, floor + base) if lowest <= c <= highest and not find_violation(c)]
    if not valid:
        return None
    label = int(min(max(label, lowest), highest))
    fitted = min(valid, key=lambda candidate: abs(candidate - label))
    for bound in get_bounds(fitted):
        family.record_range(*bound)
    if fitted != label:
        violation = find_violation(fitted + (base if label > fitted else -base))
        assert violation is not None
        family.record_range(*violation)
    return fitted


def keep_or_round(family: Family, label: int, cells: np.ndarray) -> int:
    """Return `label` if it is valid for `cells`, which are not small, or else their own label."""
    max_error = family.labels.max_error
    if family.record_range(cells, label - max_error, label + max_error):
        return label
    count = family.count(cells)
    family.record_range(cells, *family.labels.covers(count))
    return family.labels.rounded(count)


def fit_size(
    label: int, members: np.ndarray, term_count: int, labels: Labels
) -> tuple[int, tuple[int, float]]:
    """As `fit_label`, for a group's size. Also return the bounds that the result reveals.

    The label is never so high that repeating it for a variable would show that none is missing.
    """
    family, cells = _count_members(members, labels), np.ones(1, bool)
    fitted = fit_label(family, label, cells, term_count)
    if not family.reaches(cells, fitted - labels.rules.round_to + labels.rules.min_candidates):
        fitted = known(family.show(cells, ""))
    return fitted, family.told[cells.tobytes()]


def correct_size(label: int, members: np.ndarray, labels: Labels) -> int:
    """As `keep_or_round`, for a group's size. Each family records the same bounds."""
    return keep_or_round(_count_members(members, labels), label, np.ones(1, bool))


def _count_members(members: np.ndarray, labels: Labels) -> Family:
    return Family(np.array([members.sum()]), labels)


def correct_label(
    family: Family,
    label: Cell,
    cells: np.ndarray,
    true_cells: np.ndarray,
    name: str,
    subject: Hashable = None,
    *,
    minimal: bool = False,
) -> Cell:
    """Return the cell to print for `true_cells`, given the `label` of the nearly equal `cells`.

    An invalid label is replaced by the count's own or, if `minimal`, by the nearest valid one.
    """
    if label == WITHHELD or np.array_equal(cells, true_cells):
        return label
    protect_difference(family, cells, true_cells, name, subject)
    if not family.is_large(true_cells):
        return family.show(true_cells, name, subject)
    if isinstance(label, str) or not label:
        # Statistics beside the count would come from the few people in `cells`.
        return WITHHELD
    if minimal:
        return fit_label(family, label, true_cells, term_count=1)
    return keep_or_round(family, label, true_cells)


def protect_difference(
    family: Family, cells: np.ndarray, true_cells: np.ndarray, name: str, subject: Hashable
) -> None:
    """Have the audit check the few people who are in only one of the two counts."""
    family.protect(cells & ~true_cells, f"{name}, people counted in", subject)
    family.protect(true_cells & ~cells, f"{name}, people counted out", subject)


def show_derived(
    family: Family,
    label: int,
    cells: np.ndarray,
    term_count: int,
    name: str,
    subject: Hashable = None,
) -> Cell:
    """Return the fitted `label`, or a marker if the count of `cells` is small."""
    if family.is_large(cells):
        return fit_label(family, label, cells, term_count)
    return family.show(cells, name, subject)
