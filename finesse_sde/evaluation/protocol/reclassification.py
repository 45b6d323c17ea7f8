"""FINESSE reclassification: who moves, what that gains, and how each category fares."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from finesse_sde.evaluation.descriptive.outcomes import life_tables_of, step_curves
from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.protocol.comparison import OUT_OF_FOLD
from finesse_sde.evaluation.protocol.names import BY_CATEGORY, RECLASSIFICATION
from finesse_sde.evaluation.protocol.stages import (
    Stage,
    classify_stages,
    compute_moves,
    estimate_gains,
    format_points,
    get_priority,
)
from finesse_sde.evaluation.reclassification_rule import (
    REVIEW_REASONS,
    SEGMENTS,
    category_names,
    reclassify,
)
from finesse_sde.models.baselines import PRIMARY_BASELINE
from finesse_sde.models.refitting import Winner
from finesse_sde.models.target import Target
from finesse_sde.results import kinds
from finesse_sde.results.classifications import (
    Classification,
    attach_classifications,
    classify_discrete_risks,
    find_risk_levels,
)
from finesse_sde.results.settings_notes import settings_in_words
from finesse_sde.settings.analysis import MODEL_LABELS
from finesse_sde.settings.protocol import ReclassificationRule
from finesse_sde.settings.rules import Rules
from finesse_sde.stats.censoring import reaches

BY_FLAG = kinds.Grouping("flag", "Review flag", ["Not flagged", "Flagged"])

_MOVES_TABLES = {PRIMARY_BASELINE: "moves", "qrisk3": "moves_published"}


class Reclassifying:
    """The results for one outcome and horizon. The winner's risks must include QRISK3's."""

    def __init__(
        self, winner: Winner, cohort: pl.DataFrame, rule: ReclassificationRule, rules: Rules
    ) -> None:
        self._winner, self._cohort, self._rule, self._rules = winner, cohort, rule, rules
        self._question, self._names = winner.question, category_names(winner.cuts)
        outcome, target = self._question.outcome, self._question.target
        self._definition = kinds.definition_of(rules, outcome.name, self._question.horizon)
        self._everyone = cohort.select("study_id", "se_date").with_columns(
            event=pl.Series(target.event), time=pl.Series(target.time)
        )

    def results(self, outcomes: pl.DataFrame) -> Iterator[kinds.Result]:
        """`outcomes` holds the rows of `outcomes.parquet`."""
        yield self._settings()
        yield self._categories()
        yield self._patients()
        yield from map(self._moves, _MOVES_TABLES)
        yield from self._gains()
        yield from self._survival(outcomes)

    def patients(self, baseline: str = PRIMARY_BASELINE) -> pl.DataFrame:
        """Everyone's follow-up and the columns of `reclassify`, in the cohort's order."""
        risks, segments = self._winner.risks, self._cohort.select(SEGMENTS).to_series()
        placed = reclassify(
            risks[baseline],
            risks[self._winner.family],
            segments,
            self._winner.cuts,
            self._rule.min_change,
        )
        return self._everyone.hstack(placed)

    def _development(self) -> pl.DataFrame:
        return self.patients().filter(self._winner.development)

    def _heading(self, table: str, title: str, population: str = OUT_OF_FOLD) -> dict[str, Any]:
        return {
            "name": f"{RECLASSIFICATION}_{self._question.key}_{table}",
            "title": f"{title}: {self._question.title}",
            "population": population,
            "section": RECLASSIFICATION,
        }

    def _settings(self) -> kinds.Notes:
        question = self._question
        settings = {
            "question": question.title,
            "outcome": question.outcome.name,
            "outcome_label": question.outcome.label,
            "horizon": f"{question.horizon:g}",
            "model": self._winner.label,
            "baseline": MODEL_LABELS[PRIMARY_BASELINE],
            "categories": ", ".join(self._names),
            "cuts": ", ".join(f"{100 * cut:g}%" for cut in self._winner.cuts),
            "minimum change": format_points(self._rule.min_change),
        }
        heading = self._heading("rule", "The reclassification rule")
        return settings_in_words(heading["name"], heading["title"], RECLASSIFICATION, settings)

    def _categories(self) -> kinds.RiskBands:
        winner = self._winner
        risks = {name: winner.risks[name] for name in (winner.family, *_MOVES_TABLES)}
        people = self._everyone.drop("se_date").hstack(pl.DataFrame(risks).fill_nan(None))
        return kinds.RiskBands(
            **self._heading("categories", "Predicted and observed risk in each category"),
            description="Categories by each predicted risk alone, before the rule is applied.",
            people=people.filter(winner.development & winner.evaluated),
            horizon=self._question.horizon,
            definition=self._definition,
            models=list(risks),
            edges=winner.cuts,
            cuts=winner.cuts,
            discrete_models=list(find_risk_levels(risks, winner.folds)),
        )

    def _patients(self) -> kinds.Characteristics:
        # Levels of one variable, so that a rare reason is pooled with the other. Hidden on its
        # own, it could be found by subtraction from the flagged group of the life tables.
        unflagged = BY_FLAG.levels[0]
        return kinds.Characteristics(
            **self._heading("patients", "Patients flagged for review, or without a baseline"),
            description="A flagged patient keeps their baseline category.",
            people=self._development().select(
                "study_id",
                pl.col("review").fill_null(unflagged),
                unscored=pl.col("before").is_null(),
            ),
            variables=[
                kinds.Variable(
                    "review", BY_FLAG.label, levels=[unflagged, *REVIEW_REASONS], ordered=True
                ),
                kinds.Variable("unscored", "No QRISK3 score, so left out of the comparison"),
            ],
        )

    def _moves(self, baseline: str) -> kinds.Reclassification:
        is_evaluated = self._winner.development & self._winner.evaluated
        people = self.patients(baseline).filter(is_evaluated).drop_nulls("before")
        return kinds.Reclassification(
            **self._heading(
                _MOVES_TABLES[baseline],
                f"Reclassification from {MODEL_LABELS[baseline]}",
                f"{OUT_OF_FOLD}, who have a QRISK3 score",
            ),
            description=f"A patient moves only if their risk changes by more than "
            f"{format_points(self._rule.min_change)} and they are not flagged for review.",
            people=people.select("study_id", "event", "time", "before", "after"),
            horizon=self._question.horizon,
            definition=self._definition,
            categories=self._names,
        )

    def _gains(self) -> Iterator[kinds.Result]:
        winner, target = self._winner, self._question.target
        scored = winner.evaluated & ~np.isnan(winner.risks[PRIMARY_BASELINE])
        splits = {"cv": scored & winner.development, "holdout": scored & ~winner.development}
        measured = [pair for split in splits.items() for pair in self._measure_gains(*split)]
        rows = pl.DataFrame(
            [row for own_rows, _ in measured for row in own_rows], infer_schema_length=None
        ).fill_nan(None)
        is_main = (pl.col("baseline") == MODEL_LABELS[PRIMARY_BASELINE]) & (
            pl.col("rule") == Stage("after", self._rule.min_change).label
        )
        population = "Patients with a QRISK3 score, each predicted by a model that did not see them"
        is_part = pl.col("metric").str.ends_with("_events")
        result = kinds.Metrics(
            **self._heading("nri", "Net reclassification", population),
            description="The NRI before and after each part of the rule, and the IDI, with 95% "
            "bootstrap limits. Both are weighted for censoring.",
            people=self._cohort.select("study_id").with_columns(
                event=pl.Series(target.status), **splits
            ),
            values=rows.filter(~is_part)
            .drop("n_up", "n_down")
            .with_columns(subset="split", priority=get_priority(is_main)),
            definition=self._definition,
        )
        yield attach_classifications(result, (table for _, tables in measured for table in tables))
        # Fractions of the events would give away their exact number, and the few who moved.
        yield kinds.AnalystOnly(
            **self._heading("parts", "Parts of the NRI", population),
            description="The NRI among events and among non-events, and how many patients moved.",
            table=rows.filter(is_part),
        )

    def _measure_gains(
        self, split: str, members: np.ndarray
    ) -> Iterator[tuple[list[dict[str, Any]], list[Classification]]]:
        """Yield the rows against each baseline, with the tables that they are functions of."""
        winner, rule = self._winner, self._rule
        target = self._question.target.take(np.flatnonzero(members))
        if not _is_followed(target):
            return
        stages = [Stage("model_category")] + [
            Stage(column, change)
            for change in dict.fromkeys([rule.min_change, *rule.other_changes])
            for column in ("after_min_change", "after")
        ]
        options = Options.of(winner.settings, target.horizon, in_years=True)
        headline = Stage("after", rule.min_change).label
        patients, new = self._cohort.filter(members), winner.risks[winner.family][members]
        study_ids = patients["study_id"]
        model_levels = [
            replace(levels, applies_to=pl.col("split") == split)
            for levels in classify_discrete_risks(study_ids, {"model": new}, winner.folds[members])
        ]
        for baseline in _MOVES_TABLES:
            old, labels = winner.risks[baseline][members], {"split": split}
            labels["baseline"] = MODEL_LABELS[baseline]
            moves = compute_moves(old, new, patients, stages, options.cuts)
            main_rules = (headline, None) if (split, baseline) == ("cv", PRIMARY_BASELINE) else ()
            rows = [
                labels | {"main": "yes" if row["rule"] in main_rules else "no"} | row
                for row in estimate_gains(new - old, moves, target.outcome, options)
            ]
            yield rows, [*model_levels, *classify_stages(study_ids, moves, **labels)]

    def _survival(self, outcomes: pl.DataFrame) -> Iterator[kinds.Result]:
        name = self._question.outcome.name
        unflagged, flagged = map(pl.lit, BY_FLAG.levels)
        people = self._development().select(
            "study_id",
            "se_date",
            category=pl.coalesce("after", "model_category"),
            flag=pl.when(pl.col("review").is_null()).then(unflagged).otherwise(flagged),
        )
        tables = life_tables_of(
            people,
            [kinds.Grouping("category", BY_CATEGORY, self._names), BY_FLAG],
            outcomes.filter(outcome=name),
            self._rules,
            [name],
            [self._question.horizon] if self._question.horizon else [],
            **self._heading("survival", "Outcomes by FINESSE category"),
        )
        yield from (tables, step_curves(tables))


def _is_followed(target: Target) -> bool:
    assert target.time is not None and target.horizon
    return reaches(target.time, target.event, target.horizon)
