"""Inverts a pack's estimates to recover counts, from the exported files alone.

It shares no code with the gate. Each function returns the values that a count could take.
"""

import csv
from collections import defaultdict

import numpy as np

THRESHOLD = 10
BASELINE = "test_positivity"
Z95 = 1.96


def read_rows(path):
    if not path.exists():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if row.get("estimate") not in ("[c]", "-", "")]


def list_prefixes(directory):
    paths = sorted(directory.glob("performance_*_metrics.csv"))
    return [path.name.removesuffix("metrics.csv") for path in paths]


def get_rounding_error(text):
    """Half a unit in the third significant figure."""
    return 0.5 * 10 ** (np.floor(np.log10(abs(float(text)) or 1e-9)) - 2)


def list_true_counts(label):
    return np.arange(int(label) - 2, int(label) + 3)


def find_nested_populations(directory):
    """Return the models whose Brier score is given on two populations, by table prefix and split.

    A model's score among those whom its reference scored is the reference's plus `delta_brier`.
    Each value holds the model's own row, the subset's score and size, and the rounding error.
    """
    nested = defaultdict(dict)
    for prefix in list_prefixes(directory):
        metrics = read_rows(directory / f"{prefix}metrics.csv")
        briers = {(row["split"], row["model"]): row for row in metrics if row["metric"] == "brier"}
        for delta in read_rows(directory / f"{prefix}comparisons.csv"):
            own, reference = (
                briers.get((delta["split"], delta[k])) for k in ("model", "reference")
            )
            if delta["metric"] == "delta_brier" and own and reference:
                in_subset = float(reference["estimate"]) + float(delta["estimate"])
                error = sum(get_rounding_error(row["estimate"]) for row in (own, reference, delta))
                if abs(float(own["estimate"]) - in_subset) > error:
                    nested[prefix, delta["split"]][delta["model"]] = (
                        own,
                        in_subset,
                        int(delta["n"]),
                        error,
                    )
    return dict(nested)


def recover_events_among_unscored(directory):
    """Return the possible events among the few whom a reference did not score.

    The baseline's two risks are printed in its bands, so its squared errors count those events.
    """
    candidates = {}
    for (prefix, split), models in find_nested_populations(directory).items():
        bands = read_rows(directory / f"{prefix}bands.csv")
        bands = [row for row in bands if (row["model"], row["group"]) == (BASELINE, "All")]
        if BASELINE not in models or not bands:
            continue
        own, in_subset, subset_size, error = models[BASELINE]
        low, *_, high = sorted(float(row["predicted"]) for row in bands * 2)
        weight = max(float(row["weight"]) for row in bands) + 0.05
        score, size = float(own["estimate"]), int(own["n"])
        gap = size - subset_size
        candidates[prefix, split] = {
            events
            for count in range(max(1, gap - 4), max(THRESHOLD, gap + 5))
            for events in range(count + 1)
            for total in [size * (score - in_subset) + count * score]
            if events * (1 - high) ** 2 <= total + size * error
            and weight * (events * (1 - low) ** 2 + (count - events) * high**2)
            >= total - size * error
        }
    return candidates


def recover_events_after_positive_test(directory):
    """Return the possible events after a positive test, by table prefix and split or subgroup."""
    samples = defaultdict(dict)
    for prefix in list_prefixes(directory):
        for table, key in (("metrics", "split"), ("subgroups", "group")):
            for row in read_rows(directory / f"{prefix}{table}.csv"):
                if row["model"] == BASELINE and not row.get("reference") and row["n"].isdigit():
                    samples[prefix, row[key]][row["metric"]] = row
    return {
        name: search_two_by_two_tables(rows["auc"], rows["calibration_slope"])
        for name, rows in samples.items()
        if {"auc", "calibration_slope"} <= rows.keys()
    }


def search_two_by_two_tables(auc_row, slope_row):
    """Try every table. The tolerances allow for the censoring weights."""

    def get_standard_error(row):
        return (float(row["upper"]) - float(row["lower"])) / (2 * Z95)

    size, tolerance = int(auc_row["n"]), 0.3 if auc_row.get("split") == "holdout" else 1
    events = list_true_counts(auc_row["n_events"])[:, None, None]
    true_positives = np.arange(1, events.max())[None, :, None]
    false_positives = np.arange(1, size // 2)[None, None, :]
    false_negatives, non_events = events - true_positives, size - events
    with np.errstate(all="ignore"):
        sensitivity, false_rate = true_positives / events, false_positives / non_events
        auc = (1 + sensitivity - false_rate) / 2
        variance = sensitivity * (1 - sensitivity) / events
        variance = (variance + false_rate * (1 - false_rate) / non_events) / 4
        risk_positive = true_positives / (true_positives + false_positives)
        risk_negative = false_negatives / (size - true_positives - false_positives)
        log_ratio = np.log(np.log1p(-risk_positive) / np.log1p(-risk_negative))
        z = log_ratio / np.sqrt(1 / true_positives + 1 / false_negatives)
        fits = (
            (np.abs(auc - float(auc_row["estimate"])) < 0.012 * tolerance)
            & (np.abs(np.sqrt(variance) / get_standard_error(auc_row) - 1) < 0.05 * tolerance)
            & (np.abs(z - float(slope_row["estimate"]) / get_standard_error(slope_row)) < 0.12)
        )
    return set((np.flatnonzero(fits.any(axis=(0, 2))) + 1).tolist())
