"""Finds the frozen models that a job names: stored ones, or released tables of coefficients."""

from pathlib import Path

from finesse_sde.core.errors import UsageError
from finesse_sde.core.files import read_json
from finesse_sde.models.coefficient_table import PREFIX, read_coefficients
from finesse_sde.models.storage import INDEX, StoredModel, load_model
from finesse_sde.settings.analysis import FAMILY_NAMES
from finesse_sde.settings.external import ModelUse

_WHERE = "Give a job's `restricted/models`, a release with coefficients, or a file from either."


def load_frozen(path: Path, use: ModelUse) -> list[StoredModel]:
    """One model for each outcome and horizon that `use` asks for."""
    found = [_load(file) for file in _files(path, use.family)]
    if len({each.is_linked for each in found}) > 1:
        raise UsageError(f"{path} holds the models of different studies. Name one model's file.")
    # A table's outcome has no name of its own, so it stands for whichever the job names.
    chosen = [
        each
        for each in found
        if (use.outcome in (None, each.outcome) or not each.is_linked)
        and use.family in (None, each.model.family)
        and (not use.horizons or each.model.horizon in use.horizons)
    ]
    if not chosen or set(use.horizons or ()) - {each.model.horizon for each in chosen}:
        held = "; ".join(_described(each) for each in found) or "none"
        raise UsageError(
            f"{path} has no model for that `family`, `outcome` and `horizons`. It has: {held}."
        )
    if len({(each.outcome, each.model.horizon) for each in chosen}) < len(chosen):
        raise UsageError(f"{path} holds two models for one outcome and horizon. Name one's file.")
    return chosen


def _files(path: Path, family: str | None) -> list[Path]:
    if path.is_file():
        return [path]
    if not (path / INDEX).is_file():
        if tables := sorted(path.glob(f"{PREFIX}*.csv")):
            return tables
        raise UsageError(f"{path} holds no model. {_WHERE}")
    try:
        questions = read_json(path / INDEX)["questions"]
        families = dict.fromkeys(name for each in questions for name in each["files"])
        if family is None or family in families:
            return [path / each["files"][family or each["winner"]] for each in questions]
    except ValueError, KeyError, TypeError:
        raise UsageError(f"{path / INDEX} is not an index of models. {_WHERE}") from None
    if families and families.keys() <= set(FAMILY_NAMES):
        remedy = f"Choose from {', '.join(families)}."
    else:
        # The CT job's models are named for their predictors, and three are of one family.
        remedy = "Give one model's file as the `model`."
    raise UsageError(f"No `{family}` model is listed there. {remedy}")


def _load(file: Path) -> StoredModel:
    return load_model(file) if file.suffix.lower() == ".json" else read_coefficients(file)


def _described(stored: StoredModel) -> str:
    horizon = stored.model.horizon
    return f"{stored.model.family} for {stored.outcome}" + (f" at {horizon:g}" if horizon else "")
