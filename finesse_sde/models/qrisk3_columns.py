"""Compares the columns behind QRISK3 in new data with those that a frozen model was trained on.

QRISK3 takes an absent input as "no" or as average, so a missing column lowers every score.
"""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.values import convert
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.wording import abridged, printable
from finesse_sde.features.derived import derive_features
from finesse_sde.features.qrisk3_inputs import DEFINITIONS, INPUTS
from finesse_sde.models.new_patients import as_text
from finesse_sde.models.storage import StoredModel
from finesse_sde.settings.external import IMPUTE, Filling
from finesse_sde.settings.qrisk3 import Qrisk3

_STAND_IN_FOR = {"diabetes": "diabetes_type2", "hypertension": "treated_hypertension"}


def list_qrisk3_columns(present_columns: Collection[str]) -> list[str]:
    """Return the inputs among `present_columns`, and the stand-ins for inputs that are not."""
    present = set(present_columns)
    if {"height_cm", "weight_kg"} <= present:
        present.add("bmi")
    stand_ins = [name for name, original in _STAND_IN_FOR.items() if original not in present]
    return [name for name in (*INPUTS, *stand_ins) if name in present]


def list_filled_columns(rows: pl.DataFrame) -> list[str]:
    return [column.name for column in rows if column.count()]


def find_absent_columns(
    models: Sequence[StoredModel], present_columns: Collection[str]
) -> list[str]:
    """Return the columns behind QRISK3 that the training data had and `present_columns` lacks.

    A model that does not record its columns is taken to have had every input.
    """
    if "qrisk3" in present_columns:
        return []
    present = list_qrisk3_columns(present_columns)
    expected = dict.fromkeys(
        name
        for stored in filter(_uses_qrisk3, models)
        for name in (INPUTS if stored.qrisk3_columns is None else stored.qrisk3_columns)
    )
    return [n for n in expected if n not in present and _STAND_IN_FOR.get(n) not in present]


def refuse_unread_flags(source: str, absent: Collection[str], headings: Sequence[str]) -> None:
    """Refuse data with unread yes/no `headings`, any of which could be an `absent` flag."""
    contract = load_contract("stress_echo").columns
    flags = [name for name in absent if name in contract and contract[name].type == "flag"]
    if flags and headings:
        unread = abridged((f"`{printable(heading)}`" for heading in headings), most=20)
        raise DataRefused(
            f"{source} does not give {abridged(flags, most=20)}, and has yes/no columns that are "
            f"not read: {unread}. Map each under `columns`, as `{{{flags[0]}: Its heading}}`, or "
            "list it under `unused`."
        )


def refuse_absent_columns(
    source: str, absent: Sequence[str], models: Sequence[StoredModel], section: str
) -> None:
    """Refuse data that lack a column which the training data are known to have had."""
    if absent and all(stored.qrisk3_columns is not None for stored in models):
        raise DataRefused(
            f"{source} does not give these inputs of QRISK3, which the model's training data had: "
            f"{', '.join(absent)}. Map each one's heading under `columns`, or accept QRISK3's "
            f"default for it, as `{section}: {{missing_predictors: {{{absent[0]}: {IMPUTE}}}}}`."
        )


def _uses_qrisk3(stored: StoredModel) -> bool:
    names = [*stored.baselines, *(each.name for each in stored.model.inputs)]
    return stored.is_linked and any(name.startswith("qrisk3") for name in names)


def rescore_with_fillings(
    features: pl.DataFrame,
    absent: Collection[str],
    fillings: Mapping[str, Filling],
    settings: Qrisk3,
) -> pl.DataFrame:
    """Recompute QRISK3 with the job's value for each `absent` column that has one."""
    values = []
    for name in absent:
        if fillings.get(name, IMPUTE) != IMPUTE:
            value = convert(as_text(pl.Series([fillings[name]])), DEFINITIONS[name])[0]
            if value.item() is None:
                raise UsageError(
                    f"`missing_predictors.{name}` must be `{IMPUTE}`, or a valid `{name}`."
                )
            values.append(pl.lit(value.item(), value.dtype).alias(name))
    if not values:
        return features
    rescored = derive_features(features.with_columns(values), None, settings)
    return features.with_columns(rescored.select("^qrisk3.*$"))


def list_default_warnings(absent: Sequence[str], fillings: Mapping[str, Filling]) -> list[str]:
    names = ", ".join(name for name in absent if fillings.get(name, IMPUTE) == IMPUTE)
    return [f"QRISK3 takes stand-ins or defaults for everyone's {names}."] if names else []
