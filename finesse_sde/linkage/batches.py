"""Reads a table that stacks whole batches at one of them.

Each file is read at the job's `batch`, or else at its own latest, so that it can be cached alone.
`resolve_batches` then marks as superseded the files that lack the latest batch of the whole table.
A batch ID is `YYYY-MM-DD HH:MM:SS`, and a selection is a prefix of one: usually its day.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from finesse_sde.contracts.checks import check_column
from finesse_sde.contracts.opt_out_columns import find_unread_headings
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.contracts.schema import load_contract
from finesse_sde.extracts.source import LINE, Source, header_key
from finesse_sde.settings.inputs import Input

BATCH = "archived_on"
BATCH_COLUMN = load_contract("batches").columns[BATCH]
MAX_BATCH_COUNT = 5_000

_BATCH_HEADING = re.compile(
    r"(batch|snapshot|archive|extract|extraction|load|ingest|ingestion|production|release|refresh)"
    r"(e?d)?(id|no|number|date|on|at|month|version|timestamp)?"
)
_MAX_UNREADABLE_FRACTION = 0.01
# A latest batch with under half the rows of the one before was not loaded in full.
_MIN_ROWS_TO_COMPARE = 100
_MIN_SIZE_RATIO = 0.5


class BatchFilter:
    """Classifies the rows of one file by their `BATCH` cell, after a pass that counts them."""

    def __init__(self, source: Source, position: int, requested: str | None) -> None:
        self._file_name = source.path.name
        self._batch_ids: dict[str, str | None] = {}
        counts = source.count_values(position)
        if counts.height > MAX_BATCH_COUNT:
            source.refuse(
                f"Column {BATCH} has more than {MAX_BATCH_COUNT:,} values, so it is not a batch.",
                f"Name the batch's column in `columns: {{{BATCH}: Their heading}}`, or remove it.",
            )
        counts = counts.with_columns(batch=self._parse_ids(counts[LINE], counts["text"]))
        unreadable = counts.filter(pl.col("batch").is_null(), pl.col("text").str.contains(r"\d"))
        row_count = int(counts["row_count"].sum())
        if unreadable["row_count"].sum() > _MAX_UNREADABLE_FRACTION * row_count:
            source.refuse(
                f"Column {BATCH} has values that are not dates, so the latest batch is unknown.",
                f"Write them as YYYY-MM-DD, or correct `columns: {{{BATCH}: Their heading}}`.",
                unreadable[LINE][0],
            )
        totals = counts.drop_nulls("batch").group_by("batch").agg(pl.col("row_count").sum())
        self.row_counts: dict[str, int] = dict(totals.sort("batch").rows())
        self._selection = requested or _get_day(max(self.row_counts, default=""))
        superseded = counts.filter(~pl.col("batch").str.starts_with(self._selection))
        self.superseded_values: list[str] = superseded["text"].to_list()
        self.superseded_count = int(superseded["row_count"].sum())

    @property
    def selected_batch(self) -> str | None:
        """The selection, or None if the file has no row of it."""
        has_rows = any(batch.startswith(self._selection) for batch in self.row_counts)
        return self._selection if has_rows else None

    def is_selected(self, cells: pl.DataFrame) -> pl.Series:
        """Return whether each row is in the selected batch: null where its cell is not a date."""
        return self._parse_ids(cells[LINE], cells[BATCH]).str.starts_with(self._selection)

    def _parse_ids(self, lines: pl.Series, text: pl.Series) -> pl.Series:
        cells = pl.DataFrame({LINE: lines, "text": text.cast(pl.String)})
        is_unseen = ~pl.col("text").is_in(list(self._batch_ids))
        unseen = cells.filter(is_unseen).unique("text", keep="first", maintain_order=True)
        if unseen.height:
            days, _ = check_column(unseen, BATCH_COLUMN, self._file_name)
            times = (
                unseen["text"]
                .str.extract(r"(?:[ T]|\d{4}:)(\d\d?:\d\d(?::\d\d)?)")
                .str.replace(r"^(\d+:\d\d)$", "$1:00")
                .str.zfill(8)
            )
            batch_ids = days.cast(pl.String) + " " + times.fill_null("00:00:00")
            self._batch_ids |= dict(zip(unseen["text"], batch_ids, strict=True))
        return cells["text"].replace_strict(self._batch_ids, default=None, return_dtype=pl.String)


def refuse_unmapped_batches(source: Source, positions: Collection[int], given: Input) -> None:
    """Refuse an unread column that may mark batches. It could also date each row's loading."""
    for position, heading in find_unread_headings(source, positions, given).items():
        if not _BATCH_HEADING.fullmatch(header_key(heading)):
            continue
        if source.count_values(position)["text"].replace("", None).count() > 1:
            source.refuse(
                f"Column {position + 1} has several values, and its heading suggests batches.",
                f"If it dates whole copies of the table, give `columns: {{{BATCH}: Its heading}}`, "
                "or keep only the latest copy. Otherwise list it as `unused: [Its heading]`.",
            )


