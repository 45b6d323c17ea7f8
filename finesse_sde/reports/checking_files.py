"""The review page's section on each file."""

from typing import Any, Literal

from finesse_sde.core.wording import abridged, counted
from finesse_sde.reports.document import (
    Block,
    Bullets,
    Details,
    Embedded,
    Notice,
    Paragraph,
    Row,
    Section,
    Table,
)
from finesse_sde.review.case import Case
from finesse_sde.review.changes import Change, Rows, rows_of
from finesse_sde.review.history import when
from finesse_sde.review.pack import PackFile

PREVIEW_ROWS = 6

_RANGES_NOTE = "Each value found fits every printed count. Others may fit too."


def section(file: PackFile, case: Case, change: Change | None) -> Section:
    facts = file.facts
    blocks: list[Block] = [Paragraph(f"{facts['title'].rstrip('.')}. {facts['description']}")]
    if against := case.findings.held.get(file.name):
        text = f"Read with {abridged(against)}, it would tell of a few people."
        blocks.append(Notice("Held.", text, "danger"))
    blocks += [Notice("Check.", concern, "warning") for concern in concerns(file, case, change)]
    about = {
        "Population": facts["population"],
        "Drawn from": abridged(file.sources),
        "Rules applied": "\n".join(facts["rules_applied"]),
        "Repairs": "\n".join(facts["repairs"][:PREVIEW_ROWS] + _more(facts["repairs"])),
        "Audit": _audit_result(facts["audit"]),
        "Printed counts": _describe_counts(file, case),
        "Curves": _largest_gap(facts["curve_gaps"]),
        "Since last release": _describe_change(change),
        "Decision": decision_label(file.name, case),
    }
    rows = [[label, text] for label, text in about.items() if text]
    footnotes = [f"SHA-256 {file.sha256}"]
    blocks.append(Table("", ["Check", "Finding"], rows, footnotes, text_columns=2))
    return Section(file.name, [*blocks, *_preview(file), *_evidence(file, change)])


def concerns(file: PackFile, case: Case, change: Change | None) -> list[str]:
    """What a checker must weigh about this file, other than a hold."""
    found = list(file.facts["flags"])
    rules = case.pack.rules
    if any(0 < count < rules["threshold"] or count % rules["round_to"] for count in _counts(file)):
        found.append("A printed count is under the threshold, or is not rounded.")
    if change and change.same_people and change.rows and file.sets:
        found.append(
            f"It is about the same people as in {change.release.name}, but its rows have changed. "
            "If a few records were corrected, the difference may show their values."
        )
    return found


def change_label(change: Change | None) -> str:
    return "New" if change is None else "Unchanged" if change.identical else "Changed"


def decision_label(name: str, case: Case) -> str:
    standing, state = case.decisions.standings[name], case.decisions.state_of(name)
    if state == "rejected":
        return f"Rejected by {abridged(r.checker for r in standing.rejections.values())}"
    if state == "kept back":
        return "Kept back"
    decision = f"Approved by {abridged(standing.approvals.values())}" if standing.approvals else ""
    held = "Held" if _is_held(name, case) else ""
    return "\n".join(filter(None, [held, decision])) or "Waiting"


def tone(name: str, case: Case) -> Literal["plain", "good", "danger"]:
    state = case.decisions.state_of(name)
    if state == "rejected" or _is_held(name, case):
        return "danger"
    return "good" if state == "approved" else "plain"


def _is_held(name: str, case: Case) -> bool:
    return name in case.decisions.lacking_exceptions(case.findings.held, case.seal)


def _more(items: list[str]) -> list[str]:
    return [f"and {len(items) - PREVIEW_ROWS} more, below"] if len(items) > PREVIEW_ROWS else []


def _audit_result(audit: dict[str, Any] | None) -> str:
    if audit is None:
        return ""
    outcome = "Passed after repair" if audit["status"] == "repaired" else "Passed"
    if not audit["checked"]:
        return f"{outcome}. No small count is hidden in it, or follows from it."
    quantities = counted(
        audit["checked"], "hidden count or small difference", "hidden counts and small differences"
    )
    return f"{outcome}. {quantities} checked: each could be at least {audit['required']} values."


