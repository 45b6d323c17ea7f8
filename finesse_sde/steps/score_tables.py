"""A batch's table of scores, as it is written and as it is rewritten after an opt-out."""

from pathlib import Path

import polars as pl

from finesse_sde.core.files import remove, replacing, sha256_file
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.core.written_files import WrittenFiles
from finesse_sde.features.qrisk3 import DISCLAIMER
from finesse_sde.reports.patient_summary import MAIN_REASONS, RESEARCH_ONLY, points
from finesse_sde.steps.later_opt_outs import OptOuts

FORMAT_VERSION = 1
UNFINISHED = ".unfinished"
_TABLE = "scores.parquet"
_CSV = "scores.csv"


def write_tables(scores: pl.DataFrame, folder: Path) -> None:
    with replacing(folder / _CSV) as partial:
        _write_readable(scores, partial)
    notices = {"notice": RESEARCH_ONLY, "qrisk3_disclaimer": DISCLAIMER}
    with replacing(folder / _TABLE) as partial:
        scores.write_parquet(partial, metadata={"format_version": str(FORMAT_VERSION)} | notices)


def _write_readable(scores: pl.DataFrame, path: Path) -> None:
    def naming(which: pl.Expr) -> pl.Expr:
        names = pl.col("reasons").list.eval(reason("predictor").filter(which))
        return names.list.join("; ").replace("", None)

    def main_reasons(reasons: list[dict]) -> str:
        return "; ".join(
            f"{each['predictor']}: {each['value'] or 'missing'} ({points(each['change'])} points)"
            for each in reasons
        ).replace("−", "-")

    leading = scores["reasons"].list.head(MAIN_REASONS).to_list()
    readable = scores.with_columns(
        pl.col("^.*risk$").round(4),
        main_reasons=pl.when(pl.col("risk").is_not_null()).then(
            pl.Series(list(map(main_reasons, leading)), dtype=pl.String)
        ),
        outside_training=naming(reason("outside")),
        missing=naming(reason("value").is_null()),
        notice=pl.lit(RESEARCH_ONLY),
    )
    last = ["horizons_disagree", "not_scored", "not_eligible", "page", "notice"]
    write_csv(readable.select(pl.exclude("reasons", *last), *last), path)


def list_scored_ids(directory: Path) -> pl.Series:
    tables = (
        pl.read_parquet(t, columns=["study_id"], glob=False) for t in directory.glob(f"*/{_TABLE}")
    )
    return pl.concat([pl.Series(dtype=pl.String), *(table.to_series() for table in tables)])


def withdraw(folder: Path, opt_outs: OptOuts, written: WrittenFiles) -> None:
    """The Parquet file changes last, so that a killed command leaves the rest to be done again."""
    remove(folder / UNFINISHED)
    for table in sorted(folder.glob(f"*/{_TABLE}")):
        scores = pl.read_parquet(table, glob=False)
        leaving = scores.filter(opt_outs.covers())
        if leaving.is_empty() or any(map(written.is_input, (table, table.with_name(_CSV)))):
            continue
        for partial in table.parent.glob(".partial-*"):
            remove(partial)
        for page in map(table.with_name, leaving["page"].drop_nulls()):
            if written.get_digest(page) is None:
                remove(page)
            else:
                written.discard(page)
        _discard_readable(scores, table.with_name(_CSV), written)
        write_tables(scores.filter(~opt_outs.covers()), table.parent)
        written.record({table.with_name(_CSV): sha256_file(table.with_name(_CSV))})


def _discard_readable(scores: pl.DataFrame, path: Path, written: WrittenFiles) -> None:
    """Discard the CSV file of `scores`. One that the journal lacks is compared with a new copy."""
    if written.get_digest(path) is None:
        copy = path.with_name(f".partial-{path.name}")
        _write_readable(scores, copy)
        written.record({path: sha256_file(copy)})
        copy.unlink()
    written.discard(path)


def reason(field: str) -> pl.Expr:
    return pl.element().struct.field(field)
