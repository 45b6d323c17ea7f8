"""The account of reading one file: counts and rules, and no values."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from finesse_sde.core.files import read_json, write_json

if TYPE_CHECKING:
    from finesse_sde.contracts.table import Table

FATES = ("kept", "superseded", "duplicate", "not_in_cohort", "dropped_by_rule", "quarantined")


@dataclass
class Receipt:
    dataset: str
    file: str
    rows_read: int = 0
    tally: dict[str, int] = field(default_factory=lambda: dict.fromkeys(FATES, 0))
    """What became of the rows read. It adds up to `rows_read` once the rules have run."""
    keyed_by: str | None = None
    checked: int = 0
    """The rows that were converted and checked: in an extract, the cohort's."""
    unusable: int = 0
    faults: list[dict[str, Any]] = field(default_factory=list)
    missing: dict[str, int] = field(default_factory=dict)
    """Empty cells among the checked rows, for each column that the file has."""
    available: list[str] = field(default_factory=list)
    truncated: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    """Columns that every row should fill, and none does."""
    matches: dict[str, int] = field(default_factory=dict)
    birth_mismatches: int = 0
    years: list[int] = field(default_factory=list)
    """The financial years that the file is named for, or else has episodes ending in."""
    issue: int | None = None
    superseded: bool = False
    batch: str | None = None
    """The batch that was read, if the file has batches."""
    batch_rows: dict[str, int] = field(default_factory=dict)
    """The number of rows in each of its batches."""
    excluded: dict[str, int] = field(default_factory=dict)
    """For a register or cohort: the people left out at the site, by reason."""
    readings: list[dict[str, Any]] = field(default_factory=list)
    """For a register or cohort: how each column was read."""
    remarks: list[str] = field(default_factory=list)
    refusal: str | None = None

    @classmethod
    def of(
        cls, dataset: str, file: str, rows_read: int, table: Table, keyed_by: str | None = None
    ) -> Self:
        receipt = cls(dataset, file, rows_read, keyed_by=keyed_by, available=list(table.given))
        receipt.readings = [reading.as_row() for reading in table.readings]
        receipt.add(table)
        return receipt

    def add(self, table: Table) -> None:
        """Count the next of the file's rows."""
        self.checked += table.rows.height
        self.unusable += table.unusable
        self.faults = table.fault_counts(earlier=self.faults)
        for name in table.given:
            self.missing[name] = self.missing.get(name, 0) + table.rows[name].null_count()
        self.tally["quarantined"] += table.quarantined

    @property
    def has_linked_rows(self) -> bool:
        """Whether this is an extract whose rows the rules read."""
        return self.keyed_by is not None and self.dataset != "bridge"

    def save(self, path: Path) -> None:
        write_json(path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**read_json(path))
