"""Cuts each delivered file down to the cohort's rows. A file that is refused stops no other."""

from functools import partial

import polars as pl

from finesse_sde.contracts.predictors import holds_nhs_numbers
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.core.errors import DataRefused
from finesse_sde.core.extras import require_extra
from finesse_sde.core.files import read_json, remove, write_json
from finesse_sde.core.frames import write_working_table
from finesse_sde.extracts.delivery import DeliveredFile
from finesse_sde.extracts.opening import Opener, open_source
from finesse_sde.linkage.links import Links, read_bridge
from finesse_sde.linkage.matching import ExtractReader, count_rows
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.job import Job


def bridge(context: StepContext) -> None:
    job = context.job
    assert job.linkage.bridge
    links, receipt = read_bridge(job.linkage.bridge, _study_ids(job))
    if shared := links.table.filter(pl.col("key").is_duplicated()).height:
        receipt.remarks.append(
            f"{receipt.file}: {shared:,} study IDs share their person key with another, so one "
            "person may be counted twice. Ask the hospital to merge their records."
        )
    # A heading such as PERSON_ID does not say what the column holds.
    identifies = links.column == "nhs_number" or holds_nhs_numbers(links.table["key"])
    zone = "identifiable" if identifies else "restricted/extracts"
    links.table.write_parquet(context.output(f"{zone}/bridge.parquet"))
    key = {"column": links.column, "heading": links.heading, "file": f"{zone}/bridge.parquet"}
    write_json(context.output("restricted/extracts/bridge/key.json"), key)
    receipt.save(context.output("restricted/extracts/bridge/receipt.json"))


def stored_bridge(job: Job) -> Links:
    """What the `bridge` step left."""
    key = read_json(job.folder.restricted / "extracts/bridge/key.json")
    table = pl.read_parquet(job.folder.root / key["file"], glob=False)
    return Links(key["column"], table, key["heading"])


def read(context: StepContext) -> None:
    job, settings = context.job, context.step.settings
    given = job.inputs.get_extract(settings["file"]["dataset"])
    file = DeliveredFile(
        path=next(iter(context.step.inputs.values()), given.path), **settings["file"]
    )
    opener = (
        _spark(job, in_catalogue=given.table is not None) if job.engine == "spark" else open_source
    )
    folder = context.output(f"restricted/extracts/{context.step.name}")
    folder.mkdir()
    receipt = Receipt(file.dataset, file.label)
    if file.superseded:
        receipt.rows_read = receipt.tally["superseded"] = count_rows(file, given, opener)
    else:
        try:
            load_episode_links = partial(_load_episode_links, context)
            reader = ExtractReader(file, given, context.once(_links), opener, load_episode_links)
            for number, part in enumerate(reader.parts()):
                for name, table in vars(part).items():
                    write_working_table(table, folder / f"{name}-{number:05}.parquet")
            receipt = reader.receipt
        except DataRefused as refusal:
            receipt.refusal = str(refusal)
            remove(folder)
    receipt.issue, receipt.superseded = file.issue, file.superseded
    receipt.save(folder / "receipt.json")


def _spark(job: Job, in_catalogue: bool) -> Opener:
    require_extra("spark", ["pyspark"])
    from finesse_sde.extracts.spark import Spark

    # Whatever an extract is keyed by, its other columns may identify people.
    spark = Spark(job.spark, job.folder.identifiable / "spark")
    return spark.open_table if in_catalogue else spark.open_file


def _study_ids(job: Job) -> pl.Series:
    path = job.folder.restricted / "extracts/eligible.parquet"
    return pl.read_parquet(path, columns=["study_id"], glob=False).to_series()


def _load_episode_links(context: StepContext) -> Links:
    """Return the person of each `epikey` in the HES files that the step needs."""
    directory = context.job.folder.restricted / "extracts"
    episodes = [
        pl.read_parquet(part, columns=["epikey", "person"], glob=False)
        for name in context.step.needs
        if name.startswith("hes_apc-")
        for part in sorted((directory / name).glob("rows-*.parquet"))
    ]
    empty = pl.DataFrame(schema={"epikey": pl.String, "person": pl.UInt32})
    table = pl.concat([empty, *episodes]).drop_nulls().unique()
    return Links("epikey", table.rename({"epikey": "key"}))


def _links(job: Job) -> list[Links]:
    """The ways to link a file, in the order to try them."""
    choices = []
    if job.linkage.keyed_by == "nhs_number":
        keys = pl.read_parquet(job.folder.identifiable / "keys.parquet", glob=False)
        # The register's step wrote them in the order of the eligible.
        table = keys.select(key="nhs_number", birth="date_of_birth").with_row_index("person")
        choices.append(Links("nhs_number", table))
    if job.linkage.bridge:
        choices.append(stored_bridge(job))
    return [*choices, Links.by_study_id(_study_ids(job))]
