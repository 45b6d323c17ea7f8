"""The tables of NHS England's Secure Data Environment, and zipped deliveries."""

import zipfile
from datetime import date

import polars as pl
import pytest

from tests.commands import finesse
from tests.linkage.delivery import Delivery
from tests.linkage.histories import Death, Episode, Person
from tests.linkage.verdicts import get_end_dates, get_refusal, read_end_dates, read_tallies

HES, OTR = "HES_APC.txt", "HES_APC_OTR.txt"
START, OPERATION, END = date(2010, 9, 1), date(2010, 9, 4), date(2011, 3, 31)


@pytest.fixture
def delivery(tmp_path):
    """Two stents, of which the second is dated outside its episode, and a death."""
    people = [
        Person(
            episodes=[
                Episode(
                    START,
                    date(2010, 9, 9),
                    ["I251"],
                    key=key,
                    procedures=[("K634", START), ("K751", day)],
                )
            ]
        )
        for key, day in (("11", OPERATION), ("12", END))
    ]
    people.append(Person(deaths=[Death(END, END, "I251")]))
    return Delivery(tmp_path, people, hes_end=END, deaths_end=END)


def split_otr_table(delivery, *keys):
    hes = delivery.tables[HES]
    delivery.tables[HES] = hes.drop("^OPDATE.*$")
    return hes.select(*keys, "EPIKEY", "^OPDATE.*$")


def test_the_environments_keys_link_and_its_otr_table_dates_procedures(delivery):
    delivery.tables[OTR] = split_otr_table(delivery, "STUDY_ID")
    tokens = {study_id: f"T{index}" for index, study_id in enumerate(delivery.ids)}
    headings = {
        HES: "PERSON_ID_DEID",
        OTR: "PERSON_ID_DEID",
        "deaths.txt": "DEC_CONF_NHS_NUMBER_CLEAN_DEID",
        "demographics.txt": "NHS_NUMBER_DEID",
    }
    for name, heading in headings.items():
        delivery.alter(name, STUDY_ID=pl.col("STUDY_ID").replace(tokens))
        delivery.tables[name] = delivery.tables[name].rename({"STUDY_ID": heading})
    delivery.tables["bridge.csv"] = pl.DataFrame(
        {"STUDY_ID": list(tokens), "PERSON_ID_DEID": list(tokens.values())}
    )
    delivery.job["linkage"] = {"bridge": "bridge.csv"}
    assert get_end_dates(delivery, "unplanned_revasc") == {0: OPERATION, 1: START}
    assert read_end_dates(delivery, "cv_death") == {2: END}
    assert read_tallies(delivery)[OTR] == {"kept": 2}
    assert f"K751 ({OPERATION})" in finesse("explain", delivery.save(), delivery.ids[0]).output


def test_an_otr_table_with_no_person_key_links_by_episode_and_must_be_whole(delivery):
    table = split_otr_table(delivery)
    stranger = table[:1].with_columns(EPIKEY=pl.lit("13"))
    delivery.tables["dates.txt"] = pl.concat([table, stranger])
    delivery.job["inputs"]["hes_apc_otr"] = "dates.txt"
    assert get_end_dates(delivery, "unplanned_revasc") == {0: OPERATION, 1: START}
    assert read_tallies(delivery)["dates.txt"] == {"kept": 2, "not_in_cohort": 1}
    delivery.tables["dates.txt"] = table[1:]
    assert "no row with the EPIKEY of 1 of 2 episodes" in get_refusal(delivery)


def test_a_zipped_delivery_is_read_without_unpacking_it(delivery):
    with zipfile.ZipFile(delivery.folder / "delivery.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in (HES, "deaths.txt", "demographics.txt"):
            table = delivery.tables.pop(name).with_columns(SURNAME=pl.lit("Unlisted"))
            archive.writestr(f"NIC1/{name}", table.write_csv(separator="|"))
    for dataset in ("hes_apc", "deaths", "demographics"):
        delivery.job["inputs"][dataset]["path"] = f"delivery.zip/{dataset}*"
    assert get_end_dates(delivery, "mace4") == {0: OPERATION, 1: START, 2: END}
    written = (path for path in delivery.work.rglob("*") if path.is_file())
    assert [path for path in written if b"Unlisted" in path.read_bytes()] == []