def _counts(file: PackFile) -> list[int]:
    return [int(cell) for cell in _count_cells(file) if cell.isdecimal()]


def _count_cells(file: PackFile) -> list[str]:
    """Read back from the file itself, as a check on the gate."""
    if not file.is_table:
        return []
    header, *rows = rows_of(file.content)
    columns = [index for index, name in enumerate(header) if name == "n" or name.startswith("n_")]
    return [row[index] for row in rows for index in columns]


def _describe_counts(file: PackFile, case: Case) -> str:
    counts = _counts(file)
    hidden = _count_cells(file).count(case.pack.rules["marker"])
    if not counts:
        return f"None printed, {hidden:,} hidden." if hidden else ""
    return f"{len(counts):,} printed, the smallest {min(counts):,}; {hidden:,} hidden."


def _largest_gap(gaps: list[dict[str, Any]]) -> str:
    if not gaps:
        return ""
    largest = max(gaps, key=lambda gap: gap["gap_points"])
    return (
        f"At most {largest['gap_points']:.1f} percentage points from the exact curves "
        f"({largest['outcome']}, {largest['group']})."
    )


def _describe_change(change: Change | None) -> str:
    if change is None:
        return "It has not been released before."
    release = f"{change.release.name} ({when(change.release.time)})"
    if change.identical:
        return f"The same bytes as in {release}."
    return f"Changed since {release}." + (" The rows that differ are below." if change.rows else "")


def _preview(file: PackFile) -> list[Block]:
    if not file.is_table:
        return [Embedded(file.name, file.content.decode())]
    header, *rows = rows_of(file.content)
    in_words = not any(cell.replace(".", "").isdecimal() for row in rows for cell in row[2:])
    as_records = in_words and len(header) > 4

    def table(caption: str, shown: Rows) -> Table:
        if as_records:
            return _as_records(caption, header, shown)
        # Text columns wrap, which would make a wide table of figures very tall.
        return Table(caption, header, shown, text_columns=len(header) if in_words else 1)

    first = 2 if as_records else PREVIEW_ROWS
    if len(rows) <= 2 * first:
        return [table("The whole file", rows)]
    return [
        table(f"The first {first} rows", rows[:first]),
        Details(f"All {len(rows):,} rows", [table("", rows)]),
    ]


def _as_records(caption: str, header: tuple[str, ...], rows: Rows) -> Table:
    """Many columns of sentences read better down the page than across it."""
    lines = [
        Row([column, cell], "plain" if index else "heading")
        for row in rows
        for index, (column, cell) in enumerate(zip(header, row, strict=True))
        if cell
    ]
    return Table(caption, ["Column", "Value"], lines, text_columns=2)


def _evidence(file: PackFile, change: Change | None) -> list[Block]:
    facts = file.facts
    blocks: list[Block] = []
    if change and change.rows:
        rows = [
            Row([mark.capitalize(), *cells], "warning" if mark == "now" else "plain")
            for mark, cells in change.rows
        ]
        table = Table("", ["Version", *rows_of(file.content)[0]], rows)
        blocks.append(Details(f"Rows that differ from {change.release.name}", [table]))
    if len(facts["repairs"]) > PREVIEW_ROWS:
        blocks.append(Details(f"All {len(facts['repairs'])} repairs", [Bullets(facts["repairs"])]))
    if ranges := (facts["audit"] or {}).get("ranges"):
        cells = [
            [str(item[key]) for key in ("quantity", "low", "high", "candidates")] for item in ranges
        ]
        table = Table("", ["Quantity", "From", "To", "Values found"], cells, [_RANGES_NOTE])
        blocks.append(Details("Values that each small count could take", [table]))
    if gaps := facts["curve_gaps"]:
        cells = [[gap["outcome"], gap["group"], f"{gap['gap_points']:.1f}"] for gap in gaps]
        table = Table("", ["Outcome", "Group", "Percentage points"], cells, text_columns=2)
        blocks.append(Details("Largest gap between each released curve and the exact one", [table]))
    return blocks
