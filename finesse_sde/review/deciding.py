"""Records a checker's approval or rejection."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from finesse_sde.core.errors import ReleaseRefused, UsageError
from finesse_sde.core.files import write_json
from finesse_sde.core.permissions import restrict_access
from finesse_sde.core.wording import abridged, printable
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review import trail
from finesse_sde.review.accounts import Actor, same_person
from finesse_sde.review.case import Case
from finesse_sde.review.decisions import receipt_file, why_not_a_checker
from finesse_sde.review.storage import locked
from finesse_sde.settings.policy import Policy

MAX_REASON_LENGTH = 2000


def approve(
    folder: StudyFolder,
    policy: Policy,
    actor: Actor,
    files: Sequence[str] = (),
    exception: str | None = None,
    pack_id: str | None = None,
) -> None:
    """Approve the named files or, with none, each that this checker has not singly rejected."""
    grounds = None if exception is None else _reason(exception, "--exception")
    with _deciding(folder, policy, actor, "approve", files) as (case, details):
        _require_seen(case, actor, pack_id)
        if grounds and not case.findings.held.keys() & details["files"].keys():
            raise UsageError("Nothing here is held, so leave out `--exception`.")
        details.update(exception=grounds, **case.findings.for_trail)


def reject(
    folder: StudyFolder, policy: Policy, actor: Actor, reason: str, files: Sequence[str] = ()
) -> None:
    grounds = _reason(reason, "--reason")
    with _deciding(folder, policy, actor, "reject", files) as (_, details):
        details.update(reason=grounds)


@contextmanager
def _deciding(
    folder: StudyFolder, policy: Policy, actor: Actor, action: str, files: Sequence[str]
) -> Iterator[tuple[Case, dict[str, Any]]]:
    with trail.recording_failure(folder, f"refused {action}", actor):
        case = Case(folder, policy)
        if objection := why_not_a_checker(actor, policy, case.decisions.runners):
            raise ReleaseRefused(objection)
        if unknown := [name for name in files if name not in case.pack.files]:
            raise UsageError(
                f"The pack has no file called {printable(unknown[0])}. Its files are "
                f"{abridged(case.pack.files, most=100)}."
            )
        details = {
            "pack": case.pack.id,
            "seal": case.seal,
            "whole_pack": not files,
            "files": {name: case.pack.files[name].sha256 for name in files or case.pack.files},
        }
        yield case, details
        # A release holds this lock too, so it sees every decision that the trail puts before it.
        with locked(policy.ledger):
            entry = trail.record(folder, action, actor, **details)
            write_json(trail.decisions_folder(folder) / f"{entry['number']:06d}.json", entry)
            restrict_access(folder.checking, recheck_contents=True)
            if action == "approve":
                write_json(receipt_file(policy, entry), entry)


def _require_seen(case: Case, actor: Actor, pack_id: str | None) -> None:
    """Stops a checker approving a pack that was rewritten after they read it."""
    own = [
        entry
        for entry in case.entries_of("review", "approve", "reject")
        if same_person(trail.actor_of(entry).name, actor.name) and "pack" in entry["details"]
    ]
    if pack_id is None and own and own[-1]["action"] == "review":
        pack_id = own[-1]["details"]["pack"]
    if pack_id not in (None, case.pack.id):
        raise ReleaseRefused(
            "The pack is no longer the one that you reviewed. Use `finesse review` and read the "
            "page again."
        )


def _reason(text: str, option: str) -> str:
    reason = printable(text)
    if not 0 < len(reason) <= MAX_REASON_LENGTH:
        raise UsageError(f"Give `{option}` a reason of 1 to {MAX_REASON_LENGTH:,} characters.")
    return reason
