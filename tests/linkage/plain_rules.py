"""The default outcome rules for one person in plain Python, sharing nothing with the SQL."""

from datetime import date, timedelta

MI = ("I21", "I22")
STROKE = ("I60", "I61", "I63", "I64")
REVASCULARISATION = ("K40", "K41", "K42", "K43", "K44", "K45", "K46", "K49", "K50", "K75")
EMERGENCY = {"21", "22", "23", "24", "25", "28", "2A", "2B", "2C", "2D"}
HOSPITALS = {"51", "52", "53"}
WINDOWS = [(0, 1), (1, 3), (3, 5), (5, 10), (10, 20)]
SINGLE = [
    "all_cause_death",
    "cv_death",
    "mi",
    "nonfatal_mi",
    "stroke",
    "unplanned_revasc",
    "angina_admission",
]
OUTCOMES = {name: {name} for name in SINGLE} | {
    "mace3": {"cv_death", "mi", "stroke"},
    "mace4": {"cv_death", "mi", "stroke", "unplanned_revasc"},
    "mace5": {"cv_death", "mi", "stroke", "unplanned_revasc", "angina_admission"},
}


def anniversary(day, years):
    try:
        return day.replace(year=day.year + years)
    except ValueError:
        return date(day.year + years, 2, 28)


def has(codes, prefixes):
    return any(code.startswith(prefixes) for code in codes)


def days(earlier, later):
    return (later - earlier).days


def usable_episodes(person):
    finished = [e for e in person.episodes if e.status == "3" and e.start and e.start <= e.end]
    latest = {}
    for number, episode in enumerate(finished):
        key = episode.key if episode.key.isdigit() else number
        if key not in latest or episode.end > latest[key].end:
            latest[key] = episode
    kept = [e for e in finished if any(e is other for other in latest.values())]
    return sorted(kept, key=lambda e: (e.start, e.end, e.order, len(e.key), e.key))


def precedence(death):
    first = (death.registered or date.max, death.died or death.registered, death.cause)
    # The rules leave a full tie open, and a row with mentions says more than one without.
    return (*first, not death.mentions, death.mentions)


def death_of(person, episodes):
    """The date, and the registration if there is one."""
    if person.deaths:
        first = min(person.deaths, key=precedence)
        return first.died or first.registered, first
    ends = [
        e.end for e in episodes if e.discharge == "4" and all(o.start <= e.end for o in episodes)
    ]
    return min(ends, default=None), None


def assign_stays(episodes):
    """Each episode in order, with the list of its stay's episodes."""
    stay_of, latest_at = {}, {}
    for previous, this in zip([None, *episodes], episodes, strict=False):
        own = latest_at.get(this.provider)
        resumes = (
            own
            and (own.admitted or own.start) == (this.admitted or this.start)
            and this.start <= own.end
        )
        same_spell = (
            previous
            and previous.provider == this.provider
            and (
                (previous.admitted or previous.start) == (this.admitted or this.start)
                or previous.start == this.start
                or (previous.discharge in ("8", "9") and this.start == previous.end)
            )
        )
        transfer = (
            previous
            and days(previous.end, this.start) <= 3
            and (
                previous.destination in HOSPITALS
                or this.source in HOSPITALS
                or this.method in ("2B", "81")
            )
        )
        stay = (
            stay_of[id(own)] if resumes else stay_of[id(previous)] if same_spell or transfer else []
        )
        stay.append(this)
        stay_of[id(this)], latest_at[this.provider] = stay, this
    return [(episode, stay_of[id(episode)]) for episode in episodes]


def hospital_mis(assigned):
    counted, clear_since = [], False
    for episode, stay in assigned:
        if not has(episode.diagnoses, MI):
            clear_since = True
            continue
        last, last_stay = counted[-1] if counted else (None, None)
        if last is None:
            counts = True
        elif days(last.start, episode.start) < 28:
            counts = has(episode.diagnoses, "I22") and not has(last.diagnoses, "I22")
        else:
            counts = stay is not last_stay or clear_since
        if counts:
            counted.append((episode, stay))
            clear_since = False
    return counted


