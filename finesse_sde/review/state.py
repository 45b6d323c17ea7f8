"""Says in a few lines where a pack stands. Quick enough for `finesse status`."""

from collections.abc import Mapping
from typing import Any

from finesse_sde.core.errors import FinesseError
from finesse_sde.core.wording import abridged, counted
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review.case import Case
from finesse_sde.review.pack import has_pack, load_pack, seal_of
from finesse_sde.review.trail import skim_trail
from finesse_sde.settings.policy import Policy, load_policy


def summary(folder: StudyFolder) -> list[str]:
    """Empty if there is no pack. Holds are those that the last command to look for them found."""
    if not has_pack(folder):
        return []
    try:
        case = Case(folder, load_policy(folder.workspace), skimmed=True)
    except FinesseError as error:
        return [str(error)]
    except PermissionError:
        return ["A pack awaits checking. This account may not read it."]
    known = [e["details"] for e in case.entries if e["details"].get("seal") == case.seal]
    if released := [details["release"] for details in known if "release" in details]:
        return [f"The pack was released as {released[-1]}.", *rejection_lines(case)]
    last: dict[str, Any] = next((d for d in reversed(known) if "held" in d or "unchecked" in d), {})
    lines = [*hold_lines(case, last), *rejection_lines(case)]
    if "unchecked" in last:
        lines.append(f"Not yet compared with earlier releases. {last['unchecked']}")
    if case.decisions.files_that_are("waiting"):
        lines.append(approval_line(case))
    elif approved := case.decisions.files_that_are("approved"):
        lines.append(f"Two checkers have approved {counted(len(approved), 'file')}.")
    return lines


def check_finished_pack(folder: StudyFolder, policy: Policy) -> dict[str, Any]:
    """What a run records of its pack: the seal, and the files that the ledger holds."""
    from finesse_sde.review.holds import LedgerCheck
    from finesse_sde.review.ledger import earlier_releases

    record: dict[str, Any] = {"seal": seal_of(folder)}
    trail = skim_trail(folder, record["seal"])
    try:
        releases = earlier_releases(folder.workspace, policy, trail)
        record["releases"] = len(releases)
        # An unchanged rerun need not compare a large cohort again.
        for details in (entry["details"] for entry in reversed(trail.of_job(folder.name))):
            if record.items() <= details.items() and "held" in details:
                return record | {
                    key: details[key] for key in ("held", "narrowing") if key in details
                }
        return record | LedgerCheck(load_pack(folder)).against(releases).for_trail
    except PermissionError:
        return record | {"unchecked": "This account may not read the ledger."}
    except FinesseError as error:
        return record | {"unchecked": str(error)}


def hold_lines(case: Case, found: Mapping[str, Any]) -> list[str]:
    """`found` is as from `Findings.for_trail`."""
    held = found.get("held", {})
    files = case.decisions.lacking_exceptions(held, case.seal)
    narrowing = [name for name in files if name in found.get("narrowing", ())]
    near = [name for name in files if name not in narrowing]

    def releases(names: list[str]) -> str:
        return abridged(sorted({release for name in names for release in held[name]}))

    reasons = {
        f"the people behind {abridged(near)} differ by 1 to {case.pack.safe_difference - 1} from "
        f"those in {releases(near)}": near,
        f"{abridged(narrowing)} would give away a small count if read with "
        f"{releases(narrowing)}": narrowing,
    }
    return [
        f"The pack is held: {reason}. It can leave only if both checkers approve it with "
        "`--exception REASON`."
        for reason, names in reasons.items()
        if names
    ]


def rejection_lines(case: Case) -> list[str]:
    lines = [
        f"{rejection.checker} rejected {'the pack' if rejection.whole_pack else abridged(files)}: "
        f"{rejection.reason}"
        for rejection, files in case.decisions.rejections().items()
    ]
    if kept := case.decisions.files_that_are("kept back"):
        lines.append(f"Kept back for showing a rejected file's numbers: {abridged(kept)}.")
    return lines


def approval_line(case: Case) -> str:
    """What the files that are still waiting need."""
    decisions = case.decisions
    waiting = decisions.files_that_are("waiting")
    approvers = [set(decisions.standings[name].approvals.values()) for name in waiting]
    what = f"{abridged(waiting)} {'awaits' if len(waiting) == 1 else 'await'}"
    if len(waiting) == len(case.pack.files):
        what = "The pack awaits"
    if so_far := set.intersection(*approvers):
        return f"{what} a second checker. Approved so far by {abridged(sorted(so_far))}."
    return f"{what} approval from two checkers who have not run the job."
