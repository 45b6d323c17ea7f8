"""The exact table of characteristics."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from finesse_sde.results.kinds import EVERYONE, Characteristics, Variable
from finesse_sde.results.members import groups_of, levels_of, mask_of, numbers_of
from finesse_sde.results.rows import (
    PEOPLE,
    QUARTILES,
    STANDARDISED_DIFFERENCE,
    Row,
    chi_square_p,
    rank_test,
    share,
)
from finesse_sde.results.tables import EMPTY
from finesse_sde.stats.standardised_differences import compare_means, compare_proportions

Groups = dict[str, np.ndarray]


def characteristics_rows(result: Characteristics) -> Iterator[Row]:
    people = result.people
    groupings = [result.grouping] if result.grouping else []
    groups = {name: mask for _, name, mask in groups_of(people, groupings)}
    for name, mask in groups.items():
        n = int(mask.sum())
        yield {"variable": PEOPLE, "group": name, "n": n, "percent": 100 * share(n, len(people))}
    for variable in result.variables:
        shown = {variable.within: groups[variable.within]} if variable.within else groups
        column = people[variable.column]
        if column.dtype.is_numeric():
            rows = _quartile_rows(numbers_of(column), shown)
        else:
            rows = _count_rows(column, _levels(people, variable), shown)
        for row in rows:
            yield {"heading": variable.heading, "variable": variable.label} | row


def _levels(people: pl.DataFrame, variable: Variable) -> dict[str | None, np.ndarray]:
    column = people[variable.column]
    if column.dtype == pl.Boolean:
        return {None: mask_of(column)}
    text = column.cast(pl.String)
    return {level: mask_of(text == level) for level in levels_of(people, variable)}


def _quartile_rows(values: np.ndarray, groups: Groups) -> Iterator[Row]:
    samples = {name: values[mask & ~np.isnan(values)] for name, mask in groups.items()}
    compared = [sample for name, sample in samples.items() if name != EVERYONE]
    test: Row = {}
    if len(compared) > 1:
        test = rank_test(compared) | {STANDARDISED_DIFFERENCE: compare_means(compared)}
    for name, sample in samples.items():
        missing = int(groups[name].sum()) - len(sample)
        row = {"group": name, "n": len(sample), "percent": EMPTY, "n_missing": missing}
        for column, fraction in QUARTILES.items():
            row[column] = np.quantile(sample, fraction) if len(sample) else EMPTY
        yield row | test


def _count_rows(
    column: pl.Series, levels: dict[str | None, np.ndarray], groups: Groups
) -> Iterator[Row]:
    known = mask_of(column.is_not_null())
    classes = [levels[None], known & ~levels[None]] if None in levels else list(levels.values())
    compared = [mask for name, mask in groups.items() if name != EVERYONE]
    test: Row = {}
    if len(compared) > 1 and classes:
        counts = [[(members & mask).sum() for mask in compared] for members in classes]
        test = {"test": "Chi-square", "p_value": chi_square_p(counts)}
        test[STANDARDISED_DIFFERENCE] = compare_proportions(counts)
    for level, members in levels.items():
        for name, mask in groups.items():
            n = int((members & mask).sum())
            yield test | {
                "level": level,
                "group": name,
                "n": n,
                "percent": 100 * share(n, (known & mask).sum()),
                "n_missing": int((~known & mask).sum()),
            }
