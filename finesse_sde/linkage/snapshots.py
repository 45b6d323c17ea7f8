"""Detects two deliveries of one extract, which must never be merged.

A later delivery corrects and removes rows. The parts of one have different episodes in HES,
and otherwise different people, apart from the few deaths that were registered twice.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from finesse_sde.contracts.receipt import Receipt
from finesse_sde.linkage.database import Database

_MAX_SHARED_FRACTION = 0.05
# Among many small parts, chance can fill one with up to this many people who registered twice.
_CHANCE_COUNT = 5


def check_snapshots(database: Database, files: Sequence[Receipt]) -> Iterator[str]:
    """Yield an error for each dataset with two deliveries. `files` is indexed by `file_number`."""
    for rows in database.fetch("snapshot_rows").partition_by("dataset"):
        dataset = rows["dataset"][0]
        batches = {files[number].batch for number in rows["file_number"].unique()}
        if len(batches) == 1 and None not in batches:
            continue
        if overlapping := _find_overlapping_files(rows):
            first, second = (files[number].file for number in overlapping[:2])
            yield (
                f"{first} and {second} hold the same people, so they are two deliveries of "
                f"`{dataset}`, and a later one corrects an earlier. Narrow `inputs.{dataset}.path` "
                "to the files of the latest."
            )
        elif _has_stacked_rows(rows, ["person"]):
            yield _describe_stacked_file(files[rows["file_number"][0]], "people")


def check_hes_deliveries(database: Database, files: Sequence[Receipt]) -> Iterator[str]:
    """Yield an error for two deliveries of a financial year that nothing ranks."""
    for rows in database.fetch("stacked_episodes").partition_by("file_number"):
        file = files[rows["file_number"][0]]
        if file.batch is None and _has_stacked_rows(rows, ["person", "epikey"]):
            yield _describe_stacked_file(file, "episodes")
    years = [year for file in files for year in set(file.years)]
    if len(set(years)) == len(years):
        return
    for *numbers, shared_count, is_identical in database.fetch("shared_episodes").rows():
        first, second = (files[number] for number in numbers)
        is_copy = is_identical and first.checked == second.checked
        if (
            2 * shared_count >= min(first.checked, second.checked)
            and not set(first.years).isdisjoint(second.years)
            and not is_copy
        ):
            yield (
                f"{first.file} and {second.file} hold the same episodes, so they are two "
                "deliveries of `hes_apc`, and their names do not show which is later. Narrow "
                "`inputs.hes_apc.path` to the files of the latest."
            )


def _find_overlapping_files(rows: pl.DataFrame) -> list[int]:
    """Return the numbers of files that share too many people to be parts of one delivery."""
    people = rows.unique(["person", "file_number"]).with_columns(
        is_shared=pl.col("person").is_duplicated()
    )
    shared = people.filter("is_shared")
    file_counts = people.group_by("file_number").agg(
        shared_count=pl.col("is_shared").sum(), person_count=pl.len()
    )
    is_contained = (pl.col("shared_count") * 2 >= pl.col("person_count")) & (
        (pl.col("shared_count") > _CHANCE_COUNT) | (pl.len() <= _CHANCE_COUNT)
    )
    if (
        shared["person"].n_unique() <= _MAX_SHARED_FRACTION * people["person"].n_unique()
        and file_counts.filter(is_contained).is_empty()
    ):
        return []
    file_sets = shared.group_by("person").agg(pl.col("file_number").sort())["file_number"]
    return min(file_sets.to_list())


def _has_stacked_rows(rows: pl.DataFrame, keys: Sequence[str]) -> bool:
    """Whether most `keys` repeat, other than as exact copies of the whole file."""
    groups = rows.group_by(keys).agg(
        is_repeated=pl.len() > 1, is_conflicting=pl.col("content_hash").n_unique() > 1
    )
    repeated_count = int(groups["is_repeated"].sum())
    # A row that occurs once may be one that the later delivery withdrew.
    has_differences = groups["is_conflicting"].any() or repeated_count < groups.height
    return repeated_count > max(_CHANCE_COUNT, groups.height / 2) and has_differences


def _describe_stacked_file(file: Receipt, noun: str) -> str:
    return (
        f"{file.file} has most {noun} more than once, and the copies differ, so it stacks "
        f"deliveries of `{file.dataset}`. Keep the latest, or name the column that dates them in "
        f"`inputs.{file.dataset}.columns`, as `archived_on`."
    )
