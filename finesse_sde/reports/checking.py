"""The review page. It holds facts for checkers only, and is never part of a release."""

from pathlib import Path

from finesse_sde.core.wording import abridged, counted
from finesse_sde.reports import checking_files
from finesse_sde.reports.document import (
    Block,
    Bullets,
    Code,
    Details,
    Document,
    KeyFigure,
    KeyFigures,
    Notice,
    Paragraph,
    Row,
    Section,
    Table,
)
from finesse_sde.reports.page import render_html
from finesse_sde.review.case import Case
from finesse_sde.review.changes import Change, change_in
from finesse_sde.review.history import what, when, who
from finesse_sde.review.holds import NearMatch
from finesse_sde.review.state import approval_line, rejection_lines

Changes = dict[str, Change | None]

_MOST_HISTORY = 100


def review_page(case: Case, job_file: Path) -> str:
    changes = {name: change_in(file, case) for name, file in case.pack.files.items()}
    runners = dict.fromkeys(runner.name for runner in case.decisions.runners)
    files = [
        checking_files.section(file, case, changes[name]) for name, file in case.pack.files.items()
    ]
    training = "Training. " if case.policy.training else ""
    return render_html(
        Document(
            f"Output check: {case.folder.name}",
            [
                Section("Needs your attention", _attention(case, changes)),
                Section("Your decision", _decision(case, job_file)),
                Section("The pack", _overview(case, changes)),
                Section("Files", files),
                Section("History", _history(case)),
            ],
            subtitle=f"Pack {case.pack.id}, run by {abridged(runners)}",
            marking=Notice(
                f"{training}For output checkers only.",
                "This page holds exact facts, and must not leave the TRE.",
                "danger",
            ),
            numbered=False,
        )
    )


def _attention(case: Case, changes: Changes) -> list[Block]:
    blocks = _holds(case)
    blocks += [Notice("Rejected.", line, "danger") for line in rejection_lines(case)]
    for name, file in case.pack.files.items():
        concerns = checking_files.concerns(file, case, changes[name])
        blocks += [Notice(f"{name}:", concern, "warning") for concern in concerns]
    if lookalikes := case.findings.lookalikes:
        text = (
            "These sets are not defined alike, so they cause no hold. Check whether "
            "subtracting one from the other would say something of the few people between them."
        )
        blocks += [
            Notice("Close to an earlier release.", text, "warning"),
            Details(counted(len(lookalikes), "close set"), [_near_matches(lookalikes)]),
        ]
    if not blocks:
        text = (
            "The gate flagged no file, and the pack is not held. Read each file all the same: no "
            "rule knows what a reader could learn from elsewhere."
        )
        blocks.append(Notice("Nothing is flagged.", text, "good"))
    return blocks


def _holds(case: Case) -> list[Block]:
    findings = case.findings
    advice = "Each held file has been rejected, or has an exception from both checkers."
    if case.decisions.lacking_exceptions(findings.held, case.seal):
        advice = "Reject the pack or those files, unless both checkers can justify an exception."
    blocks: list[Block] = []
    if findings.holds:
        files = counted(len({name for hold in findings.holds for name in hold.files}), "file")
        releases = abridged(dict.fromkeys(hold.release.name for hold in findings.holds))
        text = (
            f"The people behind {files} differ by 1 to {case.pack.safe_difference - 1} from those "
            f"in {releases}. Anyone with both releases could subtract one from the other, and "
            f"learn about those few people. {advice}"
        )
        blocks += [Notice("This pack is held.", text, "danger"), _near_matches(findings.holds)]
    if findings.narrowings:
        text = (
            f"It is about the same people as {abridged(findings.narrowings[0].releases)}, but "
            "prints other counts. Together they leave a small count under "
            f"{case.pack.rules['min_candidates']} possible values. {advice}"
        )
        rows = [[each.secret, _lines(list(each.files))] for each in findings.narrowings]
        table = Table("", ["Small count", "Files"], rows, text_columns=2)
        blocks += [Notice("This pack is held.", text, "danger"), table]
    return blocks


def _near_matches(matches: list[NearMatch]) -> Table:
    """Sets that differ alike share a row, since one person who leaves is missing from many."""
    alike: dict[tuple[str, int, int], list[NearMatch]] = {}
    for match in matches:
        alike.setdefault((match.release.name, match.joined, match.left), []).append(match)
    rows = [
        [
            f"{release} ({when(group[0].release.time)})",
            _lines([_sets_compared(match) for match in group]),
            _lines([name for match in group for name in match.files], most=100),
            str(joined),
            str(left),
        ]
        for (release, joined, left), group in alike.items()
    ]
    return Table("", ["Earlier release", "People", "Files", "Joined", "Left"], rows, text_columns=3)


