"""Checks that each hidden count could take several values, and repairs the table if not."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from finesse_sde.disclosure.family import Family, Secret
from finesse_sde.disclosure.witnesses import Programme

Ladder = Callable[[Secret], Sequence[tuple[Hashable, str]]]
"""The repairs for a secret, mildest first: what each takes away, and its wording."""


class Withheld(Exception):
    """No version of a table may leave. The reason is printed, so it holds no figure."""


@dataclass(frozen=True)
class Finding:
    secret: Secret
    values: list[int]
    """Those shown to be possible. There may be more."""
    is_out_of_budget: bool


def audit(family: Family, witnesses: list[np.ndarray] | None = None) -> list[Finding]:
    """`witnesses` holds those of an earlier audit of the same cells, and gains the new ones."""
    if not family.secrets:
        return []
    programme = Programme(family, [] if witnesses is None else witnesses)
    is_settled = [programme.explore(place) for place in range(len(family.secrets))]
    return [
        Finding(secret, sorted(seen), not settled)
        for secret, seen, settled in zip(
            family.secrets.values(), programme.seen, is_settled, strict=True
        )
    ]


def _no_repairs(secret: Secret) -> list[tuple[Hashable, str]]:
    return []


@dataclass
class AuditRecord:
    imposed: Collection[Hashable] = ()
    """Repairs that the joint audit has asked for. Each family of a result has its own names."""
    findings: list[Finding] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)

    def passing[Output](
        self,
        build: Callable[[set[Hashable]], tuple[Family, Output]],
        ladder: Ladder = _no_repairs,
        blocking: Ladder = _no_repairs,
    ) -> Output:
        """Build without what was taken away, audit, and repair, until the audit passes.

        Each failure takes the first step on its ladder that is not yet taken. One that ran out
        of budget uses `blocking`, which can block part of a table. With no step left, all goes.
        """
        taken = set(self.imposed)
        witnesses: list[np.ndarray] = []
        while True:
            family, output = build(taken)
            findings = audit(family, witnesses)
            failed = [f for f in findings if len(f.values) < family.labels.rules.min_candidates]
            if not failed:
                self.findings += findings
                return output
            repairs = {}
            for finding in failed:
                steps = (blocking if finding.is_out_of_budget else ladder)(finding.secret)
                step = next((step for step in steps if step[0] not in taken), None)
                if step is None:
                    reason = "ran out of budget" if finding.is_out_of_budget else "did not pass"
                    raise Withheld(f"Its audit {reason}.")
                repairs[step[0]] = step[1]
            taken.update(repairs)
            self.repairs += repairs.values()
