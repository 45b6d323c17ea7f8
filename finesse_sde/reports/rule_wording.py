"""A job's outcome rules in words that a clinician can check."""

import re
from collections.abc import Iterator
from datetime import date
from itertools import groupby

from finesse_sde.core.wording import listed
from finesse_sde.reports.formats import Record, in_sentence
from finesse_sde.settings.job import Job
from finesse_sde.settings.rules import Admission, History, Rules

FIRST_OF = "The first of"
_ADDED = "Not among the defaults."
_POSITIONS = {"any": "in any position", "primary": "in the primary position"}
_MONTHS = "January February March April May June July August September October November December"

Definition = tuple[str, str, str, str]
"""Topic, name, label and wording."""


def definition_rows(job: Job) -> list[Record]:
    """Each definition in use, with the default's wording where the job departs from it."""
    standard = Rules.model_validate({})
    # Under the job's own labels, so that renaming an outcome is no departure.
    standard = standard.model_copy(update={"labels": job.rules.labels})
    defaults = {
        (topic, name): words
        for topic, name, _, words in _definitions(job, standard, standard.outcome_names)
    }
    rows = []
    for topic, name, label, words in _definitions(job, job.rules, job.outcome_names):
        default = defaults.get((topic, name), _ADDED)
        rows.append(
            {"topic": topic, "name": name, "label": label, "definition": words}
            | {"default": "" if default == words else default}
        )
    rows += [
        {
            "topic": "Checks on the delivery",
            "name": name,
            "label": f"Delivery check {name}",
            "definition": f"A failure is accepted. The reason given: {reason}",
            "default": "A failure refuses the delivery, or is a warning.",
        }
        for name, reason in job.validation.accept.items()
    ]
    return rows


def _definitions(job: Job, rules: Rules, outcomes: list[str]) -> Iterator[Definition]:
    yield from (("Cohort", *row) for row in _cohort(rules, job.linkage.assume_traced))
    events = {event for outcome in outcomes for event in rules.events_of(outcome)}
    needed = {*outcomes, *events, *(["mi"] if "nonfatal_mi" in events else [])}
    for name in rules.outcome_names:
        if name in needed:
            yield "Outcomes", name, rules.label(name), _outcome(rules, name)
    yield from (("Follow-up", *row) for row in _follow_up(job, rules))
    yield from (("Hospital stays", *row) for row in _stays(rules))
    yield (
        "History",
        "look_back",
        "Look-back",
        f"Episodes that ended in the {rules.look_back_years} years up to the test, and began "
        "before its day. History is missing where the extracts do not cover that time.",
    )
    for name, history in rules.history.items():
        label = rules.labels.get(name, name.replace("_", " ").capitalize())
        yield "History", f"history_{name}", label, f"{_code_lists(history)}."


def _cohort(rules: Rules, assume_traced: bool) -> Iterator[tuple[str, str, str]]:
    yield (
        "index_test",
        "Index test",
        f"The earliest eligible test: at age {rules.minimum_age} or over, not for valve disease "
        "or viability, with usable images and no allergy to dobutamine or contrast.",
    )
    yield (
        "tracing",
        "Tracing",
        "Everyone is assumed to have been traced, so a patient in no extract counts as alive and "
        "free of events."
        if assume_traced
        else "A patient found in none of the extracts is excluded.",
    )
    yield (
        "test_result",
        "Test result",
        "Positive if the site says so or, where it gives no result, if any segment worsens at "
        "peak stress.",
    )


def _outcome(rules: Rules, name: str) -> str:
    if name in rules.composites:
        parts = (in_sentence(rules.label(event)) for event in rules.events_of(name))
        return f"{FIRST_OF} {listed(parts)}."
    if name in rules.admissions:
        words = _admission(rules.admissions[name])
    else:
        words = _built_in_events(rules)[name]
    if days := rules.blanking_days.get(name):
        words += f" Events in the first {days} days after the test do not count."
    return words


