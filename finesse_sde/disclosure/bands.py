"""Risk bands: one table from which ROC, calibration and decision curves all follow."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from finesse_sde.disclosure.audit import Withheld
from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.claims import WHOLE_RESULT
from finesse_sde.disclosure.confidence_limits import estimate_risk, get_design_effect
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.labels import Labels, significant
from finesse_sde.disclosure.printed_sets import Events
from finesse_sde.results.bands import Observed, candidate_edges, in_band, with_decisions
from finesse_sde.results.kinds import EVERYONE, Grouping, RiskBands
from finesse_sde.results.members import level_masks, numbers_of
from finesse_sde.results.rows import DECISIONS, OBSERVED, RISK_BANDS, Row, table_of

# A single band would read as 100% sensitivity and 0% specificity for any model.
_MIN_EDGE_COUNT = 3


def control_bands(result: RiskBands, checkpoint: Checkpoint) -> list[pl.DataFrame]:
    observed, definition = Observed(result), result.definition or result.name
    checkpoint.size()
    checkpoint.sets.remember(f"events/{definition}", observed.case)
    banding = _Banding(observed, definition, checkpoint)
    rows: list[Row] = []
    for model in result.models:
        risk = numbers_of(result.people[model])
        edges = banding.edges(risk, [result.cuts, candidate_edges(result)])
        if len(edges) < _MIN_EDGE_COUNT:
            checkpoint.repairs.append(f"{model}: left out, for too few events or non-events.")
            continue
        name = {"model": model, "grouping": EVERYONE, "group": EVERYONE}
        model_rows = [name | row for row in banding.rows(risk, edges)]
        cuts = [cut for cut in result.cuts if cut in edges]
        banding.claim(risk, cuts)
        for grouping in result.groupings if model in result.grouped_models else []:
            levels = level_masks(result.people, grouping)
            for group, bands in banding.subgroups(risk, grouping, levels, cuts):
                subgroup = name | {"grouping": grouping.label, "group": group}
                model_rows += [subgroup | band for band in bands]
        if model in result.discrete_models:
            model_rows = [_mask_fitted_rate(row, checkpoint.labels) for row in model_rows]
        rows += model_rows
    if not rows:
        raise Withheld("It has too few events or non-events for two bands.")
    checkpoint.footnote = (
        "Neighbouring bands are merged until each has enough events and non-events, and all but "
        "the mean predicted risk comes from the printed counts."
    )
    checkpoint.applied += [
        *checkpoint.labels.in_words(),
        checkpoint.footnote,
        "Counts are rounded as totals at or above each edge, and a band is the difference of two.",
    ]
    return [table_of(rows, RISK_BANDS)]


def _mask_fitted_rate(row: Row, labels: Labels) -> Row:
    """Print a `predicted` risk that is within rounding of `observed` as `observed`.

    A rate fitted to the band's own people would give their exact events, and so the few by which
    two outcomes or horizons differ.
    """
    is_near = abs(row["predicted"] - row["observed"]) * row["n"] <= labels.rules.round_to
    return row | {"predicted": row["observed"]} if is_near else row


@dataclass(frozen=True)
class _Banding:
    """Works on one model's risks, which are NaN for anyone left out."""

    observed: Observed
    definition: str
    checkpoint: Checkpoint

    def edges(self, risk: np.ndarray, preferences: Sequence[Sequence[float]]) -> list[float]:
        edges = [0.0, 1.0]
        for edge in (e for candidates in preferences for e in sorted(candidates, reverse=True)):
            if 0 < edge < 1 and edge not in edges:
                below, above = max(e for e in edges if e < edge), min(e for e in edges if e > edge)
                if self._is_band(risk, below, edge) and self._is_band(risk, edge, above):
                    edges = sorted([*edges, edge])
        return edges

    def rows(self, risk: np.ndarray, edges: list[float]) -> list[Row]:
        labels, bands = self.checkpoint.labels, []
        for start, end in pairwise(edges):
            members = in_band(risk, start, end)
            n, events = self._printed(risk, start, end)
            weight = labels.weight(self.observed.weight_among(members), n)
            row = {"risk_from": start, "risk_to": end, "n": n, "n_events": events}
            row |= {"predicted": labels.estimate(risk[members].mean(), 2), "weight": weight}
            effect = get_design_effect(self.observed.risk_among(members), int(members.sum()))
            observed = estimate_risk([(events, weight)], n, effect, labels)
            bands.append(row | dict(zip(OBSERVED, observed, strict=True)))
        derived = [*OBSERVED, *DECISIONS]
        return [
            row | {column: significant(round(row[column], 3), 3) for column in derived}
            for row in with_decisions(bands)
        ]

    def claim(
        self, risk: np.ndarray, cuts: Sequence[float], repair: Hashable = WHOLE_RESULT
    ) -> None:
        """Other tables count people and events above the cuts, but above no other edge."""
        events = Events(self.definition, self.observed.case)
        for edge in (0, *cuts):
            for label, among in zip(self._at_or_above(risk, edge), (None, events), strict=True):
                self.checkpoint.claims.printed(label, risk >= edge, among, repair)

    def subgroups(
        self, risk: np.ndarray, grouping: Grouping, levels: dict[str, np.ndarray], cuts: list[float]
    ) -> Iterator[tuple[str, list[Row]]]:
        """Levels with enough events, unless subtracting them would expose those without."""
        checkpoint, by = self.checkpoint, grouping.label
        risks = {name: np.where(members, risk, np.nan) for name, members in levels.items()}
        edges = {
            name: own_edges
            for name, own in risks.items()
            if len(own_edges := self.edges(own, [cuts])) >= _MIN_EDGE_COUNT
            and not checkpoint.labels.is_small((~np.isnan(risk) & np.isnan(own)).sum())
        }

        def build(withheld: set[Hashable]) -> tuple[Family, list[str]]:
            shown = {name: own for name, own in edges.items() if (by, name) not in withheld}
            return self._family(risk, levels, shown, cuts, by), list(shown)

        largest_first = sorted(edges, key=lambda name: -levels[name].sum())
        ladder = [((by, name), f"{by}: {name} was withheld.") for name in largest_first]
        claims = checkpoint.claims
        claims.split(claims.group(~np.isnan(own), name) for name, own in risks.items())
        for name in checkpoint.audit.passing(build, lambda secret: ladder):
            self.claim(risks[name], edges[name][1:-1], (by, name))
            yield name, self.rows(risks[name], edges[name])

    def _family(
        self,
        risk: np.ndarray,
        levels: dict[str, np.ndarray],
        shown: dict[str, list[float]],
        cuts: list[float],
        name: str,
    ) -> Family:
        starts, scored = np.array([0.0, *sorted(cuts)]), ~np.isnan(risk)
        level_of = sum((place + 1) * members for place, members in enumerate(levels.values()))
        shape = (len(levels) + 1, len(starts), 2)
        places = (level_of, np.searchsorted(starts, risk, "right") - 1, self.observed.case)
        cell = np.ravel_multi_index([np.asarray(p, int)[scored] for p in places], shape)
        family = Family(np.bincount(cell, minlength=np.prod(shape)), self.checkpoint.labels)
        level, band, event = (index.ravel() for index in np.indices(shape))
        is_event, present = event == 1, np.isin(level, np.asarray(level_of)[scored])
        family.hold(is_event)
        family.hold(~is_event)
        family.hold(~present)
        for place, start in enumerate(starts):
            above = band >= place
            printed = [level == 1 + list(levels).index(g) for g, e in shown.items() if start in e]
            for cells in (above, *(above & members for members in printed)):
                family.show(cells, "")
                family.show(cells & is_event, "")
            if printed:
                rest = above & present & ~np.any(printed, axis=0)
                about = f"{name}, other levels, risk of {start:g} or more"
                family.protect(rest & is_event, f"{about}: events")
                family.protect(rest & ~is_event, f"{about}: non-events")
        return family

    def _is_band(self, risk: np.ndarray, start: float, end: float) -> bool:
        members = in_band(risk, start, end)
        if not self.checkpoint.supports_estimate(members, self.observed.case):
            return False
        n, events = self._printed(risk, start, end)
        is_estimable = np.isfinite(self.observed.weight_among(members))
        labels = self.checkpoint.labels
        # A count that is raised to the lowest label would put its neighbour out by a whole step.
        fewest_above = labels.lowest - labels.rules.round_to // 2
        is_rounded = ((risk >= start) & self.observed.case).sum() >= fewest_above
        return bool(min(events, n - events) >= labels.lowest and is_estimable and is_rounded)

    def _printed(self, risk: np.ndarray, start: float, end: float) -> tuple[int, int]:
        (n, events), (n_above, events_above) = (self._at_or_above(risk, e) for e in (start, end))
        return n - n_above, events - events_above

    def _at_or_above(self, risk: np.ndarray, edge: float) -> tuple[int, int]:
        members, case = risk >= edge, self.observed.case
        if edge == 1:
            return 0, 0
        rounded = self.checkpoint.labels.rounded
        return rounded(int(members.sum())), rounded(int((members & case).sum()))
