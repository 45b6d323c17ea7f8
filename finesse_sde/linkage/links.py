"""The keys by which an extract can name the cohort's people."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from finesse_sde.contracts.checks import explaining
from finesse_sde.contracts.headings import describe_missing_column, open_table
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.table import check_table, require_columns
from finesse_sde.contracts.values import exact_nhs_digits, tidy
from finesse_sde.core.errors import DataRefused
from finesse_sde.extracts.source import LINE
from finesse_sde.settings.inputs import Input

KEYS = load_contract("person_keys").columns

# With this many places for each key, the sieve stops about 19 strangers in 20.
_SIEVE_ROOM = 16


@dataclass(frozen=True)
class Links:
    column: str
    table: pl.DataFrame
    """`key`; `person`, the row among the eligible; and `birth`, beside a register's NHS number."""
    heading: str | None = None
    """The key's heading in the bridge, where it is none that we know."""

    @classmethod
    def by_study_id(cls, study_ids: pl.Series) -> Links:
        return cls(
            "study_id", study_ids.str.to_lowercase().to_frame("key").with_row_index("person")
        )

    def keys_of(self, cells: pl.DataFrame, file: str) -> pl.Series:
        text = cells[self.column].cast(pl.String)
        if self.column == "nhs_number":
            with explaining(pl.DataFrame({LINE: cells[LINE], "text": text}), self.column, file):
                return exact_nhs_digits(text)
        return tidy(text).str.to_lowercase() if self.column == "study_id" else tidy(text)

    def holds(self, cells: pl.DataFrame, file: str) -> pl.Series:
        """Whether each row is the cohort's, or might be."""
        # `is_in` would build its table again for every block. The join that follows is exact.
        keys = self.keys_of(cells, file)
        hashes = keys.hash().to_numpy().view(np.int64)
        held = self._sieve[hashes & (len(self._sieve) - 1)]
        likely = hashes[held]
        held[held] = self._hashes.take(self._hashes.searchsorted(likely), mode="clip") == likely
        return pl.Series(held | self.damaged(keys))

    def damaged(self, keys: pl.Series) -> np.ndarray:
        """An extract keyed by study ID is all about the study, so each row must have one."""
        if self.column != "study_id":
            return np.zeros(keys.len(), bool)
        return ~keys.str.contains(KEYS["study_id"].pattern or "").fill_null(False).to_numpy()

    @cached_property
    def _hashes(self) -> np.ndarray:
        return np.sort(self.table["key"].hash().to_numpy().view(np.int64))

    @cached_property
    def _sieve(self) -> np.ndarray:
        sieve = np.zeros(2 ** (_SIEVE_ROOM * len(self._hashes)).bit_length(), bool)
        sieve[self._hashes & (len(sieve) - 1)] = True
        return sieve


def read_bridge(given: Input, study_ids: pl.Series) -> tuple[Links, Receipt]:
    source, positions = open_table(given, KEYS.values())
    file = source.path.name
    require_columns(file, [replace(KEYS["study_id"], need="column")], positions)
    column = next((c for c in ("token_person_id", "nhs_number") if c in positions), None)
    heading = None
    if column is None and len(source.header) == 2:
        column, place = "token_person_id", 1 - positions["study_id"]
        positions[column], heading = place, source.header[place]
    if column is None:
        raise DataRefused(describe_missing_column(file, "token_person_id"))
    cells = source.read({name: positions[name] for name in ("study_id", column)})
    table = check_table(
        file, cells, [replace(KEYS[c], need="required") for c in ("study_id", column)]
    )
    cohort = Links.by_study_id(study_ids).table.rename({"key": "lower"})
    pairs = table.usable.select(key=column, lower=pl.col("study_id").str.to_lowercase())
    linked = pairs.join(cohort, on="lower").drop("lower")
    distinct = linked.unique().sort("key", "person")
    receipt = Receipt.of("bridge", file, source.rows_read, table, keyed_by="study_id")
    receipt.tally |= {"kept": distinct.height, "duplicate": linked.height - distinct.height}
    receipt.tally["not_in_cohort"] = pairs.height - linked.height
    return Links(column, distinct, heading), receipt
