"""Counts and quartiles by group. Each variable is one family for the audit."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import polars as pl

from finesse_sde.core.wording import listed
from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.claiming import Claimant
from finesse_sde.disclosure.claims import Count
from finesse_sde.disclosure.comparisons import compare_counts, compare_measurements
from finesse_sde.disclosure.crosstab import BY_GROUP, RECORDED, WHOLE, Crosstab
from finesse_sde.disclosure.derived_counts import MINIMAL_CORRECTION, SUBTRACTION_RULE
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.labels import Cell, Labels, known, nearest
from finesse_sde.disclosure.splits import Group, Split, pooled, tree_of
from finesse_sde.results.kinds import Characteristics, Variable
from finesse_sde.results.members import any_of, levels_of, mask_of, numbers_of
from finesse_sde.results.rows import (
    CHARACTERISTICS,
    PEOPLE,
    QUARTILES,
    STANDARDISED_DIFFERENCE,
    Row,
    table_of,
)
from finesse_sde.results.tables import EMPTY, WITHHELD

_UNNAMED = "other levels"


def control_characteristics(result: Characteristics, checkpoint: Checkpoint) -> list[pl.DataFrame]:
    groupings = [result.grouping] if result.grouping else []
    tree = tree_of(result.people, groupings, checkpoint.size(), checkpoint.labels)
    checkpoint.note_groups(tree)
    rows: list[Row] = [
        {"variable": PEOPLE, "group": group.name, "n": group.printed_size}
        | {"percent": _percent(group.printed_size, tree.root.size)}
        for group in (tree.root, *tree.groups)
    ]
    for variable in result.variables:
        split = tree.splits[0] if tree.splits else Split(tree.root, [], None)
        if variable.within:
            within = [group for group in tree.groups if group.name == variable.within]
            if not within:
                continue
            split = Split(within[0], [], None)
        name = {"heading": variable.heading, "variable": variable.label}
        variable_rows = _variable_rows(result.people, variable, split, checkpoint)
        if result.grouping and len(split.parts) < len(result.grouping.levels):
            variable_rows = _withhold_p_values(variable_rows)
        rows += [name | row for row in variable_rows]
    checkpoint.footnote = f"Small levels are pooled. {SUBTRACTION_RULE}"
    checkpoint.applied += [
        *checkpoint.labels.in_words(),
        checkpoint.footnote,
        "Percentages and the standardised differences of categories come from the printed counts.",
        "P values are rounded up to a fixed grid. A chi-square p value is printed only if it holds "
        "for every table with the same printed counts.",
        "A count is withheld if it covers all but a few of its group.",
        f"A median or quartile needs {checkpoint.rules.threshold} people on each side, judged from "
        "the printed count, and is rounded.",
    ]
    return [table_of(rows, CHARACTERISTICS)]


def _withhold_p_values(rows: list[Row]) -> list[Row]:
    """A test of pooled groups or levels is not the exact table's test."""
    return [row | {"p_value": WITHHELD} if "p_value" in row else row for row in rows]


def _variable_rows(
    people: pl.DataFrame, variable: Variable, split: Split, checkpoint: Checkpoint
) -> list[Row]:
    column, labels = people[variable.column], checkpoint.labels
    rows: Callable[[Crosstab], Iterator[Row]]
    levels = None
    if column.dtype.is_numeric():
        values = numbers_of(column)
        classes = [~np.isnan(values)]
        rows = partial(_quartile_rows, values=values, precision=variable.precision)
    elif column.dtype == pl.Boolean:
        classes, rows = [mask_of(column), mask_of(~column)], _flag_rows
    else:
        levels = _Levels.pooled(people, variable, split, labels)
        classes = levels.classes or [mask_of(column.is_not_null())]
        rows = partial(_level_rows, levels=levels)
        if levels.is_pooled:
            checkpoint.repairs.append(f"{variable.label}: small levels were pooled.")

    def build(withheld: set[Hashable]) -> tuple[Family, tuple[Crosstab, list[Row]]]:
        table = Crosstab(variable.label, split, classes, withheld, labels)
        return table.family, (table, list(rows(table)))

    ladder = [
        ((variable.label, MINIMAL_CORRECTION), f"{variable.label}: a correction was made smaller."),
        ((variable.label, RECORDED), f"{variable.label}: its numbers with a value were withheld."),
        ((variable.label, BY_GROUP), f"{variable.label}: its counts by group were withheld."),
        ((variable.label, WHOLE), f"{variable.label}: its counts were withheld."),
    ]
    applies = {RECORDED: column.dtype.is_numeric(), BY_GROUP: bool(split.parts)}
    ladder = [step for step in ladder if applies.get(step[0][1], True)]
    table, passed = checkpoint.audit.passing(build, lambda _: ladder)
    if levels and len(levels.names) > 1:
        _claim_levels(table, levels, checkpoint.claims)
    return _withhold_p_values(passed) if levels and levels.is_pooled else passed


