"""Seeded cohorts, made straight from event times, and short ways through the gate."""

import numpy as np
import polars as pl

from finesse_sde.disclosure.gate import control
from finesse_sde.results import kinds
from finesse_sde.results.exact import exact_tables
from finesse_sde.settings.disclosure import DisclosureRules

ABOUT = {"title": "T", "description": "D", "population": "P", "section": "cohort"}
RULES = DisclosureRules()
MACE3 = ["cv_death", "mi", "stroke"]
OUTCOMES = {
    **{name: [name] for name in ["all_cause_death", *MACE3, "unplanned_revasc"]},
    "mace3": MACE3,
    "mace4": [*MACE3, "unplanned_revasc"],
}
BY_RESULT = kinds.Grouping("result", "Test result", ["Positive", "Negative"])
BY_SEGMENTS = kinds.Grouping("segments", "Segments", ["0", "1-2", "3+"])


def people(n, **columns):
    return pl.DataFrame({"study_id": [f"person{place:06}" for place in range(n)], **columns})


def repeated(counts):
    return [value for value, count in counts.items() for _ in range(count)]


def released(*results, rules=RULES):
    return {export.info.name: export.table for export in control(results, rules).exports}


def exact(result):
    return exact_tables(result)[0]


def flow(cohort, *excluded):
    reasons = [f"reason{place}" for place in range(len(excluded))]
    steps = pl.DataFrame({"reason": reasons, "label": reasons, "n": list(excluded)})
    return kinds.Flow(name="flow", people=cohort, excluded=steps, **ABOUT)


def characteristics(cohort, *variables, grouping=None, name="table1"):
    described = [kinds.Variable(v, v) if isinstance(v, str) else v for v in variables]
    return kinds.Characteristics(
        name=name, people=cohort, variables=described, grouping=grouping, **ABOUT
    )


def life_tables(cohort, times, censored, groupings=(), outcomes=OUTCOMES, name="outcome"):
    """`times` has each event's years, which are infinite if it never happens."""
    never = np.full(len(cohort), np.inf)
    death = times.get("all_cause_death", never)
    stop = np.minimum(death, censored)
    frames = []
    for outcome, events in outcomes.items():
        first = np.min([times.get(event, never) for event in events], axis=0)
        event = np.where(first <= stop, 1, np.where(death <= censored, 2, 0))
        years = np.minimum(first, stop)
        columns = {"outcome": outcome, "event": event, "years": years}
        frames.append(pl.DataFrame({"study_id": cohort["study_id"], **columns}))
    return kinds.LifeTables(
        name=name,
        people=cohort,
        follow_up=pl.concat(frames),
        outcomes=[kinds.Outcome(outcome, outcome, events) for outcome, events in outcomes.items()],
        windows=[1, 3, 5, 10],
        horizons=[5, 10],
        groupings=list(groupings),
        **ABOUT,
    )


def times_of(n, counts, start=0):
    """Years for `n` people, of whom so many, from `start` on, have the event at each time."""
    years = repeated(counts)
    return np.array([np.inf] * start + years + [np.inf] * (n - start - len(years)))


def small_study(seed, n=None):
    """A flow, a Table 1 and life tables, with most counts near the threshold."""
    random = np.random.default_rng(seed)
    n = n or int(np.exp(random.uniform(np.log(20), np.log(400))))

    def with_gaps(values):
        is_gap = random.random(n) < random.choice([0, 0, 0.02, 0.15])
        return pl.Series(values).scatter(np.flatnonzero(is_gap), None)

    segments = random.choice(BY_SEGMENTS.levels, n, p=random.dirichlet([8, 3, 2]))
    result = with_gaps(np.where(segments == "0", "Negative", "Positive"))
    cohort = people(
        n,
        result=result,
        segments=pl.Series(segments).scatter(result.is_null().arg_true(), None),
        age=with_gaps(random.normal(63, 10, n)),
        diabetes=with_gaps(random.random(n) < random.uniform(0.02, 0.98)),
        region=with_gaps(random.choice(list("ABCD"), n, p=random.dirichlet([4, 2, 1, 1]))),
    )
    frailty = np.where(segments == "0", 1, 2) * random.uniform(0.3, 2)
    rates = {"all_cause_death": 0.03, "mi": 0.015, "stroke": 0.01, "unplanned_revasc": 0.006}
    times = {event: random.exponential(1 / (rate * frailty)) for event, rate in rates.items()}
    times["cv_death"] = np.where(random.random(n) < 0.5, times["all_cause_death"], np.inf)
    censored = random.uniform(random.choice([0.5, 4]), 10, n)
    region = kinds.Variable("region", "region", levels=list("ABCD"))
    return [
        flow(cohort, *random.integers(0, 14, 3)),
        characteristics(cohort, "age", "diabetes", region, grouping=BY_RESULT),
        life_tables(cohort, times, censored, [BY_RESULT, BY_SEGMENTS]),
    ]


def modelled_study(seed):
    """Outcomes for a cohort, and a model's tables for the four fifths who developed it."""
    random = np.random.default_rng(seed)
    n, categories = random.integers(400, 2500), ["Low", "Mid", "High"]
    hazard = random.lognormal(-4.2, 0.7, n)
    years, censored = random.exponential(1 / hazard), random.uniform(3, 11, n)
    risks = {name: 1 - np.exp(-5 * hazard * random.lognormal(0, 0.3, n)) for name in ("old", "new")}
    before, after = (np.take(categories, np.digitize(r, [0.05, 0.1])) for r in risks.values())
    region = random.choice(list("ABC"), n, p=[0.6, 0.33, 0.07])
    cv = random.random(n) < 0.8
    cohort = people(n, **risks, before=before, after=after, region=region, cv=cv, holdout=~cv)
    cohort = cohort.with_columns(
        *((pl.col("cv") & (pl.col("region") == name)).alias(name) for name in "ABC"),
        result=np.where(hazard * random.lognormal(0, 1, n) > 0.04, "Positive", "Negative"),
        event=1 * (years <= censored),
        time=np.minimum(years, censored),
    )
    by_horizon = cohort.with_columns(event=pl.col("event") * (pl.col("time") <= 5))
    about, mi = {"definition": "mi@5", **ABOUT}, {"mi": ["mi"]}
    predictions = {"people": cohort.filter(cv), "horizon": 5, **about}

    def metrics(name, subsets):
        values = pl.DataFrame({"group": subsets, "subset": subsets, "metric": "auc", "estimate": 1})
        return kinds.Metrics(name=name, people=by_horizon, values=values, **about)

    by_region = kinds.Grouping("region", "Region", list("ABC"))
    by_category = kinds.Grouping("after", "Category", categories)
    return [
        life_tables(cohort, {"mi": years}, censored, [BY_RESULT], mi),
        metrics("splits", ["cv", "holdout"]),
        metrics("subgroups", list("ABC")),
        kinds.RiskBands(
            name="bands",
            models=list(risks),
            cuts=[0.05, 0.1],
            groupings=[by_region],
            grouped_models=["new"],
            **predictions,
        ),
        kinds.Reclassification(name="moves", categories=categories, **predictions),
        life_tables(cohort.filter(cv), {"mi": years[cv]}, censored[cv], [by_category], mi, "fared"),
    ]
