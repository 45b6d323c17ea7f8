"""The trail's entries in words."""

from finesse_sde.core.wording import abridged, printable
from finesse_sde.review.trail import Entry, actor_of


def when(time: str) -> str:
    """A stored time in UTC, to the minute."""
    return time[:16].replace("T", " ")


def who(entry: Entry) -> str:
    actor = actor_of(entry)
    return f"{actor.account} as {actor.acting_as}" if actor.acting_as else actor.account


def what(entry: Entry) -> str:
    details = entry["details"]
    parts = []
    if details.get("result") == "failed":
        parts.append(f"stopped with exit code {details.get('exit_code')}")
    if "whole_pack" in details:
        whole = f"pack {details.get('pack')}"
        parts.append(whole if details["whole_pack"] else abridged(details.get("files", [])))
    if details.get("held"):
        parts.append("held")
    parts += [f"{key}: {details[key]}" for key in ("reason", "exception") if details.get(key)]
    parts += [str(details[key]) for key in ("release", "scores") if key in details]
    return printable("; ".join(parts))


def lines_for(entries: list[Entry]) -> list[str]:
    """The trail as aligned columns."""
    rows = [("No.", "Time (UTC)", "Job", "Action", "By", "Details")]
    rows += [
        (str(e["number"]), when(e["time"]), e["job"], e["action"], who(e), what(e)) for e in entries
    ]
    widths = [max(len(row[column]) for row in rows) for column in range(5)]
    return [
        "  ".join(
            printable(cell).ljust(width) for cell, width in zip(row, [*widths, 0], strict=True)
        ).rstrip()
        for row in rows
    ]
