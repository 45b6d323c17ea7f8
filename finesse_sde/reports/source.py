"""The tables that a section reads."""

import polars as pl

from finesse_sde.reports.formats import Record
from finesse_sde.results.tables import Tables


class Report(Tables):
    """Tables that remember which were read, so that the rest can be shown plainly."""

    def __init__(self, tables: Tables, exact: bool) -> None:
        super().__init__(tables.folder)
        self.exact = exact
        self.read: dict[str, pl.DataFrame] = {}
        self._records: dict[str, list[Record]] = {}

    def text(self, name: str) -> pl.DataFrame:
        if name not in self.read:
            self.read[name] = super().text(name)
        return self.read[name]

    def records(self, name: str, /, **equal: str) -> list[Record]:
        """The rows whose columns have those values, as printed. An absent table has none."""
        if name not in self:
            return []
        if name not in self._records:
            self._records[name] = self.text(name).fill_null("").to_dicts()
        return [dict(row) for row in self._records[name] if equal.items() <= row.items()]

    def settings(self, name: str) -> dict[str, str]:
        """A table whose first two columns are keys and their values."""
        return {key: value for key, value, *_ in (row.values() for row in self.records(name))}

    def setting(self, name: str, key: str) -> str:
        return self.settings(name).get(key, "")

    def notes(self, *names: str) -> list[str]:
        """What disclosure control did to those tables, for a footnote."""
        notes = (self.info(name).notes for name in names if name in self)
        return list(dict.fromkeys(filter(None, notes)))
