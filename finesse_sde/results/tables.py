"""A folder of CSV tables and their index, which is all that a report reads."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import polars as pl

from finesse_sde.core.spreadsheet import write_csv

INDEX = "index.csv"

SMALL = ("*", "[REDACTED]")
"""A count under the threshold, in each policy's spelling."""
EMPTY = "-"
"""Empty by definition, or beyond follow-up."""
WITHHELD = "[c]"
"""Kept back because it rests on a small count, or would give one away."""
MARKERS = (*SMALL, EMPTY, WITHHELD)

P_FLOOR = 0.0001
"""A released p-value of this means "this or less"."""
P_VALUE_GRID = [
    *(P_FLOOR, 0.00015, 0.0002, 0.0003, 0.0004, 0.0005, 0.0007),
    *(0.001, 0.0015, 0.002, 0.003, 0.004, 0.005, 0.007),
    *(0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.07),
    *(0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0),
]
"""A released table of characteristics rounds each p value up to one of these."""


@dataclass(frozen=True)
class TableInfo:
    name: str
    kind: str
    section: str
    title: str
    description: str
    population: str
    notes: str = ""
    """How disclosure control changed the table, or why it is withheld."""

    @property
    def subject(self) -> str:
        """The outcome and horizon that end a title such as "Risk bands: MACE 3 by 5 years"."""
        return self.title.partition(": ")[2]


class Tables:
    """Exact tables and released tables have the same names and columns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        listed = _read(folder / INDEX).select(part.name for part in fields(TableInfo))
        self._index = {row["name"]: TableInfo(**row) for row in listed.fill_null("").to_dicts()}

    def __contains__(self, name: str) -> bool:
        return name in self._index and (self.folder / f"{name}.csv").is_file()

    def __iter__(self) -> Iterator[TableInfo]:
        """The tables that are here, in the order that they were made."""
        return (info for name, info in self._index.items() if name in self)

    @property
    def absent(self) -> list[TableInfo]:
        """Tables that the gate withheld or a checker rejected."""
        return [info for name, info in self._index.items() if name not in self]

    def info(self, name: str) -> TableInfo:
        return self._index[name]

    def text(self, name: str) -> pl.DataFrame:
        """Every cell as it is printed, markers included. An empty cell is null."""
        return _read(self.folder / f"{name}.csv")

    def numbers(self, name: str) -> pl.DataFrame:
        """The same rows, with columns of numbers as Float64 and their markers as null."""
        return pl.DataFrame([_as_numbers(column) for column in self.text(name)])


def write_tables(tables: Iterable[tuple[TableInfo, pl.DataFrame | None]], folder: Path) -> None:
    """A table that is None is listed in the index, and has no file."""
    folder.mkdir(parents=True, exist_ok=True)
    index = []
    for info, table in tables:
        index.append(asdict(info))
        if table is not None:
            write_csv(table, folder / f"{info.name}.csv")
    schema = {part.name: pl.String for part in fields(TableInfo)}
    write_csv(pl.DataFrame(index, schema=schema), folder / INDEX)


def _read(path: Path) -> pl.DataFrame:
    frame = pl.read_csv(path, infer_schema=False, glob=False)
    return frame.with_columns(pl.all().str.replace(r"^'(\s*[=+\-@])", "$1").replace("", None))


def _as_numbers(column: pl.Series) -> pl.Series:
    numbers = column.cast(pl.Float64, strict=False)
    is_text = numbers.is_null() & column.is_not_null() & ~column.is_in(MARKERS)
    return column if is_text.any() or column.null_count() == len(column) else numbers