def _built_in_events(rules: Rules) -> dict[str, str]:
    mi, stroke = rules.mi, rules.stroke
    return {
        "all_cause_death": "A registered death or, with no registration, a discharge as dead "
        "that no later episode contradicts.",
        "cv_death": f"Death with ICD-10 {codes(rules.cv_death.codes)} as the underlying cause."
        + _describe_icd9_codes(rules.cv_death.icd9_codes),
        "mi": f"A hospital episode with ICD-10 {codes(mi.codes)} {_POSITIONS[mi.position]}. "
        f"Under {mi.washout_days} days after the last, only a new {codes(mi.recurrence_codes)} "
        f"counts. Also a death out of hospital with {codes(mi.codes)} as the underlying cause "
        "or in the "
        f"first {mi.certificate_mentions} mentions, at least {mi.certificate_washout_days} days "
        f"after any earlier infarction.{_describe_icd9_codes(mi.icd9_codes)}",
        "nonfatal_mi": f"An infarction with no death in the next {mi.fatal_within_days} days.",
        "stroke": f"A hospital episode with ICD-10 {codes(stroke.codes)} "
        f"{_POSITIONS[stroke.position]}. A later stroke needs the primary position, another stay "
        f"and a gap of {stroke.washout_days} days. Also a death out of hospital with those codes "
        "as the underlying cause (any mention, for a first stroke), at least "
        f"{stroke.certificate_washout_days} days after any earlier stroke."
        + _describe_icd9_codes(stroke.icd9_codes),
    }


def _describe_icd9_codes(prefixes: list[str] | None) -> str:
    return f" Causes of death before 2001: ICD-9 {codes(prefixes)}." if prefixes else ""


def _admission(rule: Admission) -> str:
    words = f"A hospital episode with {_code_lists(rule)}"
    if rule.diagnoses or rule.position == "primary":
        words += f" {_POSITIONS[rule.position]}"
    if rule.emergency:
        words += ", in an emergency stay"
    if rule.without_mi:
        words += ", unless the stay has a code for myocardial infarction"
    return f"{words}."


def _follow_up(job: Job, rules: Rules) -> Iterator[tuple[str, str, str]]:
    yield (
        "start",
        "Start",
        "Hospital events after the day of the test count, even in a stay that spans the test."
        if rules.count_in_index_stay
        else "A hospital event counts only if its stay began after the day of the test. Death on "
        "that day counts.",
    )
    if (hes := job.inputs.hes_apc) and (deaths := job.inputs.deaths):
        yield (
            "censoring",
            "Censoring dates",
            f"Deaths are followed to {_day(deaths.complete_to)}, and all other outcomes to "
            f"{_day(min(hes.complete_to, deaths.complete_to))}.",
        )
    reasons = listed(rules.leaving_reasons, "or")
    leaving = f"on leaving England (removal reason {reasons}), or " if reasons else ""
    yield (
        "leaving",
        "Loss to follow-up",
        f"Follow-up stops early {leaving}on removal as dead or a formal "
        "notification of death with no death on record.",
    )
    windows = listed(f"{start}–{end}" for start, end in rules.window_years)
    yield "windows", "Windows", f"{windows} years, each closing on an anniversary of the test."


def _stays(rules: Rules) -> Iterator[tuple[str, str, str]]:
    stays = rules.stays
    yield (
        "transfers",
        "Transfers",
        "Episodes of one admission make one stay, even across a day case elsewhere, as do "
        f"transfers within {stays.transfer_days} days "
        f"(source or destination {listed(stays.transfer_places, 'or') or 'none'}; admission "
        f"method {listed(stays.transfer_methods, 'or') or 'none'}).",
    )
    methods = listed(stays.emergency_methods, "or") or "none"
    yield "emergency", "Emergency stay", f"Its first episode has admission method {methods}."


def _code_lists(rule: Admission | History) -> str:
    lists = {"ICD-10": rule.diagnoses, "OPCS-4": rule.procedures}
    return "; or ".join(f"{system} {codes(found)}" for system, found in lists.items() if found)


def codes(prefixes: list[str]) -> str:
    """Codes as clinicians write them: with their dots, and three or more in a run as a range."""

    def run_of(placed: tuple[int, str]) -> tuple[str, int]:
        place, code = placed
        if len(code) > 3:
            return code, 0
        return ("", int(code) - place) if code.isdigit() else (code[0], int(code[1:]) - place)

    written = []
    for _, members in groupby(enumerate(sorted(set(prefixes))), run_of):
        run = [re.sub(r"^(...)(.)", r"\1.\2", code) for _, code in members]
        written += [f"{run[0]}–{run[-1]}"] if len(run) > 2 else run
    return listed(written, "or") or "(no code)"


def _day(day: date) -> str:
    """In English, whatever the machine's locale."""
    return f"{day.day} {_MONTHS.split()[day.month - 1]} {day.year}"
