"""The job's `inputs` and `linkage` sections."""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    StrictBool,
    field_validator,
    model_validator,
)

from finesse_sde.settings.base import RelativePath, Settings
from finesse_sde.settings.coding import Coding
from finesse_sde.settings.pet import Layout

COHORT_FILE_NAME = "nhs_england_cohort.csv"

Units = dict[
    str, Annotated[float, Field(gt=0, allow_inf_nan=False)] | Annotated[str, Field(strict=True)]
]


class Input(Settings):
    path: RelativePath
    columns: dict[str, str] = {}
    """Our name for a column, then the file's."""
    units: Units = {}
    """Our name for a column, then the file's unit, or what to multiply its values by."""
    coding: Coding = {}
    """Our name for a column, then how its text maps to values."""
    sheet: str | None = None
    """A sheet's name, or a pattern with `*` for several."""
    row_names: bool | None = None
    """Whether a spare cell in every row is the first, as R writes it. Inferred unless given."""
    unused: list[str] = []
    """The headings of columns that the job ignores on purpose."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given


class Extract(Input):
    """Files from NHS England, or under Spark a table in its catalogue."""

    table: Annotated[str, Field(pattern=r"^[\w.`-]+$")] | None = None
    version: str | None = None
    """Any text that changes when the table does. Without it, every run reads the table."""
    batch: str | None = None
    """The batch to read from a table that stacks them. The default is the latest."""

    @field_validator("coding")
    @classmethod
    def _reject_coding(cls, coding: Coding) -> Coding:
        if coding:
            raise ValueError("NHS England's extracts have fixed codes, and take no `coding`")
        return coding

    @field_validator("batch", mode="before")
    @classmethod
    def _normalise_batch(cls, value: Any) -> str | None:
        if value is None:
            return None
        match = re.fullmatch(
            r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?)(?:\.\d+)?)?", str(value)
        )
        if match is None:
            raise ValueError("Write it as YYYY-MM-DD, or as YYYY-MM-DD HH:MM:SS")
        return " ".join(filter(None, match.groups()))

    @model_validator(mode="before")
    @classmethod
    def _table_for_path(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and "table" in given):
            return given
        if "path" in given:
            raise ValueError("Give `path` or `table`, not both")
        return given | {"path": given["table"]}


class DatedInput(Extract):
    complete_to: date

    @field_validator("complete_to", mode="before")
    @classmethod
    def _a_past_day(cls, given: Any) -> date:
        try:
            day = datetime.strptime(str(given), "%Y-%m-%d").date()
        except ValueError:
            raise ValueError("Write a real date as YYYY-MM-DD") from None
        if day > date.today():
            raise ValueError("It lies in the future. Give the last day that the extract covers")
        return day


class TableInput(Input):
    """A cohort whose outcomes are already known."""

    id: str | None = None
    event: str
    time: str | None = None
    predictors: list[str] = []
    """Only a PET job can do without them."""


class ScanList(Input):
    """A manifest of CT scans and their masks."""

    folder: RelativePath
    """Holds every image and mask. The manifest's paths start from here."""


class PetScans(Input):
    """A table of PET scans, and their polar maps."""

    maps: RelativePath
    """One NumPy archive, or a folder with a file or a folder for each scan."""
    layout: Layout


class OptOutList(Input):
    """The study IDs of people who have opted out."""

    allow_empty: bool = False
    allow_unmatched: StrictBool | NonNegativeInt = False
    """Whether the list may have IDs that this job has never held, or at most how many."""


class OptOutReply(Input):
    """The national opt-out check's reply, which lists the NHS numbers that may be kept."""

    removed: NonNegativeInt | None = None
    """The number of people whom the reply omits. It confirms an implausible number."""


