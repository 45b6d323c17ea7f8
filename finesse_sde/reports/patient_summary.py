"""One new test on one page: its risks, any caution, its wall motion and the main reasons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from matplotlib.figure import Figure as Chart

from finesse_sde.contracts.wall_motion import SEGMENTS, STAGES
from finesse_sde.core.wording import listed
from finesse_sde.features.qrisk3 import DISCLAIMER
from finesse_sde.reports.bullseye import Bullseye, bullseyes
from finesse_sde.reports.document import (
    Block,
    Document,
    Figure,
    KeyFigure,
    KeyFigures,
    Notice,
    Table,
)
from finesse_sde.reports.formats import number, percent
from finesse_sde.reports.page import render_html

RESEARCH_ONLY = "For research use only."
MAIN_REASONS = 5
_FEATURED = 2
"""How many outcomes and horizons are shown large, and explained."""

Values = Mapping[str, Any]
_STAGE_TITLES = dict(zip(STAGES, ("Rest", "Low dose", "Peak", "Recovery"), strict=True))


@dataclass(frozen=True)
class Summaries:
    model: str
    """In words."""
    has_echo: bool
    """Whether the tests have the register's columns, and not just a ready table's."""
    synthetic: bool

    def render(self, test: Values, scores: Sequence[Values]) -> str:
        """`test` is a row of the features, and `scores` are its rows of the table of scores."""
        findings, motion = (_findings(test), _wall_motion(test)) if self.has_echo else ((), ())
        disclaimer = f"The QRISK3 disclaimer: {' '.join(DISCLAIMER.split())}"
        blocks: list[Block] = [
            KeyFigures([*map(_risk, scores[:_FEATURED]), *findings]),
            *_cautions(scores),
            *_other_risks(scores[_FEATURED:]),
            *motion,
            _reasons(scores[:_FEATURED], [f"Model: {self.model}.", *[disclaimer] * self.has_echo]),
        ]
        marking = Notice(
            RESEARCH_ONLY + " Synthetic data." * self.synthetic,
            "Not for clinical decisions. This page is about one patient and must stay in the TRE.",
            "danger",
        )
        day = scores[0]["se_date"]
        subtitle = f"Study ID {test['study_id']}" + (f" · tested {day:%d/%m/%Y}" if day else "")
        return render_html(
            Document("Risk summary", blocks, subtitle, marking, numbered=False, compact=True)
        )


def _risk(score: Values) -> KeyFigure:
    detail = f"Category: {_category(score).lower()}."
    if score["baseline_risk"] is not None:
        detail += f" Baseline from QRISK3: {_baseline(score)}."
    return KeyFigure(percent(score["risk"]), score["question"], detail)


def _category(score: Values) -> str:
    if score["category"] == score["model_category"]:
        return score["category"] or "Not scored"
    reason = "pending review" if score["review"] else "as the change is small"
    return f"{score['category']}, kept at baseline {reason}"


def _baseline(score: Values) -> str:
    category = score["baseline_category"]
    return percent(score["baseline_risk"]) + (f" ({category.lower()})" if category else "")


def _other_risks(scores: Sequence[Values]) -> list[Table]:
    rows = [[s["question"], _category(s), percent(s["risk"]), _baseline(s)] for s in scores]
    columns = ["Other outcomes", "Category", "Risk", "Baseline from QRISK3"]
    return [Table("", columns, rows, text_columns=2)] if rows else []


def _findings(test: Values) -> Iterator[KeyFigure]:
    if test["ischaemic_segments"] is not None:
        result = {True: "Positive test.", False: "Negative test."}.get(test["se_positive"], "")
        yield KeyFigure(number(test["ischaemic_segments"]), "Ischaemic segments", result)
    if test["qrisk3"] is not None:
        caution = "Not derived for people on statins or with known disease, as here."
        detail = "As published. " + caution * (not test["qrisk3_valid"])
        yield KeyFigure(number(test["qrisk3"], 1, unit="%"), "QRISK3 at 10 years", detail)


def _cautions(scores: Sequence[Values]) -> Iterator[Notice]:
    for flag in dict.fromkeys(score["review"] for score in scores if score["review"]):
        questions = listed(score["question"] for score in scores if score["review"] == flag)
        yield Notice("Flagged for clinical review.", f"{flag}: {questions}.", "danger")
    if any(score["horizons_disagree"] for score in scores):
        text = (
            "A later horizon or a broader outcome came out lower, so those risks show their mean."
        )
        yield Notice("The models disagree.", text, "warning")
    if refused := next((score["not_scored"] for score in scores if score["not_scored"]), None):
        yield Notice("Not scored.", f"{refused}.", "warning")
    if why := scores[0]["not_eligible"]:
        yield Notice("The study would have excluded this test.", f"{why}.", "warning")
    reasons = {r["predictor"]: r for score in scores for r in score["reasons"]}.values()
    if outside := [f"{r['predictor']} ({r['value']})" for r in reasons if r["outside"]]:
        text = f"{'; '.join(outside)}. The risk may be wrong: check each value and its unit."
        yield Notice("Outside the training data.", text, "warning")
    if missing := [r["predictor"] for r in reasons if r["value"] is None]:
        yield Notice(
            "Missing, and filled in." if not refused else "Missing.", f"{'; '.join(missing)}."
        )


def _wall_motion(test: Values) -> Iterator[Block]:
    scores = tuple(tuple(test[f"wms_{stage}_{n:02}"] for n in SEGMENTS) for stage in STAGES)
    if not any(map(any, scores)):
        yield Notice("No bull’s-eye.", "The file gives no segment scores for this test.")
        return
    key = "1 normal, 2 hypokinetic, 3 akinetic, 4 dyskinetic, 5 aneurysmal; – not scored."
    indices = [
        f"{number(test[f'wmsi_{stage}'], 2)} ({title.lower()})"
        for stage, title in _STAGE_TITLES.items()
        if test[f"wmsi_{stage}"]
    ]
    notes = [key, f"Wall motion score index: {listed(indices) or 'not known'}."]
    yield Figure("Wall motion in the 17 segments", _chart(scores), notes, is_shared=True)


# Most tests are normal throughout, and so share one chart.
@lru_cache(16)
def _chart(scores: tuple[tuple[int | None, ...], ...]) -> Chart:
    stages = zip(_STAGE_TITLES.values(), scores, strict=True)
    return bullseyes(
        *(
            Bullseye(title, [s or float("nan") for s in each], (1, 5), "OrRd")
            for title, each in stages
        )
    )


def _reasons(scores: Sequence[Values], small_print: list[str]) -> Table:
    scored = [score for score in scores if score["risk"] is not None]
    changes = [{r["predictor"]: r["change"] for r in score["reasons"]} for score in scored]
    every = sorted((r for s in scored for r in s["reasons"]), key=lambda r: -abs(r["change"]))
    values = list({reason["predictor"]: reason["value"] for reason in every}.items())
    rows = [
        [name, given or "missing", *(points(each.get(name)) for each in changes)]
        for name, given in values[:MAIN_REASONS]
    ]
    typical = listed(percent(score["typical_risk"]) for score in scored)
    note = (
        f"SHAP values, against a typical patient’s risk ({typical}). They describe the model, and "
        "not what treatment would do."
    )
    return Table(
        "Main reasons: percentage points of risk added or taken away",
        ["Predictor", "Value", *(score["question"] for score in scored)],
        rows,
        [note] * bool(scored) + small_print,
        text_columns=2,
    )


def points(change: float | None) -> str:
    text = number(change, 1, times=100)
    return f"+{text}" if change and change > 0 and text != "0.0" else text