def _claim_levels(table: Crosstab, levels: _Levels, claims: Claimant) -> None:
    """A model's subgroups may round a level that is printed here as its total less the rest."""
    members = levels.join_classes(levels.classes)
    missing = table.split.parent.members & ~any_of(members)
    groups = [claims.group(mask, table.name) for mask in (*members, missing)]
    claims.split(groups)
    masks = (*levels.join_classes(table.classes), table.missing)
    for group, cells in zip(groups, masks, strict=True):
        claims.told(table.family, cells, Count(group), (table.name, WHOLE))


@dataclass(frozen=True)
class _Levels:
    """Levels pooled until the total can print them, and those pooled until each group can."""

    names: list[str]
    classes: list[np.ndarray]
    """The members of each level that a pool names, and of each pool's unnamed levels together."""
    class_names: list[str]
    class_indices: list[list[int]]
    """For each of `names`, its indices into `classes`."""
    by_group: dict[str, list[int]]
    is_pooled: bool

    def join_classes(self, masks: list[np.ndarray]) -> list[np.ndarray]:
        """Return a mask for each of `names`, from one for each of `classes`."""
        return [any_of([masks[index] for index in indices]) for indices in self.class_indices]

    @classmethod
    def pooled(cls, people: pl.DataFrame, variable: Variable, split: Split, labels: Labels) -> Self:
        levels, text = levels_of(people, variable), people[variable.column].cast(pl.String)
        masks = [mask_of(text == level) & split.parent.members for level in levels]
        pools = pooled([[int(mask.sum())] for mask in masks], labels, variable.ordered)
        members = [any_of([masks[level] for level in pool]) for pool in pools]
        counts = [[int((mask & part.members).sum()) for part in split.parts] for mask in members]
        wider = pooled(counts, labels, variable.ordered) if split.parts else []

        def split_pool(pool: list[int]) -> dict[str, np.ndarray]:
            """The text of a rare level that nobody declared is one person's value."""
            named = {levels[level]: masks[level] for level in sorted(pool)}
            rare = {name for name, mask in named.items() if labels.is_small(mask.sum())}
            if rare <= set(variable.levels):
                return named
            unnamed = any_of([named.pop(name) for name in rare])
            return named | {_UNNAMED: unnamed}

        by_group = {
            listed(split_pool([level for index in pool for level in pools[index]]), "or"): pool
            for pool in (wider if len(wider) > 1 else [])
        }
        parts = [split_pool(pool) for pool in pools]
        ends = list(accumulate(map(len, parts)))
        return cls(
            names=[listed(part, "or") for part in parts],
            classes=[mask for part in parts for mask in part.values()],
            class_names=[name for part in parts for name in part],
            class_indices=[list(range(start, end)) for start, end in pairwise([0, *ends])],
            by_group=by_group,
            is_pooled=len(by_group or pools) < len(levels),
        )


def _flag_rows(table: Crosstab) -> Iterator[Row]:
    missing, recorded = table.show_recorded()
    yes, no = table.classes
    counts = table.correct(table.show(yes, "yes", opposite=no), yes, "yes")
    denominators = [
        known(count.label) if lacking == WITHHELD else group.printed_size - known(lacking)
        for group, count, lacking in zip(table.groups, recorded, missing, strict=True)
    ]
    comparison: Row = {}
    if table.split.parts:
        complements: list[Cell] = [
            max(denominator - n, 0) if isinstance(n, int) and denominator else WITHHELD
            for n, denominator in zip(counts, denominators, strict=True)
        ]
        # A complement is the group's size, less the missing, less the count.
        error, threshold = table.labels.max_error, table.labels.rules.threshold
        most_below = 2 * error + max(error, threshold - 1)
        errors = [(error, error), (most_below, (3 if any(map(known, missing[1:])) else 2) * error)]
        comparison = compare_counts([counts[1:], complements[1:]], errors)
    for cells in zip(table.groups, counts, denominators, missing, strict=True):
        yield _count_row(*cells) | comparison


