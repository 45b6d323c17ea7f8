"""Clinical values that are written as phrases, bounds, ranges or pairs."""

import re

import polars as pl

_NUMBER = r"\d[\d.,]*"
BOUND_PATTERN = (
    r"(?i)^(?:[<>≤≥]=?|=[<>]|(?:less|more|greater) than|over|under|above|below)"
    rf"\s*(-?{_NUMBER}\s*%?)$"
)
RANGE_PATTERN = rf"(?i)^({_NUMBER})\s*%?\s*(?:[-–—]|to)\s*({_NUMBER})\s*%?$"
PRESSURE_PATTERN = r"(?i)^(\d{2,3}(?:[.,]\d)?)\s*/\s*(\d{1,3}(?:[.,]\d)?)\s*(?:mm ?hg)?$"
EQUIVOCAL_PATTERN = (
    r"(?i)equivocal|inconclusive|indeterminate|non.?diagnostic|borderline|sub.?maximal|uncertain"
)

# Words that do not change whether a result is positive.
_NEUTRAL_WORDS = re.compile(
    r"\b(?:stress|echo|echocardiogram|dse|ese|dobutamine|exercise|test|study|result|for|of|in|the"
    r"|with|and|is|was|any|evidence|inducible|induced|reversible|myocardial|seen|detected|found"
    r"|demonstrated|identified|present)\b"
)
_QUALIFIER = (
    r"(?:mild|mildly|moderate|severe|extensive|strongly|lad|rca|lcx|cx|circumflex|territory"
    r"|territories|wall|apical|septal|(?:antero|infero)?(?:septal|lateral)|anterior|inferior)"
)
_POSITIVE_CLAUSE = re.compile(
    rf"(?:{_QUALIFIER} )*(?:positive|ischaemia)(?: (?:{_QUALIFIER}|positive|ischaemia))*"
)
_NEGATIVE_CLAUSE = re.compile(
    r"(?:(?:normal|negative) )?(?:no|not|non|nil|without) ischaemia|negative ischaemia"
    r"|ischaemia (?:not|no|absent|negative|none)|normal|negative"
)


def parse_test_result(text: str) -> bool | None:
    """Return whether `text` reports ischaemia, or None unless every word is understood.

    Matching whole clauses rejects hedges such as "ischaemia not excluded" and "false positive".
    """
    text = re.sub(r"\bischa?emi[ac]\b", "ischaemia", text.lower())
    text = re.sub(r"\+ ?ve\b|\bpos\b", " positive", text)
    text = re.sub(r"(?<!\w)- ?ve\b|\bneg\b", " negative", text)
    results = set()
    for clause in re.split(r"[,;.()]| [-–] ", text):
        words = " ".join(_NEUTRAL_WORDS.sub(" ", re.sub(r"[-:_]", " ", clause)).split())
        if _POSITIVE_CLAUSE.fullmatch(words):
            results.add(True)
        elif _NEGATIVE_CLAUSE.fullmatch(words):
            results.add(False)
        elif words and not re.fullmatch(rf"{_QUALIFIER}(?: {_QUALIFIER})*", words):
            return None
    return results.pop() if len(results) == 1 else None


def select_pressure(text: pl.Series, column_name: str) -> pl.Series:
    """Replace `120/80` with 120 in a column named `sbp...`, and with 80 in one named `dbp...`."""
    match = re.fullmatch(r"([sd])bp(?:_(?!sd).*)?", column_name.lower())
    if match is None:
        return text
    return text.str.replace(PRESSURE_PATTERN, "$1" if match[1] == "s" else "$2")
