"""Hands the cohort's rows and the job's rules to the SQL, and collects what it derives."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from finesse_sde.contracts.icd9_causes import ICD10_START, list_cause_codes
from finesse_sde.linkage.database import Database
from finesse_sde.settings.rules import DEATH_OUTCOMES, Rules

LANDMARKS = (0, 1, 3, 5)
# Admissions peak around the index test, so the checks on volume exclude this period.
DAYS_BEFORE_TEST, DAYS_AFTER_TEST = 60, 180

_TABLES = {"hes_apc": "hes_rows", "deaths": "death_rows", "demographics": "demographic_rows"}
_ANY_SLOT = 999
_STATUSES = ("event", "competing_death", "censored", "event_free", "not_at_risk")
_NO_DEMOGRAPHICS = pl.Schema(
    {
        "person": pl.UInt32,
        "row_id": pl.Int64,
        "file_number": pl.Int64,
        "line": pl.Int64,
        "first_of_line": pl.Boolean,
        "quarantined": pl.Boolean,
        "derived_rfr": pl.String,
        "rfr_pds_bus_eff_from": pl.Date,
        "death_notification_status": pl.String,
        "formal_death": pl.Boolean,
        "notified_death_date": pl.Date,
    }
)
_OTR_SCHEMAS = {
    "rows": pl.Schema(
        {"row_id": pl.Int64, "person": pl.UInt32, "epikey": pl.String, "quarantined": pl.Boolean}
    ),
    "codes": pl.Schema({"row_id": pl.Int64, "slot": pl.Int64, "opdate": pl.Date}),
}

COUNT_LABELS = {
    "episodes": "Hospital episodes used",
    "stays": "Hospital stays that they form",
    "unfinished": "Episodes dropped as unfinished",
    "repeated": "Episodes dropped as repeats",
    "after_death": "Episodes dropped for starting after the death",
    "quarantined": "Rows of the extracts quarantined",
    "reregistered": "Further registrations of a death set aside",
    "dated_by_registration": "Deaths dated by their registration",
    "unregistered": "Deaths known only from a hospital episode",
    "unconfirmed_deaths": "People censored at a notified death that no record confirms",
    "left_england": "People who left England during follow-up",
    "other_removals": "People followed past a removal that does not end follow-up",
    "unknown_removal_reasons": "People followed past a removal for an unknown reason",
    "informal_deaths": "People followed past an informal notification of death",
    "spanning_stays": "Stays that span the index test",
    "events_in_spanning_stays": "Events from the day of the test on in such stays, not counted",
}


@dataclass(frozen=True)
class LinkedRows:
    """The files that the reading steps left, and how far the extracts run."""

    eligible: Path
    files: Sequence[tuple[str, Path]]
    """Each file's dataset and folder. Its place here is its `file_number`."""
    covered_years: Collection[int]
    hes_complete_to: date
    deaths_complete_to: date
    assume_traced: bool
    otr_directories: Sequence[Path] = ()
    """The directory of each file of the `_otr` table."""

    def parts(self, table: str, *datasets: str) -> dict[Path, int]:
        """The stored parts of `rows` or `codes`, each with its `file_number`."""
        return {
            part: number
            for number, (dataset, folder) in enumerate(self.files)
            if dataset in datasets
            for part in sorted(folder.glob(f"{table}-*.parquet"))
        }


class Derivation(Database):
    """The SQL knows a `person` by their row among the eligible. Fetching adds the study ID."""

    study_ids: pl.Series

    def fetch(self, name: str, order_by: str = "ALL") -> pl.DataFrame:
        table = super().fetch(name, order_by)
        if "person" not in table.columns:
            return table
        return table.insert_column(0, self.study_ids.gather(table["person"]))


@contextmanager
def deriving(
    rows: LinkedRows,
    rules: Rules,
    outcomes: Sequence[str],
    spill: Path | None,
    only: int | None = None,
) -> Iterator[Derivation]:
    """A database from which any table in `sql/` can be fetched, for everyone or `only` one."""
    with Derivation(_parameters(rows, rules), spill) as database:
        eligible = pl.read_parquet(rows.eligible, columns=["study_id", "se_date"], glob=False)
        database.study_ids = eligible["study_id"]
        tests = eligible.drop("study_id").with_row_index("person")
        database.add_frame("eligible", tests if only is None else tests.slice(only, 1))
        for dataset, table in _TABLES.items():
            if parts := rows.parts("rows", dataset):
                database.add_files(table, parts, only)
            else:
                database.add_frame(table, _NO_DEMOGRAPHICS.to_frame())
        database.add_files("codes", rows.parts("codes", *_TABLES), only)
        for table, schema in _OTR_SCHEMAS.items():
            parts = {
                part: number
                for number, directory in enumerate(rows.otr_directories)
                for part in sorted(directory.glob(f"{table}-*.parquet"))
            }
            if parts:
                database.add_files(f"otr_{table}", parts, only)
            else:
                database.add_frame(f"otr_{table}", schema.to_frame())
        for name, frame in _rule_tables(rules, outcomes).items():
            database.add_frame(name, frame)
        database.add_type("status", _STATUSES)
        database.add_type("outcome_name", sorted(outcomes))
        database.add_type("window_name", [label for *_, label in _windows(rules)])
        yield database


