"""The data manager's report on a delivery."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from finesse_sde.contracts.receipt import FATES
from finesse_sde.reports import charts
from finesse_sde.reports.document import (
    Block,
    Bullets,
    Details,
    Document,
    Figure,
    KeyFigure,
    KeyFigures,
    Notice,
    Paragraph,
    Row,
    Section,
    Table,
    Tone,
)
from finesse_sde.reports.page import render_html
from finesse_sde.reports.sections.column_readings import build_reading_blocks
from finesse_sde.settings.job import Job

Verdict = Mapping[str, Any]

_RESULTS: dict[str, tuple[str, Tone]] = {
    "passed": ("Passed", "good"),
    "warning": ("Warning", "warning"),
    "stop": ("Failed", "danger"),
    "accepted": ("Failed, and accepted", "warning"),
    "not run": ("Did not apply", "note"),
}
_SERIES = {"hes_apc": "Episodes, by the month in which they ended", "deaths": "Deaths, by month"}


def render(verdict: Verdict, job: Job) -> str:
    sections = [
        Section("Verdict", _summary(verdict)),
        Section("Changes since the previous delivery", _changes(verdict, job)),
        Section("Checks on the delivery", _checks(verdict)),
        Section("Linkage quality", _linkage(verdict)),
        Section("Every row accounted for", _tally(verdict)),
        Section("Batches", _list_batches(verdict)),
        Section("How the columns were read", _list_readings(verdict)),
        Section("Rows and values that broke the contract", _faults(verdict)),
    ]
    return render_html(
        Document(
            f"Validation of the delivery for {job.name}",
            [section for section in sections if section.blocks],
            subtitle="Synthetic data" if job.synthetic else "",
            marking=Notice(
                "Restricted", "Exact counts. This page must not leave the TRE.", "danger"
            ),
        )
    )


def _plain(message: str) -> str:
    """Backticks mark a job's keys on a terminal, and are only clutter on a page."""
    return message.replace("`", "")


def _summary(verdict: Verdict) -> list[Block]:
    stops, warnings = (list(map(_plain, verdict[kind])) for kind in ("stops", "warnings"))
    files = verdict["files"]
    blocks: list[Block] = []
    if stops:
        blocks += [
            Notice("Refused", "No job will use this delivery until these are put right.", "danger"),
            Bullets(stops),
        ]
    else:
        blocks.append(Notice("Accepted", "Read the warnings first." if warnings else "", "good"))
    figures = [
        KeyFigure(f"{len(files):,}", "files"),
        KeyFigure(f"{sum(file['rows_read'] for file in files):,}", "rows read"),
        KeyFigure(f"{sum(file['tally']['quarantined'] for file in files):,}", "rows quarantined"),
    ]
    figures += [
        KeyFigure(f"{step['n']:,}", "people in the cohort") for step in verdict["match_rates"][-1:]
    ]
    blocks.append(KeyFigures(figures))
    if accepted := verdict["accepted"]:
        rows = [[row["name"], _plain(row["message"]), row["reason"]] for row in accepted]
        columns = ["Name", "Failure", "Reason given"]
        blocks.append(Table("Failures that the job accepts", columns, rows, text_columns=3))
    if warnings:
        blocks += [Notice("Warnings", tone="warning"), Bullets(warnings)]
    return blocks


def _changes(verdict: Verdict, job: Job) -> list[Block]:
    if not (changes := verdict.get("changes")):
        return []
    blocks: list[Block] = []
    if stops := changes["previous_stops"]:
        notice = Notice("The previous delivery could not be used.", "Its faults were:", "note")
        blocks += [notice, Bullets(list(map(_plain, stops)))]
    figures = [
        KeyFigure(f"{people:,}", f"people {way}")
        for way in ("gained", "lost")
        if (people := changes[f"people_{way}"]) is not None
    ]
    figures += [
        KeyFigure(str(len(years)), f"years {way}", ", ".join(years))
        for way in ("gained", "lost")
        if (years := changes[f"years_{way}"]) is not None
    ]
    if figures:
        blocks.append(KeyFigures(figures))
    if changes["outcomes"] is None:
        why = "People and outcomes are compared only if both deliveries can be read in full."
        blocks.append(Paragraph(why))
    elif changes["outcomes"]:
        refused = bool(stops or verdict["stops"])
        blocks.append(_changed_outcomes(changes["outcomes"], job, refused))
    return blocks


def _changed_outcomes(outcomes: Sequence[Mapping[str, Any]], job: Job, refused: bool) -> Table:
    counts = ("events_before", "events_now", "appeared_later", "appeared", "moved", "vanished")
    rows = [
        Row(
            [job.rules.label(row["outcome"]), *(f"{row[name]:,}" for name in counts)],
            "warning" if any(row[name] for name in counts[3:]) else "plain",
        )
        for outcome in job.outcome_names
        for row in outcomes
        if row["outcome"] == outcome
    ]
    notes = [
        "An event that appeared, moved or vanished changes follow-up that the previous delivery "
        "already covered. changes.csv, beside this page, lists the study IDs."
    ]
    if refused:
        notes.append("A refused delivery's events are those that it would have given if used.")
    columns = ["Outcome", "Before", "Now", "In new follow-up", "Appeared", "Moved", "Vanished"]
    return Table("First events among people in both cohorts", columns, rows, notes)


