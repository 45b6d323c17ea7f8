"""Copies an approved pack to the one folder that may leave the TRE."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from finesse_sde.core.errors import ReleaseRefused
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review import ledger, trail
from finesse_sde.review.accounts import Actor
from finesse_sde.review.case import Case
from finesse_sde.review.crate import CRATE_FILE, describe_release
from finesse_sde.review.decisions import why_not_listed
from finesse_sde.review.narrowing import claims_of
from finesse_sde.review.pack import PackFile
from finesse_sde.review.state import approval_line, hold_lines, rejection_lines
from finesse_sde.review.storage import folder_appearing, json_bytes, locked
from finesse_sde.settings.policy import Policy

CHECKSUMS_FILE = "SHA256SUMS"
TRAINING_FILE = "TRAINING.txt"

_TRAINING_NOTICE = (
    "TRAINING RELEASE\n\nThis was released under a training policy, which lets one person play "
    "every role. It has not been checked by two independent people, and must not leave a TRE.\n"
)


@dataclass(frozen=True)
class Released:
    folder: Path
    files: list[str]
    left_out: list[str]


def release(folder: StudyFolder, policy: Policy, actor: Actor) -> Released:
    with trail.recording(folder, "release", actor, training=policy.training) as details:
        objection = why_not_listed(actor, policy)
        if objection and (actor.acting_as or not policy.training):
            raise ReleaseRefused(objection)
        # Under the ledger's lock, so that two near-identical packs cannot pass each other.
        with locked(policy.ledger):
            case = Case(folder, policy)
            files = _cleared_files(case)
            target = _write(case, files, actor)
        names = [file.name for file in files]
        details.update(release=target.name, pack=case.pack.id, seal=case.seal, files=names)
    return Released(target, names, [name for name in case.pack.files if name not in names])


def _cleared_files(case: Case) -> list[PackFile]:
    decisions = case.decisions
    approved = decisions.files_that_are("approved")
    obstacles = hold_lines(case, case.findings.for_trail)
    if decisions.files_that_are("waiting"):
        obstacles.append(approval_line(case))
    elif not approved:
        obstacles.append("No file is approved.")
    if obstacles:
        raise ReleaseRefused(
            "\n".join(["Nothing was released.", *obstacles, *rejection_lines(case)])
        )
    return [case.pack.files[name] for name in approved]


def _write(case: Case, files: list[PackFile], actor: Actor) -> Path:
    policy, now = case.policy, datetime.now(UTC)
    name = f"{case.folder.name}-{_free_number(case):03d}{'-training' if policy.training else ''}"
    contents = {file.name: file.content for file in files}
    if policy.training:
        contents[TRAINING_FILE] = _TRAINING_NOTICE.encode()
    contents[CRATE_FILE] = json_bytes(describe_release(name, case, contents, now.date()))
    contents[CHECKSUMS_FILE] = "".join(
        f"{hashlib.sha256(content).hexdigest()}  {path}\n"
        for path, content in sorted(contents.items())
    ).encode()

    people = case.ledger_check.people.under(ledger.key_for_writing(policy.ledger))
    case.require_unchanged()
    entry = {
        "name": name,
        "job": case.folder.name,
        "cohort": case.pack.cohort,
        "time": now.isoformat(timespec="seconds"),
        "files": {file.name: {"sha256": file.sha256, "sets": file.sets} for file in files},
    }
    # The ledger learns first: after a kill it may remember too much, but never too little.
    with folder_appearing(policy.releases / name, contents):
        sha256 = ledger.add_entry(
            policy.ledger,
            entry,
            people=people.to_bytes(key for file in files for key in file.sets),
            claims=claims_of(case.pack, [file.name for file in files]),
            tables={file.name: file.content for file in files if file.is_table},
        )
        trail.record(case.folder, "ledger", actor, release=name, sha256=sha256)
    return policy.releases / name


def _free_number(case: Case) -> int:
    """One more than the job's releases so far, and than any folder that has the job's name."""
    prefix = f"{case.folder.name}-".casefold()
    names = [earlier.name.casefold() for earlier in case.releases]
    names += [folder.name.casefold() for folder in case.policy.releases.glob("*")]
    numbers = [
        n.removeprefix(prefix).removesuffix("-training") for n in names if n.startswith(prefix)
    ]
    return max((int(number) for number in numbers if number.isdecimal()), default=0) + 1