def _lines(items: list[str], most: int = 6) -> str:
    distinct = sorted(set(items), key=lambda item: (len(item), item))
    more = [f"and {len(distinct) - most} more"] if len(distinct) > most else []
    return "\n".join([*distinct[:most], *more])


def _sets_compared(match: NearMatch) -> str:
    now, before = _set_name(match.key), _set_name(match.earlier_key)
    return now if now == before else f"{now}; earlier: {before}"


def _set_name(key: str) -> str:
    family, _, name = key.partition("#")[0].partition("/")
    if family == "events":
        events, _, horizon = name.partition("@")
        return f"Events: {events.replace('+', ', ').replace('_', ' ')}" + (
            f" (by time {horizon})" if horizon else ""
        )
    return "The population" if family == "cohort" else f"Group: {name.replace('/', ', ', 1)}"


def _decision(case: Case, job_file: Path) -> list[Block]:
    job = job_file.absolute().as_posix()
    job = f'"{job}"' if " " in job else job
    acting = " --as NAME" if case.policy.training else ""
    approve = f"finesse approve {job} --pack {case.pack.id}{acting}"
    commands = {
        "Approve every file that you have not rejected": approve,
        "Reject one file, or leave out --file to reject the pack": (
            f'finesse reject {job} --file NAME --reason "REASON"{acting}'
        ),
    }
    if case.findings.held:
        commands["Approve, and make an exception to the hold"] = f'{approve} --exception "REASON"'
    commands["Once two checkers have approved"] = f"finesse release {job}"
    waiting = case.decisions.files_that_are("waiting")
    return [
        Paragraph(approval_line(case) if waiting else "Every file has been decided."),
        Code("\n\n".join(f"# {purpose}\n{command}" for purpose, command in commands.items())),
    ]


def _overview(case: Case, changes: Changes) -> list[Block]:
    files, withheld = case.pack.files, case.pack.withheld
    audits = [file.facts["audit"] for file in files.values() if file.facts["audit"]]
    compared = counted(len(case.findings.related), "earlier release")
    figures = [
        KeyFigure(str(len(files)), "Files to check"),
        KeyFigure(str(len(audits)), "Files audited", "for hidden counts that could be worked out"),
        KeyFigure(str(len(withheld)), "Tables withheld", "by the gate"),
        KeyFigure(str(len(case.findings.held)), "Files held", f"{compared} about these people"),
    ]
    rows = [
        Row(
            [
                name,
                file.facts["title"],
                (file.facts["audit"] or {}).get("status", "none").capitalize(),
                checking_files.change_label(changes[name]),
                checking_files.decision_label(name, case),
            ],
            checking_files.tone(name, case),
        )
        for name, file in files.items()
    ]
    columns = ["File", "What it is", "Audit", "Since last release", "Decision"]
    blocks: list[Block] = [KeyFigures(figures), Table("", columns, rows, text_columns=5)]
    if withheld:
        reasons = [f"{table['title']} ({table['name']}): {table['reason']}" for table in withheld]
        blocks.append(Details("Tables that the gate withheld", [Bullets(reasons)], unfolded=True))
    rules = [[key, str(value)] for key, value in case.pack.rules.items()]
    source = f"From {case.policy.source or 'the default policy'}, with any tightening by the job."
    table = Table("", ["Rule", "Value"], rules, [source], text_columns=2)
    return [*blocks, Details("Disclosure rules in force", [table])]


def _history(case: Case) -> list[Block]:
    entries = [
        entry
        for entry in case.entries_of("run", "approve", "reject", "release")
        if entry["action"] != "run" or entry["details"].get("ran")
    ]
    latest = reversed(entries[-_MOST_HISTORY:])
    rows = [[when(e["time"]), e["action"].capitalize(), who(e), what(e)] for e in latest]
    notes = ["`finesse audit` lists the earlier ones."] * (len(entries) > _MOST_HISTORY)
    caption = "Decisions, releases and runs that changed something, newest first"
    return [Table(caption, ["Time (UTC)", "Action", "By", "Details"], rows, notes, text_columns=4)]
