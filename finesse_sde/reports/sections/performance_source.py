"""The performance tables of one outcome and horizon, and how their metrics are printed."""

from collections.abc import Sequence
from functools import cached_property

from finesse_sde.reports.formats import Record, grouped, interval, limits_of, number, value
from finesse_sde.reports.source import Report
from finesse_sde.results.performance import SECTION, split_label
from finesse_sde.results.tables import EMPTY

Scores = dict[str, Record]
"""The rows of one model, or of one pair, by metric."""

TITLES = {
    "auc": "AUC",
    "harrell_c": "Harrell's C",
    "uno_c": "Uno's C",
    "brier": "Brier score",
    "ipa": "IPA",
    "oe_ratio": "Observed / expected",
    "calibration_intercept": "Calibration in the large",
    "calibration_slope": "Calibration slope",
    "hazard_slope": "Hazard slope",
    "ici": "ICI",
    "e50": "E50",
    "e90": "E90",
    "delta_auc": "Gain in AUC",
    "delta_harrell_c": "Gain in Harrell's C",
    "delta_uno_c": "Gain in Uno's C",
    "delta_brier": "Change in Brier score",
    "idi": "IDI",
    "nri_categorical": "NRI, categorical",
    "nri_categorical_events": "Categorical, events",
    "nri_categorical_non_events": "Categorical, non-events",
    "nri_continuous": "NRI, continuous",
    "nri_continuous_events": "Continuous, events",
    "nri_continuous_non_events": "Continuous, non-events",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "ppv": "PPV",
    "npv": "NPV",
    "net_benefit": "Net benefit",
}
PROPORTIONS = ("sensitivity", "specificity", "accuracy", "ppv", "npv")
_TWO_DECIMALS = ("oe_ratio", "calibration_", "hazard_slope", "nri_", "ipa")


class Analysis:
    def __init__(self, report: Report, prefix: str) -> None:
        self.report, self.prefix = report, prefix
        rows = self.records("metrics")
        self.label = rows[0]["outcome_label"]
        self.splits = list(grouped(rows, "split"))
        self.labels = {row["model"]: row["model_label"] for row in rows}
        self.roles = {row["model"]: row["role"] for row in rows}

    @classmethod
    def all_in(cls, report: Report) -> list[Analysis]:
        names = (info.name for info in report if info.section == SECTION)
        return [cls(report, n.removesuffix("_metrics")) for n in names if n.endswith("_metrics")]

    def records(self, table: str, **equal: str) -> list[Record]:
        return self.report.records(f"{self.prefix}_{table}", **equal)

    def notes(self, *tables: str) -> list[str]:
        return self.report.notes(*(f"{self.prefix}_{table}" for table in tables))

    def population(self, table: str) -> str:
        return f"{self.report.info(f'{self.prefix}_{table}').population}."

    @cached_property
    def selected(self) -> str | None:
        return next((model for model, role in self.roles.items() if role == "selected"), None)

    @cached_property
    def featured(self) -> list[str]:
        """The selected model and then the baselines, or every model if none was selected."""
        if self.selected is None:
            return list(self.roles)
        return [self.selected, *(name for name, role in self.roles.items() if role == "baseline")]

    @cached_property
    def leading_split(self) -> str | None:
        """The most independent split with an AUC for the selected model. Findings all use it."""
        for split in reversed(self.splits):
            rows = self.records("metrics", split=split, model=self.selected or "", metric="auc")
            if rows and value(rows[0]["estimate"]) is not None:
                return split
        return None

    def name(self, model: str) -> str:
        return self.labels[model] + " (selected)" * (model == self.selected)


def describe_split(split: str) -> str:
    """Return a phrase such as "on held-out predictions", for the sentence that quotes them."""
    return f"on {split_label(split).lower()} predictions"


def by_metric(records: Sequence[Record], *keys: str) -> dict[tuple[str, ...], Scores]:
    """Rows gathered by the values of `keys`, in order of first appearance."""
    gathered: dict[tuple[str, ...], Scores] = {}
    for record in records:
        gathered.setdefault(tuple(record[key] for key in keys), {})[record["metric"]] = record
    return gathered


def printed(scores: Scores, metric: str) -> str:
    """An estimate with its interval."""
    if metric not in scores:
        return EMPTY
    estimate, lower, upper = limits_of(scores[metric])
    if metric in PROPORTIONS:
        return interval(estimate, lower, upper, 0, times=100, unit="%")
    return interval(estimate, lower, upper, 2 if metric.startswith(_TWO_DECIMALS) else 3)


def counts(scores: Scores) -> list[str]:
    """Patients and events."""
    row = next(iter(scores.values()))
    return [number(row["n"]), number(row["n_events"])]
