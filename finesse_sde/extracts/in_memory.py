"""A table that its library parses in full before any row is read."""

from collections.abc import Iterator, Mapping

import polars as pl

from finesse_sde.extracts.source import LINE, RowFilter, Source

MAX_CELLS = 50_000_000


class InMemorySource(Source):
    _rows: pl.DataFrame
    """One text column for each heading, in order, then `LINE`."""

    def _batches(
        self, columns: Mapping[str, int], only: RowFilter | None
    ) -> Iterator[pl.DataFrame]:
        requested = {**(only.columns if only else {}), **columns}
        cells = (pl.nth(position).alias(name) for name, position in requested.items())
        yield self._chosen(self._rows.select(LINE, *cells), only)
