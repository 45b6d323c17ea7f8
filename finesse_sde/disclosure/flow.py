"""The flow of people into the cohort."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable

import numpy as np
import polars as pl

from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.derived_counts import fit_label
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.labels import Cell, Labels, known
from finesse_sde.results.kinds import Flow
from finesse_sde.results.rows import ASSESSED, FLOW, INCLUDED, POOLED, Row, table_of
from finesse_sde.results.tables import WITHHELD


def control_flow(result: Flow, checkpoint: Checkpoint) -> list[pl.DataFrame]:
    included = checkpoint.size()
    steps = result.excluded.to_dicts()
    counts = np.array([*(step["n"] for step in steps), len(result.people)], np.int64)
    *step_cells, included_cells = np.eye(len(counts), dtype=bool)
    pooled_label = f"The reasons marked {checkpoint.rules.marker}, together"

    def build(repairs: set[Hashable]) -> tuple[Family, list[Row]]:
        family = Family(counts, checkpoint.labels)
        family.hold(included_cells)
        rows = [
            step | {"n": family.show(cells, step["label"])}
            for step, cells in zip(steps, step_cells, strict=True)
        ]
        hidden = np.array([*(isinstance(row["n"], str) for row in rows), False])
        printed = [included, *(known(row["n"]) for row in rows if known(row["n"]))]
        together = 0 if POOLED in repairs else _together(family, hidden)
        rows += [{"reason": POOLED, "label": pooled_label, "n": together}] * bool(together)
        assessed: Cell = WITHHELD
        if ASSESSED["reason"] not in repairs:
            assessed = _show_assessed(family, printed, hidden, together)
        return family, [ASSESSED | {"n": assessed}, *rows, INCLUDED | {"n": included}]

    ladder: list[tuple[Hashable, str]] = [
        (POOLED, "The hidden reasons were not added up."),
        (ASSESSED["reason"], "The number assessed was withheld."),
    ]
    rows = checkpoint.audit.passing(build, lambda secret: ladder)
    checkpoint.footnote = (
        "The number assessed is the sum of the printed counts, corrected where that would be too "
        "far from the true count."
    )
    checkpoint.applied += [*checkpoint.labels.in_words(), checkpoint.footnote]
    return [table_of(rows, FLOW)]


def _show_assessed(family: Family, printed: list[int], hidden: np.ndarray, together: int) -> int:
    """`printed` has the labels of the cells outside `hidden`, and `together` that of the rest."""
    rules = family.labels.rules
    label = fit_label(family, sum(printed), ~hidden, len(printed)) + together
    highest = rules.threshold - 1
    ceiling = max(math.ceil(family.count(hidden) / highest), 1) * highest
    family.record_range(hidden, ceiling - highest + (ceiling > highest), ceiling)
    # Sums near `ceiling` share one label, or a correction could show that each step is 9.
    lowest_near_sum = ceiling - rules.min_candidates + 1
    is_near = family.count(hidden) >= lowest_near_sum
    everyone = np.ones(len(hidden), bool)
    if not is_near:
        label = fit_label(family, label, everyone, term_count=1)
    while family.count(~hidden) + ceiling > label + family.labels.max_error:
        if not family.reaches(hidden, lowest_near_sum):
            return label
        family.reaches(~hidden, label + rules.round_to - ceiling)
        label += rules.round_to
    family.reaches(~hidden, label + rules.round_to - ceiling)
    return fit_label(family, label, everyone, term_count=1)


def _together(family: Family, hidden: np.ndarray) -> int:
    """The label of the hidden steps' sum, so that the total does not fall short by all of them."""
    most = int(hidden.sum()) * (family.labels.rules.threshold - 1)
    each = [_label_of_sum(total, family.labels) for total in range(most + 1)]
    label = each[family.count(hidden)]
    # The audit must know which sums have this label.
    family.reaches(hidden, bisect_left(each, label))
    family.reaches(hidden, bisect_right(each, label))
    return label


def _label_of_sum(total: int, labels: Labels) -> int:
    """It is 0 for a small sum, and is lowered where it would pin each step near its most.

    A reader may know that some steps apply to nobody, so it is safe for the fewest that could
    make up the sum: 18 prints as 15, since 20 would show that two steps are both 9.
    """
    highest, spare = labels.rules.threshold - 1, labels.rules.min_candidates - 1
    safe = min(total, math.ceil(total / highest) * highest - spare)
    lowest_valid = total // labels.rules.round_to * labels.rules.round_to
    return 0 if labels.is_small(safe) else max(labels.rounded(safe), lowest_valid)
