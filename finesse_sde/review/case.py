"""One job's pack, with everything that bears on whether it may leave."""

from functools import cached_property
from typing import TYPE_CHECKING

from finesse_sde.core.errors import ReleaseRefused
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review.decisions import Decisions
from finesse_sde.review.pack import WRITE_AGAIN, has_pack, load_pack, require_this_version, seal_of
from finesse_sde.review.trail import Entry, read_trail, skim_trail
from finesse_sde.settings.policy import Policy

# `finesse status` opens a case, and has no time to load the ledger's code.
if TYPE_CHECKING:
    from finesse_sde.review.holds import Findings, LedgerCheck
    from finesse_sde.review.ledger import Release


class Case:
    """Opens only if the trail is sound and the pack is the one that a recorded run made."""

    def __init__(self, folder: StudyFolder, policy: Policy, *, skimmed: bool = False) -> None:
        """A `skimmed` case does not verify the whole trail, so it must decide nothing."""
        self.folder, self.policy = folder, policy
        self.seal = seal_of(folder)
        self.trail = skim_trail(folder, self.seal) if skimmed else read_trail(folder.workspace)
        if self.trail.problems:
            raise ReleaseRefused(
                "The audit trail is broken, so it cannot show who ran or checked this job. "
                f"`finesse audit` says where. {self.trail.problems[0]}"
            )
        if not has_pack(folder):
            raise ReleaseRefused(
                f"The job `{folder.name}` has no pack to check. `finesse run` writes one."
            )
        self.entries = self.trail.of_job(folder.name)
        is_released = any(e["details"].get("seal") == self.seal for e in self.entries_of("release"))
        if not (skimmed and is_released):
            require_this_version(folder)
        if not any(e["details"].get("seal") == self.seal for e in self.entries_of("run")):
            raise ReleaseRefused(f"No finished run made this pack as it now is. {WRITE_AGAIN}")
        self.pack = load_pack(folder)
        self.pack.require_rules(policy.disclosure)
        self.decisions = Decisions(self.pack, policy, self.entries)

    def entries_of(self, *actions: str) -> list[Entry]:
        return [entry for entry in self.entries if entry["action"] in actions]

    @cached_property
    def ledger_check(self) -> LedgerCheck:
        from finesse_sde.review.holds import LedgerCheck

        return LedgerCheck(self.pack)

    @cached_property
    def releases(self) -> list[Release]:
        from finesse_sde.review.ledger import earlier_releases

        return earlier_releases(self.folder.workspace, self.policy, self.trail)

    @cached_property
    def findings(self) -> Findings:
        findings = self.ledger_check.against(self.releases)
        self.require_unchanged()
        return findings

    def require_unchanged(self) -> None:
        """Checkers take no lock on the job's folder, so a run may overtake them."""
        if seal_of(self.folder) != self.seal:
            raise ReleaseRefused("The pack changed while it was being read. Review it again.")
