"""Numbered and concatenated code columns, as one list of codes for each row."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from finesse_sde.contracts.checks import check_column
from finesse_sde.contracts.schema import Column, Contract
from finesse_sde.extracts.source import LINE

# With this many codes and no fourth character, the codes have been truncated.
_ENOUGH_CODES = 30


@dataclass(frozen=True)
class CodeList:
    """How one file spells a family of codes, such as its diagnoses."""

    slots: list[Column]
    numbered: Mapping[int, str]
    """The column that fills each slot, counted from 1."""
    concatenated: str | None
    """The column that fills the other slots."""

    @property
    def columns(self) -> list[str]:
        return [*self.numbered.values(), *([self.concatenated] if self.concatenated else [])]

    def read(self, cells: pl.DataFrame, file: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """`LINE`, `slot` and `code` for each valid code, and the faults."""
        parts = [pl.LazyFrame(schema={LINE: pl.Int64, "slot": pl.Int64, "text": pl.String})]
        for slot, name in self.numbered.items():
            if cells[name].count():
                filled = cells[[LINE, name]].lazy().drop_nulls()
                text = pl.col(name).cast(pl.String)
                parts.append(filled.select(LINE, slot=pl.lit(slot, pl.Int64), text=text))
        if self.concatenated:
            # A space separates codes only before a letter, so that `I21 4` stays whole.
            text = pl.col(self.concatenated).cast(pl.String)
            text = text.str.replace_all(r"\s*[,;|]\s*|\s+([A-Za-z])", ",$1")
            split = cells.lazy().select(LINE, text=text.str.split(",")).drop_nulls()
            listed = split.select(
                LINE, slot=pl.int_ranges(1, pl.col("text").list.len() + 1), text="text"
            )
            rest = ~pl.col("slot").is_in(list(self.numbered))
            parts.append(listed.explode("slot", "text").filter(rest))
        long = pl.concat(parts).collect()
        values, faults = check_column(long, self.slots[0], file)
        names = {slot: column.name for slot, column in enumerate(self.slots, 1)}
        faults = faults.with_columns(column=pl.lit(f"{names[1]} to {names[len(names)]}"))
        return long.select(LINE, "slot", code=values).drop_nulls(), faults


def find_code_list(contract: Contract, stem: str, given: Collection[str]) -> CodeList:
    """Take each slot from the fullest form that the file has."""
    slots = [c for c in contract.columns.values() if c.family.startswith(f"{stem}_{{")]
    numbered = {slot: column.name for slot, column in enumerate(slots, 1) if column.name in given}
    concatenated = f"{stem}_concat"
    if concatenated not in given:
        short = {slot: f"{stem}_3_{slot:02}" for slot in range(1, len(slots) + 1)}
        numbered = {slot: name for slot, name in short.items() if name in given} | numbered
        concatenated = f"{stem}_3_concat"
    needed = concatenated in given and len(numbered) < len(slots)
    return CodeList(slots, dict(sorted(numbered.items())), concatenated if needed else None)


def is_truncated(codes: CodeList, lengths: Counter[int]) -> bool:
    """Whether the codes have only three characters. `lengths` counts those of each length."""
    first = codes.numbered.get(1) or codes.concatenated or ""
    return "_3_" in first or (lengths.total() >= _ENOUGH_CODES and max(lengths) == 3)
