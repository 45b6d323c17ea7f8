"""Suggests our name for each column whose heading the reader does not know.

A suggestion needs the right words in the heading and the right kind of cells. It is only ever
drafted for the user to confirm, so it may be looser than an alias.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date

from finesse_sde.contracts.heading_keys import (
    FOREIGN_UNITS,
    SEGMENT_NAMES,
    STAGE_SYNONYMS,
)
from finesse_sde.contracts.inspection.profiles import ColumnProfile
from finesse_sde.contracts.opt_out_columns import OPT_OUT_TEXT
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.units import MAX_MEDIAN_WEIGHT_KG
from finesse_sde.extracts.source import header_key

_MAX_ANSWER_COUNT = 12
_FIRST_TEST_DATE = date(1980, 1, 1)
_CORONARY = r"(cad|chd|ihd|coronary|heart disease)"
_HYPERTENSION = r"(hypertensi\w+|htn|ht|high b(lood )?p\w*)"

# Each pattern must match whole words of the heading. The first that fits wins.
_PATTERNS = {
    "sex": r"sex|gender|m f",
    "indication": r"indication\w*|reason|referred for",
    "poor_images": r"(image|picture|window)s? quality|(poor|inadequate) (image|window|view)s?",
    "allergy": r"(dobutamine|contrast) allerg\w+|allerg\w+ (to )?(dobutamine|contrast)",
    "ethnicity": r"ethnic\w*|race",
    "smoking": r"(?<!ex )smok\w+|tobacco|cigs|cigarettes?",
    "family_history_chd": r"family (history|hx)|fam hx|f ?hx?",
    "height_cm": r"height|ht|hgt",
    "weight_kg": r"weight|wt|wgt",
    "bmi": r"bmi",
    "cholesterol_hdl_ratio": r"(chol\w*|tc|total)\b.*\bhdl|chol\w* ratio",
    "townsend": r"townsend",
    "treated_hypertension": (
        rf"anti ?hypertensives?|(treated|rx|on) {_HYPERTENSION}"
        rf"|({_HYPERTENSION}|bp) (treat\w+|rx|tx|meds?|medication)"
    ),
    "hypertension": rf"(?<!pulmonary ){_HYPERTENSION}(?! response)",
    "dyslipidaemia": r"\w+lipida?emia|hyperchol\w*|(high|raised) chol\w*|lipids",
    "diabetes_type1": r"t 1 dm?|iddm|type (1|i) (dm|diab\w*)|(dm|diab\w*) (type )?(1|i)",
    "diabetes_type2": r"t 2 dm?|niddm|type (2|ii) (dm|diab\w*)|(dm|diab\w*) (type )?(2|ii)",
    "diabetes": r"diab\w*|dm",
    "prior_cad": _CORONARY,
    "prior_stroke": r"stroke|cva|tia",
    "atrial_fibrillation": r"af|a ?fib|atrial fib\w*",
    "chronic_kidney_disease": r"ckd|crf|(renal|kidney) (disease|impairment|failure)",
    "rheumatoid_arthritis": r"ra|rheum\w*",
    "sle": r"sle|lupus",
    "migraine": r"migraines?",
    "severe_mental_illness": r"smi|mental illness",
    "erectile_dysfunction": r"erectile|impotence",
    "beta_blocker": r"b(eta)? ?block\w*|bb",
    "acei_arb": r"ace ?i?|arb",
    "antiplatelet": r"anti ?platelets?|aspirin",
    "statin": r"statins?",
    "nitrate": r"nitrates?",
    "corticosteroids": r"\w*steroids?",
    "atypical_antipsychotic": r"anti ?psychotics?",
    "lvef": r"(lv ?)?ef|ejection fraction",
    "ischaemic_segments": r"isch\w* seg\w*|seg\w* isch\w*",
    "biphasic_response": r"biphasic",
    "se_positive": r"result|conclusion|positive|(test|dse|echo) outcome|inducible isch\w*",
}
_STAGE_PATTERNS = {
    "recovery": r"recov\w*|rec",
    "low": r"low|ld",
    "peak": r"peak|max\w*|pk|stress(?! echo)",
    "rest": r"rest\w*|base\w*|pre|bl",
}
_MEASURE_PATTERNS = {
    "hr": r"hr|heart ?rate|pulse(?! pressure)",
    "dbp": r"dbp|dia(s\w*)?",
    "sbp": r"sbp|sys\w*|bp|blood pressure",
    "wmsi": r"wmsi?|wall motion( score)? index",
}
_DERIVED = r"target|predicted|pred|change|delta|reserve|product|volume|diameter"
_AFTER_THE_TEST = r"follow ?up|fu|subsequent|post|new|death|died"
_TEST_DATE = r"test|study|exam\w*|scan\w*|echo|[de]?se|stress|proc\w*|performed|attend\w*|seen"
_OTHER_DATE = rf"request\w*|refer\w*|report\w*|book\w*|entered|export\w*|opt|{_AFTER_THE_TEST}"
# The limits of an adult median in each foreign unit.
_MEDIAN_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "cm": {"m": (1.2, 2.2), "in": (55, 80), "mm": (1200, 2200)},
    "kg": {"st": (7, 22), "lb": (MAX_MEDIAN_WEIGHT_KG, 300), "g": (40_000, 135_000)},
    "mmHg": {"kPa": (6, 30)},
}


def list_suggestion_keys() -> set[str]:
    """Return loose heading keys, by which the header of an unfamiliar export is found."""
    words = "name surname forename date age postcode comments result id patientid hospitalnumber"
    measures = ("hr", "bp", "sbp", "dbp", "pulse", "wmsi")
    stages = ("pre", "max", "post", *STAGE_SYNONYMS)
    return {*words.split(), *(stage + measure for stage in stages for measure in measures)}


def has_words(profile: ColumnProfile, pattern: str) -> bool:
    return re.search(rf"\b(?:{pattern})\b", profile.words) is not None


def suggest_positions(
    profiles: Sequence[ColumnProfile], columns: Mapping[str, Column], matched: Mapping[str, int]
) -> dict[str, int]:
    """Return a position for each of `columns` that is not `matched` and that some profile fits."""
    suggested: dict[str, int] = {}
    free = [p for p in profiles if p.position not in matched.values() and header_key(p.heading)]
    candidates = [
        *_suggest_dates(free, matched),
        *((name, profile) for profile in free for name in _suggest_names(profile, columns)),
    ]
    for name, profile in candidates:
        is_free = name not in {*matched, *suggested} and profile.position not in suggested.values()
        if is_free and name in columns:
            suggested[name] = profile.position
    return suggested


def _suggest_dates(
    profiles: Sequence[ColumnProfile], matched: Collection[str]
) -> Iterator[tuple[str, ColumnProfile]]:
    dated = [p for p in profiles if p.kind == "dates" and not has_words(p, _OTHER_DATE)]
    births = [profile for profile in dated if has_words(profile, r"dob|d o b|birth\w*|born")]
    if not births and "date_of_birth" not in matched:
        births = [p for p in dated if (p.days < _FIRST_TEST_DATE).sum() > p.days.count() / 2]
    yield from (("date_of_birth", profile) for profile in births)
    tests = [profile for profile in dated if all(profile is not birth for birth in births)]
    tests.sort(key=lambda profile: (not has_words(profile, _TEST_DATE), -profile.known_cells.len()))
    yield from (("se_date", profile) for profile in tests)


def _suggest_names(profile: ColumnProfile, columns: Mapping[str, Column]) -> Iterator[str]:
    """Yield the one name, if any, that the profile's heading and cells suggest."""
    names = []
    if profile.kind == "NHS numbers":
        names.append("nhs_number")
    if re.search(OPT_OUT_TEXT, profile.heading) and profile.kind != "dates":
        yield "opted_out"
        return
    if profile.kind == "categories" and profile.has_mostly(r"(?i)^((fe)?male|[mf])$"):
        names.append("sex")
    if profile.has_mostly(r"(?i)^(rest|base|low.?dose|peak|recov)"):
        names.append("stage")
    stage = next((s for s, words in _STAGE_PATTERNS.items() if has_words(profile, words)), None)
    if not has_words(profile, _AFTER_THE_TEST):
        names += _suggest_measurements(profile, stage)
        names += [
            name
            for name, pattern in _PATTERNS.items()
            if has_words(profile, pattern) and (name != "lvef" or stage in (None, "rest"))
        ]
    yield from [name for name in names if name in columns and _fits(profile, columns[name])][:1]


