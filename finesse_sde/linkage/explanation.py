"""The rows and rules behind one person's outcomes, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from finesse_sde.contracts.icd9_causes import list_cause_codes
from finesse_sde.linkage.database import Database
from finesse_sde.linkage.eligibility import LINKAGE_REASONS
from finesse_sde.settings.rules import Rules

Row = dict[str, Any]

_FATES = {
    "quarantined": "not used: it broke the contract (see quarantine.csv)",
    "unfinished": "not used: unfinished",
    "duplicate": "not used: another row for it takes precedence",
    "after_death": "not used: it starts after the death",
}
_TIMINGS = {
    "before_test": "before the test, so history",
    "index_stay": "in a stay that began on or before the day of the test, so not an outcome",
    "blanked": "within the blanking period, so not an outcome",
}


def explain(database: Database, rules: Rules, outcomes: Sequence[str], files: Sequence[str]) -> str:
    """`database` holds one person's rows, and `files` names each `file_number`."""
    person = database.fetch("follow_up").row(0, named=True)
    events = database.fetch("judged_events", order_by="event_date, event, row_id").to_dicts()
    wanted = {event for outcome in outcomes for event in rules.events_of(outcome)}
    story = _Story(person, events, rules, wanted, files)
    lines = [f"Study ID {person['study_id']}, tested on {person['se_date']}"]
    if person["reason"]:
        lines.append(f"Not in the cohort. {LINKAGE_REASONS[person['reason']]}.")
    else:
        lines += story.follow_up()
        lines += ["", "Outcomes", *story.outcomes(database, outcomes)]
    episodes = database.fetch("explained_episodes").to_dicts()
    deaths = database.fetch("explained_deaths", order_by="row_id").to_dicts()
    lines += [
        "",
        "Hospital episodes",
        *([x for e in episodes for x in story.episode(e)] or ["  None"]),
    ]
    lines += [
        "",
        "Death registrations",
        *([x for d in deaths for x in story.death(d)] or ["  None"]),
    ]
    return "\n".join(lines)


class _Story:
    def __init__(
        self, person: Row, events: list[Row], rules: Rules, wanted: set[str], files: Sequence[str]
    ) -> None:
        self._person, self._events, self._rules = person, events, rules
        self._wanted, self._files = wanted, files

    def follow_up(self) -> Iterator[str]:
        person = self._person
        yield (
            f"Follow-up stops on {person['deaths_stop']} for the two death outcomes, and on "
            f"{person['hospital_stop']} for the others."
        )
        if person["unconfirmed_death"]:
            yield f"Demographics notes a death by {person['left_date']} that no record confirms."
        elif person["left_date"]:
            yield f"They left England on {person['left_date']}."

    def outcomes(self, database: Database, names: Sequence[str]) -> Iterator[str]:
        rows = {row["outcome"]: row for row in database.fetch("outcomes").to_dicts()}
        ended = ~pl.col("status").is_in(["not_at_risk", "event_free"])
        windows = database.fetch("windows").filter(ended)
        window_of = dict(windows.select("outcome", "window").rows())
        width = max(len(self._rules.label(name)) for name in names)
        for name in names:
            row = rows[name]
            text = f"{row['status'].replace('_', ' '):<15} {row['end_date']}, day {row['days']}"
            if name in window_of:
                text += f", window {window_of[name]}"
            if name in self._rules.composites and row["status"] == "event":
                parts = (p for p in self._rules.events_of(name) if self._on(p, row["end_date"]))
                text += f" ({', '.join(parts)})"
            yield f"  {self._rules.label(name):<{width}}  {text}"

    def episode(self, row: Row) -> Iterator[str]:
        yield f"  {row['epistart']} to {row['epiend']}  {self._place(row)}"
        diagnoses, procedures = (
            " ".join(
                entry["code"] + (f" ({entry['opdate']})" if entry["opdate"] else "")
                for entry in row["entries"] or []
                if entry["system"] == system
            )
            for system in ("diagnosis", "procedure")
        )
        yield f"    diagnoses {diagnoses or 'none'}; procedures {procedures or 'none'}"
        if row["fate"] != "kept":
            yield f"    {_FATES[row['fate']]}"
            return
        yield (
            f"    stay {row['stay']}, {'an' if row['emergency'] else 'not an'} emergency, began "
            f"{row['stay_start']}; provider {row['procode5']}, ADMIMETH {row['admimeth']}, "
            f"DISMETH {row['dismeth']}"
        )
        yield from self._shown_by(row)
        for name in row["lists"] or [] if not self._person["reason"] else []:
            event = name.removeprefix("admission:")
            if event in self._wanted and not self._shows(row, event):
                yield f"    x  {self._rules.label(event)}: {self._why_not(event, row)}"

    def death(self, row: Row) -> Iterator[str]:
        died = row["reg_date_of_death"] or "on an unknown day"
        yield f"  Died {died}, registered {row['reg_date']}  {self._place(row)}"
        mentions = " ".join(code["code"] for code in row["mentions"] or [])
        yield f"    underlying cause {row['cause'] or 'unknown'}; mentions {mentions or 'none'}"
        if row["fate"] != "kept":
            yield f"    {_FATES[row['fate']]}"
            return
        yield from self._shown_by(row)
        mi, stroke = self._rules.mi, self._rules.stroke
        reasons = {
            "mi": (
                list_cause_codes(mi),
                f"a certificate adds one only from its underlying cause or first "
                f"{mi.certificate_mentions} mentions, outside hospital, and "
                f"{mi.certificate_washout_days} days or more after the last",
            ),
            "stroke": (
                list_cause_codes(stroke),
                f"a certificate adds one only outside hospital, and after an earlier stroke only "
                f"as the underlying cause {stroke.certificate_washout_days} days or more later",
            ),
        }
        causes = [row["cause"] or "", *mentions.split()]
        for event, (codes, reason) in reasons.items() if not self._person["reason"] else ():
            coded = any(cause.startswith(tuple(codes)) for cause in causes)
            if coded and event in self._wanted and not self._shows(row, event):
                yield f"    x  {self._rules.label(event)}: {reason}"

    def _place(self, row: Row) -> str:
        return f"[{self._files[row['file_number']]}, line {row['line']}]"

    def _on(self, event: str, day: object) -> bool:
        return any(
            (found["event"], found["event_date"], found["timing"]) == (event, day, "after_test")
            for found in self._events
        )

    def _shows(self, row: Row, event: str) -> bool:
        return any(e["row_id"] == row["row_id"] and e["event"] == event for e in self._events)

    def _shown_by(self, row: Row) -> Iterator[str]:
        shown = (event for event in self._events if event["row_id"] == row["row_id"])
        for event in {(e["event"], e["event_date"]): e for e in shown}.values():
            timing = _TIMINGS.get(event["timing"], "after the test")
            yield f"    -> {self._rules.label(event['event'])} on {event['event_date']}: {timing}"

    def _why_not(self, event: str, row: Row) -> str:
        mi, stroke = self._rules.mi, self._rules.stroke
        if event == "mi":
            return (
                f"taken as the MI already counted. A new one needs {mi.washout_days} days and "
                "another stay or an MI-free episode between; or, sooner, a first "
                f"{' or '.join(mi.recurrence_codes)}"
            )
        if event == "stroke":
            return (
                "taken as the stroke already counted. A new one needs the primary position, "
                f"another stay and {stroke.washout_days} days"
            )
        if self._rules.admissions[event].emergency and not row["emergency"]:
            return "the stay did not begin as an emergency"
        return "the stay has an MI code"
