"""Keeps an extract's rows for the cohort, and finds whose each is."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from finesse_sde.contracts.checks import QUARANTINED, check_column, faults_at
from finesse_sde.contracts.extract_rows import ExtractLayout
from finesse_sde.contracts.headings import describe_missing_column, open_table
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.table import IS_QUARANTINED
from finesse_sde.core.errors import DataRefused
from finesse_sde.extracts.delivery import OTR, DeliveredFile, financial_year
from finesse_sde.extracts.opening import Opener
from finesse_sde.extracts.source import LINE, RAGGED, RowFilter, Source
from finesse_sde.linkage.batches import BATCH, BATCH_COLUMN, BatchFilter, refuse_unmapped_batches
from finesse_sde.linkage.links import KEYS, Links
from finesse_sde.settings.inputs import Extract, Input

_MATCHED_BY = {"study_id": "Study ID", "token_person_id": "Person key, through the bridge"}
_BIRTH_DIFFERS = "NHS number, but the date of birth differs: not linked"
_FULL_SHEET = 2**20 - 1


@dataclass(frozen=True)
class Part:
    """Some of a file's rows for the cohort. `rows` and `codes` each have a `person` and `row`."""

    rows: pl.DataFrame
    codes: pl.DataFrame
    faults: pl.DataFrame


class ExtractReader:
    """Reads one file a part at a time, so that memory does not grow with the cohort's rows."""

    def __init__(
        self,
        file: DeliveredFile,
        given: Extract,
        choices: list[Links],
        opener: Opener,
        load_episode_links: Callable[[], Links],
    ) -> None:
        """`load_episode_links` is called only for an `_otr` table with no person key."""
        # An `_otr` table may share the job's `columns` for HES, whose columns include its own.
        contract = load_contract("hes_apc" if file.dataset == OTR else file.dataset)
        columns = {**KEYS, BATCH: BATCH_COLUMN, **contract.columns}
        for links in choices:
            if links.heading:
                columns[links.column] = replace(KEYS[links.column], aliases=[links.heading])
        located = given.model_copy(update={"path": file.full_path})
        self._source, self._positions = open_table(located, columns.values(), False, opener)
        self._file = file
        if file.dataset == OTR:
            for name in sorted({"epikey", "opdate_01"} - self._positions.keys()):
                raise DataRefused(describe_missing_column(file.label, name))
            if not any(links.column in self._positions for links in choices):
                choices = [load_episode_links()]
        self._links = _choose_links(self._source, choices, self._positions)
        self._layout = ExtractLayout(file.dataset, self._positions)
        self._batches = _create_batch_filter(self._source, self._positions, given)
        self._end_dates: list[pl.DataFrame] = []
        self._matches: Counter[str] = Counter()
        self._rows_linked = 0
        keyed_by = None if file.dataset == OTR else self._links.column
        self.receipt = Receipt(file.dataset, file.label, keyed_by=keyed_by)
        """Complete once every part has been read."""

    def parts(self) -> Iterator[Part]:
        links, positions = self._links, self._positions
        names = [links.column, *self._layout.columns]
        if "birth" in links.table.columns and "date_of_birth" in positions:
            names.append("date_of_birth")
        # With no year in its name, a file's years are those of everyone's episodes.
        is_unnamed = self._file.dataset == "hes_apc" and self._file.year is None
        surveyed = ["epiend"] if is_unnamed and "epiend" in positions else []
        if self._batches:
            names.append(BATCH)
            surveyed.append(BATCH)
        only = RowFilter(
            {name: positions[name] for name in (links.column, *surveyed)},
            self._in_cohort,
            links.table["key"],
            wants_blanks=links.column == "study_id",
            excluded_values={BATCH: self._batches.superseded_values} if self._batches else {},
        )
        for cells in self._source.read_parts({name: positions[name] for name in names}, only):
            yield self._link(cells)
        if self._source.rows_read == _FULL_SHEET:
            self._source.refuse(
                "It has exactly as many rows as an Excel sheet holds, so Excel has cut it short.",
                "Use the file as it was delivered.",
            )
        self._complete_receipt()

    def _in_cohort(self, cells: pl.DataFrame) -> pl.Series:
        is_kept, selected = self._links.holds(cells, self._file.label), cells
        if self._batches:
            is_selected = self._batches.is_selected(cells)
            is_kept, selected = is_kept & is_selected.fill_null(True), cells.filter(is_selected)
        if "epiend" in cells.columns:
            self._end_dates.append(selected.select(LINE, text="epiend").unique("text"))
        return is_kept

    def _link(self, cells: pl.DataFrame) -> Part:
        links, label = self._links, self._file.label
        if self._batches:
            # A source returns ragged rows whatever the filter says.
            cells = cells.filter(self._batches.is_selected(cells).fill_null(True))
        keys = links.keys_of(cells, label)
        people, matches = _match(cells, keys, links, label)
        people = people.with_row_index("row", offset=self._rows_linked)
        self._rows_linked += people.height
        self._matches.update(matches)
        # A ragged row, or one whose key is damaged, may be the cohort's although it does not link.
        is_keyless = ~cells[RAGGED] & pl.Series(links.damaged(keys))
        ours = cells.filter(cells[LINE].is_in(people[LINE].implode()) | is_keyless | cells[RAGGED])
        table, codes = self._layout.check(label, ours)
        keyless = cells[[LINE]].filter(is_keyless)
        table = table.with_faults(
            faults_at(keyless, links.column, pl.lit("must be a study ID"), QUARANTINED)
        )
        if self._batches:
            undated = ours.filter(self._batches.is_selected(ours).is_null() & ~ours[RAGGED])
            rule = pl.lit("must be the date of a batch")
            table = table.with_faults(faults_at(undated, BATCH, rule, QUARANTINED))
        self.receipt.add(table)
        if self._file.year and self._file.dataset == "hes_apc":
            self._end_dates.append(table.rows[["epiend"]])
        rows = people.join(table.rows, on=LINE, maintain_order="left").with_columns(
            first_of_line=pl.col(LINE).diff().ne_missing(0)
        )
        return Part(
            rows.rename({LINE: "line", IS_QUARANTINED: "quarantined"}),
            codes.join(people, on=LINE, maintain_order="left_right").drop(LINE),
            table.quarantine,
        )

    def _complete_receipt(self) -> None:
        receipt, layout, year = self.receipt, self._layout, self._file.year
        receipt.rows_read = self._source.rows_read
        tally, receipt.batch = receipt.tally, self._file.batch
        if self._batches:
            receipt.batch = self._batches.selected_batch
            receipt.batch_rows = self._batches.row_counts
            tally["superseded"] = self._batches.superseded_count
        tally["not_in_cohort"] = receipt.rows_read - receipt.checked - tally["superseded"]
        if self._file.dataset == OTR:
            # No rule drops its rows, and they trace nobody.
            tally["kept"] = receipt.checked - tally["quarantined"]
            return
        receipt.matches = dict(sorted(self._matches.items()))
        receipt.birth_mismatches = self._matches[_BIRTH_DIFFERS]
        receipt.available, receipt.empty = layout.available, layout.empty
        receipt.truncated = layout.truncated
        if self._end_dates:
            dates = pl.concat(self._end_dates)
            receipt.years = (
                _named_years(year, dates["epiend"]) if year else _years_of(dates, receipt.file)
            )