def _level_rows(table: Crosstab, levels: _Levels) -> Iterator[Row]:
    missing, recorded = table.show_recorded()
    if len(levels.names) < 2:
        for group, lacking in zip(table.groups, missing, strict=True):
            yield _count_row(group, WITHHELD, 0, lacking) | {"note": "Too few people differ."}
        return
    level_cells = levels.join_classes(table.classes)
    _record_pooling(table, levels, level_cells)
    pools = levels.by_group or {name: [index] for index, name in enumerate(levels.names)}
    classes = {name: any_of([level_cells[i] for i in pool]) for name, pool in pools.items()}
    counts = table.show_levels(classes, recorded, split=bool(levels.by_group))
    printed = {name: table.correct(counts[name], cells, name) for name, cells in classes.items()}
    denominators = [
        0 if WITHHELD in column else sum(map(known, column))
        for column in zip(*printed.values(), strict=True)
    ]
    comparison: Row = {}
    if table.split.parts:
        errors = [(table.labels.max_error, table.labels.max_error)] * len(printed)
        comparison = compare_counts([row[1:] for row in printed.values()], errors)
    for name, pool in pools.items():
        shown = {name: printed[name]}
        if len(pool) > 1:
            parts = {f"of which {levels.names[i]}": level_cells[i] for i in pool}
            for part, in_groups in table.show_levels(parts, counts[name], split=False).items():
                shown[part] = table.correct(in_groups, parts[part], part)
        for level, labels in shown.items():
            for cells in zip(table.groups, labels, denominators, missing, strict=True):
                yield _count_row(*cells) | {"level": level} | comparison


def _record_pooling(table: Crosstab, levels: _Levels, level_cells: list[np.ndarray]) -> None:
    """A pool's name says that some of its levels are small, so the audit must protect them."""
    for indices in levels.class_indices:
        table.record_pool({levels.class_names[i]: table.classes[i] for i in indices}, False)
    for name, cells in zip(levels.class_names, table.classes, strict=True):
        if name == _UNNAMED:
            table.family.reaches(cells, 1)
    for pool in levels.by_group.values():
        table.record_pool({levels.names[i]: level_cells[i] for i in pool}, True)


def _quartile_rows(table: Crosstab, values: np.ndarray, precision: float | None) -> Iterator[Row]:
    labels, is_recorded = table.labels, ~np.isnan(values)
    missing, recorded = table.show_recorded()
    counts: list[Cell] = [WITHHELD] * len(recorded)
    if table.shows_recorded:
        fitted = [table.fit(count, table.name) for count in recorded]
        counts = table.correct(fitted, ~table.missing, "recorded")
    fewest = [
        _get_fewest_recorded(*cells, missing[0], labels)
        for cells in zip(table.groups, counts, missing, strict=True)
    ]
    comparison: Row = {}
    if table.split.parts:
        samples = [values[group.true_members & is_recorded] for group in table.split.parts]
        comparison = compare_measurements(samples, labels)
        if min(fewest[1:]) <= 0:
            comparison |= dict.fromkeys(("p_value", STANDARDISED_DIFFERENCE), WITHHELD)
    for group, n, lacking, least in zip(table.groups, counts, missing, fewest, strict=True):
        row: Row = {"group": group.name, "n": n, "percent": EMPTY, "n_missing": lacking}
        for column, fraction in QUARTILES.items():
            row[column] = WITHHELD
            if least * min(fraction, 1 - fraction) >= labels.rules.threshold:
                quantile = np.quantile(values[group.members & is_recorded], fraction)
                row[column] = _rounded(quantile, precision, labels)
        yield row | comparison


def _get_fewest_recorded(
    group: Group, recorded: Cell, missing: Cell, all_missing: Cell, labels: Labels
) -> int:
    """Return a lower bound from printed counts, as a decision on the true count would narrow it."""
    if isinstance(recorded, int):
        return recorded - labels.max_error
    missing = all_missing if missing == WITHHELD else missing
    if missing == WITHHELD:
        return 0
    most_missing = max(known(missing) + labels.max_error, labels.rules.threshold - 1)
    return group.printed_size - labels.max_error - most_missing


def _rounded(value: float, precision: float | None, labels: Labels) -> float:
    return labels.estimate(nearest(value, precision)) if precision else labels.estimate(value, 2)


def _count_row(group: Group, n: Cell, whole: int, missing: Cell) -> Row:
    return {"group": group.name, "n": n, "percent": _percent(n, whole), "n_missing": missing}


def _percent(n: Cell, whole: int) -> float | str:
    if isinstance(n, str):
        return n
    return min(round(100 * n / whole, 1), 100.0) if whole > 0 else WITHHELD
