"""The methods section. Each sentence is there because a released table shows that it ran."""

from finesse_sde.core.wording import listed
from finesse_sde.features.qrisk3 import HORIZON_ASSUMPTION
from finesse_sde.reports.document import Block
from finesse_sde.reports.formats import grouped, in_sentence
from finesse_sde.reports.paper import model_methods
from finesse_sde.reports.paper.design import Design, outcome_of
from finesse_sde.reports.paper.exhibits import Citations
from finesse_sde.reports.paper.prose import for_authors, lowered, paragraph, sections
from finesse_sde.reports.sections import definitions
from finesse_sde.reports.study_report import reading_guide
from finesse_sde.results.rows import POOLED, STANDARDISED_DIFFERENCE

_LINKAGE = (
    "This was a cohort study of a hospital’s stress echocardiography register. Records were "
    "pseudonymised and linked to NHS England’s Hospital Episode Statistics for admitted patient "
    "care (HES) and to death registrations. Every file was checked against a data contract, and an "
    "implausible measurement was treated as missing."
)
_READY_TABLE = (
    "The cohort was supplied as a table in which each patient’s outcome was already known."
)
_DESCRIPTION = (
    "Characteristics are given as median (interquartile range) or n (%). Groups were compared by "
    "the Mann–Whitney test or the chi-square test."
)
_DIFFERENCES = (
    "Differences are also given as absolute standardised mean differences, by Yang and Dalton’s "
    "method for categories."
)
_INCIDENCE = (
    "Median follow-up was estimated by the reverse Kaplan–Meier method. Survival was estimated by "
    "Kaplan–Meier and compared by the log-rank test. For other outcomes, death without the event "
    "was a competing risk: cumulative incidence was estimated by Aalen–Johansen and compared by "
    "Gray’s test."
)


def methods(design: Design, cite: Citations) -> list[Block]:
    return sections(
        {
            "Design and data": _data(design),
            "Participants": _participants(design),
            "Outcomes": _outcomes(design, cite),
            "Predictors": _predictors(design, cite),
            "Sample size": _sample_size(design),
            **model_methods.parts(design),
            "Statistical analysis": _statistics(design),
            "Disclosure control": _control(design, cite),
        }
    )


def _data(design: Design) -> list[Block]:
    return [
        *paragraph(design.objective, _LINKAGE if design.is_linked else _READY_TABLE),
        for_authors(
            "give the setting, the centres, the dates of the first and last test, and how the "
            "test was done and read."
        ),
    ]


def _defined(design: Design, topic: str) -> dict[str, str]:
    return {r["name"]: r["definition"] for r in design.report.records("definitions", topic=topic)}


def _participants(design: Design) -> list[Block]:
    cohort = _defined(design, "Cohort")
    flow = design.report.records("pet_flow") or design.report.records("flow")
    reasons = [lowered(row["label"]) for row in flow[1:-1] if row["reason"] != POOLED]
    excluded = f"The reasons for exclusion, in the order applied, were: {'; '.join(reasons)}."
    if not cohort:
        return [*paragraph(excluded * bool(reasons)), for_authors("say who was eligible.")]
    return paragraph(
        f"Each patient enters at {in_sentence(cohort['index_test'])}",
        cohort["tracing"],
        f"A test is {in_sentence(cohort['test_result'])}",
        excluded * bool(reasons),
    )


def _outcomes(design: Design, cite: Citations) -> list[Block]:
    report = design.report
    defined = report.records("definitions", topic="Outcomes")
    if not defined:
        return [
            *paragraph("The outcome was death from any cause after the scan." * design.is_pet),
            for_authors("define the outcome, and say how, when and by whom it was assessed."),
        ]
    modelled = {outcome_of(question) for question in design.questions} or {design.outcome}
    follow_up = _defined(design, "Follow-up")
    windows = follow_up.pop("windows")
    return [
        *paragraph(
            "Outcomes were derived from coded records by fixed rules, with no adjudication and no "
            f"use of the test’s findings{cite('definitions')}.",
            *(
                f"{row['label']} was {lowered(row['definition'])}"
                for row in defined
                if row["label"] in modelled
            ),
            *definitions.headlines(report),
        ),
        *paragraph(
            "Follow-up begins at the test.",
            *follow_up.values(),
            f"Events are counted in windows of {windows}",
        ),
    ]


def _predictors(design: Design, cite: Citations) -> list[Block]:
    blocks = grouped(design.report.records("predictors", available="yes"), "block")
    sizes = listed(f"{in_sentence(block)} ({len(rows)})" for block, rows in blocks.items())
    found = []
    if blocks and design.develops:
        found += paragraph(
            f"There were {sum(map(len, blocks.values()))} candidate predictors, all known on the "
            f"day of the test, in these blocks: {sizes}{cite('predictors')}.",
            *(
                f"Hospital history came from {in_sentence(words)}"
                for name, words in _defined(design, "History").items()
                if name == "look_back"
            ),
        )
    if design.ran("qrisk3_"):
        found += paragraph(
            f"QRISK3 was calculated from the register, with missing inputs substituted"
            f"{cite('qrisk3')}.",
            *model_methods.comparators(design),
            HORIZON_ASSUMPTION * design.has_model,
        )
    found += model_methods.imaging(design)
    if design.has_model and not found:
        return [for_authors("define each predictor, and say how and when it was measured.")]
    return found


def _sample_size(design: Design) -> list[Block]:
    if not design.has_model:
        return []
    return [
        *paragraph("Every eligible patient in the data was included."),
        for_authors("justify the numbers of patients and events."),
    ]


def _statistics(design: Design) -> list[Block]:
    report = design.report
    regressions = {
        f"{info.title.partition(':')[0]} were "
        + in_sentence(info.description).replace(". Pooled", ", and pooled"): None
        for info in report
        if info.kind == "RegressionTerms"
    }
    has_groups = any(info.kind == "Characteristics" for info in report)
    has_differences = any(
        row.get(STANDARDISED_DIFFERENCE)
        for info in report
        if info.kind == "Characteristics"
        for row in report.records(info.name)
    )
    return paragraph(
        _DESCRIPTION * has_groups,
        _DIFFERENCES * has_differences,
        _INCIDENCE * design.ran("outcome_"),
        *regressions,
        "Intervals are 95% confidence intervals. P values are two-sided, and are not adjusted for "
        "multiple comparisons.",
        f"The analysis used finesse-sde {report.setting('study', 'version')}".strip() + ".",
    )


def _control(design: Design, cite: Citations) -> list[Block]:
    fewest = design.report.setting("disclosure_rules", "min_events")
    return paragraph(
        "Every number here comes from tables that were put through statistical disclosure control.",
        reading_guide(design.report).text,
        "Rates, risks and curves come from the rounded counts, with sparse windows and categories "
        "pooled.",
        f"Model estimates come from the exact data, and need {fewest} events and {fewest} "
        "non-events." * bool(fewest and design.has_model),
        f"Some tables were withheld{cite('withheld')}." * bool(design.report.absent),
    )
