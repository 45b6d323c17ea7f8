"""People and events by risk category, before and after."""

from collections.abc import Hashable

import numpy as np
import polars as pl

from finesse_sde.disclosure.audit import Withheld
from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.claiming import Claimant, by_horizon
from finesse_sde.disclosure.claims import Count
from finesse_sde.disclosure.family import Family, Secret
from finesse_sde.disclosure.labels import Cell, known
from finesse_sde.results.bands import Observed, moves_of
from finesse_sde.results.kinds import Reclassification
from finesse_sde.results.rows import RECLASSIFICATION, Row, table_of
from finesse_sde.results.tables import WITHHELD

_EVENTS = "events"


def control_reclassification(
    result: Reclassification, checkpoint: Checkpoint
) -> list[pl.DataFrame]:
    observed, moves, labels = Observed(result), moves_of(result), checkpoint.labels
    if not checkpoint.supports_estimate(checkpoint.sets.everyone, observed.case):
        raise Withheld("It rests on too few events or non-events.")
    checkpoint.size()
    checkpoint.sets.remember(f"events/{result.definition or result.name}", observed.case)
    sides = (~observed.case, observed.case)
    counts = np.array([(members & side).sum() for members in moves.values() for side in sides])
    size = len(result.categories)
    before, after, event = (index.ravel() for index in np.indices((size, size, 2)))
    is_event, places = event == 1, before * size + after

    def build(withheld: set[Hashable]) -> tuple[Family, tuple[Family, list[tuple[Cell, Cell]]]]:
        family = Family(counts, labels)
        family.hold(is_event)
        family.hold(~is_event)
        # Either model's risk bands may print these margins.
        for above in (margin >= place for margin in (before, after) for place in range(1, size)):
            for cells in (above, above & is_event):
                if not labels.is_small(family.count(cells)):
                    family.show(cells, "")
        shown = [
            _show(family, places == place, is_event, move, withheld)
            for place, move in enumerate(moves)
        ]
        return family, (family, shown)

    def ladder(secret: Secret) -> list[tuple[Hashable, str]]:
        """Those who stay in a category are the partner of those who leave it."""
        assert isinstance(secret.subject, tuple)
        partners = [(name, name) for name in secret.subject]
        return [
            *(((move, _EVENTS), f"Events staying {move[0]} were withheld.") for move in partners),
            *((move, f"Those staying {move[0]} were withheld.") for move in partners),
            (_EVENTS, "All events were withheld."),
        ]

    rows = []
    family, shown = checkpoint.audit.passing(build, ladder)
    groups = [checkpoint.claims.group(members, str(move)) for move, members in moves.items()]
    _claim_margins(np.reshape(groups, (size, size)), checkpoint.claims)
    for place, (move, group) in enumerate(zip(moves, groups, strict=True)):
        cells, cases = places == place, by_horizon(group, result.definition or result.name)
        checkpoint.claims.told(family, cells, Count(group), move)
        checkpoint.claims.told(family, cells & is_event, cases, (move, _EVENTS))
        checkpoint.claims.told(family, cells & ~is_event, cases.rest(), (move, _EVENTS))
    for (move, members), (n, events) in zip(moves.items(), shown, strict=True):
        row: Row = {"before": move[0], "after": move[1], "n": n, "n_events": events}
        row |= {"observed": WITHHELD, "weight": WITHHELD}
        if known(n) and known(events):
            row["weight"] = labels.weight(observed.weight_among(members), known(n))
            row["observed"] = round(min(known(events) * row["weight"] / known(n), 1.0), 3)
        rows.append(row)
    checkpoint.footnote = "Observed risks come from the printed counts."
    checkpoint.applied += [*labels.in_words(), checkpoint.footnote]
    return [table_of(rows, RECLASSIFICATION)]


def _claim_margins(groups: np.ndarray, claims: Claimant) -> None:
    """Other tables print each category, or those at and above it, before or after the move."""
    for side in (groups, groups.T):
        for place in range(len(side)):
            claims.split(sorted(side[place].tolist()))
            claims.split(sorted(side[place:].ravel().tolist()))


def _show(
    family: Family,
    cells: np.ndarray,
    is_event: np.ndarray,
    move: tuple[str, str],
    withheld: set[Hashable],
) -> tuple[Cell, Cell]:
    if move in withheld:
        return WITHHELD, WITHHELD
    name = " to ".join(move)
    n = family.show(cells, f"{name}: people", move)
    if {_EVENTS, (move, _EVENTS)} & withheld:
        return n, WITHHELD
    family.protect(cells & ~is_event, f"{name}: non-events", move)
    if family.is_large(cells & is_event) and not family.is_large(cells & ~is_event):
        return n, WITHHELD
    return n, family.show(cells & is_event, f"{name}: events", move)