def _suggest_measurements(profile: ColumnProfile, stage: str | None) -> Iterator[str]:
    if has_words(profile, _DERIVED) or "%" in profile.words:
        return
    infix = f"_{stage}" if stage else ""
    if segment := _find_segment(profile):
        yield f"wms{infix}_{segment:02}"
    for measure, pattern in _MEASURE_PATTERNS.items():
        if has_words(profile, pattern):
            yield measure + infix
            return


def _find_segment(profile: ColumnProfile) -> int | None:
    number = re.search(r"\b(?:seg\w*|wms|wm|s)\b.*?\b(\d\d?)\b", profile.words)
    if number and 1 <= int(number[1]) <= len(SEGMENT_NAMES):
        return int(number[1])
    # Each part of a name may be abbreviated, as in "bas ant sept".
    prefixes = re.findall(r"(?:\b|(?<=o))(bas|mid|api|ape|ant|inf|sep|lat)", profile.words)
    for number_of_name, name in enumerate(SEGMENT_NAMES, 1):
        if prefixes == re.findall(r"bas|mid|api|ape|ant|inf|sep|lat", name):
            return number_of_name
    return None


def _fits(profile: ColumnProfile, column: Column) -> bool:
    if column.type == "number":
        return profile.kind in ("numbers", "pressures")
    if column.type == "nhs_number":
        return True
    if column.name in ("se_positive", "ethnicity", "indication"):
        return profile.kind == "categories" or profile.known_cells.n_unique() in range(1, 4)
    limit = column.range[1] + _MAX_ANSWER_COUNT if column.range else _MAX_ANSWER_COUNT
    return profile.kind != "dates" and 0 < profile.known_cells.n_unique() <= limit


def suggest_unit(profile: ColumnProfile, column: Column) -> str | None:
    """Return the foreign unit that the heading states, or else that the median implies."""
    words = profile.words.replace("k pa", "kpa").split()
    if column.unit.lower() in words:
        return None
    # "in" is a unit only as the last word: "Height in metres" has another.
    for word in reversed(words):
        for unit, spellings in FOREIGN_UNITS.get(column.unit, {}).items():
            if word in spellings:
                return unit
    median = profile.numbers.median()
    ranges = {} if column.name == "sbp_sd" else _MEDIAN_RANGES.get(column.unit, {})
    if not isinstance(median, float):
        return None
    return next((unit for unit, (low, high) in ranges.items() if low <= median <= high), None)
