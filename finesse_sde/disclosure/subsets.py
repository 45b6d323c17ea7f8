"""The numbers of people and events behind the rows of a table of estimates."""

from collections.abc import Hashable, Iterator

import numpy as np

from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.family import Family, Secret
from finesse_sde.disclosure.printed_sets import Events
from finesse_sde.results.rows import Row
from finesse_sde.results.tables import WITHHELD

Subsets = dict[str | None, np.ndarray]
Levels = tuple[str | None, ...]


def subset_counts(
    subsets: Subsets,
    rows: list[Row],
    supported: list[str | None],
    case: np.ndarray | None,
    definition: str,
    checkpoint: Checkpoint,
) -> dict[str | None, Row]:
    """`n` and `n_events` for each `supported` subset, where small remainders stay unknown."""
    sets, claims = checkpoint.sets, checkpoint.claims
    checkpoint.size()
    groupings, events = (
        find_partitions(rows, subsets),
        None if case is None else Events(definition, case),
    )
    if case is not None:
        sets.remember(f"events/{definition}", case)
    new = [name for name in supported if sets.find_label(subsets[name], events) is None]

    def build(withheld: set[Hashable]) -> tuple[Family, set[Hashable]]:
        shown = [name for name in new if name not in withheld]
        return _family(subsets, groupings, case, shown, checkpoint), withheld

    def ladder(secret: Secret) -> list[tuple[Hashable, str]]:
        beside = secret.subject if isinstance(secret.subject, tuple) else ()
        largest_first = sorted(new, key=lambda name: (name not in beside, -subsets[name].sum()))
        return [(name, f"The counts of the subset {name} were withheld.") for name in largest_first]

    withheld = checkpoint.audit.passing(build, ladder) if new else checkpoint.audit.imposed
    for levels in groupings:
        claims.split(claims.group(subsets[name], str(name)) for name in levels)
    counts: dict[str | None, Row] = {
        name: {"n": WITHHELD, "n_events": WITHHELD} for name in subsets
    }
    for name in (name for name in supported if name not in withheld):
        counts[name]["n"] = checkpoint.count(subsets[name], repair=name)
        if events:
            counts[name]["n_events"] = checkpoint.count(subsets[name], events, name)
    return counts


def _family(
    subsets: Subsets,
    groupings: list[Levels],
    case: np.ndarray | None,
    shown: list[str | None],
    checkpoint: Checkpoint,
) -> Family:
    """A cell for each mixture of subsets that occurs, with and without the event."""
    pattern = np.zeros(len(checkpoint.sets.everyone), np.int64)
    for members in subsets.values():
        _, first, pattern = np.unique(2 * pattern + members, return_index=True, return_inverse=True)
    cell = 2 * pattern + (0 if case is None else case)
    family = Family(np.bincount(cell, minlength=2 * len(first)), checkpoint.labels)
    cells = {name: np.repeat(members[first], 2) for name, members in subsets.items()}
    event = np.arange(2 * len(first)) % 2 == 1
    family.hold(event)
    family.hold(~event)
    for name in shown:
        family.show(cells[name], "")
        if case is not None:
            family.show(cells[name] & event, "")
    for levels in groupings:
        printed = tuple(name for name in levels if name in shown)
        if printed:
            rest = ~np.any([cells[name] for name in printed], axis=0)
            name = f"Outside {', '.join(map(str, printed))}"
            family.protect(rest, f"{name}: people", printed)
            if case is not None:
                family.protect(rest & event, f"{name}: events", printed)
                family.protect(rest & ~event, f"{name}: non-events", printed)
    return family


def find_partitions(rows: list[Row], subsets: Subsets) -> list[Levels]:
    """Subsets that share nobody, and whose rows are alike but for one column, such as `group`."""
    if len(subsets) == 1:
        return [tuple(subsets)]
    columns = sorted({c for row in rows for c, cell in row.items() if isinstance(cell, str)})
    alike: dict[tuple[object, ...], dict[str | None, None]] = {}
    for varied in columns:
        for row in rows:
            key = (varied, *(row.get(c) for c in columns if c not in (varied, "subset")))
            alike.setdefault(key, {})[row.get("subset")] = None
    candidates = dict.fromkeys(map(tuple, alike.values()))
    runs = dict.fromkeys(run for names in candidates for run in _disjoint_runs(names, subsets))
    return [run for run in runs if not any(set(run) < set(other) for other in runs)]


def _disjoint_runs(names: Levels, subsets: Subsets) -> Iterator[Levels]:
    run: Levels = ()
    for name in names:
        if any((subsets[name] & subsets[other]).any() for other in run):
            yield run
            run = ()
        run += (name,)
    yield run
