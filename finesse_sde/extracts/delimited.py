"""Delimited text. Only the wanted lines are parsed, so memory does not grow with the file."""

import csv
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from finesse_sde.core.threads import one_ahead
from finesse_sde.extracts.cells import Cells
from finesse_sde.extracts.dialect import Dialect
from finesse_sde.extracts.lines import COPY_AGAIN, MAX_LINE_BYTES, Lines, read_blocks
from finesse_sde.extracts.source import HANDFUL, LINE, RowFilter, Source

# A row of the wrong width may have its key in another column, so it is kept to be quarantined.
# Where there are more than this, the cohort's own rows will show whether they are damaged.
MOST_ODD_ROWS = 1000

_BATCH_BYTES = 16 * 2**20


@dataclass
class Shape:
    """A file's rows, counted to tell a writer that drops or adds empty cells from damage."""

    rows: int = 0
    short: int = 0
    long: int = 0
    short_last_line: int | None = None

    @property
    def is_trimmed(self) -> bool:
        return self.short > max(1, min(HANDFUL + self.rows / 100, self.rows / 2))

    @property
    def is_padded(self) -> bool:
        return self.long > self.rows / 2


class DelimitedFile(Source):
    def __init__(self, path: Path, known: Collection[str], gzipped: bool) -> None:
        super().__init__(path)
        self.gzipped = gzipped
        head = next(read_blocks(path, gzipped, MAX_LINE_BYTES), None)
        if head is None:
            self.refuse("The file is empty.", COPY_AGAIN)
        if (head.data[:100] == 0).sum() > 2:
            self.refuse(
                'This is not UTF-8 text; it may be UTF-16 (Excel\'s "Unicode Text").',
                'Save it as "CSV UTF-8" or as a workbook.',
            )
        self._dialect = Dialect.find(path, head.frame, known)
        self.header = self._dialect.header
        self.separator = self._dialect.separator
        self._check_width(len(self.header))
        self._first_lines = head.after(self._dialect.header_line).frame["text"].to_list()

    def sample_rows_with_row_names(self) -> list[list[str]]:
        """Return the first rows if each has one cell too many, and a unique first cell."""
        lines = ([text.replace("\r", "")] for text in self._first_lines)
        rows = [next(csv.reader(line, delimiter=self._dialect.separator)) for line in lines]
        rows = [row for row in rows if row[1:]]
        wide_rows = [row for row in rows if len(row) == len(self.header) + 1]
        is_unique = len({row[0] for row in wide_rows}) == len(wide_rows)
        return wide_rows if is_unique and len(wide_rows) > len(rows) / 2 else []

    def skip_row_names(self) -> None:
        """Align the first heading with each row's second cell."""
        self._dialect = replace(self._dialect, header=["", *self.header])
        self.header = self._dialect.header

    def _batches(
        self, columns: Mapping[str, int], only: RowFilter | None
    ) -> Iterator[pl.DataFrame]:
        self._shape = Shape()
        waiting: list[Lines] = []
        for lines in self._regular_lines(only):
            if kept := self._rows_among(lines, only):
                waiting.append(kept)
            if sum(len(part.data) for part in waiting) >= _BATCH_BYTES:
                yield self._parse(Lines.joined(waiting), columns)
                waiting.clear()
        if self._shape.short_last_line and not self._shape.is_trimmed:
            problem = "The last row is incomplete, so the file was cut short."
            self.refuse(problem, COPY_AGAIN, self._shape.short_last_line)
        if waiting:
            yield self._parse(Lines.joined(waiting), columns)
        self.rows_read = self._shape.rows

    def _regular_lines(self, only: RowFilter | None) -> Iterator[Lines]:
        """The lines below the header, with each row on one line and its quotes in order."""
        unfinished = pl.DataFrame(schema={LINE: pl.Int64, "text": pl.String})
        for block in one_ahead(read_blocks(self.path, self.gzipped)):
            lines = block.after(self._dialect.header_line)
            if not unfinished.is_empty() or not self._dialect.all_regular(lines):
                regular, unfinished = self._dialect.make_regular(
                    pl.concat([unfinished, lines.frame])
                )
                lines = Lines.of(regular)
            yield lines
        if not unfinished.is_empty():
            self._dialect.refuse_quote(unfinished[LINE][0])

    def _rows_among(self, lines: Lines, only: RowFilter | None) -> Lines:
        """Count the lines that are rows, and keep those that the filter wants."""
        cells = Cells(lines, self._dialect.separator)
        keep = ~self._dialect.is_filler(lines, cells.widths)
        excess = cells.widths - len(self.header)
        if keep.any():
            last = np.flatnonzero(keep)[-1]
            self._shape.short_last_line = lines.numbers[last] if excess[last] < 0 else None
        self._shape.rows += int(keep.sum())
        self._shape.short += int((keep & (excess < 0)).sum())
        self._shape.long += int((keep & (excess > 0)).sum())
        if only:
            watched = {name: cells.at(position) for name, position in only.columns.items()}
            rows = pl.DataFrame({LINE: lines.numbers, **watched})
            odd = keep & (excess != 0)
            may_shift = any(only.columns.values()) and odd.sum() <= MOST_ODD_ROWS
            keep[keep] = only.keep(rows if keep.all() else rows.filter(keep)).to_numpy()
            keep |= odd & may_shift
        return lines.filter(keep)

    def _parse(self, lines: Lines, columns: Mapping[str, int]) -> pl.DataFrame:
        """The cells, with how many each row has too many, and how many empty ones end it."""
        separator = self._dialect.separator
        header = separator.join(map(str, range(len(self.header)))) + "\n"
        cells = pl.read_csv(
            header.encode() + lines.data.data,
            separator=separator,
            columns=[str(position) for position in sorted(set(columns.values()))] or ["0"],
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        excess = pl.Series(Cells(lines, separator).widths - len(self.header))
        odd = pl.when(pl.col("_excess") != 0).then("text")
        shapes = lines.frame.with_columns(_excess=excess).select(
            LINE, "_excess", _spare=self._dialect.empty_cells_at_end(odd)
        )
        return shapes.hstack([cells[str(at)].alias(name) for name, at in columns.items()])

    def _is_ragged(self) -> pl.Expr:
        excess, spare = pl.col("_excess"), pl.col("_spare")
        trimmed = (excess < 0) & (spare == 0) & self._shape.is_trimmed
        padded = (excess > 0) & (spare >= excess) & self._shape.is_padded
        return (excess != 0) & ~(trimmed | padded).fill_null(False)