class Inputs(Settings):
    stress_echo: Input | None = None
    cohort: Input | None = None
    hes_apc: DatedInput | None = None
    hes_apc_otr: Extract | None = None
    """The companion of `hes_apc` that has its procedure dates."""
    deaths: DatedInput | None = None
    demographics: Extract | None = None
    opt_out_reply: OptOutReply | None = None
    opt_outs: OptOutList | None = None
    table: TableInput | None = None
    scans: ScanList | None = None
    pet: PetScans | None = None

    @field_validator("opt_outs", "opt_out_reply", mode="before")
    @classmethod
    def _require_path(cls, value: Any) -> Any:
        if value is None or value == "":
            raise ValueError("It names no file. Give the list's path, or remove the key")
        return value

    def get_extract(self, dataset: str) -> Extract:
        """Return a dataset's settings. `_otr` files that `hes_apc` matches share its settings."""
        extract = getattr(self, dataset) or (self.hes_apc if dataset == "hes_apc_otr" else None)
        assert extract
        return extract

    @model_validator(mode="after")
    def _one_cohort(self) -> Self:
        if sum(source is not None for source in (self.stress_echo, self.cohort, self.table)) != 1:
            raise ValueError("Give exactly one of `stress_echo`, `cohort` and `table`")
        if self.table and not self.table.predictors and (self.scans or not self.pet):
            raise ValueError("`table` needs `predictors`: a list of its columns")
        return self


def _whole_date(pattern: str) -> str:
    codes = re.findall(r"%?[A-Za-z]|%", pattern.replace("%y", "%Y").replace("%b", "%m"))
    if sorted(codes) != ["%Y", "%d", "%m"]:
        raise ValueError("Write it with %d, %m and %Y, such as %Y%m%d")
    return pattern


DateFormat = Annotated[str, AfterValidator(_whole_date)]


class OpenPseudonymiser(Settings):
    """Study IDs as OpenPseudonymiser makes them, with `key_file` holding the salt."""

    fields: dict[str, Literal["nhs_number", "date_of_birth"]] = {"NHSNumber": "nhs_number"}
    """Each field's name in OpenPseudonymiser, which decides their order, then ours."""
    date_format: DateFormat = "%d.%m.%Y"

    @model_validator(mode="after")
    def _has_number(self) -> Self:
        if "nhs_number" not in self.fields.values():
            raise ValueError("`fields` must include nhs_number")
        return self


class CohortFile(Settings):
    """The layout of the cohort file for NHS England, which each agreement fixes."""

    headers: list[str] = [
        *("UNIQUE_REFERENCE", "NHS_NO", "FAMILY_NAME", "GIVEN_NAME", "OTHER_GIVEN_NAME", "GENDER"),
        *("DATE_OF_BIRTH", "POSTCODE", *(f"ADDRESS_LINE{line}" for line in range(1, 6))),
        *("PERSON_MIN_DATE", "PERSON_MAX_DATE", "STATUS"),
    ]
    date_format: DateFormat = "%Y/%m/%d"
    nic_number: str | None = None
    """The data sharing agreement's reference, which starts the file's name."""
    min_date: date | None = None
    max_date: date | None = None
    """With `min_date`, bounds the records that NHS England returns for each person."""
    sent_before_check: bool = False
    """Whether a file was sent before the job had `opt_out_reply`, so needs its `delete` rows."""

    @property
    def file_name(self) -> str:
        return f"{self.nic_number}_{COHORT_FILE_NAME}" if self.nic_number else COHORT_FILE_NAME

    @field_validator("nic_number")
    @classmethod
    def _normalise_nic_number(cls, text: str | None) -> str | None:
        if text is None:
            return None
        match = re.fullmatch(r"(?:DARS-)?(?:NIC[- ]?)?(\d{4,7})(?:-[A-Z0-9.-]+)?", text.upper())
        if match is None:
            raise ValueError("Write it as the agreement does, such as NIC-123456")
        return f"NIC-{match[1]}"

    @field_validator("min_date", "max_date", mode="before")
    @classmethod
    def _parse_date(cls, value: Any) -> date | None:
        try:
            return None if value is None else date.fromisoformat(str(value))
        except ValueError:
            raise ValueError("Write a real date as YYYY-MM-DD") from None

    @model_validator(mode="after")
    def _check_date_order(self) -> Self:
        if self.min_date and self.max_date and self.min_date > self.max_date:
            raise ValueError("`min_date` is after `max_date`")
        return self


class Linkage(Settings):
    keyed_by: Literal["study_id", "nhs_number"] = "study_id"
    bridge: Input | None = None
    assume_traced: bool = False
    open_pseudonymiser: OpenPseudonymiser | None = None
    cohort_file: CohortFile = Field(default_factory=CohortFile)