def hospital_strokes(assigned):
    counted = []
    for episode, stay in assigned:
        if not counted:
            counts = has(episode.diagnoses, STROKE)
        else:
            last, last_stay = counted[-1]
            counts = (
                has(episode.diagnoses[:1], STROKE)
                and stay is not last_stay
                and days(last.start, episode.start) >= 30
            )
        if counts:
            counted.append((episode, stay))
    return counted


def began(stay):
    return stay[0].admitted or stay[0].start


def admission_events(assigned, died):
    for episode, stay in assigned:
        if stay[0].method in EMERGENCY:
            for code, day in episode.procedures:
                if code.startswith(REVASCULARISATION):
                    day = day if day and episode.start <= day <= episode.end else episode.start
                    yield "unplanned_revasc", min(day, died or day), began(stay)
            if has(episode.diagnoses[:1], "I200") and not any(has(e.diagnoses, MI) for e in stay):
                yield "angina_admission", episode.start, began(stay)


def certificate_events(certificate, died, episodes, mis, strokes):
    if certificate.cause.startswith("I"):
        yield "cv_death"
    if any(
        (e.discharge == "4" or e.destination == "79") and days(e.end, died) <= 1 for e in episodes
    ):
        return
    if has([certificate.cause, *certificate.mentions[:2]], MI) and all(
        days(e.start, died) >= 7 for e, _ in mis
    ):
        yield "mi"
    causes = [certificate.cause] + ([] if strokes else certificate.mentions)
    if has(causes, STROKE) and all(days(e.start, died) >= 30 for e, _ in strokes):
        yield "stroke"


def events_of(person):
    """The date of death, and each event with its day and the day on which its stay began."""
    episodes = usable_episodes(person)
    died, certificate = death_of(person, episodes)
    episodes = [e for e in episodes if not died or e.start <= died]
    assigned = assign_stays(episodes)
    mis, strokes = hospital_mis(assigned), hospital_strokes(assigned)
    events = [("mi", e.start, began(stay)) for e, stay in mis]
    events += [
        ("nonfatal_mi", day, start) for _, day, start in events if not died or days(day, died) > 28
    ]
    events += [("stroke", e.start, began(stay)) for e, stay in strokes]
    events += admission_events(assigned, died)
    if died:
        events.append(("all_cause_death", died, None))
    if certificate:
        events += [
            (name, died, None)
            for name in certificate_events(certificate, died, episodes, mis, strokes)
        ]
    return died, events


def window_status(tested, status, end, first, last):
    opens = anniversary(tested, first) + timedelta(1) if first else tested
    closes = anniversary(tested, last)
    if end < opens:
        return "not_at_risk"
    return "event_free" if end > closes or (end == closes and status == "censored") else status


def results_of(person, hes_end, deaths_end):
    """The person's events and outcomes, or None if they are excluded."""
    if days(anniversary(person.born, 18), person.tested) < 0:
        return None
    if not (person.traced or person.episodes or person.deaths):
        return None
    if any(not (d.died or d.registered) for d in person.deaths):
        return None
    died, events = events_of(person)
    reason, left = person.removal if person.traced else ("", None)
    if not (reason in ("EMB", "SCT", "NIT") or (reason == "DEA" and not died)):
        left = date.max
    if person.traced and person.formal_death and not died:
        next_month = person.formal_death.replace(day=28) + timedelta(4)
        left = min(left, next_month - timedelta(next_month.day))
    if (died and died < person.tested) or person.tested >= min(hes_end, deaths_end, left):
        return None
    outcomes = {}
    for outcome, parts in OUTCOMES.items():
        stop = min(deaths_end, left, date.max if outcome.endswith("death") else hes_end)
        dates = [
            day
            for name, day, stay_began in events
            if name in parts and day <= stop and (stay_began is None or stay_began > person.tested)
        ]
        if dates:
            status, end = "event", min(dates)
        else:
            status, end = ("competing_death", died) if died and died <= stop else ("censored", stop)
        outcomes[outcome] = (
            status,
            end,
            *(window_status(person.tested, status, end, *w) for w in WINDOWS),
        )
    return {(name, day) for name, day, _ in events}, outcomes
