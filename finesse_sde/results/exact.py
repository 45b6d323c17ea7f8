"""Each result as exact tables, for use inside the TRE."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from finesse_sde.results import kinds, rows
from finesse_sde.results.bands import band_rows, reclassification_rows
from finesse_sde.results.characteristics import characteristics_rows
from finesse_sde.results.life_tables import life_table_rows
from finesse_sde.results.members import mask_of, subset_of
from finesse_sde.results.rows import Row, infos_of, table_of
from finesse_sde.results.tables import write_tables


def write_exact_tables(results: Iterable[kinds.Result], folder: Path) -> None:
    tables = (zip(infos_of(result), exact_tables(result), strict=True) for result in results)
    write_tables((pair for pairs in tables for pair in pairs), folder)


def exact_tables(result: kinds.Result) -> list[pl.DataFrame]:
    match result:
        case kinds.AnalystOnly() | kinds.Notes():
            return [result.table]
        case kinds.Flow():
            return [table_of(_flow_rows(result), rows.FLOW)]
        case kinds.Characteristics():
            return [table_of(characteristics_rows(result), rows.CHARACTERISTICS)]
        case kinds.LifeTables():
            found = life_table_rows(result)
            return [table_of(found[part], columns) for part, columns in rows.LIFE_TABLES.items()]
        case kinds.Estimates():
            return [table_of(_estimate_rows(result), rows.estimate_columns(result))]
        case kinds.RiskBands():
            return [table_of(band_rows(result), rows.RISK_BANDS)]
        case kinds.Reclassification():
            return [table_of(reclassification_rows(result), rows.RECLASSIFICATION)]
    raise TypeError(f"{type(result).__name__} has no exact table")


def _flow_rows(result: kinds.Flow) -> list[Row]:
    included, excluded = len(result.people), result.excluded.to_dicts()
    assessed = included + sum(step["n"] for step in excluded)
    return [rows.ASSESSED | {"n": assessed}, *excluded, rows.INCLUDED | {"n": included}]


def _estimate_rows(result: kinds.Estimates) -> Iterator[Row]:
    people = result.people
    for row in result.values.to_dicts():
        members = subset_of(people, row.get("subset"))
        row["n"] = int(members.sum())
        if "event" in people:
            row["n_events"] = int((members & mask_of(people["event"].cast(pl.Int8) == 1)).sum())
        yield row
