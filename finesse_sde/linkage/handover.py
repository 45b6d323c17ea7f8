"""What the hospital sends: a minimised cohort to the TRE, and identifiers to NHS England."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from finesse_sde.contracts.checks import QUARANTINED, RowRule
from finesse_sde.contracts.embedded_coding import embed_coding
from finesse_sde.contracts.predictors import holds_nhs_numbers
from finesse_sde.contracts.register import Register, read_tests
from finesse_sde.contracts.schema import Column, load_contract
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.extracts.source import header_key
from finesse_sde.linkage.eligibility import SITE_REASONS
from finesse_sde.settings.inputs import CohortFile, Input

_FIELDS = {
    "uniquereference": "study_id",
    "studyid": "study_id",
    "nhsno": "nhs_number",
    "nhsnumber": "nhs_number",
    "dateofbirth": "date_of_birth",
    "dob": "date_of_birth",
    "personmindate": "min_date",
    "personmaxdate": "max_date",
    "status": "status",
}


def cohort_for_tre(eligible: pl.DataFrame, excluded: Mapping[str, int]) -> pl.DataFrame:
    """The counts go on every row, so that they survive however the file is saved again."""
    counts = {f"excluded_{reason}": pl.lit(n) for reason, n in excluded.items()}
    contract = load_contract("stress_echo").columns
    clinical = [
        contract.get(name) or Column(name, name, "inferred")
        for name in eligible.drop("study_id", "age", "test_risk").columns
    ]
    rows = eligible.drop("test_risk").with_columns(**counts, people_sent=pl.len())
    return embed_coding(rows, clinical)


def read_cohort(given: Input, extra_predictors: Sequence[str]) -> tuple[Register, dict[str, int]]:
    """The file that `cohort_for_tre` wrote, and the hospital's exclusions."""
    study_id = replace(load_contract("person_keys").columns["study_id"], need="required")
    once = ~pl.col("study_id").str.to_lowercase().is_duplicated() | pl.col("study_id").is_null()
    cohort = read_tests(
        given,
        [study_id, *load_contract("cohort").columns.values()],
        extra_predictors,
        [RowRule("study_id", "must be on one row only", once, QUARANTINED)],
    )
    file, rows = cohort.table.file, cohort.table.rows
    # A program wrote this file, so any unusable row means that it was damaged on the way.
    cohort.table.refuse_if_unusable(tolerate=False)
    if holds_nhs_numbers(rows["study_id"]):
        remedy = "Give the file that `finesse pseudonymise` wrote."
        raise DataRefused(located("It holds NHS numbers.", remedy, file=file, column="study_id"))
    sent = rows["people_sent"].max()
    if isinstance(sent, int) and sent > rows.height:
        problem = f"It has {rows.height:,} of the {sent:,} rows that the hospital wrote."
        remedy = "Copy it again. To take people out, list their study IDs under `opt_outs`."
        raise DataRefused(located(problem, remedy, file=file))
    counts = rows.select(pl.col(f"excluded_{reason}").max().fill_null(0) for reason in SITE_REASONS)
    return cohort, dict(zip(SITE_REASONS, counts.row(0), strict=True))


def cohort_for_nhs_england(
    added: pl.DataFrame, deleted: pl.DataFrame, layout: CohortFile
) -> pl.DataFrame:
    """Return every header of the template, with only the fields that tracing needs filled."""
    headers = find_field_headers(layout.headers)
    is_repeated = len(set(map(header_key, layout.headers))) < len(layout.headers)
    if is_repeated or not {"study_id", "date_of_birth"} <= headers.keys():
        raise UsageError(
            "`linkage.cohort_file.headers` must name each column once, and include "
            "UNIQUE_REFERENCE (or STUDY_ID) and DATE_OF_BIRTH (or DOB)."
        )
    for field in ("min_date", "max_date"):
        if getattr(layout, field) and field not in headers:
            raise UsageError(
                f"`linkage.cohort_file.{field}` needs PERSON_{field.upper()} among the `headers`."
            )
    people = pl.concat(
        [added.with_columns(status=pl.lit("add")), deleted.with_columns(status=pl.lit("delete"))]
    )
    fields = people.with_columns(
        min_date=pl.lit(layout.min_date, pl.Date), max_date=pl.lit(layout.max_date, pl.Date)
    ).with_columns(pl.col(pl.Date).dt.strftime(layout.date_format), empty=pl.lit(None, pl.String))
    return fields.select(
        pl.col(_FIELDS.get(header_key(name), "empty")).alias(name) for name in layout.headers
    )


def find_field_headers(headers: Iterable[str]) -> dict[str, str]:
    """Return the header of each cohort file field that is among `headers`, by our name for it."""
    return {_FIELDS[key]: header for header in headers if (key := header_key(header)) in _FIELDS}


def read_identifiers(path: Path) -> pl.DataFrame:
    """Return the `study_id`, `nhs_number` and `date_of_birth` in one of our outputs, as text.

    A column that the file lacks is null, and a damaged file has no rows.
    """
    empty = pl.DataFrame(
        schema=dict.fromkeys(("study_id", "nhs_number", "date_of_birth"), pl.String)
    )
    try:
        if path.suffix == ".parquet":
            rows = pl.scan_parquet(path, glob=False)
        else:
            rows = pl.scan_csv(path, infer_schema=False, glob=False)
        headers = find_field_headers(rows.collect_schema().names())
        columns = {name: pl.col(headers[name]) for name in headers.keys() & empty.columns}
        return pl.concat([empty, rows.select(**columns).cast(pl.String).collect()], how="diagonal")
    except pl.exceptions.PolarsError:
        return empty