def count_rows(file: DeliveredFile, given: Input, opener: Opener) -> int:
    """Count a superseded file, which nothing else is read from."""
    columns = [*KEYS.values(), *load_contract(file.dataset).columns.values()]
    try:
        source, _ = open_table(
            Input(path=file.full_path, sheet=given.sheet), columns, opener=opener
        )
        source.read({}, RowFilter({}, lambda cells: pl.repeat(False, cells.height, eager=True)))
    except DataRefused:
        # A damaged file that has been replaced is no reason to stop.
        return 0
    return source.rows_read


def _create_batch_filter(
    source: Source, positions: dict[str, int], given: Extract
) -> BatchFilter | None:
    """Return None for a file with no batch column, or an empty one."""
    if BATCH not in positions:
        refuse_unmapped_batches(source, positions.values(), given)
        return None
    batch_filter = BatchFilter(source, positions[BATCH], given.batch)
    return batch_filter if batch_filter.row_counts else None


def _choose_links(source: Source, choices: list[Links], positions: dict[str, int]) -> Links:
    for links in choices:
        if links.column in positions:
            return links
    if "nhs_number" in positions:
        source.refuse("It is keyed by NHS number.", "Set `linkage: {keyed_by: nhs_number}`.")
    if "token_person_id" in positions:
        source.refuse(
            "It is keyed by NHS England's own person key.",
            "Give the file that joins it to study IDs, as `linkage: {bridge: FILE}`.",
        )
    raise DataRefused(describe_missing_column(source.path.name, choices[0].column))


def _match(
    cells: pl.DataFrame, keys: pl.Series, links: Links, file: str
) -> tuple[pl.DataFrame, dict[str, int]]:
    """A row for each line and person that link, and the lines matched at each step."""
    found = pl.DataFrame({LINE: cells[LINE], "key": keys})
    step = pl.lit(_MATCHED_BY.get(links.column, "NHS number alone"))
    if "date_of_birth" in cells.columns:
        text = cells.select(LINE, text=pl.when(~pl.col(RAGGED)).then("date_of_birth"))
        found = found.with_columns(theirs=check_column(text, KEYS["date_of_birth"], file)[0])
        ours, theirs = pl.col("birth").dt, pl.col("theirs").dt
        agreeing = pl.sum_horizontal(
            ours.day() == theirs.day(), ours.month() == theirs.month(), ours.year() == theirs.year()
        )
        swapped = (ours.day() == theirs.month()) & (ours.month() == theirs.day())
        step = (
            pl.when(pl.col("theirs").is_null())
            .then(step)
            .when(agreeing == 3)
            .then(pl.lit("NHS number and date of birth"))
            .when((agreeing == 2) | swapped)
            .then(pl.lit("NHS number and part of the date of birth"))
            .otherwise(pl.lit(_BIRTH_DIFFERS))
        )
    found = found.join(links.table, on="key").select(LINE, "person", step=step)
    counts = found.group_by("step").agg(pl.col(LINE).n_unique())
    people = found.filter(pl.col("step") != _BIRTH_DIFFERS).drop("step").sort(LINE, "person")
    return people, dict(counts.rows())


def _named_years(named: int, end_dates: pl.Series) -> list[int]:
    """A stray episode does not vouch for its year, but the name may be the date of extraction."""
    days = end_dates.drop_nulls()
    others = days.filter(~days.is_between(date(named, 4, 1), date(named + 1, 3, 31)))
    if others.len() <= days.len() / 2:
        return [named]
    return [named, *sorted({financial_year(day) for day in others.unique()})]


def _years_of(end_dates: pl.DataFrame, file: str) -> list[int]:
    days, _ = check_column(end_dates, load_contract("hes_apc").columns["epiend"], file)
    return sorted({financial_year(day) for day in days.drop_nulls().unique()})
