"""The audit trail: a line for each thing done in a workspace, chained to the last by its hash.

A chain cannot show that its end was cut off. So each new entry's number and hash are also kept
outside it, as marks: one for the workspace, one for each job, and one for each decision.
"""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from finesse_sde.core.errors import FinesseError, redacted
from finesse_sde.core.files import read_json, sha256_json, write_json
from finesse_sde.core.permissions import restrict_access
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review.accounts import Actor, system_account
from finesse_sde.review.storage import locked, require_known_format

FORMAT_VERSION = 1

Entry = dict[str, Any]

_FIELDS = {
    "format_version": int,
    "trail": str,
    "number": int,
    "time": str,
    "job": str,
    "action": str,
    "account": str,
    "details": dict,
    "previous": str,
    "hash": str,
}


class Mark(NamedTuple):
    trail: str
    """Tells this workspace's marks from those in a job folder that was copied from another."""
    number: int
    hash: str


_ALWAYS_SKIMMED = (b'start"', b'approve"', b'reject"', b'ledger"')
_START = Mark("", 0, "0" * 64)


def record(folder: StudyFolder, action: str, actor: Actor | None = None, **details: Any) -> Entry:
    """Add one entry. `details` are JSON values, and never an identifier, key or cell value."""
    actor = actor or Actor(system_account())
    path = trail_file(folder.workspace)
    with locked(path.parent), path.open("a+b") as file:
        last = _finish_last_line(file)
        # Following a mark that is ahead of the file keeps a cut visible for good.
        for _, ahead in _marks(folder.workspace):
            if ahead.number > last.number and last.trail in (ahead.trail, _START.trail):
                last = ahead
        entry: Entry = {
            "format_version": FORMAT_VERSION,
            "trail": last.trail or secrets.token_hex(8),
            "number": last.number + 1,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "job": folder.name,
            "action": action,
            "account": actor.account,
            "acting_as": actor.acting_as,
            "details": json.loads(json.dumps(details, default=str)),
            "previous": last.hash,
        }
        entry["hash"] = sha256_json(entry)
        file.write(json.dumps(entry).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
        for place in (_workspace_mark(folder.workspace), _job_mark(folder)):
            # A checker may not write to restricted/, and Windows cannot replace a file that is
            # being read. A mark that lags behind does no harm.
            with suppress(PermissionError):
                if place.parent.is_dir():
                    write_json(place, {"format_version": FORMAT_VERSION} | mark_of(entry)._asdict())
                    restrict_access(place)
    return entry


@contextmanager
def recording(
    folder: StudyFolder, action: str, actor: Actor | None = None, **details: Any
) -> Iterator[dict[str, Any]]:
    """Record how the block ends, with whatever it adds to the details that are yielded."""
    with recording_failure(folder, action, actor):
        yield details
    record(folder, action, actor, **details, result="done")


@contextmanager
def recording_failure(folder: StudyFolder, action: str, actor: Actor | None) -> Iterator[None]:
    try:
        with redacted():
            yield
    except FinesseError as error:
        # A full disk must not hide the error that is being recorded.
        with suppress(OSError, FinesseError):
            record(folder, action, actor, result="failed", exit_code=error.exit_code)
        raise


def trail_file(workspace: Path) -> Path:
    return workspace / "audit" / "trail.jsonl"


def decisions_folder(folder: StudyFolder) -> Path:
    """Holds a copy of each decision's entry, which serves as a mark."""
    return folder.checking / "decisions"


def mark_of(entry: Entry) -> Mark:
    return Mark(str(entry["trail"]), int(entry["number"]), str(entry["hash"]))


def actor_of(entry: Entry) -> Actor:
    return Actor(entry["account"], entry.get("acting_as"))


@dataclass(frozen=True)
class Trail:
    entries: list[Entry]
    problems: list[str]

    def of_job(self, name: str) -> list[Entry]:
        # On Windows two spellings of a job's name are one folder.
        return [entry for entry in self.entries if entry["job"].casefold() == name.casefold()]


def read_trail(workspace: Path) -> Trail:
    """Every readable entry, and each sign that one was edited or removed."""
    # Marks are read first, so that a concurrent job can only leave them behind the file.
    marks = list(_marks(workspace))
    path = trail_file(workspace)
    lines = path.read_bytes().split(b"\n") if path.exists() else [b""]
    if _parse(lines[-1]) is None:
        lines.pop()  # Empty, or a write that has not finished.
    entries: list[Entry] = []
    problems = []
    last = _START
    for line_number, line in enumerate(lines, 1):
        entry = _parse(line)
        if entry is None:
            problems.append(f"Line {line_number} is not an entry: it was edited or damaged.")
            continue
        require_known_format(entry, FORMAT_VERSION, "The audit trail")
        if problem := _break_in_chain(last, entry):
            problems.append(problem)
        entries.append(entry)
        last = mark_of(entry)
    return Trail(entries, problems + _unmet(marks, entries))


def skim_trail(folder: StudyFolder, seal: str) -> Trail:
    """The entries that bear on a job's pack, with only the last of any that repeat.

    It is far quicker than `read_trail`, to which it turns only if a line is plainly missing or
    damaged. It does not follow the chain.
    """
    path, wanted, written = trail_file(folder.workspace), seal.encode(), 0
    with suppress(OSError, ValueError, KeyError, TypeError):
        written = mark_of(read_json(_workspace_mark(folder.workspace))).number
    lines = path.read_bytes().split(b"\n") if path.exists() else [b""]
    distinct: dict[bytes, bytes] = {}
    for line in lines:
        deed = line.partition(b'"action": "')[2]
        if deed.startswith(_ALWAYS_SKIMMED) or wanted in deed:
            key = line[line.find(b'"job": ') : line.rfind(b'"previous": ')]
            distinct.pop(key, None)
            distinct[key] = line
    entries = [entry for line in distinct.values() if (entry := _parse(line))]
    if len(lines) <= written or len(entries) < len(distinct):
        return read_trail(folder.workspace)
    for entry in entries:
        require_known_format(entry, FORMAT_VERSION, "The audit trail")
    return Trail(entries, [f"Entry {e['number']} was edited." for e in entries if _is_edited(e)])


def _is_edited(entry: Entry) -> bool:
    return (
        sha256_json({key: value for key, value in entry.items() if key != "hash"}) != entry["hash"]
    )


def _break_in_chain(last: Mark, entry: Entry) -> str | None:
    number = entry["number"]
    if _is_edited(entry):
        return f"Entry {number} was edited."
    if number > last.number + 1:
        return f"{_span(last.number + 1, number - 1)} missing."
    if number <= last.number:
        return f"Entry {number} is repeated or out of order."
    if entry["previous"] != last.hash:
        return f"Entry {number} does not follow from the one before, so one of them was rewritten."
    return None


def _unmet(marks: list[tuple[str, Mark]], entries: list[Entry]) -> list[str]:
    hashes = {entry["number"]: entry["hash"] for entry in entries}
    end = max(hashes, default=0)
    problems = [
        f"Entry {mark.number} is not the one that {place} remembers: it was rewritten, or that "
        "file was copied from another workspace."
        for place, mark in marks
        if hashes.get(mark.number, mark.hash) != mark.hash
    ]
    place, furthest = max(marks, key=lambda item: item[1].number, default=("", _START))
    if furthest.number > end:
        problems.append(
            f"{_span(end + 1, furthest.number)} missing: {place} shows that the trail had "
            f"reached entry {furthest.number}."
        )
    return problems


def _span(first: int, last: int) -> str:
    return f"Entry {first} is" if first == last else f"Entries {first} to {last} are"


def _parse(line: bytes) -> Entry | None:
    try:
        entry = _DECODER.decode(line.decode())
        return entry if all(type(entry[key]) is kind for key, kind in _FIELDS.items()) else None
    except ValueError, KeyError, TypeError:
        return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key would show a reader one value while the hash covered another."""
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError("repeated key")
    return values


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _workspace_mark(workspace: Path) -> Path:
    return trail_file(workspace).with_name("last-entry.json")


def _job_mark(folder: StudyFolder) -> Path:
    return folder.restricted / "last-audit-entry.json"


def _marks(workspace: Path) -> Iterator[tuple[str, Mark]]:
    jobs = sorted(workspace.iterdir()) if workspace.is_dir() else []
    places = [_workspace_mark(workspace)]
    for folder in (StudyFolder(workspace, job.name) for job in jobs):
        places.append(_job_mark(folder))
        with suppress(OSError):
            places += sorted(decisions_folder(folder).glob("[0-9]*.json"))
    for path in places:
        # Another study's folder may be closed to this account.
        with suppress(OSError, ValueError, KeyError, TypeError):
            yield path.relative_to(workspace).as_posix(), mark_of(read_json(path))


def _finish_last_line(file: BinaryIO) -> Mark:
    """Drop a line that a kill or a full disk left unfinished. Returns the last entry's mark."""
    size = file.seek(0, os.SEEK_END)
    reach, tail = 1 << 14, b""
    while len(tail) < size and tail.count(b"\n") < 2:
        file.seek(max(size - reach, 0))
        reach, tail = reach * 4, file.read()
    *whole, unfinished = tail.split(b"\n")
    entry = _parse(unfinished)
    if entry:
        file.write(b"\n")
        return mark_of(entry)
    if unfinished:
        file.truncate(size - len(unfinished))
    entry = _parse(whole[-1]) if whole else None
    return mark_of(entry) if entry else _START
