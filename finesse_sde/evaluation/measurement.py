"""Measures a validation's models on each split and subgroup of the patients that they scored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from finesse_sde.core.parallel import in_parallel
from finesse_sde.evaluation.metrics import Options, Row, as_frame, measure_risks
from finesse_sde.evaluation.validation import Sample, Validation
from finesse_sde.results.kinds import EVERYONE
from finesse_sde.stats.censoring import HorizonOutcome

FEWEST_IN_SUBGROUP = 5
"""With fewer events or non-events than this, a subgroup's estimates are left empty."""
_WORTH_WORKERS = 20_000
"""Fewer patients than this are measured before a worker could start."""


@dataclass(frozen=True)
class Measurements:
    metrics: pl.DataFrame
    """`split`, `grouping`, `group`, the columns of `metrics.Row`, `n`, `n_events` and `subset`."""
    subsets: dict[str, pl.Series]
    """The study IDs behind each value of `subset`."""


def measure(validation: Validation) -> Measurements:
    """Compute every metric. A model that lacks some risks is measured where it has them."""
    parts = [part for sample in validation.samples() for part in _parts(validation, sample)]
    calls = (
        (part.risks(), part.tasks, validation.outcome(part.rows, part.fewest), validation.options)
        for part in parts
    )
    workers = validation.workers if len(validation.predictions) >= _WORTH_WORKERS else 1
    place = {model.name: index for index, model in enumerate(validation.models)}
    order = [pl.col(c).replace_strict(place, default=-1) for c in ("reference", "model")]
    by_sample: dict[tuple[str, ...], list[pl.DataFrame]] = {}
    for part, rows in zip(parts, in_parallel(_rows, calls, workers), strict=True):
        labels = {name: getattr(part.sample, name) for name in ("split", "grouping", "group")}
        by_sample.setdefault(tuple(labels.values()), []).append(
            as_frame(rows).select(
                *(pl.lit(text).alias(name) for name, text in labels.items()),
                pl.all(),
                n=pl.lit(len(part.rows), pl.Int64),
                n_events=pl.lit(part.rows.select((validation.status == 1).sum()).item(), pl.Int64),
                subset=pl.lit(part.subset),
            )
        )
    tables = (pl.concat(own).sort(order, maintain_order=True) for own in by_sample.values())
    subsets = {part.subset: part.rows["study_id"] for part in parts}
    return Measurements(_with_every_metric(pl.concat(tables)), subsets)


@dataclass(frozen=True)
class _Part:
    """The models and pairs that scored the same patients of a sample, and so share their draws."""

    sample: Sample
    rows: pl.DataFrame
    tasks: list[tuple[str, ...]]

    @property
    def fewest(self) -> int:
        return 1 if self.sample.grouping == EVERYONE else FEWEST_IN_SUBGROUP

    @property
    def subset(self) -> str:
        sample = self.sample
        name = sample.split if sample.grouping == EVERYONE else f"{sample.grouping}: {sample.group}"
        is_everyone = len(self.rows) == len(sample.rows)
        return name if is_everyone else f"{name} (scored by {' and '.join(self.tasks[0])})"

    def risks(self) -> dict[str, np.ndarray]:
        return {name: self.rows[name].to_numpy() for task in self.tasks for name in task}


def _parts(validation: Validation, sample: Sample) -> Iterator[_Part]:
    whole = sample.grouping == EVERYONE
    names = [model.name for model in validation.models] if whole else validation.featured
    pairs = [pair for pair in validation.pairs if set(pair) <= set(names)]
    groups: dict[bytes, list[tuple[str, ...]]] = {}
    for task in [*((name,) for name in names), *pairs]:
        scored = np.all([sample.rows[name].is_not_null().to_numpy() for name in task], axis=0)
        groups.setdefault(scored.tobytes(), []).append(task)
    for key, tasks in groups.items():
        yield _Part(sample, sample.rows.filter(np.frombuffer(key, bool)), tasks)


def _with_every_metric(metrics: pl.DataFrame) -> pl.DataFrame:
    """Empty rows where a sample was not judged, so that its number of rows gives nothing away."""
    metrics = metrics.with_columns(paired=pl.col("reference").is_not_null())
    who = ["split", "grouping", "group", "model", "reference", "n", "n_events", "subset", "paired"]
    what = ["metric", "threshold"]
    names = metrics.select("paired", *what).unique(maintain_order=True)
    return (
        metrics.select(who)
        .unique(maintain_order=True)
        .join(names, on="paired", maintain_order="left_right")
        .join(metrics, on=who + what, how="left", nulls_equal=True, maintain_order="left")
        .drop("paired")
    )


def _rows(
    risks: dict[str, np.ndarray],
    tasks: list[tuple[str, ...]],
    outcome: HorizonOutcome | None,
    options: Options,
) -> list[Row]:
    names = [task[0] for task in tasks if len(task) == 1]
    pairs = [(task[0], task[1]) for task in tasks if len(task) == 2]
    if outcome is not None:
        return measure_risks(risks, names, pairs, outcome, options)
    alone = [Row(name, "auc", np.nan) for name in names]
    return alone + [Row(model, "delta_auc", np.nan, reference=other) for model, other in pairs]