def _checks(verdict: Verdict) -> list[Block]:
    if not verdict["checks"]:
        return [Paragraph("These run once every file can be read.")]
    rows = [
        Row(
            [_plain(check["title"]), check["name"], _RESULTS[check["result"]][0]],
            _RESULTS[check["result"]][1]
            if check["result"] not in ("passed", "not run")
            else "plain",
        )
        for check in verdict["checks"]
    ]
    note = "restricted/data_docs/index.html has the result of each expectation."
    columns = ["Check", "Name", "Result"]
    blocks: list[Block] = [
        Table("Checks on the delivery as a whole", columns, rows, [note], text_columns=3)
    ]
    for dataset, months in verdict["monthly"].items():
        counts = {"Rows": [n for _, n in months]}
        if not any(counts["Rows"]):
            continue
        chart = charts.columns([month[:7] for month, _ in months], counts, "The cohort's rows")
        blocks.append(
            Figure(_SERIES[dataset], chart, ["The last column is the month of complete_to."])
        )
    return blocks


def _linkage(verdict: Verdict) -> list[Block]:
    if not verdict["match_rates"]:
        return []
    people = [
        [step["step"], f"{step['n']:,}", f"{step['share']:.1%}"] for step in verdict["match_rates"]
    ]
    matched: dict[tuple[str, str], int] = {}
    for file in verdict["files"]:
        for step, n in file["matches"].items():
            matched[file["dataset"], step] = matched.get((file["dataset"], step), 0) + n
    blocks: list[Block] = [
        Table("People at each step", ["Step", "People", "Of those eligible"], people),
        Table(
            "How rows matched",
            ["Extract", "Matched by", "Rows"],
            [[*key, f"{n:,}"] for key, n in matched.items()],
            text_columns=2,
        ),
    ]
    if not verdict["unlinked"]:
        return [*blocks, Paragraph("There are no linked and unlinked people to compare.")]
    compared = [
        [
            row["trait"],
            *(
                format(row[group], ".0%" if row["is_proportion"] else ".1f")
                for group in ("linked", "unlinked")
            ),
            "-"
            if row["standardised_difference"] is None
            else f"{row['standardised_difference']:.2f}",
        ]
        for row in verdict["unlinked"]
    ]
    note = (
        "Linked people are in some extract or the bridge. A standardised difference beyond 0.2 in "
        "more than a few unlinked people suggests that linkage has biased the cohort."
    )
    columns = ["Mean or share", "Linked", "Unlinked", "Standardised difference"]
    return [*blocks, Table("Linked and unlinked people", columns, compared, [note])]


def _tally(verdict: Verdict) -> list[Block]:
    if not verdict["checks"]:
        return []
    files = verdict["files"]
    counts = [[file["rows_read"], *(file["tally"][fate] for fate in FATES)] for file in files]
    rows = [
        Row([file["file"], *(f"{n:,}" for n in row)])
        for file, row in zip(files, counts, strict=True)
    ]
    rows.append(
        Row(["All files", *(f"{sum(column):,}" for column in zip(*counts, strict=True))], "strong")
    )
    note = (
        "Rows read are the sum of the other columns. Rules drop unfinished episodes, episodes that "
        "start after a death, and tests other than each eligible person's index test."
    )
    columns = ["File", "Read", *(fate.replace("_", " ").capitalize() for fate in FATES)]
    return [Table("What became of each file's rows", columns, rows, [note])]


def _list_batches(verdict: Verdict) -> list[Block]:
    row_counts: Counter[tuple[str, str, bool]] = Counter()
    for file in verdict["files"]:
        for batch, row_count in file["batch_rows"].items():
            is_read = bool(file["batch"]) and batch.startswith(file["batch"])
            row_counts[file["dataset"], batch.removesuffix(" 00:00:00"), is_read] += row_count
    rows = [
        Row([dataset, batch, "Read" if is_read else "Superseded", f"{row_count:,}"])
        for (dataset, batch, is_read), row_count in sorted(row_counts.items())
    ]
    note = "The latest batch is read, unless the input's batch setting names another."
    columns = ["Input", "Batch", "Use", "Rows"]
    return [Table("The batches that each table stacks", columns, rows, [note])] if rows else []


def _list_readings(verdict: Verdict) -> list[Block]:
    register = verdict["files"][0]
    return build_reading_blocks(register["readings"], register["file"])


def _faults(verdict: Verdict) -> list[Block]:
    rows = [
        [
            file["file"],
            fault["column"],
            fault["rule"],
            fault["effect"],
            f"{fault['n']:,}",
            str(fault["first_line"]),
        ]
        for file in verdict["files"]
        for fault in file["faults"]
    ]
    columns = ["File", "Column", "Rule", "Effect", "Rows", "First line"]
    note = "restricted/quarantine.csv gives the line of every quarantined row."
    site = verdict["files"][0]
    empty = [
        [name, f"{n:,}", f"{n / site['checked']:.0%}"] for name, n in site["missing"].items() if n
    ]
    blocks: list[Block] = [
        Table("Broken rules", columns, rows, [note], text_columns=4) if rows else Paragraph("None.")
    ]
    if empty:
        blocks.append(
            Details(
                f"Empty cells in {site['file']}",
                [Table("Empty cells", ["Column", "Rows", "Share"], empty)],
            )
        )
    return blocks