def resolve_batches(
    receipts: Sequence[Receipt], requested: Mapping[str, str | None]
) -> tuple[list[Receipt], list[str]]:
    """Return `receipts` with the files of other batches superseded, and the errors that stop a job.

    `requested` has the job's `batch` for each dataset.
    """
    superseded: list[Receipt] = []
    errors: list[str] = []
    for dataset, selection in requested.items():
        files = [r for r in receipts if r.dataset == dataset and r.rows_read and not r.superseded]
        batched = [file for file in files if file.batch_rows]
        if selection:
            superseded += [file for file in batched if file.batch is None]
            errors += _check_requested_batch(dataset, files)
        elif all(file.issue and len(set(map(_get_day, file.batch_rows))) == 1 for file in batched):
            # Each financial year was delivered by itself, so it has a production date of its own.
            superseded += [f for f in batched if any(_replaces(other, f) for other in batched)]
        else:
            row_counts = sum((Counter(file.batch_rows) for file in batched), Counter[str]())
            superseded += [file for file in batched if file.batch != _get_day(max(row_counts))]
            errors += _check_latest_batch(dataset, row_counts)
        batched_years = {year for file in batched for year in file.years}
        errors += [
            f"{file.file} has no {BATCH}, and covers the same years as files that have, so it is "
            f"another copy of the table. Narrow `inputs.{dataset}.path` to one of them."
            for file in files
            if not file.batch_rows and batched_years.intersection(file.years)
        ]
    replacements = {id(file): _create_superseded_receipt(file) for file in superseded}
    return [replacements.get(id(receipt), receipt) for receipt in receipts], errors


def _get_day(batch_id: str) -> str:
    return batch_id.partition(" ")[0]


def _replaces(later: Receipt, earlier: Receipt) -> bool:
    return str(later.batch) > str(earlier.batch) and not set(later.years).isdisjoint(earlier.years)


def _check_requested_batch(dataset: str, files: Sequence[Receipt]) -> Iterator[str]:
    if unbatched := [file.file for file in files if not (file.batch or file.batch_rows)]:
        yield (
            f"{unbatched[0]}: no row has a date in {BATCH} or ProductionDate. Name the column in "
            f"`columns: {{{BATCH}: Their heading}}`, or remove `inputs.{dataset}.batch`."
        )
    elif files and not any(file.batch for file in files):
        yield (
            f"No row has the {BATCH} that `inputs.{dataset}.batch` names. Correct it, or remove it "
            "to read the latest batch. The validation report lists the batches."
        )


def _check_latest_batch(dataset: str, row_counts: Mapping[str, int]) -> Iterator[str]:
    *earlier, latest = sorted(row_counts)
    if not earlier:
        return
    remedy = f"Choose one with `inputs.{dataset}.batch`. The validation report lists the batches."
    latest_count, previous_count = row_counts[latest], row_counts[earlier[-1]]
    if _get_day(earlier[-1]) == _get_day(latest):
        yield (
            f"`inputs.{dataset}`: the latest day in {BATCH} has several times, which may be "
            f"separate batches or the parts of one. {remedy}"
        )
    elif previous_count >= _MIN_ROWS_TO_COMPARE and latest_count < _MIN_SIZE_RATIO * previous_count:
        yield (
            f"`inputs.{dataset}`: the latest batch in {BATCH} has {latest_count:,} rows and the "
            f"one before has {previous_count:,}, so it is not a whole batch. {remedy}"
        )


def _create_superseded_receipt(file: Receipt) -> Receipt:
    receipt = Receipt(file.dataset, file.file, file.rows_read, issue=file.issue, superseded=True)
    receipt.tally["superseded"], receipt.batch_rows = file.rows_read, file.batch_rows
    return receipt
