"""What the checkers' decisions so far mean for each file of a pack."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from finesse_sde.core.files import sha256_json
from finesse_sde.review.accounts import Actor, same_person
from finesse_sde.review.pack import Pack
from finesse_sde.review.trail import Entry, actor_of
from finesse_sde.settings.policy import Policy

CHECKERS_NEEDED = 2

State = Literal["waiting", "approved", "rejected", "kept back"]
"""A file is kept back when it shows the numbers of one that was rejected."""


@dataclass(frozen=True)
class Rejection:
    checker: str
    reason: str
    whole_pack: bool


@dataclass
class Standing:
    """Each checker's latest word on one file, keyed by their name in lower case."""

    approvals: dict[str, str] = field(default_factory=dict)
    rejections: dict[str, Rejection] = field(default_factory=dict)
    exceptions: dict[str, Entry] = field(default_factory=dict)


def runners_in(entries: Sequence[Entry]) -> list[Actor]:
    """Everyone who has started the job whose trail entries these are."""
    return list(dict.fromkeys(actor_of(entry) for entry in entries if entry["action"] == "start"))


def why_not_a_checker(actor: Actor, policy: Policy, runners: Sequence[Actor]) -> str | None:
    """None if `actor` may decide on the job."""
    if actor.acting_as and not policy.training:
        return "A training name counts only under a training policy."
    for runner in runners:
        # A run under a training name is still its account's run once training is over.
        if same_person(actor.name, runner.name if policy.training else runner.account):
            return f"{actor.name} has run this job, and so cannot check it."
    return why_not_listed(actor, policy)


def why_not_listed(actor: Actor, policy: Policy) -> str | None:
    checkers = policy.roles.checkers
    if checkers is None or any(same_person(actor.name, name) for name in checkers):
        return None
    return f"{actor.name} is not among the checkers in {policy.source}."


def receipt_file(policy: Policy, entry: Entry) -> Path:
    """Kept with the ledger, where a TRE lets only checkers write, whoever owns the workspace."""
    return policy.ledger / "approvals" / sha256_json(entry)


def _counts(approval: Entry, policy: Policy, runners: Sequence[Actor]) -> bool:
    """Analysts may add to the trail, so an approval there counts only with its receipt."""
    with suppress(PermissionError):
        if receipt_file(policy, approval).is_file():
            return why_not_a_checker(actor_of(approval), policy, runners) is None
    return False


class Decisions:
    def __init__(self, pack: Pack, policy: Policy, entries: Sequence[Entry]) -> None:
        self._pack, self._pack_id, self.runners = pack, pack.id, runners_in(entries)
        self.standings = {name: Standing() for name in pack.files}
        for entry in entries:
            if entry["action"] == "reject":
                self._reject(entry)
            elif entry["action"] == "approve" and _counts(entry, policy, self.runners):
                self._approve(entry)

    def state_of(self, name: str) -> State:
        standing = self.standings[name]
        if standing.rejections:
            return "rejected"
        if any(self.standings[source].rejections for source in self._pack.files[name].sources):
            return "kept back"
        return "approved" if len(standing.approvals) >= CHECKERS_NEEDED else "waiting"

    def files_that_are(self, *states: State) -> list[str]:
        return [name for name in self.standings if self.state_of(name) in states]

    def rejections(self) -> dict[Rejection, list[str]]:
        found: dict[Rejection, list[str]] = {}
        for name, standing in self.standings.items():
            for rejection in standing.rejections.values():
                found.setdefault(rejection, []).append(name)
        return found

    def lacking_exceptions(self, held: Mapping[str, Sequence[str]], seal: str) -> list[str]:
        """The held files that could leave, but for which two checkers have not made one."""

        def covers(details: Entry, name: str) -> bool:
            return details["seal"] == seal and set(held[name]) <= set(details["held"].get(name, []))

        return [
            name
            for name in self.files_that_are("waiting", "approved")
            if name in held
            and sum(covers(e["details"], name) for e in self.standings[name].exceptions.values())
            < CHECKERS_NEEDED
        ]

    def _unchanged_since(self, entry: Entry) -> list[Standing]:
        hashes = entry["details"]["files"]
        return [
            self.standings[name]
            for name, file in self._pack.files.items()
            if hashes.get(name) == file.sha256
        ]

    def _approve(self, entry: Entry) -> None:
        details, name = entry["details"], actor_of(entry).name
        checker = name.casefold()
        for standing in self._unchanged_since(entry):
            earlier = standing.rejections.get(checker)
            # Approving the rest of a pack does not undo one's rejection of a single file.
            if earlier and details["whole_pack"] and not earlier.whole_pack:
                continue
            standing.rejections.pop(checker, None)
            standing.approvals[checker] = name
            if details["exception"]:
                standing.exceptions[checker] = entry

    def _reject(self, entry: Entry) -> None:
        details, name = entry["details"], actor_of(entry).name
        checker = name.casefold()
        rejection = Rejection(name, details["reason"], details["whole_pack"])
        for standing in self._unchanged_since(entry):
            standing.approvals.pop(checker, None)
            standing.exceptions.pop(checker, None)
            if not rejection.whole_pack:
                standing.rejections[checker] = rejection
            elif details["pack"] == self._pack_id:
                standing.rejections.setdefault(checker, rejection)
