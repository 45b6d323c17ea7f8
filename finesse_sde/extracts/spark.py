"""Scans an extract on Spark, and brings back only the rows that may be the cohort's.

Spark's test of a key is looser than the `RowFilter`'s, which then has the last word. The keys
travel as data in a broadcast join, so they appear in no query plan or log.
"""

import os
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import polars as pl
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from finesse_sde.core.errors import UsageError
from finesse_sde.core.files import remove
from finesse_sde.extracts.delimited import MOST_ODD_ROWS, DelimitedFile, Shape
from finesse_sde.extracts.lines import Lines, ends_lines_with_returns, refuse_long_lines
from finesse_sde.extracts.opening import open_source
from finesse_sde.extracts.parquet import ParquetFile
from finesse_sde.extracts.source import LINE, RowFilter, Source

# Enough of a file's end to hold its last row, whatever notes follow that.
_LAST_LINES = 4


class Spark:
    """Opens extracts on the active session, or else on a new one with the job's settings."""

    def __init__(self, settings: Mapping[str, str], local_folder: Path) -> None:
        session = SparkSession.getActiveSession()
        if session is None:
            # A killed session leaves its files behind.
            remove(local_folder)
            # Spark would otherwise spill to the system's temporary folder, and serve a web page.
            defaults = {
                "spark.local.dir": str(local_folder),
                "spark.ui.enabled": "false",
                "spark.ui.showConsoleProgress": "false",
            }
            # Workers would otherwise run `python3`, which may be another version than ours.
            is_local = settings.get("spark.master", "local").startswith("local")
            versioned_name = f"python{sysconfig.get_python_version()}"
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable if is_local else versioned_name)
            builder = SparkSession.builder.appName("finesse-sde")
            session = builder.config(map={**defaults, **settings}).getOrCreate()
        self._session = session

    def open_file(self, path: Path, known: Collection[str], sheet: str | None) -> Source:
        source = open_source(path, known, sheet)
        if isinstance(source, ParquetFile):
            rows = self._session.read.parquet(_pattern(path))
            return _Rows(path, rows, sql.col("_metadata.row_index") + 1)
        # Spark knows gzip by its name alone, and has no reader for workbooks or zip archives.
        if not source.path.is_file():
            return source
        if isinstance(source, DelimitedFile) and source.gzipped == (path.suffix == ".gz"):
            return _Text(path, known, source.gzipped, self._session)
        return source

    def open_table(self, path: Path, known: Collection[str], sheet: str | None) -> Source:
        """`path` is a table's name in the catalogue."""
        try:
            return _Rows(path, self._session.table(path.name), None)
        except AnalysisException:
            raise UsageError(
                f"Spark's catalogue has no table {path.name} for this account."
            ) from None


class _Rows(Source):
    """Parquet files and tables. A table has no order, so its rows are numbered by content."""

    # A notebook can cancel only the Spark jobs that its own thread started.
    _reads_ahead = False

    def __init__(self, path: Path, rows: DataFrame, line: Column | None) -> None:
        super().__init__(path)
        self._rows, self._line = rows, line
        self.header = rows.columns
        self._check_width(len(self.header))

    def count_values(self, position: int) -> pl.DataFrame:
        return _count_values(self._rows, self._get_cell(position))

    def _get_cell(self, position: int) -> Column:
        quoted = self.header[position].replace("`", "``")
        return sql.col(f"`{quoted}`").cast("string")

    def _batches(
        self, columns: Mapping[str, int], only: RowFilter | None
    ) -> Iterator[pl.DataFrame]:
        assert only
        wanted = {**only.columns, **columns}
        cells = [self._get_cell(position).alias(name) for name, position in wanted.items()]
        line = sql.lit(0) if self._line is None else self._line
        rows = self._rows.select(line.cast("long").alias(LINE), *cells)
        found = _collect(_candidates(rows, only)).sort(LINE, *wanted)
        if self._line is None:
            found = found.with_columns((pl.int_range(pl.len()) + 1).alias(LINE))
        _survey(rows, only)
        self.rows_read = self._rows.count() - found.height
        yield self._chosen(found, only)


