"""Writes made-up people as a register and extracts, and reads back what a job made of them."""

import csv
import hmac
import itertools
from datetime import date, timedelta

import polars as pl
import yaml

from finesse_sde.extracts.delivery import financial_year
from tests.linkage.histories import DEATHS_END, HES_END, Episode, Person

KEY = bytes(range(32))
HES_COLUMNS = (
    "EPIKEY EPISTAT EPIORDER ADMIDATE EPISTART EPIEND ADMIMETH ADMISORC DISDEST DISMETH PROCODE5 "
    "DIAG_4_01 DIAG_4_02 OPERTN_4_01 OPERTN_4_02 OPDATE_01 OPDATE_02"
)
DEATH_COLUMNS = (
    "REG_DATE_OF_DEATH REG_DATE S_UNDERLYING_COD_ICD10 S_COD_CODE_1 S_COD_CODE_2 S_COD_CODE_3"
)


def nhs_numbers():
    for stem in map(str, itertools.count(999_000_001)):
        check = (
            -sum(int(digit) * weight for digit, weight in zip(stem, range(10, 1, -1), strict=True))
            % 11
        )
        if check < 10:
            yield f"{stem}{check}"


def study_id(number):
    return hmac.new(KEY, number.encode(), "sha256").hexdigest()[:32]


def with_mi(day=date(2012, 5, 15)):
    return Person(episodes=[Episode(day, day + timedelta(3), ["I210"], admitted=day)])


class Delivery:
    """Tables of text that a test may alter before `save`."""

    def __init__(self, folder, people, yearly=False, hes_end=HES_END, deaths_end=DEATHS_END):
        self.folder, self.people = folder, dict(zip(nhs_numbers(), people, strict=False))
        self.ids = [study_id(number) for number in self.people]
        self.job = {
            "name": "study",
            "key_file": "site.key",
            "inputs": {
                "stress_echo": {"path": "register.csv"},
                "hes_apc": {"path": "HES_APC*", "complete_to": hes_end},
                "deaths": {"path": "deaths.txt", "complete_to": deaths_end},
                "demographics": {"path": "demographics.txt"},
            },
        }
        keyed = list(zip(self.ids, people, strict=True))
        register = [[n, p.born, p.tested, "F"] for n, p in self.people.items()]
        self.tables = {
            "register.csv": _table("nhs_number date_of_birth se_date sex", register),
            "deaths.txt": _table(
                f"STUDY_ID {DEATH_COLUMNS}", [[i, *_death(d)] for i, p in keyed for d in p.deaths]
            ),
            "demographics.txt": _table(
                "STUDY_ID DERIVED_RFR RFR_PDS_BUS_EFF_FROM DERIVED_FOR_DODYM",
                [[i, *_list_demographics_cells(p)] for i, p in keyed if p.traced],
            ),
        }
        episodes = [(i, e) for i, p in keyed for e in p.episodes]
        years = range(financial_year(min(p.tested for p in people)), financial_year(hes_end) + 1)
        for year in years if yearly else [None]:
            rows = [[i, *_episode(e)] for i, e in episodes if year in (None, financial_year(e.end))]
            self.tables[f"HES_APC_{year}99.txt" if year else "HES_APC.txt"] = _table(
                f"STUDY_ID {HES_COLUMNS}", rows
            )

    def alter(self, name, **columns):
        self.tables[name] = self.tables[name].with_columns(**columns)

    def save(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "site.key").write_text(KEY.hex())
        for name, table in self.tables.items():
            table.write_csv(self.folder / name, separator="," if name.endswith("csv") else "|")
        (self.folder / "job.yaml").write_text(yaml.safe_dump(self.job))
        return self.folder / "job.yaml"

    @property
    def work(self):
        return self.folder / "work" / self.job["name"]

    def result(self, name):
        return pl.read_parquet(self.work / "restricted" / f"{name}.parquet", glob=False)

    def rows_of(self, path):
        with (self.work / path).open() as file:
            return list(csv.DictReader(file))


def small_delivery(folder, people):
    """Three years of files, which keeps a test quick."""
    return Delivery(
        folder, people, yearly=True, hes_end=date(2013, 3, 31), deaths_end=date(2013, 3, 31)
    )


def _table(columns, rows):
    cells = [[str(cell) if cell else None for cell in row] for row in rows]
    return pl.DataFrame(cells, schema=dict.fromkeys(columns.split(), pl.String), orient="row")


def _padded(values, length):
    return [*values, *[None] * length][:length]


def _compact(day):
    return day and f"{day:%Y%m%d}"


def _list_demographics_cells(person):
    reason, day = person.removal
    return [reason, _compact(day), person.formal_death and f"{person.formal_death:%Y%m}"]


def _death(death):
    return [
        _compact(death.died),
        _compact(death.registered),
        death.cause,
        *_padded(death.mentions, 3),
    ]


def _episode(e):
    return [
        *(e.key, e.status, e.order, e.admitted or "1800-01-01", e.start, e.end),
        *(e.method, e.source, e.destination, e.discharge, e.provider),
        *_padded(e.diagnoses, 2),
        *_padded([code for code, _ in e.procedures] or ["-"], 2),
        *_padded([day or "1801-01-01" for _, day in e.procedures], 2),
    ]
