"""What a rule is handed for one result, and where it leaves its facts for the checkers."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from finesse_sde.disclosure.audit import AuditRecord, Withheld
from finesse_sde.disclosure.claiming import Claimant
from finesse_sde.disclosure.claims import WHOLE_RESULT, Count
from finesse_sde.disclosure.labels import Labels
from finesse_sde.disclosure.printed_sets import Events, ResultSets
from finesse_sde.disclosure.splits import Tree
from finesse_sde.settings.disclosure import DisclosureRules


@dataclass
class Checkpoint:
    labels: Labels
    sets: ResultSets
    claims: Claimant
    shared_events: frozenset[str] = frozenset()
    """Definitions whose event counts some model's table prints."""
    refusals: Mapping[Any, str] = field(default_factory=dict)
    """This result's entries from `find_refusals`."""
    applied: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    audit: AuditRecord = field(default_factory=AuditRecord)
    curve_gaps: list[dict[str, object]] = field(default_factory=list)
    footnote: str = ""
    """Printed with the table, so it is the same whatever the data."""

    @property
    def rules(self) -> DisclosureRules:
        return self.labels.rules

    def size(self) -> int:
        """The printed size of the population."""
        if self.labels.is_small(len(self.sets.everyone)):
            raise Withheld("It describes too few people.")
        return self.count(self.sets.everyone)

    def count(
        self, members: np.ndarray, events: Events | None = None, repair: Hashable = WHOLE_RESULT
    ) -> int:
        """Print a count that is not small, and that another table may print too."""
        label = self.sets.label(members, events)
        self.claims.printed(label, members, events, repair)
        return label

    def note_groups(self, tree: Tree) -> None:
        self.repairs += tree.repairs
        for split in tree.splits:
            self.claims.split(self.claims.group(part.members) for part in split.parts)
            for place, part in enumerate(split.parts):
                if place != split.derived:
                    self.claims.printed(part.size, part.members)
                else:
                    size = Count(self.claims.group(part.members))
                    self.claims.add(size, int(part.members.sum()), split.derived_size_bounds)
        for group in tree.groups:
            key = f"group/{group.grouping}/{group.name}"
            self.sets.note(group.size, group.members)
            self.sets.remember(key, group.members)
            if group.is_altered:
                self.sets.note(group.printed_size, group.true_members)
                self.sets.remember(key, group.true_members)

    def supports_estimate(self, members: np.ndarray, case: np.ndarray | None) -> bool:
        """Whether these people, and their events and non-events, are enough for an estimate."""
        parts = [members] if case is None else [members & case, members & ~case]
        return all(part.sum() >= self.labels.min_estimate_count for part in parts)