class _Text(DelimitedFile):
    _reads_ahead = False

    def __init__(
        self, path: Path, known: Collection[str], gzipped: bool, session: SparkSession
    ) -> None:
        super().__init__(path, known, gzipped)
        self._session = session

    def count_values(self, position: int) -> pl.DataFrame:
        cell = sql.regexp_extract("value", self._dialect.cell_pattern(position), 1)
        text = sql.make_valid_utf8(sql.btrim(cell, sql.lit('"\r')))
        return _count_values(self._read_lines(), text)

    def _read_lines(self) -> DataFrame:
        # Left to itself, Spark also ends a line at a stray carriage return.
        line_end = None if ends_lines_with_returns(self.path, self.gzipped) else "\n"
        return self._session.read.text(_pattern(self.path), lineSep=line_end)

    def _regular_lines(self, only: RowFilter | None) -> Iterator[Lines]:
        assert only
        dialect, text = self._dialect, sql.col("text")
        # Each split's lines are numbered from its start, and the splits then laid end to end.
        lines = self._read_lines().select(
            sql.col("value").alias("text"),
            sql.col("_metadata.file_block_start").alias("split"),
            sql.monotonically_increasing_id().alias("id"),
        )
        unbalanced = _occurrences(text, '"') % 2 == 1
        is_blank = text.rlike(dialect.blank_pattern) & ~unbalanced
        bare = sql.regexp_replace(text, '"[^"]*"', "")
        excess = _occurrences(bare, dialect.separator) + 1 - len(self.header)
        shapes = {
            "rows": ~is_blank,
            "short": ~is_blank & (excess < 0),
            "long": ~is_blank & (excess > 0),
        }
        measures = [sql.min("id").alias("first"), sql.count("*").alias("lines")]
        measures += [sql.count_if(holds).alias(name) for name, holds in shapes.items()]
        splits = _collect(lines.groupBy("split").agg(*measures)).sort("split")
        offset = pl.col("lines").cum_sum() - pl.col("lines") + 1 - pl.col("first")
        offsets = self._session.createDataFrame(
            splits.select("split", offset=offset).rows(), "split long, offset long"
        )
        cells = [
            sql.regexp_extract(text, dialect.cell_pattern(at), 1).alias(name)
            for name, at in only.columns.items()
        ]
        rows = lines.join(sql.broadcast(offsets), "split").where(~is_blank)
        rows = rows.select((sql.col("id") + sql.col("offset")).alias(LINE), text, *cells)
        total = int(splits["lines"].sum())
        at_an_end = ~sql.col(LINE).between(dialect.header_line + 1, total - _LAST_LINES)
        counts = splits.select(list(shapes)).sum().row(0, named=True)
        may_shift = any(only.columns.values()) and counts["short"] + counts["long"] <= MOST_ODD_ROWS
        always = at_an_end | unbalanced | ((excess != 0) & sql.lit(may_shift))
        marks = [holds.alias(name) for name, holds in shapes.items()]
        # Spark passes on a file's bytes unchecked, and Polars trusts them to be UTF-8.
        valid = sql.make_valid_utf8(text).alias("text")
        found = _collect(_candidates(rows, only, always).select(LINE, valid, *marks)).sort(LINE)
        _survey(rows.where(sql.col(LINE) > dialect.header_line), only)
        # The lines that come back are counted as they are read.
        self._shape = Shape(**{name: n - found[name].sum() for name, n in counts.items()})
        found = found.filter(pl.col(LINE) > dialect.header_line).select(LINE, pl.col("text") + "\n")
        refuse_long_lines(self.path, Lines.of(found))
        regular, unfinished = dialect.make_regular(found)
        if regular.height < found.height:
            line = found.join(regular, on=LINE, how="anti")[LINE][0] - unfinished.is_empty()
            self.refuse(
                "A quoted cell runs over the end of a line, which Spark cannot split.",
                "Close the quotation mark, or use `engine: duckdb`.",
                line,
            )
        yield Lines.of(regular)


def _candidates(rows: DataFrame, only: RowFilter, always: Column | None = None) -> DataFrame:
    """Rows whose key is wanted, or is spelt too oddly to tell."""
    keep = sql.lit(False) if always is None else always
    for name, values in only.excluded_values.items():
        is_excluded = sql.btrim(name, sql.lit('"\r')).isin(list(values)).eqNullSafe(True)
        rows = rows.where(keep | ~is_excluded)
    if only.keys is None:
        return rows.where(keep)
    key = sql.col(next(iter(only.columns)))
    keys = rows.sparkSession.createDataFrame(only.keys.to_frame("_key").to_arrow())
    keys = keys.select(_loosely(sql.col("_key")).alias("_key")).distinct()
    is_blank = sql.coalesce(_loosely(key), sql.lit("")) == ""
    is_odd = _loosely(key).rlike("[^a-z0-9_]") | sql.btrim(key, sql.lit('" ')).rlike("^[-_]")
    keep |= sql.col("_key").isNotNull() | is_odd | (is_blank & sql.lit(only.wants_blanks))
    if only.wants_blanks:
        keep |= sql.btrim(key, sql.lit('" ')).rlike('[" ]')
    return (
        rows.join(sql.broadcast(keys), _loosely(key) == sql.col("_key"), "left")
        .where(keep)
        .drop("_key")
    )


def _loosely(key: Column) -> Column:
    return sql.lower(sql.regexp_replace(key, r"""^[\s"'0]+|\.0+"?$|[\s"-]""", ""))


def _survey(rows: DataFrame, only: RowFilter) -> None:
    """Show the filter each distinct value of the columns that it watches besides the key."""
    key, *watched = only.columns or [""]
    if watched:
        values = _collect(rows.groupBy(*watched).agg(sql.min(LINE).alias(LINE))).sort(
            LINE, *watched
        )
        values = values.with_columns(
            pl.col(watched).str.strip_chars('"'), pl.lit(None, pl.String).alias(key)
        )
        only.keep(values)


def _count_values(rows: DataFrame, text: Column) -> pl.DataFrame:
    counts = rows.groupBy(text.alias("text")).agg(sql.count("*").alias("row_count"))
    return _collect(counts).with_columns(pl.lit(None, pl.Int64).alias(LINE))


def _occurrences(text: Column, character: str) -> Column:
    return sql.octet_length(text) - sql.octet_length(sql.replace(text, sql.lit(character)))


def _collect(rows: DataFrame) -> pl.DataFrame:
    return pl.DataFrame(rows.toArrow())


def _pattern(path: Path) -> str:
    """Hadoop reads a path as a pattern, and with no scheme looks on the cluster's own store."""
    escaped = "".join(f"\\{c}" if c in "[]{}*?" else c for c in path.absolute().as_posix())
    return escaped if escaped.startswith("/Volumes/") else f"file:///{escaped.lstrip('/')}"
