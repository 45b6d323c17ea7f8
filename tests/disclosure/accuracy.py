"""Compares each printed count in a pack with the same cell of the exact tables."""

import re
from collections import defaultdict

from finesse_sde.results.tables import SMALL, Tables

KEY_COLUMNS = {
    "Flow": ["reason"],
    "Characteristics": ["heading", "variable"],
    "LifeTables": ["outcome", "grouping", "year"],
    "Reclassification": ["before", "after"],
}


def iterate_count_pairs(released_directory, exact_directory):
    """Yield each cell's location, printed text and true count. Pooled cells are summed."""
    released, exact = Tables(released_directory), Tables(exact_directory)
    for info in released:
        if info.kind not in KEY_COLUMNS or info.name.endswith("_tests"):
            continue
        table = released.text(info.name)
        key_columns = [column for column in KEY_COLUMNS[info.kind] if column in table.columns]
        exact_rows = defaultdict(list)
        for row in exact.text(info.name).to_dicts():
            exact_rows[tuple(row[column] for column in key_columns)].append(row)
        rows = table.to_dicts()
        for row in rows:
            key = tuple(row[column] for column in key_columns)
            candidates = exact_rows[key]
            if key == ("hidden_together",):
                hidden_steps = [(step["reason"],) for step in rows if step["n"] in SMALL]
                candidates = [exact_rows[step][0] for step in hidden_steps]
            for column, cell in row.items():
                if re.fullmatch("n(_.*)?", column) and cell and (cell.isdigit() or cell in SMALL):
                    location = (
                        info.name,
                        *key,
                        *map(row.get, ("group", "level", "to_year")),
                        column,
                    )
                    matches = select_rows(candidates, row, column)
                    if matches is not None:
                        counts = [int(match[column].replace("-", "0")) for match in matches]
                        yield location, cell, sum(counts)


def select_rows(candidates, row, column):
    """Return the exact rows that `row` pools. None if the exact table cannot give their sum."""
    if "group" in row:
        candidates = [other for other in candidates if is_named(other["group"], row["group"])]
    # An exact curve stops with its group's follow-up, so a pool can outlast one of its groups.
    if "year" in row and " or " in row["group"]:
        group_count = len(re.split(", | or ", row["group"]))
        if len(candidates) < group_count and all(c["group"] != row["group"] for c in candidates):
            return None
    if column == "n_missing":
        return list({other["group"]: other for other in candidates}.values())
    if level := row.get("level"):
        if "other levels" in level:
            return None
        level = level.removeprefix("of which ")
        is_exact = any(other["level"] == level for other in candidates)
        candidates = [
            other
            for other in candidates
            if (other["level"] == level if is_exact else is_named(other["level"], level))
        ]
    if "from_year" in row:
        start = int(row["from_year"])
        end = start + 1 if column == "n_entered" else int(row["to_year"])
        candidates = [other for other in candidates if start <= int(other["from_year"]) < end]
    return candidates


def is_named(name, pool):
    return re.search(rf"(^|, | or ){re.escape(name)}($|, | or )", pool) is not None


def find_misstated_counts(released_directory, exact_directory, rules):
    """Return the number of cells compared, and those that break the stated rule."""
    pairs = list(iterate_count_pairs(released_directory, exact_directory))
    misstated = [
        (location, cell, count)
        for location, cell, count in pairs
        if (count >= rules.threshold if cell in SMALL else abs(int(cell) - count) >= rules.round_to)
    ]
    return len(pairs), misstated