def _windows(rules: Rules) -> list[tuple[int, int, str]]:
    return [(start, end, f"{start}-{end}") for start, end in rules.window_years]


def _parameters(rows: LinkedRows, rules: Rules) -> dict[str, object]:
    return {
        **rules.stays.model_dump(),
        **{f"mi_{name}": value for name, value in rules.mi},
        **{f"stroke_{name}": value for name, value in rules.stroke},
        "leaving_reasons": rules.leaving_reasons,
        "continuing_reasons": [
            reason for reason in rules.continuing_reasons if reason not in rules.leaving_reasons
        ],
        "icd10_start": ICD10_START,
        "count_in_index_stay": rules.count_in_index_stay,
        "look_back_years": rules.look_back_years,
        "covered_years": sorted(rows.covered_years),
        "hes_complete_to": rows.hes_complete_to,
        "deaths_complete_to": rows.deaths_complete_to,
        "assume_traced": rows.assume_traced,
        "days_before_test": DAYS_BEFORE_TEST,
        "days_after_test": DAYS_AFTER_TEST,
    }


def _rule_tables(rules: Rules, outcomes: Sequence[str]) -> Mapping[str, pl.DataFrame]:
    def table(rows: Sequence[tuple[object, ...]], **schema: type) -> pl.DataFrame:
        return pl.DataFrame(rows, schema=schema, orient="row")

    admissions = [(name, r.emergency, r.without_mi) for name, r in rules.admissions.items()]
    parts = [(o, e, e not in DEATH_OUTCOMES) for o in outcomes for e in rules.events_of(o)]
    # A non-fatal MI is an MI, so it is blanked with it.
    blanking = {"nonfatal_mi": rules.blanking_days.get("mi"), **rules.blanking_days}
    return {
        "code_lists": table(_code_lists(rules), list=str, system=str, prefix=str, last_slot=int),
        "admission_rules": table(admissions, event=str, emergency_only=bool, without_mi=bool),
        "outcome_events": table(parts, outcome=str, event=str, needs_hospital=bool),
        "blanking": table(list(blanking.items()), event=str, blanking_days=int),
        "window_years": table(_windows(rules), from_year=int, to_year=int, label=str),
        "landmarks": table([(years,) for years in LANDMARKS], landmark=int),
    }


def _code_lists(rules: Rules) -> list[tuple[str, str, str, int]]:
    """Each list's name, code system, prefixes and the last position in which a code counts."""
    last_slot = {"primary": 1, "any": _ANY_SLOT}
    mi, stroke = rules.mi, rules.stroke
    lists = [
        ("cv_death", "cause", list_cause_codes(rules.cv_death), 0),
        ("mi", "cause", list_cause_codes(mi), mi.certificate_mentions),
        ("stroke", "cause", list_cause_codes(stroke), _ANY_SLOT),
        ("mi", "diagnosis", mi.codes, last_slot[mi.position]),
        ("mi_recurrence", "diagnosis", mi.recurrence_codes, last_slot[mi.position]),
        ("mi_anywhere", "diagnosis", mi.codes, _ANY_SLOT),
        ("stroke", "diagnosis", stroke.codes, last_slot[stroke.position]),
    ]
    for name, admission in rules.admissions.items():
        system = "diagnosis" if admission.diagnoses else "procedure"
        codes = admission.diagnoses or admission.procedures
        lists.append((f"admission:{name}", system, codes, last_slot[admission.position]))
    for name, history in rules.history.items():
        lists.append((f"history_{name}", "diagnosis", history.diagnoses, _ANY_SLOT))
        lists.append((f"history_{name}", "procedure", history.procedures, _ANY_SLOT))
    return [(name, system, code, last) for name, system, codes, last in lists for code in codes]
