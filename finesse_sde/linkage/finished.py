"""Writes the derived tables a batch at a time, so that their size is no limit."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from finesse_sde.core.threads import one_ahead
from finesse_sde.settings.rules import Rules


def write_table(path: Path, batches: pa.RecordBatchReader, study_ids: pl.Series) -> None:
    """`batches` are in order of `person`, their first column, which becomes `study_id`."""
    names = study_ids.to_arrow()
    schema = batches.schema.set(0, pa.field("study_id", pa.dictionary(pa.uint32(), names.type)))
    # Words go in as dictionaries, which is quick, and with no Arrow schema come out as text.
    with pq.ParquetWriter(path, schema, store_schema=False, write_statistics=False) as writer:
        for batch in one_ahead(iter(batches)):
            people = batch["person"]
            first, last = people[0], people[-1]
            present = names[first.as_py() : last.as_py() + 1]
            ids = pa.DictionaryArray.from_arrays(pc.subtract(people, first), present)
            writer.write_batch(batch.set_column(0, "study_id", ids))


def with_conditions(
    history: pa.RecordBatchReader, rules: Rules, unknown: Collection[str]
) -> pa.RecordBatchReader:
    """A column for each of the rules' conditions. Those in `unknown` the files cannot show."""
    conditions = {
        f"history_{name}": pl.lit(None, pl.Boolean)
        if name in unknown
        else pl.col("lists").list.contains(f"history_{name}")
        for name in rules.history
    }

    def widened(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[pa.Table]:
        for batch in batches:
            yield pl.DataFrame(batch).with_columns(**conditions).drop("lists").to_arrow()

    schema = next(widened([history.schema.empty_table()])).schema
    batches = (batch for table in widened(history) for batch in table.combine_chunks().to_batches())
    return pa.RecordBatchReader.from_batches(schema, batches)
