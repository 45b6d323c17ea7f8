"""The one gateway to DuckDB. Queries come from `sql/`, and values are always bound."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import duckdb
import polars as pl
import pyarrow as pa

from finesse_sde.core.resources import resource

# DuckDB spills beyond this. Its own default, 80% of the machine, leaves no room for the rest of us.
MEMORY_LIMIT = "1GB"
# Each thread needs a share of that which it cannot spill.
_MOST_THREADS = 4

_BATCH_ROWS = 250_000


class Database:
    """Builds each table from the query of its name, after the tables that the query reads."""

    def __init__(self, parameters: Mapping[str, Any], spill: Path | None = None) -> None:
        self._parameters = parameters
        self._available: set[str] = set()
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "preserve_insertion_order": False,
                "threads": min(_MOST_THREADS, os.cpu_count() or 1),
                # With no folder DuckDB would spill into the working directory.
                "temp_directory": str(spill) if spill else "",
                **({"memory_limit": MEMORY_LIMIT} if spill else {}),
            }
        )
        self._connection.execute("SET enable_progress_bar = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    def add_frame(self, name: str, frame: pl.DataFrame) -> None:
        self._connection.register(name, frame.to_arrow())
        self._available.add(name)

    def add_type(self, name: str, words: Sequence[str]) -> None:
        """Words that are stored as numbers, and sort in the order given."""
        self.add_frame("words", pl.DataFrame({"word": words}).with_row_index())
        self._connection.execute(
            f"CREATE TYPE {name} AS ENUM (SELECT word FROM words ORDER BY index)"
        )

    def add_files(self, name: str, files: Mapping[Path, int], only: int | None) -> None:
        """A view of files of people's rows, or `only` one person's, each with its `file_number`."""
        query = resource("sql", "numbered_rows.sql").read_text(encoding="utf-8")
        # DuckDB reads a path as a pattern, so a bracket in a folder's name must be escaped.
        patterns = [re.sub(r"[\[*?]", r"[\g<0>]", str(file)) for file in files]
        bound = {"files": patterns, "file_numbers": list(files.values()), "one_person": only}
        # A view cannot have parameters, but can read variables.
        for key, value in bound.items():
            self._connection.execute(f"SET VARIABLE {name}_{key} = $value", {"value": value})
        query = re.sub(r"\$(\w+)", rf"getvariable('{name}_\1')", query)
        self._connection.execute(f"CREATE VIEW {name} AS {query}")
        self._available.add(name)

    def build(self, name: str) -> None:
        if name not in self._available:
            query, bound = self._prepare(name)
            kind = "VIEW" if "-- View:" in query else "TABLE"
            self._connection.execute(f"CREATE {kind} {name} AS {query}", bound)
            self._available.add(name)

    def fetch(self, name: str, order_by: str = "ALL") -> pl.DataFrame:
        self.build(name)
        table = self._connection.sql(f"SELECT * FROM {name} ORDER BY {order_by}").pl()
        return table.cast({pl.Enum: pl.String, pl.Categorical: pl.String})

    def stream(self, name: str, order_by: str | None = None) -> pa.RecordBatchReader:
        """A table too large to fetch, which is not kept unless it has been built."""
        query, bound = (f"FROM {name}", {}) if name in self._available else self._prepare(name)
        ordered = f"SELECT * FROM ({query}) ORDER BY {order_by}" if order_by else query
        return self._connection.sql(ordered, params=bound).to_arrow_reader(_BATCH_ROWS)

    def _prepare(self, name: str) -> tuple[str, dict[str, Any]]:
        query = resource("sql", f"{name}.sql").read_text(encoding="utf-8")
        for needed in re.findall(r"(?:FROM|JOIN) (\w+)", query):
            if resource("sql", f"{needed}.sql").exists():
                self.build(needed)
        return query, {key: self._parameters[key] for key in re.findall(r"\$(\w+)", query)}
