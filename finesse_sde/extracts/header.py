"""Finds the header among a table's first rows, and flattens a two-row header."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from finesse_sde.extracts.source import header_key, matches

type Row = Sequence[str]

# What pandas writes in the empty cells of a two-row header.
_PLACEHOLDER = re.compile(r"Unnamed: \d+_level_\d")


@dataclass(frozen=True)
class Header:
    row_index: int
    """The index of the header's last row."""
    headings: list[str]
    score: tuple[int, int]
    """The number of known headings, then the number of text cells, which breaks a tie at 0."""


def find_header(rows: Sequence[Row], known: Collection[str]) -> Header:
    """Return the row, or pair of adjacent rows, with the most `known` heading keys."""
    index = max(range(len(rows)), key=lambda index: score_row(rows[index], known))
    candidates = [
        Header(lower_index, headings, score_row(headings, known))
        for lower_index in (index, index + 1)
        if 0 < lower_index < len(rows)
        and (headings := _flatten_rows(rows[lower_index - 1], rows[lower_index], known))
    ]
    single_row = Header(index, list(rows[index]), score_row(rows[index], known))
    return max(candidates, key=lambda header: header.score, default=single_row)


def score_row(row: Row, known: Collection[str]) -> tuple[int, int]:
    if match_count := matches(row, known):
        return match_count, 0
    filled_cells = [cell for cell in row if cell.strip()]
    # Otherwise a data row could outscore a header that has an empty cell.
    return 0, 0 if any(map(_is_numeric, filled_cells)) else len(filled_cells[1:])


def _is_numeric(cell: str) -> bool:
    return re.fullmatch(r"[\W\d]*\d[\W\d]*", cell) is not None


def _flatten_rows(upper_row: Row, lower_row: Row, known: Collection[str]) -> list[str] | None:
    """Return one heading for each column, or None unless the rows form one header."""
    pairs = [
        (_PLACEHOLDER.sub("", upper).strip(), _PLACEHOLDER.sub("", lower).strip())
        for upper, lower in itertools.zip_longest(upper_row, lower_row, fillvalue="")
    ]
    # A heading spans the next column if that has a lower cell only.
    is_spanning = [bool(lower) and not upper for upper, lower in pairs[1:]] + [False]
    is_complete = [
        header_key(upper) in known and not (spans and lower)
        for (upper, lower), spans in zip(pairs, is_spanning, strict=True)
    ]
    below_known = [lower for upper, lower in pairs if header_key(upper) in known]
    if any(map(_is_numeric, below_known)):
        return None
    # A merged cell has its text in the first column only.
    groups = [upper for upper, _ in pairs]
    for index in range(1, len(groups)):
        groups[index] = groups[index] or groups[index - 1]
    groups_by_key: dict[str, set[str]] = {}
    for group, (_, lower) in zip(groups, pairs, strict=True):
        groups_by_key.setdefault(header_key(lower), set()).add(group)
    repeated_keys = {key for key, owners in groups_by_key.items() if key and len(owners) > 1}

    headings, evidence = [], Counter[str]()
    for group, (upper, lower), complete in zip(groups, pairs, is_complete, strict=True):
        combinations = [f"{group} {lower}", f"{lower} {group}"] if group and lower else []
        if combined := [heading for heading in combinations if header_key(heading) in known]:
            headings.append(combined[0])
            evidence["combined"] += header_key(group) != "" and header_key(lower) != ""
        elif not lower or complete:
            headings.append(upper)
            evidence["spanning"] += bool(upper) and not lower
        elif header_key(lower) in known and header_key(lower) not in repeated_keys:
            headings.append(lower)
        else:
            headings.append(f"{group} {lower}".strip())
    has_groups = (
        sum(bool(upper) for upper, _ in pairs) > 1
        and any(lower and not upper for upper, lower in pairs)
        and sum(map(bool, below_known)) <= len(below_known) / 2
        and bool(evidence["spanning"] or repeated_keys)
        and not any(len(cell) > 2 and _is_numeric(cell) for pair in pairs for cell in pair)
    )
    return headings if evidence["combined"] or has_groups else None
