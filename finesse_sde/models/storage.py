"""Stores a model as one JSON file of numbers: no pickle, and no library's own format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from finesse_sde.core.errors import UsageError
from finesse_sde.core.files import replacing, write_json
from finesse_sde.models.baselines import Baseline
from finesse_sde.models.question import Outcome, question_title
from finesse_sde.models.risk_model import RiskModel

FORMAT_VERSION = 1
INDEX = "index.json"
"""In `restricted/models`: each outcome and horizon, its winner, and every family's file."""


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    """A model with what it takes to use it later. Field names here and below are the format."""

    format_version: int = FORMAT_VERSION
    outcome: str
    outcome_label: str
    outcome_events: list[str] = field(default_factory=list)
    """From `Rules.list_covered_events`. Empty for a table, and in earlier releases' files."""
    horizon_in_years: bool
    """False for a table, whose horizon is in the unit of its own time column."""
    baselines: dict[str, Baseline] = field(default_factory=dict)
    model: RiskModel
    qrisk3_columns: list[str] | None = None
    """The columns behind QRISK3 that the training data had. None where that was not recorded."""

    @classmethod
    def of(
        cls,
        outcome: Outcome,
        model: RiskModel,
        baselines: dict[str, Baseline],
        qrisk3_columns: list[str] | None = None,
    ) -> Self:
        return cls(
            outcome=outcome.name,
            outcome_label=outcome.label,
            outcome_events=list(outcome.covered_events),
            horizon_in_years=outcome.in_years,
            baselines=baselines,
            model=model,
            qrisk3_columns=qrisk3_columns,
        )

    @property
    def title(self) -> str:
        return question_title(self.outcome_label, self.model.horizon, self.horizon_in_years)

    @property
    def is_linked(self) -> bool:
        """Whether it came from a linked cohort, and so takes the register's columns."""
        return self.horizon_in_years


def save_model(stored: StoredModel, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(TypeAdapter(StoredModel).dump_json(stored) + b"\n")


def save_models(
    folder: Path, key: str, models: Mapping[str, StoredModel], winner: str
) -> dict[str, Any]:
    """Store one outcome and horizon's models under `key`, and return their entry for the index."""
    files = {name: f"{key}/{name}.json" for name in models}
    for name, stored in models.items():
        save_model(stored, folder / files[name])
    outcome, horizon = models[winner].outcome, models[winner].model.horizon
    return {"outcome": outcome, "horizon": horizon, "winner": winner, "files": files}


def save_index(folder: Path, entries: list[dict[str, Any]]) -> None:
    write_json(folder / INDEX, {"format_version": FORMAT_VERSION, "questions": entries})


def load_model(path: Path) -> StoredModel:
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Models are kept in a job's `restricted/models`.")
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] <= FORMAT_VERSION:
            return TypeAdapter(StoredModel).validate_python(content)
    except ValueError, KeyError, TypeError:
        raise UsageError(f"{path.name} is not a stored model, or it is damaged.") from None
    raise UsageError(f"{path.name} was stored by a later release. Upgrade finesse-sde to open it.")
