"""What every kind of table file offers: a header, and rows of text with their line numbers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal, NoReturn

import polars as pl

from finesse_sde.core.errors import DataRefused, located
from finesse_sde.core.threads import one_ahead

MAX_COLUMNS = 2_000
HEADER_SEARCH_ROWS = 50
HANDFUL = 5
NHS_NUMBER_PATTERN = r"^\d{3}[- ]?\d{3}[- ]?\d{4}$"
PART_ROWS = 50_000

LINE = "_line"
RAGGED = "_ragged"
"""True where a row has the wrong number of cells, so that none can be trusted."""

type TypeHint = Literal["date", "binary"]


@dataclass(frozen=True)
class RowFilter:
    """Chooses rows from a few columns, so that the other rows are never parsed."""

    columns: Mapping[str, int]
    """The key, then any others that `keep` watches."""
    keep: Callable[[pl.DataFrame], pl.Series]
    keys: pl.Series | None = None
    """The keys that `keep` wants, for an engine that cannot call it."""
    wants_blanks: bool = False
    excluded_values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For some of `columns`, values that `keep` rejects, for an engine that cannot call it."""


def spellings_type() -> pl.Categorical:
    """A type for one column, whose spellings are numbered from 0 and are freed with it."""
    return pl.Categorical(pl.Categories.random())


@lru_cache(maxsize=10_000)
def header_key(name: str) -> str:
    """A column name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def matches(cells: Iterable[str | None], known: Collection[str]) -> int:
    """How well a row would do as the header."""
    return len({header_key(cell) for cell in cells if cell}.intersection(known))


def refuse(path: Path, problem: str, remedy: str, line: int | None = None) -> NoReturn:
    raise DataRefused(located(problem, remedy, file=path.name, line=line)) from None


class Source(ABC):
    """A table in a file. Opening it finds the header: the row with most of the `known` names."""

    header: Sequence[str]
    labels: Sequence[str] = ()
    """The description of each column, in a format that stores one."""
    _reads_ahead = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows_read = 0

    def apply_type_hints(self, hints: Mapping[int, TypeHint]) -> None:  # noqa: B027
        """Accept column types by position, for a format whose text depends on the type."""

    def keep_codes(self, position: int, texts: Collection[str]) -> None:  # noqa: B027
        """Read the codes among `texts` as they are, in a format that has value labels."""

    def describe_column(self, position: int) -> str:
        """Return the column's heading, followed by its label if it has one."""
        return " ".join([self.header[position], *self.labels[position : position + 1]]).strip()

    def read(self, columns: Mapping[str, int], only: RowFilter | None = None) -> pl.DataFrame:
        """`LINE`, `RAGGED`, and the cells at the given positions as text, under the given names.

        The text is categorical, which takes a quarter of the memory.
        """
        self.rows_read = 0
        return self._finished(self._batches(columns, only), columns)

    def read_parts(self, columns: Mapping[str, int], only: RowFilter) -> Iterator[pl.DataFrame]:
        """As `read`, in parts that each have enough rows to show how a column is spelt."""
        self.rows_read = 0
        parts = self._parts(columns, only)
        return one_ahead(parts) if self._reads_ahead else parts

    def count_values(self, position: int) -> pl.DataFrame:
        """Return each distinct `text` of a column, with its `row_count` and first `LINE`."""
        counts = [pl.DataFrame(schema={"text": pl.String, "row_count": pl.Int64, LINE: pl.Int64})]

        def count_and_reject(cells: pl.DataFrame) -> pl.Series:
            counts.append(cells.group_by("text").agg(pl.len().alias("row_count"), pl.min(LINE)))
            return pl.repeat(False, cells.height, eager=True)

        self.read({}, RowFilter({"text": position}, count_and_reject))
        totals = pl.concat(counts, how="vertical_relaxed").group_by("text")
        return totals.agg(pl.sum("row_count"), pl.min(LINE)).sort(LINE)

    def _parts(self, columns: Mapping[str, int], only: RowFilter) -> Iterator[pl.DataFrame]:
        waiting: list[pl.DataFrame] = []
        for batch in self._batches(columns, only):
            waiting.append(batch)
            while sum(map(len, waiting)) >= 2 * PART_ROWS:
                rows = pl.concat(waiting)
                waiting = [rows.slice(PART_ROWS)]
                yield self._finished([rows.head(PART_ROWS)], columns)
        yield self._finished(waiting, columns)

    def _finished(self, batches: Iterable[pl.DataFrame], names: Collection[str]) -> pl.DataFrame:
        types = {name: spellings_type() for name in names}
        coded = [batch.cast(pl.Schema(types)) for batch in batches]
        if not coded:
            return pl.DataFrame(schema={LINE: pl.Int64, RAGGED: pl.Boolean, **types})
        rows = pl.concat(coded, rechunk=True)
        return rows.with_columns(self._is_ragged().alias(RAGGED))[[LINE, RAGGED, *names]]

    @abstractmethod
    def _batches(
        self, columns: Mapping[str, int], only: RowFilter | None
    ) -> Iterator[pl.DataFrame]: ...

    def _is_ragged(self) -> pl.Expr:
        return pl.lit(False)

    def refuse(self, problem: str, remedy: str, line: int | None = None) -> NoReturn:
        refuse(self.path, problem, remedy, line)

    def _check_width(self, width: int) -> None:
        if width > MAX_COLUMNS:
            self.refuse(
                f"It has more than {MAX_COLUMNS:,} columns.", "Remove those that the job ignores."
            )

    def _chosen(self, rows: pl.DataFrame, only: RowFilter | None) -> pl.DataFrame:
        """Count a batch that is already parsed, and keep the filter's rows."""
        self.rows_read += rows.height
        return rows.filter(only.keep(rows)) if only else rows
