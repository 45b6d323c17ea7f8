"""However the extracts are laid out and keyed, the outcomes are the same."""

import gzip
import json
import random
from datetime import date

import polars as pl
import pytest

from finesse_sde.extracts import lines, source
from tests.linkage.delivery import Delivery
from tests.linkage.histories import Person, crowded_person
from tests.linkage.test_rules import assert_agree, from_sql, read

HES = "HES_APC.txt"
EXTRACTS = (HES, "deaths.txt", "demographics.txt")


@pytest.fixture
def delivery(tmp_path):
    source = random.Random(7)
    return Delivery(tmp_path / "it's [here]", [crowded_person(source) for _ in range(150)])


def concatenated(table):
    return table.with_columns(
        DIAG_4_CONCAT=pl.concat_str("DIAG_4_01", "DIAG_4_02", separator=",", ignore_nulls=True),
        OPERTN_4_CONCAT=pl.concat_str(
            "OPERTN_4_01", "OPERTN_4_02", separator=", ", ignore_nulls=True
        ),
    )


LAYOUTS = {
    "long codes with dots": lambda t: t.with_columns(
        pl.col("^DIAG.*$").str.replace(r"^(...)(.)", "$1.$2-").str.to_lowercase()
    ).rename(lambda name: name.replace("_4_", "_")),
    "concatenated": lambda t: concatenated(t).drop(r"^(DIAG|OPERTN)_4_\d\d$"),
    "partly concatenated": lambda t: concatenated(t).drop("DIAG_4_02", "OPERTN_4_02"),
    "three-character procedures": lambda t: t.with_columns(pl.col("^OPERTN.*$").str.head(3)).rename(
        lambda name: name.replace("OPERTN_4", "OPERTN_3")
    ),
    "reversed, in lower case": lambda t: t.select(t.columns[::-1]).rename(str.lower),
    "trust codes": lambda t: t.with_columns(pl.col("PROCODE5").str.head(3)).rename(
        {"PROCODE5": "PROCODE3"}
    ),
    "through a spreadsheet": lambda t: t.with_columns(
        pl.col("EPISTART", "EPIEND").str.to_date().dt.strftime("%d/%m/%Y"),
        pl.col("EPISTAT", "DISMETH") + ".0",
        pl.col("STUDY_ID").str.to_uppercase(),
    ),
    # Keys break ties by their length, so these stay shorter than the mangled key 1.2E+11.
    "keys formatted as numbers": lambda t: t.with_columns(
        pl.col("EPIKEY").str.replace(r"^(\d)$", "900,00$1.00")
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_of_hes(delivery, layout):
    delivery.tables[HES] = LAYOUTS[layout](delivery.tables[HES])
    assert_agree(delivery, read(delivery))


def test_files_of_different_formats_and_columns(delivery):
    table = delivery.tables.pop(HES)
    few = pl.col("DIAG_4_02").is_null().all().over("STUDY_ID")
    delivery.folder.mkdir()
    typed = table.filter(few).drop("DIAG_4_02").cast({"EPISTAT": pl.Int8})
    typed = typed.with_columns(pl.col("EPISTART").str.to_date())
    typed.write_parquet(delivery.folder / "HES_APC_a.parquet")
    with gzip.open(delivery.folder / "HES_APC_b.csv.gz", "wb") as file:
        file.write(concatenated(table.filter(~few)).write_csv().encode())
    assert_agree(delivery, read(delivery))


def rekey(delivery, heading, keys, **more):
    lookup = dict(zip(delivery.ids, keys, strict=True))
    for name in EXTRACTS:
        table = delivery.tables[name].with_columns(**more)
        key = pl.col("STUDY_ID").replace_strict(lookup).alias(heading)
        delivery.tables[name] = table.with_columns(key).drop("STUDY_ID")


def test_extracts_keyed_by_nhs_number(delivery):
    rekey(delivery, "NHS_NO", [f"{n[:3]} {n[3:6]} {n[6:]}" for n in delivery.people])
    delivery.job["linkage"] = {"keyed_by": "nhs_number"}
    assert_agree(delivery, read(delivery))
    restricted = (delivery.work / "restricted").rglob("*.parquet")
    text = "".join(str(pl.read_parquet(file, glob=False).rows()) for file in restricted)
    assert not any(number in text for number in delivery.people)


def test_extracts_keyed_through_a_bridge(delivery):
    tokens = [f"T{number}" for number in range(len(delivery.ids))]
    rekey(delivery, "Their key", tokens)
    delivery.tables["bridge.csv"] = pl.DataFrame({"Their key": tokens, "Study_ID": delivery.ids})
    delivery.job["linkage"] = {"bridge": "bridge.csv"}
    assert_agree(delivery, read(delivery))


@pytest.mark.parametrize(
    ("theirs", "links"),
    [
        ("04MAR1945", True),
        ("1945-03-05", True),
        ("1945-05-04", True),
        ("1946-03-04", True),
        ("1945-04-03", True),
        (None, True),
        ("1945-05-05", False),
        ("1946-03-05", False),
    ],
)
def test_a_row_links_only_if_the_birth_date_nearly_agrees(tmp_path, theirs, links):
    delivery = Delivery(tmp_path, [Person(born=date(1945, 3, 4))])
    rekey(delivery, "NHS_NUMBER", delivery.people, DOB=pl.lit(theirs, pl.String))
    delivery.job["linkage"] = {"keyed_by": "nhs_number"}
    assert bool(from_sql(read(delivery))) == links


@pytest.mark.parametrize("first", [True, False])
def test_a_key_with_a_hard_space_after_it_links(delivery, first):
    rekey(delivery, "NHS_NUMBER", [f"{number}\u00a0" for number in delivery.people])
    if first:
        delivery.tables[HES] = delivery.tables[HES].select("NHS_NUMBER", pl.exclude("NHS_NUMBER"))
    delivery.job["linkage"] = {"keyed_by": "nhs_number"}
    assert_agree(delivery, read(delivery))


def test_a_file_read_in_parts_gives_the_same_outcomes_and_account(delivery, monkeypatch):
    def accounts(rows):
        return [json.loads((folder / "receipt.json").read_text()) for _, folder in rows.files]

    spoilt = pl.when(pl.int_range(pl.len()) % 90 == 89).then(pl.lit("x")).otherwise("EPIORDER")
    delivery.alter(HES, EPIORDER=spoilt)
    whole = read(delivery)
    monkeypatch.setattr(source, "PART_ROWS", 60)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 3000)
    delivery.job["name"] = "in_parts"
    in_parts = read(delivery)
    assert len(in_parts.parts("rows", "hes_apc")) > 3
    assert accounts(in_parts) == accounts(whole)
    assert "epiorder" in [fault["column"] for fault in accounts(whole)[0]["faults"]]
    assert from_sql(in_parts) == from_sql(whole)
