"""Sets of risks judged side by side, on the patients who have them all."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl

from finesse_sde.core.errors import DataRefused
from finesse_sde.evaluation.assessment import COARSE
from finesse_sde.evaluation.metrics import Options, as_frame, measure_risks
from finesse_sde.models.refitting import Winner
from finesse_sde.models.target import Target
from finesse_sde.results.classifications import (
    Classification,
    attach_classifications,
    classify_discrete_risks,
    classify_moves,
)
from finesse_sde.results.kinds import Metrics, Notes
from finesse_sde.stats.censoring import HorizonOutcome

OUT_OF_FOLD = "Development patients, each predicted by a model that did not see them"


@dataclass(frozen=True)
class Comparison:
    winner: Winner
    patients: pl.DataFrame
    target: Target
    risks: Mapping[str, np.ndarray]
    folds: np.ndarray | None
    """The fold whose model gave each patient's risks. None if one model gave them all."""

    @classmethod
    def of(
        cls,
        winner: Winner,
        cohort: pl.DataFrame,
        target: Target,
        risks: Mapping[str, np.ndarray],
        among: np.ndarray,
    ) -> Comparison:
        """Each risk is named by its label. One that nobody has is left out.

        Of `among`, only the evaluated patients who are `target.eligible` are kept.
        """
        if shortage := target.take(np.flatnonzero(among)).shortage():
            raise DataRefused(f"The patients on whom it would be judged have {shortage}.")
        among = among & winner.evaluated & target.eligible
        risks = {name: risk for name, risk in risks.items() if not np.isnan(risk[among]).all()}
        rows = np.flatnonzero(among & ~np.isnan(np.array(list(risks.values()))).any(axis=0))
        if shortage := target.take(rows).shortage():
            raise DataRefused(f"The patients on whom it would be judged have {shortage}.")
        kept = {name: risk[rows] for name, risk in risks.items()}
        return cls(winner, cohort[rows], target.take(rows), kept, winner.folds[rows])

    @property
    def outcome(self) -> HorizonOutcome:
        return self.target.outcome

    @cached_property
    def options(self) -> Options:
        return Options.of(self.winner.settings, self.target.horizon, in_years=True)

    def measure(self, metrics: Sequence[str], pairs: Sequence[tuple[str, str]]) -> pl.DataFrame:
        """Those metrics of each set of risks, and of each pair's first over its second."""
        pairs = [pair for pair in pairs if self.risks.keys() >= set(pair)]
        rows = measure_risks(self.risks, list(self.risks), pairs, self.outcome, self.options)
        return as_frame(row for row in rows if row.metric in metrics)

    def result(
        self,
        values: pl.DataFrame,
        definition: str,
        classifications: Iterable[Classification] = (),
        /,
        **heading: str,
    ) -> Metrics:
        """`values` are rows as from `measure`, behind any columns that name the analysis.

        `classifications` are needed only for rows that `measure` did not make.
        """
        named = [name for name in values.columns if values[name].dtype != pl.Float64]
        numbers = ["estimate", "lower", "upper", "p_value"]
        result = Metrics(
            **heading,
            people=self.patients.select("study_id", event=pl.Series(self.outcome.event)),
            values=values.select(
                *(name for name in named if name != "metric"),
                "metric",
                *numbers,
                decimals=pl.when(COARSE).then(2),
            ),
            definition=definition,
        )
        study_ids = self.patients["study_id"]
        pairs = combinations(reversed(list(self.risks)), 2)
        return attach_classifications(
            result,
            [
                *classify_discrete_risks(study_ids, self.risks, self.folds),
                *classify_moves(study_ids, self.risks, pairs, self.options.cuts),
                *classifications,
            ],
        )


def methods_notes(section: str, title: str, methods: Mapping[str, str]) -> Notes:
    return Notes(
        name=f"{section}_methods",
        title=title,
        description="How each analysis was done.",
        population="Nobody",
        section=section,
        table=pl.DataFrame({"analysis": list(methods), "method": list(methods.values())}),
    )
